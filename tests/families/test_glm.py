import json
import subprocess
import sys

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, stats

import pyfairml as pf
from reference_outputs.tables import real_table
from tests.families.forms import FORMS, RIGHT, fit, table
from tests.oracle import encoded, residuals
from tests.reference import RESULTS
from tests.simulate import SENSITIVE

F, L = sm.families, sm.families.links
pytestmark = pytest.mark.filterwarnings(
    "ignore::statsmodels.tools.sm_exceptions.DomainWarning", "ignore::RuntimeWarning:statsmodels"
)

RANGES = {F.Binomial: (0, 1), F.Gaussian: (-np.inf, np.inf)}
CASES = [
    ("amount", F.Gamma(L.Log())),
    ("I(amount + 2000)", F.Gamma()),
    ("I(amount + 2000)", F.Gamma(L.Identity())),
    ("I(amount + 9000)", F.InverseGaussian()),
    ("amount", F.InverseGaussian(L.Log())),
    ("amount", F.Gaussian(L.Log())),
    ("loss", F.Tweedie(var_power=1.3)),
    ("claims", F.Tweedie(var_power=1)),
    ("claims", F.NegativeBinomial(alpha=0.6)),
    ("I(claims + 2)", F.Poisson(L.Sqrt())),
    ("event", F.Binomial(L.Probit())),
    ("event", F.Binomial(L.CLogLog())),
    ("event", F.Binomial(L.LogLog())),
    ("event", F.Binomial(L.Cauchy())),
    ("event", F.Binomial(L.CDFLink(stats.t(5)))),
]


def ordinary(left, family, rows=None, **options):
    rows = table() if rows is None else rows
    model = smf.glm(f"{left} ~ age + sex + {RIGHT}", rows, family=family, **options)
    return model.fit(tol=1e-14, tol_criterion="params", maxiter=200, cov_type="HC0")


def unbounded(left, family, rows=None, **options):
    rows = table() if rows is None else rows
    return pf.fgrrm(f"{left} ~ {RIGHT}", rows, sensitive=SENSITIVE, r=1, family=family, **options)


@pytest.mark.parametrize(("left", "family"), CASES)
def test_with_no_bound_it_equals_statsmodels(left, family, tmp_path):
    ours, theirs = unbounded(left, family, cov_type="HC0"), ordinary(left, family)
    names = ours.params.index
    assert_allclose(ours.raw_params, theirs.params[names], rtol=1e-6)
    assert_allclose(ours.raw_bse, theirs.bse[names], rtol=1e-6)
    assert_allclose(ours.resid, theirs.resid_deviance, rtol=1e-6, atol=1e-6)
    for name in ("deviance", "llf", "scale", "fittedvalues"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-6)
    limits = ours.get_prediction(table()[:5]).conf_int()
    assert_allclose(limits, np.sort(theirs.get_prediction(table()[:5]).conf_int()), rtol=1e-5)
    wild = ours.predict(table()[:4].assign(x1=[-1e9, -1e3, 1e3, 1e9]))
    assert np.isfinite(wild).all() and wild.between(*RANGES.get(type(family), (0, np.inf))).all()
    ours.save(tmp_path / "model.pfm")
    assert_allclose(pf.load(tmp_path / "model.pfm").predict(table()), theirs.fittedvalues, 1e-6)


@pytest.mark.parametrize(("left", "family"), [CASES[0], CASES[6], CASES[8], ("y", F.Gaussian())])
@pytest.mark.parametrize("kind", ["sampling", "frequency"])
def test_weights_and_exposure_equal_statsmodels(left, family, kind):
    weights = table().w / (table().w.mean() if kind == "sampling" else 1)
    extra = {"exposure": table().years} if isinstance(family.link, L.Log) else {}
    keyword = "var_weights" if kind == "sampling" else "freq_weights"
    theirs = smf.glm(
        f"{left} ~ age + sex + {RIGHT}", table(), family=family, **{keyword: weights}, **extra
    ).fit(tol=1e-13)
    ours = unbounded(left, family, weights="w", weight_type=kind, **extra)
    assert_allclose(ours.raw_params, theirs.params[ours.params.index], rtol=1e-5)
    assert_allclose([ours.llf, ours.scale], [theirs.llf, theirs.scale], rtol=1e-6)


@pytest.mark.parametrize(("left", "family"), [*CASES[4:9], CASES[11], ("event", F.Binomial())])
@pytest.mark.parametrize("shift", [None, 0, 20])
def test_the_null_model_allows_for_the_offset(left, family, shift):
    offset = np.zeros(len(table())) if shift is None else np.log(table().years)
    null = smf.glm(f"{left} ~ 1", table(), family=family, offset=offset).fit(tol=1e-12)
    found = unbounded(left, family, **({} if shift is None else {"offset": offset + shift}))
    printed = str(found.summary()).split("Deviance explained:")[1].split()[0]
    assert float(printed) == pytest.approx(1 - found.deviance / null.deviance, abs=6e-5)


