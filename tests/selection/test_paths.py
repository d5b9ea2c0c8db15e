import pickle

import numpy as np
import pandas as pd
import pytest

import pyfairml as pf
from tests.simulate import FAMILIES, SENSITIVE, formula, simulate

DATA, NEW = simulate(300), simulate(150, seed=5)
GRID = [0.3, 0, 0.05, 1, 0.9]
CALLS = [
    *(("fgrrm", family, {"family": family}) for family in FAMILIES),
    ("frrm", "gaussian", {"definition": "if-berk", "lambda_": 0.1}),
    ("nclm", "gaussian", {}),
    ("zlm", "gaussian", {}),
    ("zlrm", "binomial", {}),
    ("facil", "gaussian", {}),
    ("facil", "multinomial", {"kernel": "linear", "definition": "dp"}),
    ("gaussian_eo", "gaussian", {}),
]


def frrm_path(**options):
    return pf.path(pf.frrm, formula("gaussian"), DATA, sensitive=SENSITIVE, **options)


@pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")
@pytest.mark.parametrize(("model", "family", "options"), CALLS, ids=str)
def test_a_path_equals_separate_fits(model, family, options):
    call = {"sensitive": SENSITIVE, **options}
    path = pf.path(model, formula(family), DATA, r=GRID, **call)
    trained, held_out = path.to_frame(), path.to_frame(NEW)
    assert list(path) == list(path.r) == list(trained.index) == sorted(GRID)
    for r in GRID:
        alone = getattr(pf, model)(formula(family), DATA, r=r, **call)
        link = alone.predict(NEW, type="link")
        np.testing.assert_allclose(path[r].predict(NEW, type="link"), link, atol=1e-6)
        assert path[r].fairness.bound == r
        assert trained.loc[r, "active"] == alone.fairness.active
        assert trained.loc[r, "unfairness"] == pytest.approx(alone.fairness.value, abs=1e-7)
        assert held_out.loc[r, "unfairness"] == pytest.approx(alone.unfairness(NEW).value, abs=1e-6)
        if hasattr(alone, "params"):
            params = alone.params if alone.params.ndim == 1 else alone.params.unstack()
            pd.testing.assert_series_equal(path.params.loc[r], params, check_names=False, atol=1e-6)


def test_the_default_grid_and_where_the_bound_stops_binding():
    path = frrm_path()
    np.testing.assert_allclose(path.r, np.linspace(0, 1, 51))
    free = pf.frrm(formula("gaussian"), DATA, sensitive=SENSITIVE, r=1).fairness.value
    assert path.binds_below == pytest.approx(free)
    assert list(path.to_frame()["active"]) == list(path.r < free)
    assert frrm_path(r=[0, 0.01]).binds_below is None


def test_a_computed_grid_can_be_indexed_as_it_is_written():
    path = frrm_path(r=np.arange(0, 0.5, 0.1))
    assert path.to_frame().loc[0.3, "unfairness"] == pytest.approx(0.3)
    assert path[0.1 + 0.2] is path[0.3]
    with pytest.raises(pf.InputError, match=r"nearest is 0\.3"):
        path[0.33]


def at_least_a_fifth(fit):
    return 0.2 + 0.8 * np.var(fit.S @ fit.alpha) / np.var(fit.eta)


def test_an_infeasible_r_is_marked_and_warned_of_once():
    with pytest.warns(pf.FairModelWarning, match=r"no fit at r = 0\.05, 0\.1") as caught:
        path = frrm_path(r=[0.05, 0.1, 0.3], definition=at_least_a_fifth)
    assert len(caught) == 1 and caught[0].filename == __file__
    frame = path.to_frame()
    assert list(frame["feasible"]) == [False, False, True] and list(path) == [0.3]
    assert (
        frame["rmse"].isna().tolist() == path.params["age"].isna().tolist() == [True, True, False]
    )
    with pytest.raises(pf.InfeasibleError) as error:
        path[0.1]
    assert error.value.lowest == pytest.approx(0.2)
    assert "infeasible" in path.plot("constraints").axes[0].get_legend_handles_labels()[1]
    with pytest.raises(pf.InfeasibleError):
        frrm_path(r=[0.05, 0.1], definition=at_least_a_fifth)


def test_notes_that_every_fit_shares_are_given_once():
    data = DATA.assign(copy=DATA.x1, x2=DATA.x2.mask(DATA.index < 3))
    with pytest.warns(pf.FairModelWarning) as caught:
        path = pf.path("frrm", "y ~ x1 + x2 + copy", data, sensitive=SENSITIVE)
    with pytest.warns(pf.FairModelWarning) as alone:
        pf.frrm("y ~ x1 + x2 + copy", data, sensitive=SENSITIVE, r=0.1)
    assert [str(w.message) for w in caught] == [str(w.message) for w in alone] == list(path.notes)


def test_names_are_found_in_the_callers_scope():
    y, x1, age = (DATA[name].to_numpy() for name in ("y", "x1", "age"))  # noqa: RUF059
    expected = pf.frrm("y ~ x1", DATA, sensitive="age", r=0.1).params
    pd.testing.assert_series_equal(pf.path("frrm", "y ~ x1", sensitive="age")[0.1].params, expected)


def test_a_path_pickles_and_its_tables_are_copies():
    path = frrm_path(r=GRID)
    before = path.to_frame()
    changed = path.to_frame()
    changed["rmse"] *= 2
    path.r[0] = 0.7
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(path)).to_frame(), before)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"r": []}, "one or more bounds"),
        ({"r": [[0, 1]]}, "flat list"),
        ({"r": [0, 5]}, "pass r=0.05"),
        ({"r": [0, np.nan]}, "from 0"),
        ({"lambda_r": 1}, "path varies r"),
        ({"lambda_": [0, 1]}, "cross_validate takes"),
        ({"unfairness": [0, 1]}, "called r"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(pf.InputError, match=message):
        frrm_path(**options)
