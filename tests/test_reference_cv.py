"""Cross-validation against R's fairml.cv on fixed folds. See reference_outputs/README.md."""

from itertools import compress, repeat

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, xlogy

import pyfairml as pf
from tests.reference import TOLERANCE, cases, distance

pytestmark = pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")


def each(*parts):
    return pytest.mark.parametrize("case", [c for part in parts for c in cases(part)], ids=str)


def validate(case):
    task, folds = case.task, case.expected["fold"]
    return pf.cross_validate(case.model, task.formula, task.rows, cv=folds, **case.arguments())


def of_folds(case, name):
    return [fold[name] for fold in case.expected["folds"]]


def assert_losses(case, cv, compared=None):
    """The pooled losses, then each fold's."""
    ours = [cv.loss.iloc[0], *(row for _, row in cv.to_frame("fold").iterrows())]
    pairs = zip(ours, [case.expected["loss"], *of_folds(case, "loss")], strict=True)
    for found, expected in compress(pairs, compared or repeat(True)):
        for name, value in expected.items():
            mine = found["rmse"] ** 2 if name == "mse" else found[name]
            assert mine == pytest.approx(value, rel=TOLERANCE[case.kind]), name


@each("cv")
def test_ridge_losses_and_unfairness(case):
    cv = validate(case)
    assert_losses(case, cv)
    folds = cv.to_frame("fold")
    gaussian = case.task.family == "gaussian"
    plug_in, r_squared = ("plug_in", "unfairness") if gaussian else ("unfairness", "r_squared_eta")
    assert [*folds[plug_in]] == pytest.approx(of_folds(case, "plug_in"), rel=1e-4, abs=2e-6)
    assert [*folds[r_squared]] == pytest.approx(of_folds(case, "r_squared"), abs=2e-6)
    if gaussian:
        assert cv.to_frame()["plug_in"].item() == pytest.approx(case.expected["unfairness"], 1e-4)


@each("cv")
def test_each_training_fold_gives_the_fit_of_r(case):
    rows, labels = case.task.rows, np.array(case.expected["fold"])
    for k, expected in enumerate(case.expected["folds"]):
        result = case.fit(rows[labels != k])
        assert distance(result.params, expected["coef"], np.abs(expected["coef"]).max()) < 2e-5
        assert result.lambda_r == pytest.approx(float(expected["lambda_r"]), rel=1e-3)


@pytest.mark.parametrize("case", [c for c in cases("cv") if c.task.family != "gaussian"], ids=str)
def test_the_intercept_is_all_that_separates_the_deviance_ratio_of_r_from_ours(case):
    """R drops it from both reduced models, and adds it twice to the full Poisson one."""
    task, labels = case.task, np.array(case.expected["fold"])
    poisson, theirs = task.family == "poisson", []
    for k in range(labels.max() + 1):
        result, test = case.fit(task.rows[labels != k]), task.rows[labels == k]
        y, eta = test[task.response[0]], result.predict(test, type="link").to_numpy()
        y = y.to_numpy(float) if poisson else y.cat.codes.to_numpy(float)

        def deviance(eta, y=y):
            if poisson:
                return np.sum(np.exp(eta) - y * eta)
            return -np.sum(xlogy(y, expit(eta)) + xlogy(1 - y, expit(-eta)))

        S = pd.get_dummies(test[task.sensitive], drop_first=True, prefix_sep="|")
        S = S.rename(columns=lambda name: name.replace("|", "[T.") + "]" * ("|" in name))
        alpha, intercept = result.sensitive_params, result.params["Intercept"]
        only_u = eta - intercept - S[alpha.index].to_numpy(float) @ alpha.to_numpy()
        full = deviance(eta + poisson * intercept)
        theirs.append((full - deviance(only_u)) / (full - deviance(0 * eta)))
    assert theirs == pytest.approx(of_folds(case, "unfairness"), rel=1e-3)
    overall = np.average(theirs, weights=np.bincount(labels))
    assert overall == pytest.approx(case.expected["unfairness"], rel=1e-3)


def same_limit(case):
    """For each fold, whether R's search ended on our limit, and whether a baseline's bound binds.

    Any other limit must fit worse than ours. R does not bound a baseline.
    """
    labels, found = np.array(case.expected["fold"]), []
    for fold, theirs in enumerate(of_folds(case, "deviance")):
        model, rows = getattr(pf, case.model), case.task.rows[labels != fold]
        ours = model(case.task.formula, rows, **case.arguments())
        ratio = ours.deviance / theirs
        assert ratio < 1 + TOLERANCE[case.kind]
        parts = [v for name, v in ours.fairness.components.items() if name != "probability_cor"]
        baselines = [] if case.model == "nclm" else parts[len(of_folds(case, "unfairness")[0]) :]
        binds = any(value > case.options["r"] - 1e-6 for value in baselines)
        found.append((ratio > 1 - TOLERANCE[case.kind], binds))
    return np.array(found).T


@each("cv_constrained")
def test_constrained_losses_and_unfairness(case):
    cv, (same, binds) = validate(case), same_limit(case)
    assert same.all() or (same.any() and case.model != "nclm" and case.options["r"] < 1)
    if not (same := same & ~binds).any():
        pytest.skip("in each fold, R's fit has another limit or leaves a baseline over the bound")
    assert_losses(case, cv, [same.all(), *same])
    folds, expected = cv.to_frame("fold")[same], np.array(of_folds(case, "unfairness"))[same]
    if case.model == "nclm":
        columns = ["plug_in"]
    else:
        bounded = [name for name in case.fit().fairness.components if name != "probability_cor"]
        columns = bounded[: expected.shape[1]]  # R leaves out each factor's baseline
        assert distance(folds["unfairness"], folds[bounded].max(axis=1)) < 1e-12
    assert distance(folds[columns], expected) < 5e-3
