"""The default errors: HC3 for rows, the jackknife for clusters, and what rare levels get."""

import zipfile
from itertools import product

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.stats import multivariate

import pyfairml as pf
from tests.simulate import FAMILIES, SENSITIVE, formula, simulate

pytestmark = pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")

SIZES = [5, 5, 8, 10, 10, 15, 20, 30, 50, 147]
DATA = simulate(300).assign(school=np.repeat(np.arange(10), SIZES), w=1 + np.arange(300) % 3)
PREDICTORS = ["x1", "x2", "region[T.north]", "region[T.west]"]
WHOLE = "y ~ age + sex + x1 + x2 + region"


def text(res):
    return " ".join(str(res.summary()).split())


def jackknife(estimates, data, by="school"):
    """The errors of what a function gives, from refits that leave out each cluster."""
    moves = pd.DataFrame(
        [estimates(data[data[by] != g]) - estimates(data) for g in data[by].unique()]
    )
    return np.sqrt((moves**2).sum() * (len(moves) - 1) / len(moves))


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("r", [0, 0.05, 1])
def test_least_squares_has_the_hc3_errors_of_statsmodels(r, weights):
    data = DATA.assign(x2=DATA.x2.mask(DATA.index == 0, 9))
    ours = pf.frrm(formula("gaussian"), data, sensitive=SENSITIVE, r=r, weights=weights)
    theirs = smf.wls(WHOLE, data, weights=data.get(weights, 1.0)).fit(cov_type="HC3", use_t=True)
    assert ours.cov_type == "HC3"
    assert_allclose(ours.conf_int().loc[PREDICTORS], theirs.conf_int().loc[PREDICTORS], rtol=1e-7)
    if r == 1:
        assert_allclose(ours.raw_bse, theirs.bse[ours.params.index], rtol=1e-7)
        alone = smf.wls("y ~ age + sex", data, weights=data.get(weights, 1.0)).fit(cov_type="HC3")
        assert_allclose(ours.bse[alone.bse.index], alone.bse, rtol=1e-7)


@pytest.mark.parametrize(
    ("model", "arguments"),
    [
        (pf.zlm, {}),
        (pf.nclm, {}),
        (pf.gaussian_eo, {}),
        (pf.facil, {"kernel": "linear", "lambda_": 0}),
    ],
)
@pytest.mark.parametrize("groups", [None, "school"])
def test_so_has_every_other_linear_model_with_no_bound(model, arguments, groups):
    ours = model(formula("gaussian"), DATA, sensitive=SENSITIVE, r=1, groups=groups, **arguments)
    whole = WHOLE if "age" in ours.params else formula("gaussian")
    expected = smf.ols(whole, DATA).fit(cov_type="HC3").bse
    if groups:
        expected = jackknife(lambda rows: smf.ols(whole, rows).fit().params, DATA)
    slopes = ours.params.index[1:]
    shrink = 299 / 300 if model is pf.nclm else 1
    assert_allclose(ours.raw_bse[slopes], shrink * expected[slopes], rtol=1e-4)


@pytest.mark.parametrize("weights", [None, "w"])
def test_least_squares_has_the_errors_of_the_cluster_jackknife(weights):
    def fit(rows, **arguments):
        return pf.frrm(
            formula("gaussian"), rows, sensitive=SENSITIVE, r=1, weights=weights, **arguments
        )

    ours = fit(DATA, groups="school")
    assert ours.cov_type == "jackknife"
    assert "jackknife, 10 clusters" in text(ours)
    assert_allclose(ours.bse, jackknife(lambda rows: fit(rows).params, DATA), rtol=1e-4)
    assert_allclose(ours.raw_bse, jackknife(lambda rows: fit(rows).raw_params, DATA), rtol=1e-4)


@pytest.mark.parametrize("family", FAMILIES[1:])
def test_other_families_come_close_to_it(family):
    data = simulate(3000).assign(school=np.repeat(np.arange(10), 10 * np.array(SIZES)))

    def fit(rows, **arguments):
        return pf.fgrrm(formula(family), rows, sensitive=SENSITIVE, family=family, r=1, **arguments)

    expected = jackknife(lambda rows: pd.Series(np.ravel(fit(rows).raw_params)), data)
    assert_allclose(np.ravel(fit(data, groups="school").raw_bse), expected, rtol=0.15)
    plain = np.ravel(fit(data, groups="school", cov_type="cluster").raw_bse)
    assert np.mean(plain / expected) < 0.9


