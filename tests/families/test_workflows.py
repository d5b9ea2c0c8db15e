"""Each further family, each Cox form and a toy family, through everything that follows a fit."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from statsmodels.genmod.families import Gamma, Tweedie, links

import pyfairml as pf
from pyfairml.cli import main
from pyfairml.families import FAMILIES
from tests.families.forms import FORMS, arguments, fit, rows_of, table
from tests.figures import close_figures  # noqa: F401
from tests.partitioned import partitioned
from tests.test_extension import Exponential

each_form = pytest.mark.parametrize("name", FORMS)


def follow(name, folder, **changes):
    """Run the whole job, check that its parts agree, and return the fit."""
    rows, found = rows_of(name), fit(name, r=0.1, **changes)
    assert found.fairness.value == pytest.approx(0.1) and (found.bse > 0).all()
    found.save(folder / "model.pfm")
    loaded = pf.load(folder / "model.pfm")
    assert str(loaded.summary()) == str(found.summary())
    assert_allclose(loaded.predict(rows), found.fittedvalues)
    assert found.unfairness(rows).value == pytest.approx(0.1)
    assert "age" in str(found.audit(permutations=0).summary())
    call = (pf.fgrrm, FORMS[name][0], rows)
    path = pf.path(*call, r=[0.1, 1], **arguments(name, **changes))
    assert_allclose(path[0.1].params, found.params, rtol=1e-5)
    validated = pf.cross_validate(*call, r=[0, 1], cv=2, **arguments(name, **changes))
    assert np.isfinite(validated.loss).all(axis=None)
    return found


def test_a_family_of_a_few_lines_does_the_whole_job(monkeypatch, tmp_path):
    monkeypatch.setitem(FAMILIES, "exponential", Exponential())
    found = follow("gamma", tmp_path, family="exponential")
    assert_allclose(found.params, fit("gamma", r=0.1).params, rtol=1e-8)


@each_form
def test_the_whole_job(name, tmp_path):
    follow(name, tmp_path)


@pytest.mark.parametrize("name", ["tweedie", "strata"])
def test_the_report(name, tmp_path):
    fit(name, r=0.1).report(tmp_path / "report.md")
    assert FORMS[name][0].split()[-1] in (tmp_path / "report.md").read_text()


@pytest.mark.parametrize("name", ["gamma", "tweedie"])
def test_cross_validation_scores_by_the_familys_own_deviance(name):
    rows, folds = table(), [(np.arange(200), np.arange(200, 300))]
    found = pf.cross_validate(pf.fgrrm, FORMS[name][0], rows, r=0.1, cv=folds, **arguments(name))
    family = Gamma(links.Log()) if name == "gamma" else Tweedie(var_power=1.5)
    y, means = rows[FORMS[name][0].split()[0]], fit(name, rows[:200], r=0.1).predict(rows[200:])
    expected = family.deviance(y[200:].to_numpy(), means.to_numpy()) / 100
    assert np.ravel(found.loss["deviance"]) == pytest.approx(expected)


@each_form
def test_partitions_and_the_command_give_the_same_fit(name, tmp_path):
    rows, found = rows_of(name), fit(name, r=0.1)
    spread = fit(name, partitioned(rows, [0, 100, len(rows)]), r=0.1)
    for member in ("params", "bse", "llf"):
        assert_allclose(getattr(spread, member), getattr(found, member), rtol=1e-6)
    data, model, scores = (str(tmp_path / file) for file in ("d.csv", "m.pfm", "s.csv"))
    rows.to_csv(data, index=False)
    flags = [word for key, value in FORMS[name][1].items() for word in (f"--{key}", value)]
    flags += ["--sensitive", "age + sex", "--r", "0.1", "--save", model]
    assert main(["fit", data, "--formula", FORMS[name][0], *flags]) == 0
    assert main(["predict", model, data, "--link", "--output", scores]) == 0
    assert_allclose(pd.read_csv(scores).linear_predictor, found.linear_predictor, atol=1e-8)


@each_form
@pytest.mark.parametrize("definition", ["sp-variance", "eo-komiyama", "eo-conditional", "if-berk"])
def test_each_definition(name, definition):
    if (name, definition) == ("persons", "if-berk"):
        return
    bound = 0.9 * fit(name, r=1, definition=definition).fairness.value
    found = fit(name, r=bound, definition=definition)
    assert found.fairness.active and found.fairness.value <= bound + 1e-9


@each_form
def test_a_model_that_does_not_read_the_sensitive_attributes(name):
    rows, found = table(), fit(name, table(), pf.zglm, r=0.1, sensitive="age")
    eta = found.predict(rows.drop(columns=["age", "sex"]).assign(years=1.0), "link")
    weights = rows.wins + rows.losses if name == "grouped" else None
    cov = np.cov(eta, rows.age, fweights=weights)
    assert abs(cov[0, 1]) / np.sqrt(np.diag(cov).prod()) == pytest.approx(0.1)
    assert (found.bse > 0).all()


@pytest.mark.parametrize("name", [name for name in FORMS if name != "grouped"])
def test_glmnet_says_what_it_cannot_fit(name):
    with pytest.raises(pf.InputError, match="glmnet"):
        fit(name, r=0.1, engine="glmnet")


@settings(max_examples=16)
@given(st.sampled_from(list(FORMS)), st.integers(0, 999), st.floats(0.001, 0.9))
def test_the_bound_holds_on_generated_data(name, seed, r):
    assert fit(name, table(120, seed), r=r).fairness.value <= r + 1e-9
