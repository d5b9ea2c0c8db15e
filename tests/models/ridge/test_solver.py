"""Starting a large fit from a few of its rows saves passes and changes no result."""

import numpy as np
import pytest

import pyfairml as pf
from pyfairml.engines.problem import Problem
from pyfairml.models.ridge import estimator as ridge_solver
from pyfairml.rows import rows
from tests.oracle import eta_gap, fit
from tests.simulate import simulate


@pytest.fixture(scope="module")
def table():
    return simulate(6000)


def with_pilot(monkeypatch, *args, **options):
    with monkeypatch.context() as patch:
        patch.setattr(ridge_solver, "_LEAST_PILOT_ROWS", 1)
        patch.setattr(ridge_solver, "_THINNING", 8)
        patch.setattr(rows, "_BLOCK_CELLS", 6000)
        return fit(*args, **options)


@pytest.mark.parametrize("family", ["binomial", "poisson", "multinomial", "cox"])
@pytest.mark.parametrize(
    "options",
    [{"r": 0}, {"r": 0.03}, {"r": 1}, {"lambda_r": 0.3}, {"r": 0.2, "definition": "if-berk"}],
)
def test_a_pilot_changes_no_result(table, family, options, monkeypatch):
    assert (
        eta_gap(with_pilot(monkeypatch, family, table, **options), fit(family, table, **options))
        < 1e-9
    )


def test_a_pilot_saves_passes(table, monkeypatch):
    sizes, at = [], Problem.at
    monkeypatch.setattr(
        Problem, "at", lambda p, *a: sizes.append(p.rows.layout.n_rows) or at(p, *a)
    )
    fit("binomial", table, r=0.03)
    plain = sizes.count(6000)
    with_pilot(monkeypatch, "binomial", table, r=0.03)
    assert sizes.count(6000) - plain <= 0.6 * plain


def test_a_bound_that_binds_only_on_the_pilot_is_left_slack(table, monkeypatch):
    early = np.arange(len(table)) % 1000 < 125
    table = table.assign(event=np.where(early, simulate(6000, effect=4).event, table.event))
    r = fit("binomial", table, r=1).fairness.value + 0.01
    assert fit("binomial", table[early], r=r).fairness.active
    assert with_pilot(monkeypatch, "binomial", table, r=r).lambda_r == 0


@pytest.mark.parametrize("first", [0, 500])
def test_separation_is_found_whether_or_not_the_pilot_has_the_level(table, first, monkeypatch):
    rare = np.isin(np.arange(len(table)), np.arange(first, first + 15))
    table = table.assign(rare=rare, event=table.event * ~rare)
    with pytest.warns(pf.FairModelWarning, match="Separation.*'rare"):
        with_pilot(monkeypatch, "binomial", table, "x1 + rare", r=0.03)
