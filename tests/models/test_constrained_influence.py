"""The errors of nclm, zlm and zlrm: derivatives, identities and kinks."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import pyfairml as pf
from pyfairml.families import find_family
from pyfairml.inference.sandwich import sandwich
from pyfairml.models.nclm.estimator import Nclm
from pyfairml.models.zafar.estimator import Zafar
from pyfairml.rows.columns import Columns
from pyfairml.rows.rows import MemoryRows
from tests.constrained_data import KINDS, fit, problem

pytestmark = pytest.mark.filterwarnings("ignore::pyfairml.core.errors.FairModelWarning")
GAUSSIAN, BINOMIAL = find_family("gaussian"), find_family("binomial")
models = pytest.mark.parametrize("model", ["nclm", "zlm", "zlrm"])


def estimator_of(model, **settings):
    if model == "nclm":
        return Nclm(**settings)
    return Zafar(family=GAUSSIAN if model == "zlm" else BINOMIAL, **settings)


def dense(terms, rows):
    values = terms.function(rows.to_arrays())
    return values.array() if isinstance(values, Columns) else values


def weight_derivative(function, y, S, X):
    """The derivative of a function of the rows along a change of weights, and that change."""
    rng = np.random.default_rng(0)
    weights, change, step = rng.uniform(0.5, 1.5, len(y)), rng.normal(size=len(y)), 1e-4
    change -= change.mean()
    up, down = (function(MemoryRows.of(y, S, X, weights + h * change)) for h in (step, -step))
    return (up - down) / (2 * step), change / weights.sum(), MemoryRows.of(y, S, X, weights)


def assert_derivatives(estimator, y, S, X):
    def coefficients(rows):
        found = estimator.fit(rows)
        return np.nan_to_num(np.r_[found.params.values, found.linear.uncentred()][:, 0])

    expected, change, rows = weight_derivative(coefficients, y, S, X)
    found = estimator.fit(rows)
    influence = estimator.influence(found, rows)
    error = change @ dense(influence.terms, rows)
    raw = replace(found.linear, coefs=(influence.raw @ error)[:, None]).uncentred()[:, 0]
    assert np.r_[influence.params @ error, raw] == pytest.approx(expected, rel=1e-4, abs=2e-6)


@pytest.mark.parametrize("r", [0, 0.05, 0.95, 1])
@pytest.mark.parametrize("lambda_", [0, 30])
@pytest.mark.parametrize("kind", ["plain", "duplicates"])
def test_nclm_derivatives(r, lambda_, kind):
    y, S, X = problem(4, kind=kind)
    assert_derivatives(Nclm(r=r, lambda_=lambda_), y, S + 3, X + np.eye(X.shape[1])[0] * 500)


@pytest.mark.parametrize("model", ["zlm", "zlrm"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "bound",
    [{"r": 0}, {"r": 0.05}, {"r": 0.3}, {"r": 1}, {"max_abs_cov": 0.02}, {"max_abs_cov": 0.3}],
)
def test_zafar_derivatives(model, kind, bound):
    assert_derivatives(estimator_of(model, **bound), *problem(4, model == "zlrm", kind))


@pytest.mark.parametrize("bound", [{"r": 0.2}, {"max_abs_cov": 0.1}])
def test_derivative_of_the_unfairness(bound):
    estimator, data = estimator_of("zlm", **bound), problem(4)
    fixed = estimator.fit(MemoryRows.of(*data))

    def components(rows):
        return np.array([*estimator.unfairness(fixed, rows).components.values()])

    expected, change, rows = weight_derivative(components, *data)
    found = change @ dense(estimator.unfairness_noise(fixed, rows).terms, rows)
    eta, weights = rows.collect(fixed.link)[:, 0], rows.to_arrays().weights
    signs = np.sign(np.cov(data[1].T, eta, aweights=weights)[-1, :-1])
    assert signs * found == pytest.approx(expected, rel=1e-5)


@models
@pytest.mark.parametrize("clustered", [False, True])
def test_no_bound_gives_the_errors_of_statsmodels(model, clustered):
    y, S, X = problem(4, model == "zlrm")
    n, groups = len(y), np.arange(len(y)) // 3
    design = sm.add_constant(np.column_stack([S, X]) if model == "nclm" else X)
    theirs = sm.Logit(y, design) if model == "zlrm" else sm.OLS(y, design)
    options = {"disp": 0, "tol": 1e-12} if model == "zlrm" else {}
    if clustered:
        theirs = theirs.fit(cov_type="cluster", cov_kwds={"groups": groups}, **options)
    else:
        theirs = theirs.fit(cov_type="HC0", **options)
    errors = theirs.bse * (1 if clustered else np.sqrt(n / (n - design.shape[1])))
    trained = fit(model, y, S, X, r=1, groups=groups if clustered else None)._trained
    found = trained.uncertainty
    if model == "nclm":  # its slopes are (n − 1) / n of least squares'
        slopes = trained.fit.linear.coefs[1:, 0]
        assert slopes * n / (n - 1) == pytest.approx(theirs.params[1:])
        assert np.sqrt(np.diag(found.raw_cov))[1:] * n / (n - 1) == pytest.approx(errors[1:])
    else:
        assert found.params == pytest.approx(theirs.params)
        assert found.errors == pytest.approx(errors)


@models
def test_far_from_a_kink_the_interval_is_wald(model):
    y, S, X = problem(1, model == "zlrm", n=40_000)
    estimator, rows = estimator_of(model, r=0.05), MemoryRows.of(y, S, X)
    found = estimator.fit(rows)
    assert found.fairness.active
    ours = sandwich(estimator, found, rows)
    wald = np.outer(ours.errors, [-1, 1]) * ours.critical(0.05)
    assert ours.conf_int(0.05) - ours.params[:, None] == pytest.approx(wald, rel=0.05)


@pytest.mark.parametrize(
    ("model", "name"),
    [("nclm", "r"), ("zlm", "r"), ("zlrm", "r"), ("zlm", "max_abs_cov"), ("zlrm", "max_abs_cov")],
)
def test_intervals_are_continuous_where_the_bound_starts_to_bind(model, name):
    y, S, X = problem(1, model == "zlrm", n=500)
    rows = MemoryRows.of(y, S[:, :1], X)
    edge = estimator_of(model, **{name: 1 if name == "r" else 1e3}).fit(rows).fairness.value
    sides = [estimator_of(model, **{name: edge * side}) for side in (1 - 1e-5, 1 + 1e-5)]
    fits = [side.fit(rows) for side in sides]
    assert [found.fairness.active for found in fits] == [True, False]
    binding, slack = (sandwich(*pair, rows) for pair in zip(sides, fits, strict=True))
    assert (0.03 * slack.errors > np.abs(binding.conf_int(0.05) - slack.conf_int(0.05)).T).all()


def test_an_interval_spans_a_jump_in_the_root():
    rng = np.random.default_rng(5)
    S = rng.normal(size=(2000, 2))
    X = np.column_stack([S + 0.3 * rng.normal(size=S.shape), rng.normal(size=2000)])
    y = X @ [0.6, 1, 0.8] + rng.normal(size=2000)
    edge = fit("zlm", y, S * [30, 1], X, r=1).fairness.value
    slack, binding = (fit("zlm", y, S * [30, 1], X, r=edge + gap) for gap in (0.002, -0.002))
    assert slack.params["x0"] - binding.params["x0"] > 0.4
    for one, other in ((slack, binding), (binding, slack)):
        low, high = one._trained.uncertainty.conf_int(0.05).T
        assert ((low < other.params) & (other.params < high)).all()


def proxies(seed, effects, n=300):
    """Three indicators, each with its own proxy, and one fair predictor."""
    rng = np.random.default_rng(seed)
    S = (rng.random((n, 3)) < 0.5) * 1.0
    X = rng.normal(size=(n, 4)) + 1.5 * np.pad(S, [(0, 0), (0, 1)])
    return X @ effects + rng.normal(size=n), S, X


def test_tied_constraints_give_intervals_as_wide_as_the_estimates_scatter():
    results = [fit("zlm", *proxies(seed, [0.7, 0.7, -0.7, 0.8]), r=0.29) for seed in range(40)]
    widths = np.array([np.ptp(result.conf_int().to_numpy(), axis=1) for result in results])
    scatter = 2 * 1.96 * np.std([result.params for result in results], axis=0)
    assert (widths.mean(axis=0) > 0.8 * scatter).all()
    assert (widths.max(axis=0) < 3 * scatter).all()


def test_a_separated_level_leaves_the_other_errors_as_they_are_without_it():
    y, S, X = problem(1, binary=True, n=6000)
    rare = np.zeros(len(y))
    rare[np.flatnonzero(y == 0)[:3]] = 1
    for bound in (0.05, 0.2):
        without = fit("zlrm", y, S, X, r=bound)
        ours = fit("zlrm", y, S, np.column_stack([X, rare]), r=bound)
        assert any(note.startswith("Separation") for note in ours.notes)
        assert ours.bse[without.bse.index].to_numpy() == pytest.approx(without.bse, rel=0.25)


def test_shrinkage_does_not_make_a_sensitive_coefficient_significant():
    y, S, X = problem(0, kind="more constraints")
    free, bound = (fit("nclm", y, S, X, r=r)._trained.uncertainty for r in (1, 0.001))
    assert bound.pvalues()[1:] == pytest.approx(free.pvalues()[1:], abs=0.01)


@models
def test_a_coefficient_fixed_at_zero_has_no_error(model):
    y, S, X = problem(0, model == "zlrm")
    found = fit(model, y, S, X[:, :1], r=0)._trained.uncertainty
    assert (np.isnan(found.errors) == (found.params == 0)).all() and (found.params == 0).any()


@models
def test_sparse_columns_and_distant_origins_give_the_same_errors(model):
    y, S, X = problem(1, model == "zlrm", n=6000)
    level = np.random.default_rng(0).integers(80, size=len(y))
    data = pd.DataFrame({"y": y, "s": S[:, 0], "x": X[:, 0] + 1e9, "g": level.astype(str)})
    indicators = pd.get_dummies(data.g, drop_first=True).to_numpy(float)
    sparse = getattr(pf, model)("y ~ x + g", data, sensitive="s", r=0.1)._trained
    assert sparse.sample.rows.to_arrays().columns.sparse is not None
    plain = fit(model, y, S[:, :1], np.column_stack([data.x - 1e9, indicators]), r=0.1)._trained
    assert sparse.uncertainty.errors[1:] == pytest.approx(plain.uncertainty.errors[1:], rel=1e-4)


@models
def test_confidence_tightens_the_bound_until_the_upper_limit_is_r(model):
    result = fit(model, *problem(1, model == "zlrm", n=2000), r=0.1, confidence=0.95)
    assert result.fairness.value < 0.095
    assert result.fairness.conf_int(0.1)[1] == pytest.approx(0.1, abs=1e-4)
