"""What each plot draws, read back from its axes."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from lifelines import KaplanMeierFitter
from scipy import stats
from sklearn import metrics

import pyfairml as pf
from tests.families import forms
from tests.figures import close_figures  # noqa: F401
from tests.simulate import FAMILIES, SENSITIVE, formula, simulate

DATA, NEW = simulate(300), simulate(120, seed=3)
TITLES = {
    "gaussian": ["Observed against fitted", "Residuals", "Normal Q-Q"],
    "binomial": ["Confusion matrix", "ROC curve", "Calibration", "Residuals"],
    "cox": [
        "Event times against fitted",
        "Residuals",
        "Martingale residuals",
        "Cox-Snell residuals",
    ],
}
TITLES |= {"poisson": TITLES["gaussian"][:2], "multinomial": TITLES["binomial"]}


def fit(family, data=DATA, **options):
    return pf.fgrrm(formula(family), data, sensitive=SENSITIVE, r=0.2, family=family, **options)


def only(figure):
    (ax,) = figure.axes
    return ax


def points(figure):
    return np.asarray(only(figure).collections[0].get_offsets()).T


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_has_its_panels(family):
    titles = [ax.get_title() for ax in fit(family).plot().axes]
    assert titles == [*TITLES[family], "Predictions by age", "Predictions by sex"]


@pytest.mark.parametrize(("response", "count"), [("y + time", 10), ("event", 6), ("grade", 6)])
def test_kernel_fits_have_them_too(response, count):
    assert (
        len(pf.facil(f"{response} ~ x1 + x2", DATA, sensitive=SENSITIVE, r=0.2).plot().axes)
        == count
    )


def test_points_are_the_models_own_numbers():
    res = fit("gaussian")
    np.testing.assert_allclose(points(res.plot("residuals")), [res.fittedvalues, res.resid])
    np.testing.assert_allclose(points(res.plot("fitted", data=NEW)), [res.predict(NEW), NEW.y])
    normal = stats.norm.ppf((np.arange(300) + 0.5) / 300)
    np.testing.assert_allclose(points(res.plot("qq")), [normal, np.sort(res.resid)])


@pytest.mark.parametrize("family", ["binomial", "poisson", "cox"])
def test_deviance_residuals_include_the_offset(family):
    res = fit(family, offset=np.linspace(-1, 1, 300))
    drawn = points(res.plot("residuals"))
    np.testing.assert_allclose(drawn, [res.linear_predictor, res.resid], atol=1e-9)


def test_martingale_residuals_are_events_less_the_cumulative_hazard():
    res = fit("cox")
    followed = NEW.time.clip(upper=DATA.time.max())
    hazard = -np.log(np.diag(res.predict_survival(NEW, followed)))
    np.testing.assert_allclose(points(res.plot("martingale", data=NEW))[1], NEW.status - hazard)


def test_cox_snell_residuals_follow_the_diagonal_under_the_true_model():
    res = pf.fgrrm(formula("cox"), simulate(4000), sensitive=SENSITIVE, r=1, family="cox")
    x, hazard = only(res.plot("cox-snell")).lines[0].get_data()
    assert np.abs(hazard - x)[x < 1.5].max() < 0.08


def test_the_expected_curve_follows_each_groups_kaplan_meier_curve_with_no_bound():
    text, options = "Surv(entry, week, status) ~ x1 + strata(region)", forms.FORMS["strata"][1]
    rows = forms.table(3000)
    lines = only(pf.fgrrm(text, rows, sensitive="sex", r=1, **options).plot("survival")).lines
    at_five = [line.get_ydata()[np.searchsorted(line.get_xdata(), 5)] for line in lines]
    np.testing.assert_allclose(at_five[::2], at_five[1::2], atol=0.03)
    assert at_five[0] > at_five[2] + 0.05


def test_the_survival_plot_has_lifelines_curve_of_each_group():
    women = DATA[DATA.sex == "f"]
    curve = KaplanMeierFitter().fit(women.time, women.status).survival_function_
    drawn = only(fit("cox").plot("survival", by="sex")).lines[0].get_xydata()
    np.testing.assert_allclose(drawn, curve.reset_index())


def test_the_schoenfeld_residuals_scatter_about_each_ordinary_coefficient():
    axes, free = forms.fit("strata", r=0.05).plot("schoenfeld").axes, forms.fit("strata", r=1)
    means = [ax.collections[0].get_offsets()[:, 1].mean() for ax in axes]
    np.testing.assert_allclose(means, free.raw_params, atol=1e-6)


def test_roc_and_confusion_equal_scikit_learns():
    w = np.random.default_rng(0).integers(1, 4, 300)
    res = fit("binomial", weights=w, weight_type="frequency")
    curve = metrics.roc_curve(
        DATA.event, res.fittedvalues, sample_weight=w, drop_intermediate=False
    )
    np.testing.assert_allclose(only(res.plot("roc")).lines[0].get_data(), curve[:2])
    res = fit("multinomial", weights=w, weight_type="frequency")
    table = metrics.confusion_matrix(DATA.grade, res.predict(type="class"), sample_weight=w)
    assert [int(text.get_text()) for text in only(res.plot("confusion")).texts] == list(table.flat)


def test_groups_show_each_groups_mean():
    res = fit("binomial")
    ax = only(res.plot("groups", by="sex"))
    means = [line.get_xdata()[0] for line in ax.lines if line.get_marker() == "D"]
    assert means == pytest.approx(list(res.fittedvalues.groupby(DATA.sex).mean()))
    labels = [f"{level} ({n})" for level, n in DATA.groupby("sex").size().items()]
    assert [text.get_text() for text in ax.get_yticklabels()] == labels
    quarters = only(res.plot("groups", by="age")).get_yticklabels()
    assert [text.get_text()[-4:] for text in quarters] == ["(75)"] * 4


def test_many_rows_and_many_groups_are_summarised():
    data = simulate(30_000).assign(town=lambda d: (d.index % 40).astype(str) + "ton")
    figure = pf.frrm("y ~ x1", data, sensitive="town", r=0.1).plot()
    fitted, _, qq, groups = figure.axes
    assert fitted.collections[0].get_array().sum() == 30_000
    assert max(len(ax.collections[0].get_offsets()) for ax in (fitted, qq)) < 2_500
    assert groups.get_yticklabels()[-1].get_text() == "29 others (21,750)"


@pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")
def test_a_constant_prediction_and_a_single_row_can_be_drawn():
    data = DATA.assign(proxy=2.0 * DATA.age)
    pf.zlm("y ~ proxy", data, sensitive="age", r=0).plot().canvas.draw()
    for family in ("binomial", "cox"):
        assert len(fit(family).plot(data=NEW.head(1)).axes) == 4  # no group of one is drawn


def test_names_stay_text():
    odd = {"a": r"$\nope$", "b": "_b", "c": "<c> & 5%"}
    data = DATA.assign(grade=DATA.grade.map(odd), sex=DATA.sex + r" $\bad{$")
    figure = fit("multinomial", data).plot()
    figure.canvas.draw()
    assert len(figure.axes[1].get_legend().get_texts()) == 3


def test_the_callers_axes_are_used():
    figure, axes = plt.subplots(1, 2)
    assert fit("gaussian").plot("groups", ax=axes) is figure
    assert plt.get_fignums() == [figure.number] and axes[1].get_title() == "Predictions by sex"


def test_a_loaded_model_needs_rows(tmp_path):
    fit("cox").save(tmp_path / "model.pfm")
    loaded = pf.load(tmp_path / "model.pfm")
    with pytest.raises(pf.FairModelError, match="data="):
        loaded.plot()
    np.testing.assert_allclose(
        points(loaded.plot("martingale", data=DATA)), points(fit("cox").plot("martingale"))
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "residual"}, "Did you mean 'residuals'"),
        ({"kind": "roc"}, "has no 'roc' plot"),
        ({"kind": "qq", "by": "sex"}, "takes no 'by'"),
        ({"kind": "groups", "by": "sxe"}, "Did you mean 'sex'"),
        ({"weights": np.ones(300)}, "pass data"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(pf.FairModelError, match=message):
        fit("gaussian").plot(**options)
