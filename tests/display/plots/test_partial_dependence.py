import matplotlib.pyplot as plt
import numpy as np
import pytest

import pyfairml as pf
from pyfairml import facil
from tests.simulate import SENSITIVE, formula, simulate

DATA = simulate(120)


@pytest.fixture(autouse=True)
def close():
    yield
    plt.close("all")


def mean_line(panel):
    return next(line for line in panel.lines if line.get_label() == "mean")


@pytest.mark.parametrize("aware", [False, True])
def test_each_point_is_the_weighted_mean_prediction(aware):
    weights = 1 + DATA["count"]
    result = facil(
        "y ~ x1 + I(x1**2) + region", DATA, sensitive=SENSITIVE, r=0.3, aware=aware, weights=weights
    )
    numeric, levels = result.plot("partial-dependence").axes
    for value, found in mean_line(numeric).get_xydata()[::10]:
        expected = np.average(result.predict(DATA.assign(x1=value)), weights=weights)
        assert found == pytest.approx(expected)
    names = [label.get_text() for label in levels.get_xticklabels()]
    expected = [np.average(result.predict(DATA.assign(region=n)), weights=weights) for n in names]
    assert names == ["east", "north", "west"]
    np.testing.assert_allclose(mean_line(levels).get_ydata(), expected)


def test_classes_get_a_line_each():
    result = facil(formula("multinomial"), DATA, sensitive=SENSITIVE, r=0.3)
    (panel,) = result.plot(
        "partial-dependence", variables="x2", data=DATA[["x1", "x2", "region"]]
    ).axes
    assert [text.get_text() for text in panel.get_legend().get_texts()] == ["a", "b", "c"]
    np.testing.assert_allclose(sum(line.get_ydata() for line in panel.lines[:3]), 1)


def test_any_model_can_be_drawn_on_given_axes():
    result = pf.fgrrm(
        "count ~ x1 + x2", DATA, sensitive=SENSITIVE, r=0.1, family="poisson", exposure="time"
    )
    figure, ax = plt.subplots()
    assert result.plot("partial-dependence", variables=["x1"], ax=ax) is figure
    x, y = mean_line(ax).get_xydata().T
    np.testing.assert_allclose(np.diff(np.log(y)) / np.diff(x), result.params["x1"])


def test_an_unknown_predictor_is_named():
    result = facil("y ~ x1 + x2", DATA, sensitive=SENSITIVE, r=0.3)
    with pytest.raises(pf.InputError, match="Did you mean 'x1'"):
        result.plot("partial-dependence", variables="X1")


def curve(result, **options):
    return mean_line(result.plot("partial-dependence", variables="x1", **options).axes[0])


def test_rows_given_as_data_keep_their_weights():
    table = DATA.assign(w=1 + DATA["count"])
    result = pf.frrm("y ~ x1 + x2", table, sensitive=SENSITIVE, r=0.05, weights="w")
    at, found = curve(result, data=table).get_data()
    expected = [np.average(result.predict(table.assign(x1=x)), weights=table["w"]) for x in at]
    np.testing.assert_allclose(found, expected, rtol=1e-9)
    np.testing.assert_allclose(curve(result, data=table.drop(columns="y")).get_ydata(), found)


def test_rows_given_as_data_need_no_exposure():
    exposure = np.linspace(1, 3, len(DATA))
    result = pf.fgrrm(
        "count ~ x1 + x2", DATA, sensitive=SENSITIVE, r=0.05, family="poisson", exposure=exposure
    )
    at, found = curve(result, data=DATA).get_data()
    expected = [result.predict(DATA.assign(x1=x), exposure=np.ones(len(DATA))).mean() for x in at]
    np.testing.assert_allclose(found, expected, rtol=1e-9)
