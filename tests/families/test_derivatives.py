import numpy as np
import pytest
from lifelines.utils import concordance_index
from numpy.testing import assert_allclose

from pyfairml.design.request import Request
from pyfairml.design.sample import prepare
from pyfairml.families import find_family
from pyfairml.families.concordance import concordance
from pyfairml.rows import rows as rows_module
from pyfairml.rows.linear import Linear
from tests.simulate import RESPONSES, SENSITIVE, formula, simulate


@pytest.mark.parametrize("name", RESPONSES)
def test_derivatives_equal_finite_differences(name, monkeypatch):
    monkeypatch.setattr(rows_module, "_BLOCK_CELLS", 1)
    family, rng = find_family(name), np.random.default_rng(0)
    table = simulate(120).assign(
        time=lambda t: t.time.round(1), w=rng.random(120), o=rng.random(120)
    )
    request = Request(formula(name), SENSITIVE, family.response, weights="w", offset="o")
    rows = family.arrange(prepare(request, table).rows)
    coefs = rng.normal(size=(7, 3 if name == "multinomial" else 1)) / 4
    centre, step = rng.normal(size=6), 1e-5 * rng.normal(size=coefs.shape)
    here, up, down = (
        family.expand(rows, Linear(centre, coefs + sign * step), True) for sign in (0, 1, -1)
    )
    assert here.deviance == pytest.approx(family.deviance(rows, Linear(centre, coefs)))
    assert np.sum(here.gradient * step) == pytest.approx(
        (up.deviance - down.deviance) / 4, rel=1e-6
    )
    assert_allclose(np.tensordot(here.hessian, step), (up.gradient - down.gradient) / 2, atol=1e-10)


def test_weighted_concordance_equals_lifelines_on_repeated_rows():
    rng = np.random.default_rng(0)
    time, status, risk, weights = (rng.integers(0, top, 200) * 1.0 for top in (15, 2, 37, 4))
    repeated = [np.repeat(values, weights.astype(int)) for values in (time, -risk, status)]
    assert concordance(time, status, risk, weights) == pytest.approx(concordance_index(*repeated))


@pytest.mark.parametrize("weights", [None, np.array([1.0, 2.0])])
def test_concordance_needs_a_comparable_pair(weights):
    assert np.isnan(concordance(np.ones(2), np.ones(2), np.arange(2.0), weights))
