"""The tasks on which rate_logit is compared with fairlearn, and fairlearn's fits to them."""

import time
from dataclasses import dataclass
from functools import cache
from itertools import permutations

import numpy as np
import pandas as pd
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.reductions import DemographicParity, EqualizedOdds, ExponentiatedGradient
from formulaic import model_matrix
from scipy.optimize import linprog
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import pyfairml as pf

#: The method's constants were chosen on the first, and the manual's figures come from the second.
TUNING_SEEDS, FINAL_SEEDS = range(30), range(3000, 3010)

_FACTORS = "workclass + education + marital_status + occupation + relationship + native_country"
_NUMBERS = "education_num + capital_gain + capital_loss"
_ADULT = f"{_FACTORS} + {_NUMBERS} + age + hours_per_week"
_SPLINES = f"{_FACTORS} + {_NUMBERS} + cr(age, df=5) + cr(hours_per_week, df=4)"
_COMPAS = "age + sex + juv_fel_count + juv_misd_count + juv_other_count + priors_count"
_GERMAN = (
    "Account_status + Duration + Credit_history + Purpose + Credit_amount + Savings_bonds + "
    "Present_employment_since + Installment_rate + Other_debtors_guarantors + Resident_since + "
    "Property + Other_installment_plans + Housing + Existing_credits + Job + "
    "People_maintenance_for + Telephone + Foreign_worker"
)
_SELECTED = {
    "adult": ("income", ">50K"),
    "compas": ("two_year_recid", "Yes"),
    "german.credit": ("Credit_risk", "GOOD"),
}


@cache
def table(name: str) -> pd.DataFrame:
    """A data set with its response as ``y``. Levels of under ten events join the commonest."""
    data = pf.datasets.load(name)
    response, selected = _SELECTED[name]
    data["y"] = (data.pop(response) == selected).astype(int)
    if name == "compas":
        data["race"] = data.race.astype(str).replace(["Asian", "Native American"], "Other")
    if name == "german.credit":
        data["young"] = data.Age <= 25
    for column in data.select_dtypes("category"):
        events = pd.crosstab(data[column], data.y).min(axis=1)
        rare = data[column].isin(events.index[events < 10])
        if len(events) > 2:
            data[column] = data[column].mask(rare, events.idxmax()).cat.remove_unused_categories()
    return data


@dataclass(frozen=True)
class Task:
    """A model, and the bound on its decisions."""

    data: str
    predictors: str
    sensitive: str
    definition: str
    r: float
    aware: bool = False

    def split(self, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        """70% of the rows to fit to, and the rest."""
        data = table(self.data)
        train = data.sample(frac=0.7, random_state=seed)
        return train, data.drop(train.index)

    def rates(self, rows: pd.DataFrame, decisions: np.ndarray) -> list[np.ndarray]:
        """The groups' rates: one array, or one for each value of the response."""
        frame = pd.DataFrame(decisions, rows.index)
        parts = [rows.y == 0, rows.y == 1] if self.definition == "equalised-odds" else [rows.y >= 0]
        return [
            frame[part].groupby(rows[self.sensitive][part], observed=True).mean().to_numpy()
            for part in parts
        ]

    def score(self, rows: pd.DataFrame, decisions: np.ndarray) -> dict[str, float]:
        """The accuracy, the gap (or 1 − the impact ratio) and the share selected."""
        rates = self.rates(rows, decisions)
        gap = max(np.ptp(part) for part in rates)
        return {
            "accuracy": float(np.mean(np.where(rows.y, decisions, 1 - decisions))),
            "gap": gap / rates[0].max() if self.definition == "impact-ratio" else gap,
            "selected": float(np.mean(decisions)),
        }

    def columns(self, train: pd.DataFrame, test: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The standardised predictors of both tables, with the groups if the model reads them."""
        formula = f"{self.predictors} + {self.sensitive}" if self.aware else self.predictors
        fitted = model_matrix(formula, train)
        both = [part.to_numpy(float)[:, 1:] for part in (fitted, model_matrix(fitted, test))]
        scaler = StandardScaler().fit(both[0])
        return scaler.transform(both[0]), scaler.transform(both[1])


TASKS = {
    "Adult, sex": Task("adult", _ADULT, "sex", "selection-gap", 0.01),
    "Adult, sex, splines": Task("adult", _SPLINES, "sex", "selection-gap", 0.01),
    "Adult, sex, ratio": Task("adult", _ADULT, "sex", "impact-ratio", 0.2),
    "Adult, sex, odds": Task("adult", _ADULT, "sex", "equalised-odds", 0.02),
    "Adult, race": Task("adult", _ADULT, "race", "selection-gap", 0.05),
    "COMPAS, race": Task("compas", _COMPAS, "race", "selection-gap", 0.05),
    "German credit, age": Task("german.credit", _GERMAN, "young", "selection-gap", 0.02),
    "COMPAS, race, aware": Task("compas", _COMPAS, "race", "selection-gap", 0.05, aware=True),
}


def fairlearn_fit(task: Task, seed: int, r: float) -> dict[str, float]:
    """The held-out scores of fairlearn's expected decisions, and the CPU seconds of its fit."""
    train, test = task.split(seed)
    (fitted, held_out), groups = task.columns(train, test), train[task.sensitive]
    learner = LogisticRegression(solver="newton-cholesky")
    if task.aware:
        model = ThresholdOptimizer(estimator=learner, predict_method="predict_proba", tol=r)
    else:
        model = ExponentiatedGradient(learner, _constraints(task, groups, r))
    start = time.process_time()
    model.fit(fitted, train.y, sensitive_features=groups)
    seconds = time.process_time() - start
    if task.aware:
        decisions = model._pmf_predict(held_out, sensitive_features=test[task.sensitive])[:, 1]
    else:
        # Selecting nobody and everybody are in the mixture too, so that one meets the bound.
        rules = [part.predict for part in model.predictors_]
        rules += [lambda columns: np.zeros(len(columns)), lambda columns: np.ones(len(columns))]
        made, to_make = (
            np.column_stack([rule(columns) for rule in rules]) for columns in (fitted, held_out)
        )
        decisions = to_make @ _best_mixture(task, train, made, r)
    return task.score(test, decisions) | {"seconds": seconds}


def _constraints(task: Task, groups: pd.Series, r: float) -> DemographicParity | EqualizedOdds:
    """fairlearn bounds each group's distance from the whole, so this is its nearest to a gap."""
    share = groups.value_counts(normalize=True).max() if groups.nunique() == 2 else 0.5
    if task.definition == "impact-ratio":
        return DemographicParity(ratio_bound=(1 - r) / (1 - r * (1 - share)), ratio_bound_slack=0)
    kind = EqualizedOdds if task.definition == "equalised-odds" else DemographicParity
    return kind(difference_bound=r * share)


def _best_mixture(task: Task, train: pd.DataFrame, made: np.ndarray, r: float) -> np.ndarray:
    """The most accurate mixture of some classifiers that meets the bound on the training rows."""
    factor, limit = (1 - r, 0) if task.definition == "impact-ratio" else (1, r)
    gaps = [factor * a - b for part in task.rates(train, made) for a, b in permutations(part, 2)]
    errors = np.abs(made - train.y.to_numpy()[:, None]).mean(axis=0)
    return linprog(errors, gaps, [limit] * len(gaps), np.ones((1, len(errors))), [1]).x
