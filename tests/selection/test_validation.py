import io
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import metrics

import pyfairml as pf
from tests.families import forms
from tests.reference import cases
from tests.simulate import FAMILIES, SENSITIVE, formula, simulate

DATA = simulate(240)
quiet = pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")


def validate(model="frrm", text="y ~ x1 + x2", data=DATA, **options):
    return pf.cross_validate(model, text, data, **{"sensitive": SENSITIVE, "cv": 3, **options})


def by_hand(found, model, text, data, **options):
    """Each fold's test rows, with a model that was fitted to a table of the others."""
    for test in found.folds:
        train = data.iloc[np.delete(np.arange(len(data)), test)]
        yield data.iloc[test], getattr(pf, model)(text, train, sensitive=SENSITIVE, **options)


@quiet
@pytest.mark.parametrize("case", cases("cv", "exact"), ids=str)
def test_equals_r(case):
    def ours(stored):  # what R calls RMSE is not rooted
        return {"rmse": np.sqrt(stored["mse"])} if "mse" in stored else stored

    task, expected = case.task, case.expected
    found = pf.cross_validate(
        case.model, task.formula, task.rows, cv=expected["fold"], **case.arguments()
    )
    folds = found.to_frame("fold")
    for name, pooled in ours(expected["loss"]).items():
        assert found.loss[name].item() == pytest.approx(pooled, rel=2e-5)
        each = [ours(fold["loss"])[name] for fold in expected["folds"]]
        assert list(folds[name]) == pytest.approx(each, rel=2e-5)
    gaussian = task.family == "gaussian"
    names = ("plug_in", "unfairness") if gaussian else ("unfairness", "r_squared_eta")
    for name, theirs in zip(names, ("plug_in", "r_squared"), strict=True):
        each = [fold[theirs] for fold in expected["folds"]]
        # A ratio of deviances is not bounded by 1 on test rows.
        assert list(folds[name]) == pytest.approx(each, abs=2e-5, rel=2e-5)
    if gaussian:
        assert found.to_frame()["plug_in"].item() == pytest.approx(expected["unfairness"], abs=2e-5)