def test_a_weighted_gaussian_likelihood_ignores_the_scale_of_the_weights():
    theirs = smf.wls(f"y ~ age + sex + {RIGHT}", table(), weights=7.5 * table().w).fit()
    ours = unbounded("y", "gaussian", weights=7.5 * table().w)
    assert ours.llf == pytest.approx(theirs.llf)
    assert ours.aic == pytest.approx(theirs.aic + 2)  # as in R, the variance counts


def test_a_weighted_gaussian_likelihood_equals_that_of_r():
    theirs, rows = (
        json.loads((RESULTS / "weighted.jsonl").read_text()),
        real_table("rossi_extended"),
    )
    ours = pf.frrm("week ~ fin + record", rows, sensitive=["age", "race"], r=1, weights="weight")
    assert_allclose([ours.llf, ours.aic, ours.bic], list(theirs.values()), rtol=1e-8)


def test_the_negative_binomial_takes_its_alpha_from_the_fit_with_no_bound():
    theirs = smf.negativebinomial(f"claims ~ age + sex + {RIGHT}", table())
    theirs = theirs.fit(method="newton", tol=1e-12, disp=0)
    free, fair = fit("negative-binomial", r=1), fit("negative-binomial", r=0.05)
    assert_allclose(free.raw_params, theirs.params[free.params.index], rtol=1e-6)
    assert_allclose([free.llf, free.aic], [theirs.llf, theirs.aic], rtol=1e-8)
    fixed = fit(
        "negative-binomial", r=0.05, family=F.NegativeBinomial(alpha=theirs.params["alpha"])
    )
    assert_allclose(fair.params, fixed.params, rtol=1e-6)
    assert f"{theirs.params['alpha']:.4f}" in str(fair.summary())


def test_counts_with_no_overdispersion_give_the_poisson_fit():
    assert_allclose(
        unbounded("wins", "negative-binomial").params, unbounded("wins", "poisson").params, 1e-4
    )


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("gamma", CASES[0][1]),
        ("tweedie", F.Tweedie(var_power=1.5)),
        ("negative-binomial", CASES[8][1]),
        ("probit", CASES[10][1]),
        ("probit", CASES[11][1]),
    ],
)
def test_below_1_it_minimises_the_penalised_deviance_and_meets_the_bound(name, family):
    rows, found = table(), fit(name, r=0.1, lambda_=0.02, family=family)
    y, (S, X) = rows[FORMS[name][0].split()[0]].to_numpy(), encoded(rows)
    Z, offset = np.column_stack([S, residuals(X, S)]), np.log(rows.years) * (name == "tweedie")
    penalties = np.repeat([found.lambda_r, 0.02], [2, 4]) * Z.var(axis=0)

    def deviance(coefs):
        return family.deviance(y, family.fitted(coefs[0] + Z @ coefs[1:] + offset))

    def objective(coefs):
        return deviance(coefs) / (2 * len(y)) + penalties @ coefs[1:] ** 2 / 2

    start = np.append(family.predict(y.mean()), np.zeros(6))
    best = optimize.minimize(objective, start, jac="3-point", tol=1e-10).x
    assert_allclose(found.params, best, atol=2e-6)
    both, no_s, neither = (
        deviance(best * np.repeat([1, a, b], [1, 2, 4])) for a, b in [(1, 1), (0, 1), (0, 0)]
    )
    assert (no_s - both) / (neither - both) == pytest.approx(0.1, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("gamma", CASES[0][1]),
        ("gamma", CASES[4][1]),
        ("tweedie", CASES[6][1]),
        ("negative-binomial", CASES[8][1]),
        ("probit", CASES[11][1]),
    ],
)
def test_zglm_minimises_the_deviance_under_its_limits(name, family):
    rows, found = table(), fit(name, model=pf.zglm, r=0.2, family=family)
    y, (S, X) = rows[FORMS[name][0].split()[0]].to_numpy(), encoded(rows)
    offset, cov = np.log(rows.years) * (name == "tweedie"), np.cov(S.T, X.T)[:2, 2:]
    start = np.append(family.predict(y.mean()), np.zeros(4))

    def deviance(coefs):
        return family.deviance(y, family.fitted(coefs[0] + X @ coefs[1:] + offset))

    limits = optimize.LinearConstraint(np.c_[[0, 0], cov], -found.max_abs_cov, found.max_abs_cov)
    best = optimize.minimize(
        lambda c: deviance(c) / deviance(start), start, jac="3-point", constraints=limits, tol=1e-15
    )
    assert_allclose(found.params, best.x, atol=2e-6)
    assert np.abs(np.corrcoef(X @ best.x[1:], S.T)[0, 1:]).max() == pytest.approx(0.2, abs=1e-5)


