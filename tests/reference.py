"""Read R's results from reference_outputs/, and compare a fit with them."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import pyfairml as pf
from reference_outputs.tables import real_table

RESULTS = Path(__file__).parents[1] / "reference_outputs" / "results"

TOLERANCE = {"exact": 2e-5, "step": 2e-5, "missed": 2e-5, "solver": 5e-3}
STATISTICS = {"deviance": "deviance", "llf": "loglik", "aic": "aic", "bic": "bic", "sigma": "sigma"}


def _records(part):
    return [json.loads(line) for line in (RESULTS / f"{part}.jsonl").read_text().splitlines()]


@cache
def _table(name):
    return pd.read_csv(RESULTS / "simulated.csv") if name == "simulated" else real_table(name)


@dataclass(frozen=True)
class Task:
    """A table, and the role of each of its columns."""

    name: str
    table: str
    family: str
    response: list[str]
    predictors: list[str]
    sensitive: list[str]
    new_rows: int
    levels: dict[str, list[str]]
    sums: dict[str, float]

    @property
    def formula(self):
        response = ", ".join(self.response)
        if self.family == "cox":
            response = f"Surv({response})"
        return f"{response} ~ {' + '.join(self.predictors)}"

    @property
    def all_rows(self):
        table = _table(self.table)[self.response + self.predictors + self.sensitive]
        return table.astype({name: pd.CategoricalDtype(v) for name, v in self.levels.items()})

    @property
    def rows(self):
        return self.all_rows.iloc[: -self.new_rows]

    @property
    def new(self):
        return self.all_rows.iloc[-self.new_rows :]


TASKS = {record["name"]: Task(**record) for record in _records("tasks")}


@dataclass(frozen=True)
class Case:
    """One call and its right answers: R's own, except where the script corrected them."""

    task: Task
    model: str
    options: dict
    kind: str
    expected: dict

    def __str__(self):
        def label(value):
            return "+".join(value) if isinstance(value, dict) else value

        options = ",".join(f"{key}={label(value)}" for key, value in self.options.items())
        return f"{self.task.name}:{self.model}({options})"

    def arguments(self, **changes):
        """The keyword arguments of the call. A change to None removes one."""
        family = {"family": self.task.family} if self.model == "fgrrm" else {}
        merged = {"sensitive": self.task.sensitive, **family, **self.options, **changes}
        return {key: value for key, value in merged.items() if value is not None}

    def fit(self, rows=None, **changes):
        rows = self.task.rows if rows is None else rows
        return getattr(pf, self.model)(self.task.formula, rows, **self.arguments(**changes))


def cases(part, *kinds):
    """The cases of one file of results, of the given kinds if any are given."""
    found = []
    for record in _records(part):
        call = [TASKS[record.pop("task")], *map(record.pop, ("model", "options", "kind"))]
        corrected = record.pop("corrected", {})
        found.append(Case(*call, expected=record | corrected))
    return [case for case in found if not kinds or case.kind in kinds]


def distance(ours, theirs, scale=1.0):
    """The largest difference, in units of ``scale``."""
    ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
    return np.max(np.abs(ours - theirs)) / scale if ours.shape == theirs.shape else np.inf


def fit_errors(result, case):
    """Yield (what, error, limit) for the coefficients, the predictions and the fit statistics."""
    expected, limit = case.expected, TOLERANCE[case.kind]
    eta, resid = np.asarray(result.linear_predictor), np.asarray(result.resid)
    head = len(expected["link_head"])
    link = result.predict(case.task.new, type="link")
    largest = np.abs(expected["coef"]).max()
    yield "params", distance(result.params, expected["coef"], largest), 10 * limit
    yield "linear_predictor", distance(eta[:head], expected["link_head"], eta.std()), limit
    yield "new rows", distance(link, expected["link_new"], eta.std()), limit
    yield "resid", distance(resid[:head], expected["resid_head"], resid.std()), limit
    for ours, theirs in STATISTICS.items():
        yield ours, abs(getattr(result, ours) / expected[theirs] - 1), limit


def fairness_errors(result, case):
    """Yield (what, error, limit) for the unfairness and its components."""
    limit = TOLERANCE[case.kind]
    yield "fairness.value", abs(result.fairness.value - case.expected["value"]), limit
    for name, value in case.expected.get("components", {}).items():
        yield name, abs(result.fairness.components[name.replace(".", "_")] - value), limit


def assert_within(*errors):
    """Fail with every error that is over its limit, not only the first."""
    faults = [
        f"{what}: {error:.1e} > {limit:.0e}"
        for group in errors
        for what, error, limit in group
        if not error <= limit
    ]
    assert not faults, "; ".join(faults)
