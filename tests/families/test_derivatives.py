"""The derivatives of each deviance, which no public call isolates."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pyfairml.design.request import Request
from pyfairml.design.sample import prepare
from pyfairml.families import find_family
from pyfairml.rows import rows as rows_module
from pyfairml.rows.block import Linear
from tests.families.forms import RIGHT, table
from tests.simulate import RESPONSES, SENSITIVE

CASES = [
    *RESPONSES.items(),
    ("gamma", "I(amount / 500)"),
    ("tweedie", "I(loss / 100)"),
    ("NegativeBinomial(Log(), alpha=0.5)", "claims"),
    ("Binomial(CLogLog())", "event"),
    ("Binomial(Log())", "event"),  # many rows are past its edge
    ("Cox(efron=True)", "Surv(week, status)"),
    ("Cox(efron=True)", "Surv(entry, week, status)"),
]


@pytest.mark.parametrize(("name", "left"), CASES)
def test_derivatives_equal_finite_differences(name, left, monkeypatch):
    monkeypatch.setattr(rows_module, "block_length", lambda *_: 7)
    family, rng = find_family(name), np.random.default_rng(0)
    formula = f"{left} ~ {RIGHT}" + " + strata(w)" * ("entry" in left)
    request = Request(formula, SENSITIVE, family.response, weights="years", offset="time")
    rows = family.arrange(prepare(request, table(120).assign(time=rng.random(120))).rows)
    coefs = rng.normal(size=(7, 3 if name == "multinomial" else 1)) / 4
    centre, step = rng.normal(size=6), 1e-6 * rng.normal(size=coefs.shape)
    here, up, down = (
        family.expand(rows, Linear(centre, coefs + sign * step), True) for sign in (0, 1, -1)
    )
    assert here.deviance == pytest.approx(family.deviance(rows, Linear(centre, coefs)))
    change = (up.deviance - down.deviance) / 4
    assert np.sum(here.gradient * step) == pytest.approx(change, rel=1e-6)
    assert_allclose(
        np.tensordot(here.hessian, step), (up.gradient - down.gradient) / 2, 1e-6, 1e-11
    )