@pytest.mark.parametrize("link", [L.Log(), L.LogC(), L.Identity()])
def test_a_link_that_leaves_the_range_converges_and_says_so(link):
    family = F.Binomial(link)
    found = pf.fgrrm(f"event ~ {RIGHT}", table(), sensitive=SENSITIVE, r=1, family=family)
    Z = sm.add_constant(np.column_stack(encoded(table())))

    def deviance(coefs):
        return family.deviance(table().event, np.clip(family.fitted(Z @ coefs), 1e-12, 1 - 1e-12))

    best = optimize.minimize(deviance, found.raw_params, method="Nelder-Mead")
    assert found.deviance == pytest.approx(best.fun, abs=0.02)
    assert found.predict(table().assign(x1=10 * table().x1)).between(0, 1).all()
    assert "to the end of the range" in " ".join(str(found.summary()).split())


@pytest.mark.parametrize(
    ("family", "end"), [("Gaussian(Log())", 1), ("InverseGaussian(Log())", -1)]
)
def test_a_rare_level_does_not_carry_the_bound_along_a_plateau_of_the_deviance(family, end):
    rows = table(2000).copy()
    rows["rare"] = rows.index.isin((end * rows.age).nlargest(2).index)
    with pytest.warns(pf.FairModelWarning, match="Set aside 2 rows"):
        found = pf.zglm(f"amount ~ {RIGHT} + rare", rows, sensitive="age", r=0.05, family=family)
    others = rows[~rows.rare]
    assert abs(np.corrcoef(found.predict(others, "link"), others.age)[0, 1]) < 0.0501
    assert found.params[1:].abs().max() < 5


@pytest.mark.parametrize("link", [L.Identity(), L.InversePower(), L.Log()])
def test_the_units_of_an_amount_change_no_prediction(link):
    def predicted(unit):
        rows = table().assign(amount=(table().amount + 1000) * unit)
        return fit("gamma", rows, r=0.1, family=F.Gamma(link)).predict() / unit

    assert_allclose(predicted(1e7), predicted(1e-7), rtol=1e-6)


@pytest.mark.parametrize("name", ["gamma", "tweedie", "negative-binomial"])
def test_new_observations_fall_below_their_limits_as_often_as_stated(name):
    rows = table(6000, 1)
    limits = fit(name, rows, r=1).get_prediction(rows).conf_int(obs=True, alpha=0.2)
    y = rows[FORMS[name][0].split()[0]]
    assert (y < limits[:, 0]).mean() < 0.115 and (y <= limits[:, 0]).mean() > 0.085
    assert (y > limits[:, 1]).mean() < 0.115 and (y >= limits[:, 1]).mean() > 0.085


def test_tweedie_limits_equal_the_closed_form_at_a_power_of_one_and_a_half():
    found = fit("tweedie", r=0.1)
    prediction = found.get_prediction(table()[:40])
    mean, upper = prediction.predicted_mean, prediction.conf_int(obs=True)[:, 1]
    claims = 2 * mean**2 / (found.scale * mean**1.5 + prediction.se_mean**2)
    # Such an amount is a multiple of a non-central chi-squared with no degrees of freedom.
    assert_allclose(stats.ncx2.cdf(2 * claims * upper / mean, 1e-9, 2 * claims), 0.975, atol=1e-5)


def test_only_an_overdispersed_poisson_fit_says_so():
    assert "overdispersed" in str(unbounded("claims", "poisson").summary())
    assert "overdispersed" not in str(unbounded("count", "poisson").summary())


def test_ratios_are_given_only_where_the_link_has_them():
    assert_allclose((found := fit("gamma", r=0.1)).ratios().iloc[:, 0], np.exp(found.params[1:]))
    with pytest.raises(pf.FairModelError, match="ratios"):
        fit("probit", r=0.1).ratios()


@pytest.mark.parametrize(("name", "value"), [("gamma", 0), ("tweedie", -1)])
def test_a_response_outside_the_support_shows_its_row(name, value):
    rows = table().copy()
    rows.loc[17, ["amount", "loss"]] = value
    with pytest.raises(pf.InputError, match=f"first in row 17, where it is {value}"):
        fit(name, rows, r=0.1)


class Homemade(L.Log):
    pass


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "gama"}, "Did you mean 'gamma'"),
        ({"family": "Gamma(Logit())"}, "not a statsmodels family with one of its links"),
        ({"family": "Gamma(Gamma())"}, "not a statsmodels family"),
        ({"family": "NegativeBinomial(Log(), 0)"}, "alpha must be above 0"),
        ({"family": "print('x')"}, "not a statsmodels family"),
        ({"family": F.Gamma(Homemade())}, "Homemade is not one of statsmodels' own"),
        ({"family": F.Gamma, "exposure": "years"}, "takes no exposure"),
        ({"ties": "efron"}, "ties is for family='cox'"),
    ],
)
def test_a_family_that_cannot_be_used_is_refused(options, message):
    with pytest.raises(pf.InputError, match=message):
        fit("gamma", r=0.1, **options)


def test_other_fits_do_not_import_statsmodels():
    code = (
        "import sys, pyfairml as pf; from tests.simulate import simulate;"
        "pf.fgrrm('event ~ x1', simulate(), sensitive='age', r=0.1).summary();"
        "sys.exit('statsmodels' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