@quiet
@pytest.mark.parametrize("model", ["frrm", "nclm", "zlm", "facil", "gaussian_eo"])
def test_everything_is_learnt_inside_the_fold(model):
    text = "y ~ scale(x1) + cr(x2, df=3) + region"
    found = validate(model, text, r=[0.1, 0.4])
    for r in (0.1, 0.4):
        fitted = list(by_hand(found, model, text, DATA, r=r))
        errors = pd.concat([test.y - res.predict(test) for test, res in fitted])
        assert found.loss.loc[r, "rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-7)
        each = [res.unfairness(test).value for test, res in fitted]
        assert list(found.to_frame("fold").loc[r, "unfairness"]) == pytest.approx(each, rel=1e-6)


@quiet
@pytest.mark.parametrize("as_arrays", [False, True])
def test_weights_and_exposures_follow_their_rows_past_missing_ones(as_arrays):
    rng = np.random.default_rng(0)
    data = DATA.assign(w=rng.exponential(size=240) ** 2, years=rng.uniform(0.5, 3, 240))
    data.loc[[3, 50, 51], "x1"], data.loc[7, "w"] = np.nan, 0
    data.index = rng.integers(0, 50, 240)
    options, text = {"family": "poisson", "r": 0.1}, formula("poisson")
    roles = {"weights": "w", "exposure": "years"}
    given = {k: data[v].to_numpy() for k, v in roles.items()} if as_arrays else roles
    found = validate("fgrrm", text, data, min_size=5, **options, **given)
    assert sorted(np.concatenate(found.folds)) == sorted(set(range(240)) - {3, 7, 50, 51})
    fitted = list(by_hand(found, "fgrrm", text, data, **options, **roles))
    rows = pd.concat([test.assign(mean=res.predict(test).to_numpy()) for test, res in fitted])
    deviance = metrics.mean_poisson_deviance(rows["count"], rows["mean"], sample_weight=rows.w)
    assert found.loss["deviance"].item() == pytest.approx(deviance, rel=1e-8)
    totals = rows.assign(mean=rows["mean"] * rows.w, years=rows.years * rows.w).groupby("sex")
    rates = totals["mean"].sum() / totals["years"].sum()
    assert found.to_frame()["prediction_ratio[sex]"].item() == pytest.approx(
        min(rates) / max(rates)
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_a_grid_equals_its_single_values(family):
    options = {"model": "fgrrm", "text": formula(family), "family": family}
    grid = validate(**options, r=[0.3, 0.05], lambda_=[0.5, 0]).to_frame()
    assert list(grid.index) == [(0, 0.05), (0, 0.3), (0.5, 0.05), (0.5, 0.3)]
    alone = validate(**options, r=0.05, lambda_=0.5).to_frame()
    np.testing.assert_allclose(grid.loc[0.5, 0.05], alone.iloc[0], rtol=1e-6, atol=1e-9)


def test_results_do_not_depend_on_n_jobs():
    def bent(x):
        return np.abs(x) ** 1.5

    options = {"sensitive": SENSITIVE, "r": [0.05, 0.2], "cv": 3, "runs": 2}
    one = pf.cross_validate("zlrm", "event ~ bent(x1) + x2", DATA, **options)
    two = pf.cross_validate("zlrm", "event ~ bent(x1) + x2", DATA, n_jobs=2, **options)
    pd.testing.assert_frame_equal(one.to_frame("fold"), two.to_frame("fold"), rtol=1e-12)


def test_gains_in_deviance_pool_before_they_are_divided():
    text = "event ~ x1 + x2"
    found, gains = validate("fgrrm", text, r=1, cv=6), np.zeros(2)
    for test, res in by_hand(found, "fgrrm", text, DATA, r=1):
        eta, a = res.predict(test, type="link"), res.params
        of_s = a["age"] * test.age + a["sex[T.m]"] * (test.sex == "m")
        full, *less = (
            metrics.log_loss(test.event, expit(one), normalize=False)
            for one in (eta, eta - of_s, 0 * eta + a["Intercept"])
        )
        gains += np.array(less) - full
    assert found.unfairness.item() == pytest.approx(gains[0] / gains[1])


@quiet
@pytest.mark.parametrize(("model", "r", "most"), [("frrm", 0, 0.03), ("zlm", 0, 0.06)])
def test_small_folds_do_not_make_a_fair_model_look_unfair(model, r, most):
    found = validate(model, "y ~ x1 + x2 + region", simulate(400), sensitive="sex", r=r, cv=20)
    assert found.unfairness.item() < most < found.to_frame("fold")["unfairness"].mean()
    assert found.to_frame()["dp"].item() < found.to_frame("fold")["dp"].mean() / 10


@quiet
def test_best_never_chooses_on_noise():
    for seed in range(4):  # the response is noise, and so is any share of its gain
        data = DATA.assign(event=np.random.default_rng(seed).integers(2, size=240))
        found = validate("fgrrm", "event ~ x1", data, r=[0, 0.05, 1], cv=5)
        assert not (found.unfairness < 0).any() and not (found.unfairness > 1).any()
        best = found.best(0.05, loss="auc")
        assert best.fit().fairness.value <= 0.05 + 1e-9 and 0 <= best.unfairness <= 0.05 + 1e-9


@quiet
@pytest.mark.parametrize("name", ["gamma", "tweedie", "negative-binomial", "grouped", "strata"])
def test_each_family_is_validated_by_its_own_likelihood(name):
    rows, text = forms.table(), forms.FORMS[name][0]
    call = forms.arguments(name, r=[0.05, 1])
    found = pf.cross_validate("fgrrm", text, rows, cv=[range(100)], **call).to_frame()
    path = pf.path("fgrrm", text, rows[100:], **call)
    losses = path.to_frame(rows[:100]).loc[:, "unfairness":].columns[1:3]
    np.testing.assert_allclose(found[losses], path.to_frame(rows[:100])[losses], rtol=1e-6)
    test, mean = rows[:100], path[1].predict(rows[:100])
    if name in ("gamma", "tweedie"):
        y, power = (test.amount, 2) if name == "gamma" else (test.loss, 1.5)
        expected = metrics.mean_tweedie_deviance(y, mean, power=power)
        assert found.loc[1, "deviance"] == pytest.approx(expected)
    if name == "grouped":
        total = -(test.wins * np.log(mean) + test.losses * np.log(1 - mean)).sum()
        trials = (test.wins + test.losses).sum()
        assert found.loc[1, "n_test"] == trials
        assert found.loc[1, "log_loss"] == pytest.approx(total / trials)


@quiet
def test_one_wild_row_decides_no_gap():
    data = DATA.assign(x1=DATA.x1.mask(DATA.index == 0, 9999))
    wild = validate(data=data, sensitive="sex", r=0.05).to_frame().iloc[0]
    assert wild["prediction_gap[sex]"] < 1  # that row alone would move its group's mean by 50
    assert wild["rmse"] > 100  # the loss is that of every row


def test_runs_pool():
    found = validate(r=0.1, runs=3)
    runs = found.to_frame("run")
    assert runs["rmse"].nunique() == 3 and len(found.folds) == 9
    assert found.loss["rmse"].item() == pytest.approx(np.sqrt(np.mean(runs["rmse"] ** 2)))


def test_a_rare_level_costs_its_rows_alone():
    data = DATA.assign(region=DATA.region.mask(DATA.index == 0, "isle"))
    with pytest.warns(pf.FairModelWarning, match="In 1 of 3 folds.*cost 1 row ") as caught:
        found = validate(text="y ~ x1 + region", data=data, r=[0, 0.1])
    assert len(caught) == 1 and caught[0].filename == __file__
    assert found.to_frame()[["n_test", "n_unseen"]].to_numpy().tolist() == [[239, 1]] * 2


@quiet
@pytest.mark.parametrize("model", ["fgrrm", "facil"])
@pytest.mark.parametrize("response", ["grade", "event"])
def test_a_class_absent_from_a_training_fold(model, response):
    data = DATA.assign(label=DATA[response].astype(str).mask(DATA.index == 0, "!rare"))
    options = {"r": 0.2, "lambda_": 0.1} | ({"family": "multinomial"} if model == "fgrrm" else {})
    found = validate(model, "label ~ x1 + x2", data, **options)
    assert any("cost 1 row " in note for note in found.notes)
    fitted = list(by_hand(found, model, "label ~ x1 + x2", data, **options))
    called = pd.concat([res.predict(test, type="class") for test, res in fitted]).drop(0)
    labels = sorted(set(data.label) - {"!rare"})
    recall = metrics.recall_score(data.label[called.index], called, labels=labels, average=None)
    assert list(found.loss.iloc[0][[f"recall[{k}]" for k in labels]]) == pytest.approx(recall)
    assert np.isnan(found.loss["recall[!rare]"].item())


def test_an_r_that_one_fold_cannot_meet_is_reported_and_never_best():
    def floor_with_few_rows(fit):
        return np.var(fit.S @ fit.alpha) / np.var(fit.eta) + 0.2 * (len(fit.y) == 140)

    folds = [range(100), range(100, 170), range(170, 240)]
    with pytest.warns(pf.FairModelWarning, match=r"In 1 of 3 folds.*at r = 0\.1") as caught:
        found = validate(r=[0.1, 0.3], cv=folds, definition=floor_with_few_rows)
    assert len(caught) == 1
    assert list(found.to_frame()["n_folds"]) == [2, 3]
    assert found.unfairness[0.1] < 0.2 < found.unfairness[0.3]
    with pytest.raises(pf.InfeasibleError):
        found.best(max_unfairness=0.2)
    assert "folds counts those with a result" in str(found.summary())


def test_a_fold_that_cannot_be_fitted_is_reported():
    data = DATA.assign(status=np.where(DATA.index < 80, 1 + DATA.status, 1))
    with pytest.warns(pf.FairModelWarning, match="In 1 of 2 folds.*no events"):
        found = validate(
            "fgrrm", formula("cox"), data, family="cox", r=0.1, cv=[range(80), range(40)]
        )
    assert found.to_frame("fold")["concordance"].isna().tolist() == [True, False]
    with pytest.raises(pf.InputError, match=r"No fold could be fitted.*'sex' has one value"):
        validate(r=0.1, cv=DATA.sex)


@pytest.mark.parametrize("definition", ["sp-komiyama", "eo-conditional"])
def test_folds_that_the_attributes_fit_exactly_give_no_unfairness(definition):
    with pytest.warns(pf.FairModelWarning, match="of 20 folds.*too few"):
        found = validate(data=DATA.head(60), r=0.3, cv=20, definition=definition)
    assert np.isnan(found.unfairness.item())


def test_leaving_one_out_gives_a_loss_but_no_unfairness():
    data = DATA.head(40)
    with pytest.warns(pf.FairModelWarning, match="40 of 40 folds.*measure unfairness"):
        found = validate(data=data, r=1, cv=40)
    design = np.column_stack([np.ones(40), data.sex == "m", data[["age", "x1", "x2"]]])
    hat = design @ np.linalg.pinv(design)
    press = (data.y - hat @ data.y) / (1 - np.diag(hat))
    assert found.loss["rmse"].item() == pytest.approx(np.sqrt(np.mean(press**2)))
    assert np.isnan(found.unfairness.item())
    assert found.best(1).unfairness == found.to_frame()["train_unfairness"].item()
    with pytest.raises(pf.InputError, match="too few to measure prediction_gap"):
        found.best(0.1, measure="prediction_gap")


def test_warnings_come_once_and_not_for_each_fold():
    data = DATA.assign(sex=DATA.sex.mask(DATA.index < 9, "x"), copy=DATA.x1)
    with pytest.warns(pf.FairModelWarning) as caught:
        validate(text="y ~ x1 + copy", data=data, r=[0, 0.1], cv=5)
    texts = [str(warning.message) for warning in caught]
    assert sum("under 10 rows" in text for text in texts) == 1
    assert sum("'copy'" in text for text in texts) == 1


def test_a_note_of_one_r_names_it():
    data = DATA.assign(proxy=DATA.age + 0.1 * DATA.x1)
    with pytest.warns(pf.FairModelWarning, match=r"At r = 0\.1: Only a constant"):
        validate("zlm", "y ~ proxy", data, r=[0.1, 1])


def test_best_and_its_refit():
    found = validate(r=[0, 0.05, 0.2, 0.9, 1], lambda_=[0, 2])
    best = found.best(max_unfairness=0.15)
    allowed = found.loss["rmse"][found.unfairness <= 0.15]
    assert best.settings == {"r": 0.05, "lambda_": 0} and best.r == 0.05
    assert best.loss["rmse"] == allowed.min() and "r=0.05, lambda_=0" in repr(best)
    assert best.fit()._model.choice == best.reason and "3-fold" in best.reason
    with pytest.raises(pf.InputError, match=r"loosest r.*max_unfairness="):
        found.best()
    assert validate(r=0.1, lambda_=[0, 2]).best().settings["lambda_"] == 0
    direct = pf.frrm("y ~ x1 + x2", DATA, sensitive=SENSITIVE, **best.settings)
    pd.testing.assert_series_equal(best.fit().params, direct.params)
    assert found.best(np.inf).r == 0.9  # as good as r = 1, and the tighter promise
    with pytest.raises(pf.InfeasibleError, match="lowest is") as error:
        found.best(0)
    assert error.value.lowest == found.unfairness.min()


def test_best_maximises_a_gain():
    found = validate("fgrrm", formula("binomial"), r=[0, 0.3, 1])
    assert (
        found.best(np.inf, loss="auc").r == found.loss["auc"].idxmax() != found.loss["auc"].idxmin()
    )


def test_a_stand_in_for_r_can_be_a_grid():
    found = validate(lambda_r=[0.1, 10])
    assert found.unfairness[10] < found.unfairness[0.1]
    with pytest.raises(pf.InputError, match="loosest lambda_r"):
        found.best()
    best = found.best(1)
    assert best.r is None and best.fit().lambda_r == best.settings["lambda_r"]


def test_a_length_scale_for_each_column_is_not_taken_for_a_grid():
    options = {"model": "facil", "r": 0.5, "lambda_": 0.01}
    with pytest.raises(pf.InputError, match="could mean two things"):
        validate(**options, length_scale=[1, 3])
    ard = validate(**options, length_scale=[[1, 3]])
    named = validate(**options, length_scale={"x1": 1, "x2": 3})
    assert ard.loss["rmse"].item() == pytest.approx(named.loss["rmse"].item())
    two = validate(**options, grid={"length_scale": [1, 3]}).loss
    three = validate(**options, length_scale=[1, 3, 9]).loss
    pd.testing.assert_frame_equal(two, three.iloc[:2])


def test_grids_of_names_and_mixtures():
    mixture = {"sp-komiyama": 0.5, "if-berk": 0.5}
    found = validate(r=0.1, definition=["if-berk", mixture])
    assert found.loss["rmse"].iloc[1] == validate(r=0.1, definition=mixture).loss["rmse"].item()


def test_the_bar_shows_only_on_a_terminal(monkeypatch):
    for terminal in (False, True):
        stream = io.StringIO()
        stream.isatty = lambda terminal=terminal: terminal
        monkeypatch.setattr(sys, "stderr", stream)
        validate(r=0.1)
        assert bool(stream.getvalue()) == terminal


def test_the_summary_shows_the_figures():
    found = validate("fgrrm", formula("binomial"), r=[0.05, 1])
    text = str(found.summary())
    assert "3-fold, stratified" in text
    for value in (*found.loss["log_loss"], *found.loss["auc"], *found.unfairness):
        assert f"{value:.4f}" in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"r": None}, "Give r"),
        ({"lambda_": []}, "empty list"),
        ({"lambda_": [0, -1]}, "lambda_ must be"),
        ({"lamda": 1}, "Did you mean 'lambda_'"),
        ({"grid": [0, 1]}, "list for each setting"),
        ({"grid": {"sensitive": ["age", "sex"]}}, "cannot be in grid"),
        ({"grid": {"r": [0, 1]}}, "Give it once"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"model": "fgrrm", "family": ["gaussian", "poisson"]}, "each family"),
        ({"model": "facil", "landmarks": [1, 5, 9]}, "row positions"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(pf.InputError, match=message):
        validate(**{"r": 0.1, **options})
