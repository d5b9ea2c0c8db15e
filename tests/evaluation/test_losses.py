"""The losses against scikit-learn's and lifelines' own."""

import numpy as np
import pytest
from lifelines.utils import concordance_index
from sklearn import metrics

import pyfairml as pf
from tests.simulate import SENSITIVE, formula, simulate

TRAIN, TEST = simulate(300, seed=1), simulate(200, seed=2)
for table in (TRAIN, TEST):
    table["w"] = np.random.default_rng(0).uniform(0.2, 3, len(table))
    table["years"] = np.random.default_rng(1).uniform(0.5, 2, len(table))


def measured(family, model="fgrrm", text=None, **options):
    """A path's losses on the test rows, and its predictions for them."""
    options |= {"family": family} if model == "fgrrm" else {}
    path = pf.path(
        model, text or formula(family), TRAIN, sensitive=SENSITIVE, r=[0.1, 0.3], **options
    )
    return path.to_frame(TEST).loc[0.1], path[0.1].predict(TEST)


def assert_equal(found, **expected):
    assert found[list(expected)].to_dict() == pytest.approx(expected, rel=1e-9)


def test_rmse_is_rooted_and_weighted():
    found, mean = measured("gaussian", weights="w")
    assert_equal(found, rmse=metrics.root_mean_squared_error(TEST.y, mean, sample_weight=TEST.w))


def test_poisson_deviance_includes_the_exposure():
    found, mean = measured("poisson", weights="w", exposure="years")
    assert_equal(
        found,
        deviance=metrics.mean_poisson_deviance(TEST["count"], mean, sample_weight=TEST.w),
        rmse=metrics.root_mean_squared_error(TEST["count"], mean, sample_weight=TEST.w),
    )


@pytest.mark.parametrize("right", ["x1 + x2 + region", "region"], ids=["distinct", "tied"])
def test_binary_losses(right):
    model = "fgrrm" if "x1" in right else "zlrm"
    found, p = measured("binomial", model, formula("binomial", right), weights="w")
    y, w = TEST.event, {"sample_weight": TEST.w}
    assert_equal(
        found,
        log_loss=metrics.log_loss(y, p, **w),
        brier=metrics.brier_score_loss(y, p, **w),
        auc=metrics.roc_auc_score(y, p.round(12), **w),
        accuracy=metrics.accuracy_score(y, p > 0.5, **w),
        precision=metrics.precision_score(y, p > 0.5, zero_division=0, **w),
        recall=metrics.recall_score(y, p > 0.5, **w),
        f1=metrics.f1_score(y, p > 0.5, **w),
    )


@pytest.mark.parametrize("model", ["fgrrm", "facil"])
def test_class_losses_by_class_and_averaged(model):
    found, p = measured("multinomial", model, weights="w")
    y, called, w = TEST.grade, p.idxmax(axis=1), {"sample_weight": TEST.w}
    scores = metrics.precision_recall_fscore_support(y, called, zero_division=0, **w)
    areas = [metrics.roc_auc_score(y == level, p[level], **w) for level in "abc"]
    for name, values in zip(
        ["precision", "recall", "f1", "auc"], [*scores[:3], areas], strict=True
    ):
        each = {f"{name}[{level}]": value for level, value in zip("abc", values, strict=True)}
        assert_equal(found, **each, **{name: np.mean(values)})
    assert_equal(found, log_loss=metrics.log_loss(y, p, **w))


def test_cox_losses():
    found, risk = measured("cox")
    failed = TEST[TEST.status == 1]
    terms = [np.log(risk[i] / risk[TEST.time >= t].sum()) for i, t in failed.time.items()]
    assert_equal(
        found,
        partial_deviance=-2 * np.mean(terms),
        concordance=concordance_index(TEST.time, -risk, TEST.status),
    )


def test_several_responses_have_an_rmse_each():
    found, mean = measured("gaussian", "facil", "y + time ~ x1 + x2")
    squares = ((TEST[["y", "time"]] - mean) ** 2).mean()
    each = {f"rmse[{name}]": np.sqrt(value) for name, value in squares.items()}
    assert_equal(found, rmse=np.sqrt(squares.mean()), **each)
