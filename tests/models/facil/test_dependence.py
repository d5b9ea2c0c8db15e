import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

from pyfairml.models.facil.dependence import Dependence
from pyfairml.models.facil.kernels import KERNELS
from pyfairml.rows.rows import MemoryRows


def predictions(block):
    return block.X


@pytest.fixture
def sample():
    rng = np.random.default_rng(0)
    S = np.column_stack([rng.normal(40, 9, 90), rng.integers(2, size=90)])
    y = S @ [0.1, 1] + rng.normal(size=90)
    return y, S, np.column_stack([y + S[:, 1], np.sin(S[:, 0] / 9)]) + rng.normal(size=(90, 2))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("normalised", [False, True])
@pytest.mark.parametrize("definition", ["dp", "eo"])
def test_equals_the_quadratic_form_in_n_by_n_matrices(sample, definition, normalised, kernel):
    y, S, f = sample
    n, z = len(y), (S - S.mean(0)) / S.std(0) / 1.3
    H = np.eye(n) - 1 / n
    L = H @ (z @ z.T if kernel == "linear" else rbf_kernel(z, gamma=0.5)) @ H
    G = n * L @ np.linalg.inv(L + n * 1e-3 * np.eye(n)) if normalised else L
    given = np.column_stack([np.ones(n), y])
    R = H if definition == "dp" else np.eye(n) - given @ np.linalg.pinv(given)
    measure = Dependence(definition, normalised, KERNELS[kernel], 1.3)
    found = measure.by_column(MemoryRows.of(y, S, f), predictions)
    np.testing.assert_allclose(found, np.diag(f.T @ R @ G @ R @ f) / n**2, rtol=1e-8)


def test_whole_weights_equal_repeated_rows(sample):
    weights = np.random.default_rng(1).integers(1, 4, 90)
    measure = Dependence("eo", True, KERNELS["rbf"], landmarks=20)
    repeated = MemoryRows.of(*(np.repeat(part, weights, axis=0) for part in sample))
    weighted = MemoryRows.of(*sample, weights.astype(float))
    assert measure(weighted, predictions) == pytest.approx(measure(repeated, predictions), 1e-8)


def test_a_function_of_the_class_has_equalised_odds_but_not_parity(sample):
    y, S, _ = sample
    classes = np.eye(3)[np.digitize(y, np.quantile(y, [0.3, 0.7]))]
    rows = MemoryRows.of(classes, S, classes @ [[1.0], [5.0], [7.0]])
    assert Dependence("eo")(rows, predictions) < 1e-25
    assert Dependence("dp")(rows, predictions) > 1
