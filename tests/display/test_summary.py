import numpy as np
import pytest
from scipy.stats import chi2, norm

import pyfairml as pf
from pyfairml.models.ridge.estimator import Ridge
from tests.every_model import MODELS
from tests.oracle import fit
from tests.simulate import SENSITIVE, simulate

TABLE = simulate()


def text(shown):
    return " ".join(str(shown).split())


def row(summary, term):
    return next(line for line in str(summary).splitlines() if line.startswith(f"{term} ")).split()


@pytest.mark.parametrize("engine", ["newton", "glmnet"])
def test_says_what_was_fitted_and_what_the_intervals_cover(engine):
    res = fit("binomial", TABLE, r=0.05, engine=engine)
    shown = text(res.summary(0.1))
    low, high = res.fairness.conf_int(0.1)
    for part in (
        "Event: event = 1",
        "Bound (r): 0.05",
        "Unfairness: 0.0500",
        "Bound binds: yes",
        f"Engine: {engine}",
        "Covariance type: sandwich (",
        f"(90% interval): {low:.4f} to {high:.4f}",
        "coef std err z P>|z| [0.05 0.95]",
        "90% intervals and the p-values concern the population's fair model",
        "Sensitive: age, sex (read in prediction)",
        "Baseline levels: sex = f; region = east.",
        res.wald_test("age = 0, sex[T.m] = 0").summary(),
    ):
        assert part in shown


def test_a_slack_bound():
    res = fit("gaussian", TABLE, r=0.95)
    shown = text(res.summary())
    assert f"Unfairness: {res.fairness.value:.4f}" in shown
    assert "Bound binds: no" in shown
    assert "t P>|t|" in shown


@pytest.mark.parametrize("raw", [False, True])
def test_shows_the_numbers_of_tidy(raw):
    res = fit("poisson", TABLE, r=0.1)
    table, summary = res.tidy(raw=raw).set_index("term"), res.summary(raw=raw)
    for term in ("sex[T.m]", "region[T.north]"):
        cells = [np.nan if c == "-" else float(c.lstrip("<")) for c in row(summary, term)[1:]]
        gaps = np.abs(cells - table.loc[term].iloc[1:].to_numpy(float))
        gaps[2] = np.nan_to_num(gaps[2])  # z is left out where the p-value does not follow from it
        assert (gaps <= [5e-5, 5e-5, 5e-3, 1e-3, 5e-5, 5e-5]).all()


@pytest.mark.parametrize("family", ["gaussian", "binomial", "cox"])
@pytest.mark.parametrize("r", [0, 0.05])
def test_shows_the_difference_between_two_people_who_differ_only_in_sex(family, r):
    res = fit(family, TABLE, r=r)
    man, woman = (res.predict(TABLE[:1].assign(sex=sex), "link").item() for sex in "mf")
    overall, direct = text(res.summary()).split("Sensitive attributes: effect at equal predictors")
    assert "Sensitive attributes: overall effect" in overall
    assert f"sex[T.m] {man - woman:.4f}" in direct
    assert f"{man - woman:.3f}" in str(pf.compare([res], raw=True))


def test_no_z_stands_beside_a_p_value_that_does_not_follow_from_it():
    res = fit("binomial", simulate(300, effect=0.4), r=0.01)
    hidden = 0
    for summary in (res.summary(), res.bootstrap(50).summary(), res.t_test("age = 0").summary()):
        for *_, z, p, _, _ in (cells for cells in summary.tables[-1].data[1:] if cells[-1]):
            hidden += z == "-"
            if z != "-":
                assert 2 * norm.sf(abs(float(z))) == pytest.approx(float(p.lstrip("<")), abs=0.006)
    assert hidden


@pytest.mark.parametrize("name", MODELS)
def test_a_clean_fit_has_at_most_three_notes(name):
    model, formula, arguments = MODELS[name]
    res = model(formula, simulate(1500), sensitive=SENSITIVE, **arguments)
    assert len(res.summary().notes) <= 3


def test_a_warning_is_the_first_note():
    with pytest.warns(pf.FairModelWarning):
        res = pf.fgrrm(
            "event ~ x1 + I(2 * x1)", TABLE.assign(age=TABLE.age + 40), sensitive="age", r=0.05
        )
    assert res.summary().notes[0].startswith("Dropped 'I(2 * x1)'")


def test_a_coefficient_fixed_at_zero_has_a_dash_and_a_note():
    res = fit("binomial", TABLE, r=0)
    assert res.bse.isna().tolist() == res.pvalues.isna().tolist()
    assert list(res.bse.index[res.bse.isna()]) == ["age", "sex[T.m]"]
    assert row(res.summary(), "age") == ["age", "0", *"-----"]
    assert "the bound fixes at zero has no error" in text(res.summary())
    assert (res.raw_bse > 0).all()
    with pytest.warns(pf.FairModelWarning, match="no standard error"):
        assert np.isnan(res.t_test("age = x1").pvalue)


