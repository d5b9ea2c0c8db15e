"""The table of estimates that summaries share, and the notes on how to read it."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from pyfairml.design.design import Design
from pyfairml.display.tables import Table, number, pvalue, statistic
from pyfairml.fitted.estimates import wald_statistics
from pyfairml.fitted.hypotheses import JointTest
from pyfairml.inference.uncertainty import Uncertainty, resolution_notes

SUBHEADINGS = {
    "sensitive": "Sensitive attributes",
    "overall": "Sensitive attributes: overall effect",
    "at equal predictors": "Sensitive attributes: effect at equal predictors",
    "predictor": "Predictors",
}


def estimate_tables(
    table: pd.DataFrame, design: Design, label: str, df: float, alpha: float
) -> list[Table]:
    """A tidy frame under subheadings, in one table for each class or response."""
    key = table.columns[0]
    parts = [("", table)] if key == "term" else table.groupby(key, sort=False)
    header = [label, *(inference_header(df, alpha) if "p_value" in table else ())]
    tables = []
    for name, part in parts:
        rows: list[list[str]] = []
        for role, terms in part.groupby("role", sort=False):
            rows += [[SUBHEADINGS[role]]] if role in SUBHEADINGS else []
            rows += [
                [term, *cells]
                for term, cells in zip(terms["term"], figures(terms, df), strict=True)
            ]
        heading = f"{design.response.label} = {name}" if key == "class" else str(name)
        tables.append(Table(rows, "l" + "r" * len(header), [heading, *header]))
    return tables


def inference_header(df: float, alpha: float) -> list[str]:
    """The headings that follow the estimate's, as statsmodels has them."""
    letter = "t" if np.isfinite(df) else "z"
    return ["std err", letter, f"P>|{letter}|", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]


def figures(table: pd.DataFrame, df: float) -> list[list[str]]:
    """The cells of each row of a tidy frame: its estimate, and whatever inference it has."""
    if "p_value" not in table:
        return [[number(value)] for value in table["estimate"]]
    return [
        [
            number(row.estimate),
            number(row.std_error),
            statistic(ratio),
            pvalue(row.p_value),
            number(row.conf_low),
            number(row.conf_high),
        ]
        for row, ratio in zip(table.itertuples(), wald_statistics(table, df), strict=True)
    ]


def joint_result(test: JointTest) -> str:
    """A joint test in one line."""
    df = f"{test.df_num}, {test.df_denom:.0f}" if test.distribution == "F" else test.df_num
    p = f"p = {pvalue(test.pvalue)}".replace("= <", "< ")
    return f"{test.distribution}({df}) = {statistic(test.statistic)}, {p}"


def baselines(designs: Iterable[Design], sensitive: bool) -> list[str]:
    """The sentence that gives the level against which each factor's others are measured."""
    found = {}
    for design in designs:
        terms = (design.sensitive if sensitive else ()) + design.predictors
        for coding in (c for term in terms for part in term.products for c in part.codings):
            factor = design.factors[coding.factor]
            if factor.levels is not None and coding.indicators and coding.omitted is not None:
                name = factor.column or coding.factor
                found[f"{name} = {factor.levels[coding.omitted]}"] = True
    return [f"Baseline level{'s' * (len(found) > 1)}: {'; '.join(found)}."] if found else []


def method_note(found: Uncertainty, alpha: float) -> str:
    """Which covariance was used, and what the intervals cover."""
    kind = "percentile intervals" if found.draws is not None else "intervals"
    text = (
        f"Standard errors: {found.description}. The {100 * (1 - alpha):g}% {kind} and the p-values "
        "concern the population's fair model: what this method and bound would give on unlimited "
        "data."
    )
    if found.draws is not None and not np.isnan(found.raw_cov).all():
        text += f" No p-value can be below {2 / (len(found.draws) + 1):.2g}."
    return " ".join([text, *(note.text for note in resolution_notes(found, alpha))])
