"""What the plots of paths and cross-validations draw, read back from their axes."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import pyfairml as pf
from tests.figures import close_figures  # noqa: F401
from tests.simulate import SENSITIVE, formula, simulate

DATA, NEW = simulate(300), simulate(200, seed=4)
GRID = [0, 0.1, 0.3, 1]


def path(model="frrm", text="y ~ x1 + x2", **options):
    return pf.path(model, text, DATA, sensitive=SENSITIVE, r=GRID, **options)


def validate(model="frrm", **options):
    return pf.cross_validate(
        model, "y ~ x1 + x2", DATA, sensitive=SENSITIVE, **{"r": GRID, "cv": 3, **options}
    )


def lines(ax):
    return {line.get_label(): line.get_xydata().T for line in ax.lines}


def test_coefficients_name_the_sensitive_terms_in_a_panel_for_each_class():
    found = path("fgrrm", formula("multinomial"), family="multinomial")
    axes = found.plot().axes
    assert [ax.get_title() for ax in axes] == ["a", "b", "c"]
    drawn = lines(axes[1])
    np.testing.assert_allclose(drawn["age"], [GRID, [found[r].params["b"]["age"] for r in GRID]])
    styles = {line.get_label(): line.get_linestyle() for line in axes[1].lines}
    assert (styles["age"], styles["x1"]) == ("-", "--")
    assert drawn[f"binds below r = {found.binds_below:.3g}"][0, 0] == found.binds_below


@pytest.mark.parametrize("model", ["frrm", "zlm"])
def test_a_hundred_coefficients_keep_a_short_legend(model):
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 100))).add_prefix("v")
    sensitive = list(wide)[:15]
    figure = pf.path(model, "y ~ .", wide.assign(y=DATA.y), sensitive=sensitive, r=[0.05, 1]).plot()
    assert len(figure.legends[0].get_texts()) <= 13
    assert len(figure.axes[0].lines) > (100 if model == "frrm" else 85)


def test_a_huge_coefficient_does_not_flatten_the_sensitive_ones():
    found = path(text="y ~ I(x1 / 1000) + x2")
    (ax,) = found.plot().axes
    assert found.params["age"].max() < ax.get_ylim()[1] < 5
    assert ax.texts[0].get_text() == "1 more off the scale"


def test_lines_are_the_columns_of_the_frame():
    found = path("fgrrm", formula("binomial"))
    frame = found.to_frame(NEW)
    constraints = lines(found.plot("constraints", data=NEW).axes[0])
    for name in ("unfairness", "r_squared_S", "r_squared_U"):
        np.testing.assert_allclose(constraints[name], [GRID, frame[name]])
    scores = lines(found.plot("precision-recall", data=NEW).axes[0])
    np.testing.assert_allclose(scores["Recall"][1], frame["recall"])
    tradeoff = lines(found.plot("tradeoff", data=NEW, loss="auc").axes[0])
    np.testing.assert_allclose(tradeoff["fgrrm"], [frame["unfairness"], frame["auc"]])
    rmse = lines(path().plot("rmse", label="mine").axes[0])
    np.testing.assert_allclose(rmse["mine"][1], path().to_frame()["rmse"])


def test_models_share_a_tradeoff_on_a_common_measure():
    figure, ax = plt.subplots()
    paths = {"ridge": path(), "kernel": path("facil", definition="dp")}
    assert paths["ridge"].plot("tradeoff", data=NEW, measure="dp", ax=ax, label="ridge") is figure
    paths["kernel"].plot("tradeoff", data=NEW, ax=ax, label="kernel")
    zafar = validate("zlm")
    zafar.plot("tradeoff", ax=ax)
    drawn = lines(ax)
    S = np.column_stack([NEW.age, NEW.sex == "m"])
    S = (S - S.mean(axis=0)) / S.std(axis=0)
    for name, found in paths.items():
        dependence = [np.sum((found[r].predict(NEW) @ S / len(S)) ** 2) for r in GRID]
        np.testing.assert_allclose(drawn[name], [dependence, found.to_frame(NEW)["rmse"]])
    np.testing.assert_allclose(drawn["zlm"], zafar.to_frame()[["dp", "rmse"]].T)
    assert len({line.get_color() for line in ax.lines}) == 3


def test_different_definitions_refuse_to_share_an_axis():
    ax = path().plot("tradeoff").axes[0]
    with pytest.raises(pf.InputError, match="measure='dp'"):
        path("zlm").plot("tradeoff", ax=ax)
    assert len(ax.lines) == 1


def test_a_cross_validation_has_a_curve_for_each_setting():
    found = validate(lambda_=[0, 1])
    loss, unfairness = map(lines, found.plot().axes)
    np.testing.assert_allclose(loss["lambda_=1"], [GRID, found.loss.loc[1, "rmse"]])
    np.testing.assert_allclose(unfairness["lambda_=0"], [GRID, found.unfairness.loc[0]])


def test_one_r_is_drawn_along_the_other_setting_or_as_its_folds():
    assert validate(r=0.1, lambda_=[0, 1]).plot("loss").axes[0].get_xlabel() == "lambda_"
    found = validate(r=0.1)
    drawn = [line.get_ydata()[0] for line in found.plot("loss").axes[0].lines]
    assert drawn == [*found.to_frame("fold")["rmse"], found.loss["rmse"].item()]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "coefs"}, "Did you mean 'coefficients'"),
        ({"kind": "precision-recall"}, "has no precision"),
        ({"kind": "coefficients", "data": NEW}, "takes no data"),
        ({"kind": "tradeoff", "loss": "auc"}, "Choose from 'rmse'"),
        ({"kind": "tradeoff", "measure": "hsic"}, "'dp', 'eo'"),
    ],
)
def test_bad_arguments_leave_no_figure(options, message):
    with pytest.raises(pf.FairModelError, match=message):
        path().plot(**options)
    assert not plt.get_fignums()


def test_a_kernel_path_says_what_it_can_draw():
    with pytest.raises(pf.FairModelError, match=r"no coefficients.*'tradeoff'"):
        path("facil").plot()
