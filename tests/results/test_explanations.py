"""``predict(type="terms")`` and ``reasons``."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import pyfairml as pf
from tests.simulate import FAMILIES, SENSITIVE, formula, simulate

TABLE, NEW = simulate(400), simulate(30, seed=1)


def test_terms_are_those_of_least_squares_centred_at_the_training_means():
    res = pf.frrm("y ~ x1 + region + x1:x2", TABLE, sensitive="sex", r=1)
    ols = smf.ols("y ~ sex + x1 + region + x1:x2", TABLE).fit()
    parts = (pd.DataFrame(ols.model.exog, columns=ols.params.index) * ols.params).iloc[:, 1:]
    right = (parts - parts.mean()).T.groupby(lambda name: name.split("[")[0]).sum().T
    found = res.predict(type="terms")
    assert list(found) == ["sex", "x1", "region", "x1:x2"]
    assert_allclose(found, right[found.columns], atol=1e-9)
    assert found.attrs["constant"] == pytest.approx(TABLE.y.mean())


@pytest.mark.parametrize("family", FAMILIES)
def test_terms_add_up_to_the_linear_predictor(family):
    res = pf.fgrrm(formula(family), TABLE, sensitive=SENSITIVE, r=0.05, family=family)
    new = NEW.assign(x1=NEW.x1.mask(NEW.index == 3))
    terms = res.predict(new, "terms")
    total = terms.T.groupby(level=0).sum().T if family == "multinomial" else terms.sum(axis=1)
    assert terms.loc[3].isna().all()
    assert_allclose((total + terms.attrs["constant"]).drop(3), res.predict(new, "link").drop(3))


def by_brute_force(score, new, variables, top):
    """For each row, the variables at whose training mean the score would rise most."""
    gains = pd.DataFrame(
        {v: score(new.assign(**{v: TABLE[v].mean()})) - score(new) for v in variables}
    )
    return [list(row[row > 0].nlargest(top).index) for _, row in gains.iterrows()]


def listed(reasons):
    return [list(row.dropna()) for _, row in reasons.iterrows()]


@pytest.mark.parametrize(
    ("model", "response", "options", "positive"),
    [
        (pf.zlrm, "event", {}, None),
        (pf.zlrm, "event", {}, 0),
        (pf.frrm, "y", {}, None),
        (pf.facil, "y", {}, None),
        (pf.fgrrm, "grade", {"family": "multinomial"}, "b"),
    ],
)
def test_reasons_are_the_variables_that_most_lowered_the_score(model, response, options, positive):
    res = model(f"{response} ~ x1 + x2 + time", TABLE, sensitive="age", r=0.3, **options)
    variables = ["x1", "x2", "time", "age"]

    def score(rows):
        found = res.predict(rows)
        return found["b"] if positive == "b" else 1 - found if positive == 0 else found

    assert listed(res.reasons(NEW, 2, positive=positive)) == by_brute_force(
        score, NEW, variables, 2
    )
    raised = res.reasons(NEW, 9, positive=positive, lowered=False)
    assert raised.shape == (30, 9)
    assert listed(raised) == by_brute_force(lambda rows: -score(rows), NEW, variables, 9)


def test_reasons_do_not_depend_on_the_origin_of_variables_that_interact(tmp_path):
    found = []
    for origin in (0, 100):
        table = TABLE.assign(x1=TABLE.x1 + origin)
        pf.zlm("y ~ x1 * x2 + bs(time, df=4) + region", table, sensitive="sex", r=0.3).save(
            tmp_path / "m"
        )
        found.append(pf.load(tmp_path / "m").reasons(table))
    assert set(found[0].reason_1.dropna()) == {"x1 & x2", "time", "region"}
    pd.testing.assert_frame_equal(*found)


def test_an_incomplete_row_has_no_reasons_and_the_index_is_kept():
    res = pf.zlrm("event ~ x1 + x2", TABLE, sensitive="sex", r=0.3)
    new = pd.DataFrame({"x1": [-3, np.nan], "x2": 0.5}, ["a", "b"])
    reasons = res.reasons(new)
    assert reasons.reason_1["a"] == "x1" and reasons.loc["b"].isna().all()
    assert reasons.attrs["meaning"].endswith("lowered the probability that event is 1")


def test_what_cannot_be_explained_is_refused():
    res = pf.fgrrm("grade ~ x1", TABLE, sensitive="sex", r=0.1, family="multinomial")
    with pytest.raises(pf.InputError, match="which of 'a', 'b', 'c'"):
        res.reasons(NEW)
    with pytest.raises(pf.FairModelError, match="not a sum of terms"):
        pf.facil("y ~ x1", TABLE, sensitive="sex", r=0.5).predict(NEW, "terms")
