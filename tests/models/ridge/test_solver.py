"""Starting a large fit from a few of its rows saves passes and changes no result."""

import numpy as np
import pytest

import pyfairml as pf
from pyfairml.engines.problem import Problem
from pyfairml.models.likelihood import LikelihoodModel
from tests.oracle import eta_gap, fit
from tests.simulate import SENSITIVE, simulate

N_ROWS = 48_000
IN_PILOT = np.arange(N_ROWS) % 2**15 // 8 % 24 == 0


@pytest.fixture(scope="module")
def table():
    return simulate(N_ROWS)


def without_pilot(monkeypatch, call, *args, **options):
    with monkeypatch.context() as patch:
        patch.setattr(LikelihoodModel, "pilot", lambda *_: None)
        return call(*args, **options)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        *((family, {"r": 0.03}) for family in ("binomial", "poisson", "multinomial", "cox")),
        ("binomial", {"r": 0}),
        ("binomial", {"r": 1}),
        ("poisson", {"lambda_r": 0.3}),
        ("binomial", {"r": 0.2, "definition": "if-berk"}),
        ("binomial", {"r": 0.1, "definition": "eo-conditional"}),
    ],
)
def test_a_pilot_changes_no_result(table, family, options, monkeypatch):
    plain = without_pilot(monkeypatch, fit, family, table, **options)
    assert eta_gap(fit(family, table, **options), plain) < 1e-9


def test_a_pilot_changes_no_result_of_zafar(table, monkeypatch):
    call = {"formula": "event ~ x1 + x2 + region", "data": table, "sensitive": SENSITIVE, "r": 0.1}
    assert eta_gap(pf.zlrm(**call), without_pilot(monkeypatch, pf.zlrm, **call)) < 1e-9


def test_a_definition_of_your_own_sees_only_the_whole_sample(table):
    sizes = set()
    fit("binomial", table, lambda_r=1, definition=lambda own: sizes.add(len(own.y)) or 0.0)
    assert sizes == {N_ROWS}


def test_a_pilot_saves_passes(table, monkeypatch):
    sizes, at = [], Problem.at
    monkeypatch.setattr(
        Problem, "at", lambda p, *a: sizes.append(p.rows.layout.n_rows) or at(p, *a)
    )
    without_pilot(monkeypatch, fit, "binomial", table, r=0.03)
    plain = sizes.count(N_ROWS)
    fit("binomial", table, r=0.03)
    assert sizes.count(N_ROWS) - plain <= 0.6 * plain


def test_a_bound_that_binds_only_on_the_pilot_is_left_slack(table):
    table = table.assign(event=np.where(IN_PILOT, simulate(N_ROWS, effect=4).event, table.event))
    r = fit("binomial", table, r=1).fairness.value + 0.01
    assert fit("binomial", table[IN_PILOT], r=r).fairness.active
    assert fit("binomial", table, r=r).lambda_r == 0


@pytest.mark.parametrize("first", [0, 8])
@pytest.mark.parametrize("is_level", [True, False])
def test_separation_is_found_whether_or_not_the_pilot_has_it(table, first, is_level, monkeypatch):
    rare = np.isin(np.arange(N_ROWS), np.arange(first, first + 8))
    table = table.assign(rare=rare if is_level else rare * table.time, event=table.event * ~rare)
    with pytest.warns(pf.FairModelWarning, match="Separation.*'rare"):
        result = fit("binomial", table, "x1 + rare", r=0.03)
    with pytest.warns(pf.FairModelWarning):
        plain = without_pilot(monkeypatch, fit, "binomial", table, "x1 + rare", r=0.03)
    assert eta_gap(result, plain) < 1e-7
