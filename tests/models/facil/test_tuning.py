import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import pdist
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.metrics.pairwise import rbf_kernel

from pyfairml import FairModelWarning, path
from pyfairml.models.facil import tuning
from pyfairml.models.facil.kernels import KERNELS
from tests.kernel_data import PREDICTORS, SENSITIVE, curved, fit, penalty_matrix, standardised

DATA, NEW = curved(), curved(12, seed=1)
X, X_NEW, N = standardised(DATA, PREDICTORS), standardised(DATA, PREDICTORS, NEW), len(DATA)


def centred(left, right):
    def k(a, b):
        return rbf_kernel(a, b, gamma=1 / 8)

    return k(left, right) - k(left, X).mean(1)[:, None] - k(X, right).mean(0) + k(X, X).mean()


class Centred(RBF):
    def __call__(self, left, right=None):
        return centred(left, left if right is None else right)

    def diag(self, points):
        return np.diag(self(points)).copy()


def test_the_default_length_scale_is_the_median_distance():
    assert fit(DATA, r=1).length_scale == pytest.approx(np.median(pdist(X)))


@pytest.mark.parametrize("weighted", [False, True])
def test_the_default_lambda_has_the_least_error_when_rows_are_really_left_out(weighted):
    w = DATA.w.to_numpy() / DATA.w.mean() if weighted else np.ones(N)
    result, y = fit(DATA, r=0.3, weights=w), DATA.y.to_numpy()
    sd = np.sqrt(np.diag(np.cov(DATA[PREDICTORS].T, aweights=w, ddof=0)))
    K = rbf_kernel(DATA[PREDICTORS] / sd / result.length_scale, gamma=0.5)

    def error(lambda_):
        bordered = np.block([[K + np.diag(N * lambda_ / w), np.ones((N, 1))], [np.ones(N), 0]])
        total = 0
        for i in range(N):
            rest = np.delete(np.arange(N + 1), i)
            coefs = np.linalg.solve(bordered[np.ix_(rest, rest)], np.append(y, 0)[rest])
            total += w[i] * (y[i] - bordered[i, rest] @ coefs) ** 2
        return total

    errors = [error(result.lambda_ * factor) for factor in (1, 0.01, 0.3, 0.93, 1.07, 3, 100)]
    assert np.argmin(errors) == 0


@pytest.mark.parametrize("landmarks", [None, N])
def test_without_a_penalty_it_is_scikit_learns_gaussian_process(landmarks):
    result = fit(DATA, mu=0, gp=True, lambda_=0.01, length_scale=2, landmarks=landmarks)
    process = GaussianProcessRegressor(Centred(), alpha=N * 0.01, optimizer=None)
    mean, sd = process.fit(X, DATA.y - DATA.y.mean()).predict(X_NEW, return_std=True)
    found = result.get_prediction(NEW[PREDICTORS])
    np.testing.assert_allclose(found.predicted_mean, DATA.y.mean() + mean, atol=1e-8)
    expected = result.sigma * np.sqrt(1 / N + sd**2 / (N * 0.01))
    np.testing.assert_allclose(found.se_mean, expected, rtol=1e-7)