def test_inference_waits_until_it_is_asked_for_and_is_done_once(monkeypatch):
    calls, influence = [], Ridge.influence
    monkeypatch.setattr(Ridge, "influence", lambda *given: calls.append(1) or influence(*given))
    res = fit("binomial", TABLE, r=0.05)
    res.predict(TABLE), res.params, res.fairness.value, repr(res)
    assert "std err" not in str(res.summary(inference=False))
    assert list(res.tidy(inference=False)) == ["term", "role", "estimate"]
    assert not calls
    res.bse, res.summary(), res.get_prediction(TABLE), res.get_margeff()
    assert len(calls) == 1


def test_changing_what_is_returned_changes_no_result():
    res = fit("gaussian", TABLE, r=0.05)
    before = str(res.summary())
    for table in (res.bse, res.conf_int(), res.cov_params(), res.tidy()):
        table.iloc[:] = np.nan
    assert str(res.summary()) == before


def test_a_test_of_one_sensitive_coefficient_has_the_statistic_of_its_p_value():
    res = fit("binomial", TABLE, r=0.05)
    test = res.wald_test("sex[T.m] = 0")
    assert test.pvalue == pytest.approx(res.pvalues["sex[T.m]"])
    assert test.pvalue == pytest.approx(chi2.sf(test.statistic, 1))
    assert res.f_test("sex[T.m] = 0").pvalue == pytest.approx(test.pvalue)


def test_shrinkage_does_not_turn_noise_into_joint_significance():
    """With S independent of all else, a 5% test rejects at most 9 of 80 in 99.4% of runs."""
    rng, rejected = np.random.default_rng(0), 0
    for _ in range(80):
        x, a, b, noise = rng.normal(size=(4, 150))
        table = {"y": x + noise, "x": x, "a": a, "b": b}
        res = pf.frrm("y ~ x", table, sensitive=["a", "b"], r=1e-4)
        rejected += res.wald_test("a = 0, b = 0").pvalue < 0.05
    assert rejected <= 9


@pytest.mark.filterwarnings("error")
def test_well_filled_levels_raise_no_doubt():
    table = TABLE.assign(group=np.where(np.arange(400) < 25, "z", TABLE.sex))
    res = pf.frrm("y ~ x1", table, sensitive=["age", "group"], r=0.05)
    assert "are 0: F(3, " in text(res.summary())
    assert "Covariance: sandwich (HC3)" in text(res.wald_test_terms())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda res: res.summary(95), "alpha"),
        (lambda res: res.conf_int(0), "alpha"),
        (lambda res: res.t_test("x3 = 0"), "'x3'.*not a coefficient"),
        (lambda res: res.get_prediction(TABLE, "class"), "type"),
        (lambda res: res.get_margeff("median"), "'overall'"),
        (lambda res: res.get_margeff(atexog={"x11": 1}), "Did you mean 'x1'"),
        (lambda res: res.get_margeff(atexog={"x1": "high"}), "finite number"),
        (lambda res: res.get_margeff(atexog={"region": "south"}), "south"),
        (lambda res: res.get_margeff(method="eydx"), "0 or negative"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(pf.InputError, match=message):
        call(pf.frrm("y ~ x1 + region", TABLE, sensitive=SENSITIVE, r=0.05))


def test_atexog_may_be_a_series_but_not_an_array():
    res, means = fit("binomial", TABLE, r=0.05), TABLE[["x1", "x2"]].mean()
    found, expected = (res.get_margeff(atexog=at).margeff for at in (means, means.to_dict()))
    np.testing.assert_array_equal(found, expected)
    with pytest.raises(pf.InputError, match="must map variables to values"):
        res.get_margeff(atexog=means.to_numpy())


def test_a_kernel_fit_shows_its_cross_fitted_unfairness():
    res = pf.facil("y ~ x1 + x2", TABLE, sensitive="age", r=0.1, lambda_=1e-4)
    crossed = res.fairness.cross_fitted
    assert crossed != pytest.approx(res.fairness.value, abs=1e-3)
    assert f"(cross-fitted): {crossed:.4f}" in text(res.summary())
    assert pf.frrm("y ~ x1", TABLE, sensitive="age", r=0.1).fairness.cross_fitted is None


def test_the_notes_tell_of_overdispersion_as_the_summary_does():
    res = fit("poisson", TABLE.assign(count=TABLE["count"] ** 2), r=0.1)
    (note,) = (note for note in res.notes if "overdispersed" in note)
    assert note in text(res.summary())
