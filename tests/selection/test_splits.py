import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection

import pyfairml as pf
from tests.simulate import SENSITIVE, formula, simulate

pytestmark = pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")

DATA = simulate(200).assign(school=np.random.default_rng(0).integers(0, 30, 200))
GAPS = DATA.assign(x1=DATA.x1.mask(DATA.index.isin([0, 1, 99])))
LABELS = np.arange(200) % 4


def validate(data=DATA, family="gaussian", **options):
    call = {"sensitive": SENSITIVE, "r": 0.1, "family": family, **options}
    return pf.cross_validate("fgrrm", formula(family), data, **call)


def folds(*args, **options):
    return [test.tolist() for test in validate(*args, **options).folds]


@pytest.mark.parametrize(
    ("family", "column"), [("binomial", "event"), ("multinomial", "grade"), ("cox", "status")]
)
def test_folds_are_stratified(family, column):
    found = folds(family=family, cv=7)
    assert sorted(np.concatenate(found)) == list(range(200))
    counts = pd.DataFrame([DATA[column][test].value_counts() for test in found])
    assert (counts.max() - counts.min()).max() <= 1 and np.ptp(counts.sum(axis=1)) <= 1


def test_hold_out_is_stratified_and_differs_between_runs():
    found = folds(family="binomial", cv=0.25, runs=3)
    assert len(set(map(tuple, found))) == 3
    for test in found:
        assert len(test) == 50 and abs(DATA.event[test].sum() - DATA.event.sum() / 4) <= 1


def test_the_seed_decides_the_folds():
    assert folds(cv=3) == folds(cv=3, random_state=0) != folds(cv=3, random_state=1)


@pytest.mark.parametrize("cv", [4, 0.3, model_selection.GroupKFold(3)], ids=str)
@pytest.mark.parametrize("groups", ["school", DATA.school.astype(str).to_numpy()], ids=type)
def test_groups_stay_together(cv, groups):
    complete = GAPS.dropna()
    for test in folds(GAPS, "binomial", cv=cv, groups=groups):
        assert not set(complete.school[test]) & set(complete.school.drop(test))


def test_a_column_of_groups_is_no_predictor():
    data = DATA[["y", "x1", "age", "school"]]
    found = pf.cross_validate("zlm", "y ~ .", data, sensitive="age", r=0.5, groups="school")
    assert list(found.best().fit().params.index) == ["Intercept", "x1"]


@pytest.mark.parametrize(
    "cv",
    [
        LABELS,
        list(LABELS),
        np.array(list("abcd"))[LABELS],
        pd.Series(LABELS)[::-1],
        [np.flatnonzero(k == LABELS) for k in range(4)],
        [k == LABELS for k in range(4)],
        np.arange(200).reshape(50, 4).T,
        [(np.flatnonzero(k != LABELS), np.flatnonzero(k == LABELS)) for k in range(4)],
        model_selection.PredefinedSplit(LABELS),
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_given_folds_refer_to_the_callers_rows(cv):
    assert folds(GAPS, cv=cv) == [
        [i for i in range(k, 200, 4) if i not in (0, 1, 99)] for k in range(4)
    ]


def test_a_splitter_may_train_on_only_some_rows():
    splitter = model_selection.TimeSeriesSplit(3)
    found = validate(GAPS, cv=splitter).to_frame("fold")
    for (train, test), rmse in zip(splitter.split(GAPS), found["rmse"], strict=True):
        res = pf.frrm(formula("gaussian"), GAPS.iloc[train], sensitive=SENSITIVE, r=0.1)
        errors = GAPS.y.iloc[test] - res.predict(GAPS.iloc[test])
        assert rmse == pytest.approx(np.sqrt((errors**2).mean()))


def test_a_stratified_splitter_sees_the_classes():
    splitter = model_selection.StratifiedKFold(4, shuffle=True, random_state=3)
    expected = [test.tolist() for _, test in splitter.split(DATA, DATA.grade)]
    assert folds(family="multinomial", cv=splitter) == expected


def test_folds_can_be_used_again():
    first = validate(GAPS, cv=3, runs=2)
    pd.testing.assert_frame_equal(validate(GAPS, cv=first.folds).loss, first.loss)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": 1}, "number of folds"),
        ({"cv": True}, "number of folds"),
        ({"cv": 2.5}, "number of folds"),
        ({"cv": None}, "number of folds"),
        ({"cv": "school"}, r"pass data\['school'\]"),
        ({"cv": 201}, "more folds than there are rows"),
        ({"cv": 31, "groups": "school"}, "more folds than there are groups"),
        ({"cv": 0.001}, "holds out 0"),
        ({"cv": []}, "no fold"),
        ({"cv": [0, 1, 2]}, "one value for each row"),
        ({"cv": np.where(LABELS, LABELS, np.nan)}, "missing fold labels"),
        ({"cv": [[0, 200]]}, "from 0 to 199"),
        ({"cv": [[-1, 5]]}, "from 0 to 199"),
        ({"cv": [["a", "b"]]}, "from 0 to 199"),
        ({"cv": [range(200)]}, "no complete rows to train"),
        ({"cv": [(range(120), range(100, 200))]}, "rows that it trains on"),
        ({"cv": LABELS, "groups": "school"}, "both sides"),
        ({"cv": LABELS, "runs": 2}, "fixes the folds"),
        ({"cv": model_selection.GroupKFold(3)}, "Pass groups"),
        ({"cv": model_selection.KFold}, "splitter"),
        ({"runs": 0}, "runs must be"),
        ({"random_state": "a"}, "random_state"),
    ],
)
def test_bad_folds(options, message):
    with pytest.raises(pf.InputError, match=message):
        validate(**options)
