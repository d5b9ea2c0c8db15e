"""The bound covers every group: baselines, coded groups, and fits that predict one class."""

import numpy as np
import pandas as pd
import pytest

import pyfairml as pf
from tests.hard_data import RESPONSES, over_aim, people

pytestmark = pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")
TABLE = people()
CODES = np.random.default_rng(1).choice([1, 2, 3, 4], len(TABLE), p=[0.4, 0.2, 0.2, 0.2])


def shifted(rows):
    """x, and with it every response, is higher in some rows."""
    order = np.argsort(np.argsort(rows + np.random.default_rng(2).normal(0, 0.5, len(rows))))
    table = TABLE.sort_values("x").iloc[order].reset_index(drop=True)
    return table.assign(race=CODES, sex=TABLE.sex)


def largest_correlation(result, groups):
    return pd.get_dummies(groups).corrwith(result.linear_predictor).abs().max()


@pytest.mark.parametrize("family", ["gaussian", "binomial", "gamma", "cox"])
@pytest.mark.parametrize("term", ["C(race)", "C(race, contr.poly)"])
def test_zafar_bounds_a_level_that_has_no_column(family, term):
    table = shifted(CODES == 1)
    result = pf.zglm(f"{RESPONSES[family]} ~ x + z", table, sensitive=term, r=0.1, family=family)
    assert largest_correlation(result, table.race) <= 0.1 + 1e-9
    assert result.fairness.components[f"{term}[1]"] == pytest.approx(0.1)


def test_zafar_bounds_every_cell_of_an_interaction():
    table = shifted((CODES == 1) & (TABLE.sex == "f"))
    result = pf.zlm("y ~ x + z", table, sensitive="sex * C(race)", r=0.05)
    assert largest_correlation(result, table.sex + table.race.astype(str)) <= 0.05 + 1e-9


def test_a_limit_on_covariances_covers_the_baseline():
    table = shifted(CODES == 1)
    result = pf.zlm("y ~ x + z", table, sensitive="C(race)", max_abs_cov=0.02)
    assert abs(result.linear_predictor.cov(1.0 * (table.race == 1))) == pytest.approx(0.02)


class TestCodedGroups:
    table = shifted(CODES == 2)

    @pytest.mark.parametrize(
        ("model", "response", "options"),
        [
            (pf.frrm, "y", {}),
            (pf.frrm, "y", {"weights": "w"}),
            (pf.frrm, "y", {"definition": "eo-conditional"}),
            (pf.nclm, "y", {}),
            (pf.zlm, "y", {}),
            (pf.fgrrm, "grade", {"family": "multinomial"}),
            (pf.zglm, "Surv(time, status)", {"family": "cox"}),
        ],
    )
    def test_they_are_refused(self, model, response, options):
        call = {"formula": f"{response} ~ x + z", "data": self.table, "r": 0.05, **options}
        with pytest.raises(pf.InputError, match=r"'C\(race\)'.*'I\(race\)'"):
            model(sensitive="race", **call)
        assert model(sensitive="I(race)", **call).fairness.value <= 0.05

    @pytest.mark.parametrize("job", [pf.path, pf.cross_validate])
    def test_paths_and_cross_validation_refuse_too(self, job):
        with pytest.raises(pf.InputError, match=r"C\(race\)"):
            job("frrm", "y ~ x + z", self.table, sensitive="race", r=[0.05, 0.1])

    def test_a_true_amount_is_accepted(self):
        result = pf.frrm("y ~ x + z", shifted(CODES / 3), sensitive="race", r=0.05)
        assert result.fairness.active


def test_a_class_that_is_seldom_predicted(shared, monkeypatch):
    monkeypatch.setenv("PYFAIRML_DATA", str(shared / "data"))
    law = pf.datasets.load("law.school.admissions").sample(6000, random_state=2)
    result = pf.fgrrm(
        "bar ~ ugpa + fam_inc", law, sensitive="race1", r=0.05, definition="eo-komiyama"
    )
    assert over_aim(result, law, np.ones(len(law), bool), 0.05, ["race1"]) <= 1


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_one_predicted_class_is_not_called_fair(family):
    rng = np.random.default_rng(0)
    rare = rng.random(len(TABLE)) < 0.01 + 0.1 * (TABLE.sex == "m") + 0.15 * (TABLE.z > 0)
    table = TABLE.assign(
        event=1 * rare, grade=np.where(rare, rng.choice(["b", "c"], len(rare)), "a")
    )
    options = {"sensitive": "sex", "r": 0.2, "family": family, "definition": "eo-komiyama"}
    with pytest.warns(pf.FairModelWarning, match="same predicted class.*eo-conditional"):
        result = pf.fgrrm(f"{RESPONSES[family]} ~ z", table, **options)
    assert result.fairness.definition == "eo-conditional"
    assert result.fairness.active
    assert over_aim(result, table, np.ones(len(table), bool), 0.05) <= 1