@pytest.mark.parametrize("landmarks", [None, N])
@pytest.mark.parametrize("mu", [3, np.inf])
def test_the_penalty_is_a_prior(mu, landmarks):
    S, y, lambda_ = standardised(DATA, SENSITIVE), (DATA.y - DATA.y.mean()).to_numpy(), 0.01
    values, vectors = np.linalg.eigh(penalty_matrix(S @ S.T, y, "eo", False))
    D, both = vectors[:, -2:] * np.sqrt(values[-2:]), np.vstack([X, X_NEW])
    K = centred(both, both)
    pushed = K[:, :N] @ D
    K -= pushed @ np.linalg.solve(lambda_ / mu * np.eye(2) + D.T @ pushed[:N], pushed.T)
    A = np.eye(N) + K[:N, :N] / (N * lambda_)
    noise = y @ np.linalg.solve(A, y) / (N - 1)
    left = np.diag(K[N:, N:] - K[N:, :N] @ np.linalg.solve(N * lambda_ * A, K[:N, N:]))
    result = fit(DATA, mu=mu, gp=True, lambda_=lambda_, length_scale=2, landmarks=landmarks)
    assert result.sigma**2 == pytest.approx(noise)
    llf = -(N - 1) / 2 * (np.log(2 * np.pi * noise) + 1) - np.linalg.slogdet(A)[1] / 2
    assert result.llf == pytest.approx(llf)
    latent = noise / N + noise / (N * lambda_) * left
    np.testing.assert_allclose(result.get_prediction(NEW).se_mean ** 2, latent, rtol=1e-7)


@pytest.mark.parametrize("logs", [[-4, 0.3], [-3, 0.2, -0.4, 0.6]])
def test_the_gradient_of_the_marginal_likelihood(logs):
    shares = DATA.w.to_numpy() / DATA.w.sum()
    cost = tuning.Evidence(KERNELS["rbf"], X, 0, DATA[["y", "y2"]].to_numpy(), shares, 140).cost
    numerical = approx_fprime(np.array(logs), lambda at: cost(at)[0], 1e-6)
    np.testing.assert_allclose(cost(np.array(logs))[1], numerical, rtol=1e-4)


@pytest.mark.parametrize("options", [{}, {"kernel": "matern52"}, {"aware": True}])
def test_the_hyperparameters_maximise_the_marginal_likelihood(options):
    best = fit(DATA, mu=0, gp=True, **options)
    for a, b in [(1.1, 1), (0.9, 1), (1, 1.05), (1, 0.95), (10, 0.5), (0.1, 2)]:
        other = {"lambda_": a * best.lambda_, "length_scale": b * best.length_scale}
        assert fit(DATA, mu=0, gp=True, **other, **options).llf < best.llf
    again = fit(DATA, mu=0, gp=True, lambda_=best.lambda_, **options)
    assert again.length_scale == pytest.approx(best.length_scale, rel=1e-2)


def test_relevance_determination_ranks_the_idle_predictor_last(monkeypatch):
    monkeypatch.setattr(tuning, "MOST_ROWS", 150)
    result = fit(curved(200), r=0.5, gp=True, length_scale="ard")
    scales = result.length_scale
    assert scales["x1"] < scales["x2"] < scales["x3"] / 3
    ranking = str(result.summary()).partition("1 / length scale")[2]
    assert 0 < ranking.index("x1") < ranking.index("x2") < ranking.index("x3")
    again = fit(curved(200), r=0.5, length_scale=scales, lambda_=result.lambda_)
    np.testing.assert_allclose(again.predict(NEW), result.predict(NEW), atol=1e-9)


@pytest.mark.parametrize("definition", ["dp", "eo"])
def test_prediction_intervals_cover(definition):
    # Coverage is an average over training samples too: each has its own error in sigma.
    hits = {1: [], 0.3: [], 0: []}
    for seed in range(6):
        train, test = curved(200, seed), curved(400, 100 + seed)
        call = {"sensitive": SENSITIVE, "gp": True, "definition": definition}
        fits = path("facil", "y ~ x1 + x2 + x3", train, r=list(hits), **call)
        for r, found in hits.items():
            frame = fits[r].get_prediction(test).summary_frame()
            found += list(test.y.between(frame.obs_ci_lower, frame.obs_ci_upper))
    assert all(np.mean(found) >= 0.92 for found in hits.values())
    assert np.mean(hits[1]) <= 0.98


def test_warns_when_repeated_rows_drive_lambda_to_nothing():
    with pytest.warns(FairModelWarning, match="passes through every training row"):
        fit(DATA.loc[DATA.index.repeat(3)], r=0.2, gp=True)
