"""facil and gaussian_eo in everything that is built around a model."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pytest

import pyfairml as pf
from tests.kernel_data import SENSITIVE, curved, fit

DATA, NEW = curved(90), curved(40, seed=1)
CALL = {"formula": "y ~ x1 + x2 + x3", "data": DATA, "sensitive": SENSITIVE}
MODELS = {
    "exact": ("facil", {}),
    "linear": ("facil", {"kernel": "linear", "definition": "dp"}),
    "landmarks": ("facil", {"landmarks": 20, "sensitive_kernel": "rbf", "normalised": True}),
    "process": ("facil", {"gp": True, "aware": True, "length_scale": "ard"}),
    "gaussian_eo": ("gaussian_eo", {}),
}
each_model = pytest.mark.parametrize(("model", "options"), MODELS.values(), ids=MODELS)


@pytest.fixture(autouse=True)
def close():
    yield
    plt.close("all")


@each_model
def test_a_path_equals_separate_fits(model, options):
    path = pf.path(model, r=[0.1, 0.5, 1], **CALL, **options)
    alone = getattr(pf, model)(r=0.5, **CALL, **options)
    np.testing.assert_allclose(path[0.5].predict(NEW), alone.predict(NEW), atol=1e-10)
    np.testing.assert_allclose(path.to_frame().unfairness, [0.1, 0.5, 1])
    held_out = path.to_frame(NEW).loc[0.5]
    assert held_out.rmse == pytest.approx(np.sqrt(np.mean((alone.predict(NEW) - NEW.y) ** 2)))
    assert held_out.unfairness == pytest.approx(alone.unfairness(NEW).value)


@pytest.mark.parametrize("response", ["y", "y + y2", "event", "grade"])
@each_model
def test_a_saved_model_keeps_its_predictions_errors_and_summary(model, options, response, tmp_path):
    call = CALL | {"formula": f"{response} ~ x1 + x2 + x3"}
    result = getattr(pf, model)(r=0.3, **call, **options)
    result.save(tmp_path / "model.pfm")
    for again in (pf.load(tmp_path / "model.pfm"), pickle.loads(pickle.dumps(result))):
        np.testing.assert_array_equal(again.predict(NEW), result.predict(NEW))
        errors = [each.get_prediction(NEW).se_mean for each in (again, result)]
        np.testing.assert_allclose(*errors, rtol=1e-9)
        assert str(again.summary()) == str(result.summary())


def test_a_callable_kernel_is_not_saved(tmp_path):
    with pytest.raises(pf.FairModelError, match="kernel"):
        fit(DATA, r=0.3, kernel=lambda a, b: (1 + a @ b.T) ** 2).save(tmp_path / "model.pfm")
    assert not list(tmp_path.iterdir())


def test_cross_validation_covers_r_lambda_and_the_length_scale():
    grid = {"lambda_": [1e-3, 10.0], "length_scale": [1.5, 50.0]}
    folds = [(np.arange(60), np.arange(60, 90))]
    found = pf.cross_validate("facil", r=[0.2, 1], cv=folds, grid=grid, **CALL)
    alone = fit(DATA.iloc[:60], r=0.2, lambda_=1e-3, length_scale=1.5)
    error = np.sqrt(np.mean((alone.predict(DATA.iloc[60:]) - DATA.y.iloc[60:]) ** 2))
    table = found.loss.reset_index().set_index(["r", "lambda_", "length_scale"])
    assert len(table) == 8
    assert table.loc[(0.2, 1e-3, 1.5), "rmse"] == pytest.approx(error)
    assert table.rmse.idxmin()[1:] == (1e-3, 1.5)


def test_frrm_and_facil_share_a_trade_off_plot():
    _, ax = plt.subplots()
    paths = {model: pf.path(model, r=[0, 0.1, 1], **CALL) for model in ("frrm", "facil")}
    for name, path in paths.items():
        path.plot("tradeoff", data=NEW, measure="eo", ax=ax, label=name)
    drawn = {line.get_label(): line.get_xdata() for line in ax.lines}
    penalty = paths["facil"].to_frame(NEW)["penalty"]
    np.testing.assert_allclose(np.sort(drawn["facil"]), np.sort(penalty))
    assert len(drawn["frrm"]) == 3


@pytest.mark.parametrize("response", ["y", "y + y2", "event", "grade"])
def test_diagnostics_are_drawn_for_every_response(response):
    assert all(panel.has_data() for panel in fit(DATA, response, r=0.3).plot().axes[:2])


def test_a_comparison_sets_marginal_effects_beside_coefficients():
    kernel = fit(DATA, r=0.3)
    text = str(pf.compare([pf.frrm(r=0.3, **CALL), kernel, pf.gaussian_eo(**CALL)]))
    assert f"{np.asarray(kernel.get_margeff().margeff)[0]:.3f}"[:-1] in text


def test_marginal_effects_are_mean_slopes():
    result = fit(DATA, r=0.3)
    up, down = (result.predict(DATA.assign(x2=DATA.x2 + step)) for step in (1e-4, -1e-4))
    assert np.asarray(result.get_margeff().margeff)[1] == pytest.approx(
        (up - down).mean() / 2e-4, 1e-4
    )


def test_slopes_fixed_at_zero_have_no_error():
    with pytest.warns(pf.FairModelWarning, match="constant"):
        result = pf.facil("y ~ x1", DATA, sensitive=SENSITIVE, kernel="linear", r=0)
    assert result.params["x1"] == 0 and np.isnan(result.bse["x1"])
    assert result.bse["Intercept"] == pytest.approx(DATA.y.sem(), rel=0.03)


def test_the_sandwich_agrees_with_the_bootstrap_for_a_kernel():
    result = fit(curved(1200), r=0.3, landmarks=list(range(260, 300)), lambda_=1e-3)
    errors = [each.get_margeff().margeff_se for each in (result, result.bootstrap(n=150))]
    np.testing.assert_allclose(*errors, rtol=0.25)


def test_confidence_tightens_the_bound():
    result = fit(curved(1500), r=0.5, confidence=0.95, definition="dp", landmarks=30)
    assert result.fairness.value < 0.5
    assert result.fairness.conf_int(0.1)[1] == pytest.approx(0.5, abs=1e-4)
