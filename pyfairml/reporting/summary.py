"""The summary of one model, and its coefficients as a tidy table."""

import numpy as np
import pandas as pd

from pyfairml.reporting.document import Summary
from pyfairml.reporting.overview import overview, specification
from pyfairml.reporting.tables import Table, number
from pyfairml.reporting.trained import Trained

_SUBHEADINGS = {"sensitive": "Sensitive attributes", "predictor": "Predictors"}


def tidy(trained: Trained) -> pd.DataFrame:
    """One row for each coefficient, and for each class or response where there are several."""
    coefficients = trained.fit.coefficients()
    role = np.where(trained.is_sensitive(coefficients), "sensitive", "predictor")
    role[coefficients.at == 0] = "intercept"
    count = coefficients.values.shape[1]
    table = pd.DataFrame(
        {
            "term": np.tile(trained.terms(coefficients), count),
            "role": np.tile(role, count),
            "estimate": coefficients.values.T.ravel(),
        }
    )
    outputs = trained.outputs(count)
    if outputs is not None:
        table.insert(
            0, "class" if trained.design.classes else "response", outputs.repeat(len(role))
        )
    return table


def coefficient_tables(trained: Trained) -> list[Table]:
    """The coefficients under subheadings, in one table for each class or response."""
    table = tidy(trained)
    key = table.columns[0]
    parts = [("", table)] if key == "term" else table.groupby(key, sort=False)
    tables = []
    for label, part in parts:
        rows: list[list[str]] = []
        for role, terms in part.groupby("role", sort=False):
            rows += [[_SUBHEADINGS[role]]] if role in _SUBHEADINGS else []
            rows += [[row.term, number(row.estimate)] for row in terms.itertuples()]
        name = f"{trained.design.response_label} = {label}" if key == "class" else str(label)
        tables.append(Table(rows, "lr", [name, "coef"]))
    return tables


def summary(trained: Trained) -> Summary:
    """The whole summary."""
    return Summary(
        f"{trained.estimator.title} Results",
        [*overview(trained), *coefficient_tables(trained)],
        [*(note.text for note in trained.notes), *trained.fit.remarks()],
        specification(trained),
    )