def test_an_effect_for_each_cluster_has_no_error_and_leaves_the_others_right():
    ours = pf.frrm("y ~ x1 + C(school)", DATA, sensitive="age", r=1, groups="school")
    refit = jackknife(
        lambda rows: smf.ols("y ~ age + x1 + C(school)", rows).fit().params[["x1"]], DATA
    )
    assert ours.bse.dropna().index.tolist() == ["age", "x1"]
    assert ours.bse["x1"] == pytest.approx(refit["x1"], rel=1e-4)
    assert "a level has too few clusters" in text(ours)


def test_a_joint_test_on_few_clusters_is_hotellings():
    """With equal clusters that each hold every level, it is the test of their own differences."""
    data = simulate(240).assign(g=np.arange(240) // 24, level=list("abcdef") * 40)
    means = data.pivot_table("y", "g", "level")
    expected = multivariate.test_mvmean(means.sub(means["a"], axis=0).drop(columns="a"))
    res = pf.frrm("y ~ 1", data, sensitive="level", r=1, groups="g")
    found = res.wald_test(np.eye(6)[1:])
    assert found.df_denom == 5
    assert found.pvalue == pytest.approx(expected.pvalue, rel=1e-4)


def test_many_sparse_levels():
    data = simulate(2100).assign(site=np.arange(2100) % 70, team=np.arange(2100) // 30)
    data["y"] = data.y.clip(-2, 2)
    whole = "y ~ x1 + C(site) + C(team)"
    ours = pf.frrm(whole, data, sensitive="age", r=1)
    assert_allclose(
        ours.raw_bse, smf.ols(f"{whole} + age", data).fit(cov_type="HC3").bse[ours.bse.index]
    )


@pytest.mark.parametrize("size", [2, 3, 5])
def test_the_interval_of_a_level_with_a_few_rows_covers(size):
    rng, covered = np.random.default_rng(size), []
    data = simulate(100).assign(few=np.arange(100) < size)
    for _ in range(120):
        data["y"] = data.x1 + rng.normal(size=100)
        low, high = pf.frrm("y ~ x1 + few", data, sensitive="age", r=1).conf_int().iloc[-1]
        covered.append(low < 0 < high)
    assert np.mean(covered) >= 0.93


@pytest.mark.parametrize("cov_type", [None, "HC1"])
@pytest.mark.parametrize("name", ["a", "z"], ids=["baseline", "level"])
def test_a_thin_group_with_no_events_is_not_significant_by_chance(name, cov_type):
    data = simulate(600, effect=0)
    data["g"] = np.where(np.arange(600) % 2, "m", "n")
    data["rare"] = np.isin(np.arange(600) % 20, [13, 16]).astype(int)
    # Twelve rows at a rate of 1 in 10 have no event more than a quarter of the time.
    data.loc[:11, "g"] = name
    result = pf.fgrrm("rare ~ x1", data, sensitive="g", lambda_r=1.0, cov_type=cov_type)
    assert result.sensitive_params.abs().max() > 0
    assert (result.pvalues[result.sensitive_params.index] > 0.05).all()


def with_level(column, level, count=1, secret=(1.2345, -2.3456)):
    """The table in which the first rows are alone in a level, and the first has a secret x1, x2."""
    data = DATA.copy()
    data.loc[: count - 1, column] = level
    data.loc[0, ["x1", "x2"]] = secret
    return data


def saved_arrays(res, path):
    res.save(path)
    with zipfile.ZipFile(path) as archive:
        return [np.load(archive.open(name)) for name in archive.namelist() if name.endswith(".npy")]


def guesses(names, arrays):
    """The slopes on x1 and x2 of each coefficient's error, regressed on the others' in many ways.

    The coefficient of a level with one row is y − xᵀβ, so those slopes would be that row's x.
    """
    size, at = len(names), [names.get_loc("x1"), names.get_loc("x2")]
    rest = [j for j in range(size) if j not in at]
    for array in (array for array in arrays if array.ndim == 2 and array.shape[1] == size):
        cov = np.nan_to_num(array if len(array) == size else np.cov(array, rowvar=False))
        for j, k in product(rest, rest):
            others = at + [i for i in rest if i not in (j, k)]
            yield np.linalg.lstsq(cov[np.ix_(others, others)], cov[others, j])[0][:2]


def leak(arrays_of, column, level):
    """How much of a change in the secret the best of the guesses follows: 1 for all of it."""
    secrets = np.array([[1.2, -2.3], [1.3, -2.2]])
    found = [list(guesses(*arrays_of(with_level(column, level, 1, secret)))) for secret in secrets]
    followed = np.abs(np.diff(found, axis=0)[0] / np.diff(secrets, axis=0))
    return 1 - np.abs(followed - 1).max(axis=1).min()


@pytest.mark.parametrize("level", ["alone", "zalone"], ids=["baseline", "level"])
@pytest.mark.parametrize(
    ("model", "column", "arguments", "n_replicates"),
    [
        (pf.frrm, "region", {"r": 1, "cov_type": "HC1"}, 0),
        (pf.frrm, "region", {"r": 0.05, "lambda_": 0.01}, 0),
        (pf.frrm, "region", {"r": 0.05, "groups": np.arange(300) % 50}, 0),
        (pf.frrm, "region", {"r": 0.05}, 30),
        (pf.frrm, "sex", {"r": 0.05}, 0),
        (pf.frrm, "sex", {"r": 0.05}, 30),
        (pf.nclm, "sex", {"r": 0.05}, 0),
        (pf.zlm, "region", {"r": 1}, 0),
        (pf.gaussian_eo, "region", {}, 0),
        (pf.facil, "region", {"r": 1, "kernel": "linear", "lambda_": 0.01}, 0),
    ],
)
def test_a_saved_model_does_not_give_back_a_row_that_is_alone(
    model, column, arguments, n_replicates, level, tmp_path
):
    def arrays_of(data):
        res = model(formula("gaussian"), data, sensitive=SENSITIVE, **arguments)
        res = res.bootstrap(n_replicates) if n_replicates else res
        hidden = res.bse.index[res.bse.isna()]
        assert {name.split("[")[0] for name in hidden} - {"Intercept"} == {column}
        assert ("Intercept" in hidden) == (level == "alone")
        return res.params.index, saved_arrays(res, tmp_path / "model.pfm")

    assert leak(arrays_of, column, level) < 0.2


@pytest.mark.parametrize("column", ["region", "sex"])
def test_that_search_finds_the_row_in_the_covariance_of_statsmodels(column):
    def arrays_of(data):
        theirs = smf.ols(WHOLE, data).fit(cov_type="HC1")
        return theirs.params.index, [theirs.cov_params().to_numpy()]

    assert leak(arrays_of, column, "zalone") == pytest.approx(1)


def test_no_replicate_shows_a_row_of_a_small_level(tmp_path):
    """A replicate that has one of a level's two rows would fit it exactly."""
    data = with_level("region", "zpair", 2)
    res = pf.frrm(formula("gaussian"), data, sensitive=SENSITIVE, r=1).bootstrap(40)
    row = np.array([1, data.age[0], data.sex[0] == "m", data.x1[0], data.x2[0], 0, 0, 1.0])
    centred = row - np.r_[0, smf.ols(WHOLE, data).exog.mean(axis=0)[[5, 1, 6, 7, 2, 3, 4]]]
    draws = [a for a in saved_arrays(res, tmp_path / "model.pfm") if a.shape == (40, len(row))]
    assert len(draws) == 2
    for predictions in (np.nan_to_num(each) @ z for each in draws for z in (row, centred)):
        assert len(np.unique(predictions.round(8))) == 40


def test_a_row_that_is_alone_changes_no_other_error_and_gets_a_wide_prediction():
    data = with_level("region", "alone")
    res, without = (pf.zlm(formula("gaussian"), d, sensitive="sex", r=1) for d in (data, data[1:]))
    assert_allclose(res.bse[["x1", "x2"]], without.bse[["x1", "x2"]])
    assert_allclose(res.get_prediction(data[1:]).se, without.get_prediction(data[1:]).se)
    assert res.get_prediction(data[:1]).se[0] == pytest.approx(res.sigma, rel=0.25)
    assert "no standard error for 'Intercept', 'region[T.east]'" in text(res)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cov_type": "jackknife"}, "needs each row's cluster"),
        ({"cov_type": "HC3", "groups": "school"}, "would ignore groups"),
        ({"cov_type": "bootstrap"}, r"\.bootstrap\(\)"),
        ({"cov_type": "HC2"}, "'HC3'"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(pf.InputError, match=message):
        pf.frrm("y ~ x1", DATA, sensitive="sex", r=0.1, **arguments)


def test_the_plain_sandwich_warns_of_few_clusters_and_the_jackknife_does_not():
    call = {"sensitive": "sex", "r": 0.1, "groups": "school"}
    assert "only 10 clusters" in text(pf.frrm("y ~ x1", DATA, cov_type="cluster", **call))
    assert "only 10 clusters" not in text(pf.frrm("y ~ x1", DATA, **call))
