"""An audit's frames as tables of text."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyfairml.display.tables import DASH, Table, count, pvalue
from pyfairml.evaluation.audit.frames import EVERY, LARGE
from pyfairml.evaluation.audit.measures import LABELS, OF_THE_DATA
from pyfairml.evaluation.audit.references import FITTED
from pyfairml.evaluation.audit.scored import ALL
from pyfairml.evaluation.audit.wording import TITLES

if TYPE_CHECKING:
    from pyfairml.evaluation.audit.result import Audit

_HEADLINES = ("selection_rate", "predicted_rate", "mean_prediction")
_MAIN_GAPS = ("true_positive_rate", "false_positive_rate", "rmse", "concordance", "distance")
_DIRECTED = (*OF_THE_DATA, "true_positive_rate", "false_positive_rate", "rmse", "concordance")
#: The label of the row that names the groups at the ends of the gap above it.
ENDS = "  highest / lowest"
_TESTS = {"dp": "Independent (demographic parity)", "eo": "Given the response (equalised odds)"}


def digits_for(rows: pd.DataFrame) -> int:
    """The decimals that suit some figures: three near 1, and more if the intervals are narrow."""
    values = rows[["estimate", "conf_low", "conf_high"]].to_numpy(float)
    size = np.abs(values[np.isfinite(values[:, 0]), 0]).max(initial=0.0)
    values = values[np.isfinite(values).all(axis=1)]
    width = float(np.median(values[:, 2] - values[:, 1])) if len(values) else 0.0
    size = max(size, width)
    if size < 1e-12:
        return 3
    digits = 3 if 0.01 <= size < 10 else 2 - math.floor(math.log10(size))
    return max(digits, math.ceil(-math.log10(width)) if width > 1e-9 * size else 0, 0)


def figure(row: Any, digits: int) -> str:
    """A row of a frame as its estimate and interval, marked if it rests on few rows."""
    if row is None or math.isnan(row.estimate):
        return DASH
    value, low, high = (f"{x:z.{digits}f}" for x in (row.estimate, row.conf_low, row.conf_high))
    return f"{'! ' * bool(getattr(row, 'small', False))}{value} [{low}, {high}]"


def _ends(row: Any) -> str:
    if not row.estimate > 0:
        return DASH
    names = row.highest, row.lowest
    return " / ".join(n if len(n) <= 13 else f"{n[:8]}…{n[-4:]}" for n in names)


def _cells(rows: pd.DataFrame, column: str, keys: Sequence[str]) -> list[str]:
    found, digits = {getattr(row, column): row for row in rows.itertuples()}, digits_for(rows)
    return [figure(found.get(key), digits) for key in keys]


@dataclass(frozen=True, eq=False)
class Display:
    """Makes the tables. ``full`` adds every measure, and more groups of each intersection."""

    audit: "Audit"
    full: bool

    @cached_property
    def models(self) -> list[str]:
        """The models that get a column."""
        return self.audit._setting.shown

    @cached_property
    def headline(self) -> str:
        """The measure that best says how each group is treated."""
        return next(name for name in _HEADLINES if name in set(self.audit.overall["measure"]))

    def tables(self) -> list[Table]:
        """All of them, in order."""
        parts = [self.overall(), self.cost(), self.gaps(), self.beside(), self.by_group()]
        return [table for part in (*parts, self.proxies(), self.dependence()) for table in part]

    def _table(self, caption: str, first: Sequence[str], rows: list[list[str]]) -> Iterator[Table]:
        header = [*first, *(TITLES[model] for model in self.models)]
        if rows:
            yield Table(rows, "l" + "r" * (len(header) - 1), header, caption)

    def of(self, output: str, joint: str = ", ") -> str:
        """What to add to a label to name a class or a response, if there are several."""
        setting = self.audit._setting
        if len(setting.outputs) == 1 or output == ALL:
            return ""
        return joint + (f"{setting.response} = {output}" if setting.kind == "classes" else output)

    def _by_measure(self, frame: pd.DataFrame, column: str, keys: Sequence[str]) -> list[list[str]]:
        rows = []
        for output, part in frame.groupby("output", sort=False):
            if len(self.audit._setting.outputs) > 1:
                rows.append([self.of(output, "") or "All classes"])
            for measure, figures in part.groupby("measure", sort=False):
                cells = _cells(figures, column, keys)
                shown = 1 if measure in OF_THE_DATA else len(cells)
                rows.append([LABELS[measure], *cells[:shown], *[""] * (len(cells) - shown)])
        return rows

    def overall(self) -> Iterator[Table]:
        """Each model on all rows."""
        frame = self.audit.overall
        if len(self.audit._setting.outputs) > 2 and not self.full:
            frame = frame[frame["measure"].isin([self.headline, "error_rate", "rmse"])]
        yield from self._table("All rows", [""], self._by_measure(frame, "model", self.models))

    def cost(self) -> Iterator[Table]:
        """The paired differences in error."""
        others, frame = self.models[1:], self.audit.cost
        if len(self.audit._setting.outputs) > 2 and not self.full:
            frame = frame[frame["measure"] != "brier"]
        if rows := self._by_measure(frame, "against", others):
            header = ["", *(f"Less {TITLES[m][0].lower()}{TITLES[m][1:]}" for m in others)]
            caption = "Cost: this model's figure less another's, on the same rows"
            yield Table(rows, "l" + "r" * len(others), header, caption)

    def gaps(self) -> Iterator[Table]:
        """The gaps of each attribute, and the main ones of each intersection."""
        groups, frame = self.audit.groups, self.audit.gaps
        several, least = len(self.audit._setting.outputs) > 2, self.audit._setting.min_size
        for name, own in groups.groupby("attribute", sort=False):
            crossed, part = own["intersection"].iloc[0], frame[frame["attribute"] == name]
            if not self.full and several:
                part = part[part["measure"] == self.headline]
            elif several or crossed or not self.full:
                wanted = {self.headline, "impact_ratio", *_MAIN_GAPS}
                wanted |= set() if crossed else {"mean_prediction", *OF_THE_DATA}
                part = part[part["measure"].isin(wanted)]
            rows = []
            for among in (EVERY, LARGE):
                found = self._gap_rows(
                    part[part["among"] == among], named=not crossed and not several
                )
                if found and among == LARGE:
                    rows.append([f"Without groups whose figure rests on under {least} rows"])
                rows += found
            yield from self._table(f"Gaps between the {len(own)} groups of {name}", [""], rows)

    def _gap_rows(self, frame: pd.DataFrame, named: bool) -> list[list[str]]:
        """Gaps of one size can run opposite ways, so ``named`` adds the groups at their ends."""
        rows = []
        for (output, measure), figures in frame.groupby(["output", "measure"], sort=False):
            models = self.models[:1] if measure in OF_THE_DATA else self.models
            blank = [""] * (len(self.models) - len(models))
            cells = _cells(figures, "model", models)
            rows.append([LABELS[measure] + self.of(output), *cells, *blank])
            if named and measure in (self.headline, *_DIRECTED):
                ends = {row.model: _ends(row) for row in figures.itertuples()}
                rows.append([ENDS, *(ends.get(model, DASH) for model in models), *blank])
        return rows

    @cached_property
    def figures(self) -> dict[tuple[str, str], pd.DataFrame]:
        """The figures of each output and measure, indexed by model and by row of ``groups``."""
        groups, frame = self.audit.groups, self.audit.by_group
        place = frame.groupby(["model", "output", "measure", "attribute"], sort=False).cumcount()
        starts = groups.index.to_series().groupby(groups["attribute"]).min()
        frame = frame.set_index(["model", place + frame["attribute"].map(starts)])
        return dict(iter(frame.groupby(["output", "measure"], sort=False)))

    def _listed(self, output: str) -> Iterator[tuple[str, pd.DataFrame]]:
        """A subheading and its groups: of many, the extremes that are not small."""
        key = (output if output != ALL else self.audit._setting.outputs[0]), self.headline
        values = self.figures[key].loc[FITTED, "estimate"]
        for name, own in self.audit.groups.groupby("attribute", sort=False):
            crossed = own["intersection"].iloc[0]
            most = (12 if crossed else 40) if self.full else (0 if crossed else 12)
            if len(own) <= most:
                yield name, own
            elif most:
                large = own[~own["small"]] if (~own["small"]).sum() > 1 else own
                order = values[large.index].sort_values(kind="stable").index
                kept = order[: most // 2].union(order[-(most // 2) :])
                which = "the lowest and highest" if len(large) > most else "those"
                which += " that are not small" if len(large) < len(own) else ""
                yield (
                    f"{name}: {len(kept)} of {len(own)} groups, {which}",
                    own.loc[kept.sort_values()],
                )

    def _group_rows(self, output: str, columns: Sequence[tuple[str, str, str]]) -> list[list[str]]:
        """Each listed group's size, and its figure for each (model, output, measure)."""
        rows = []
        for heading, groups in self._listed(output):
            cells = []
            for model, own, measure in columns:
                found = self.figures[own, measure]
                digits = digits_for(found[found.index.get_level_values(1).isin(groups.index)])
                figures = {row.Index: row for row in found.loc[model].itertuples()}
                cells.append([figure(figures.get(at), digits) for at in groups.index])
            sizes = ["! " * row.small + count(row.rows) for row in groups.itertuples()]
            rows += [[heading], *map(list, zip(groups["group"], sizes, *cells, strict=True))]
        return rows

    def beside(self) -> Iterator[Table]:
        """The headline measure in each group, under each model."""
        for output in self.audit._setting.outputs:
            rows = self._group_rows(output, [(m, output, self.headline) for m in self.models])
            caption = f"{LABELS[self.headline]} by group{self.of(output)}"
            yield from self._table(caption, ["", "Rows"], rows)

    def by_group(self) -> Iterator[Table]:
        """The fitted model's other measures in each group, a few to a table."""
        outputs = self.audit._setting.outputs
        for output in [*outputs, ALL]:
            measures = [m for own, m in self.figures if own == output and m != self.headline]
            if not self.full:
                wanted = ("mean_residual", "observed_over_expected", *_MAIN_GAPS)
                measures = [m for m in measures if m in wanted and len(outputs) < 3][:3]
            for start in range(0, len(measures), 3):
                part = measures[start : start + 3]
                rows = self._group_rows(output, [(FITTED, output, measure) for measure in part])
                header = ["", "Rows", *(LABELS[measure] for measure in part)]
                caption = f"This model by group{self.of(output)}{' (continued)' * (start > 0)}"
                yield Table(rows, "lr" + "r" * len(part), header, caption)

    def proxies(self) -> Iterator[Table]:
        """The predictors that correlate most with each attribute."""
        rows = []
        for name, part in self.audit.proxies.groupby("attribute", sort=False):
            rows.append([name])
            for row in part.head(6 if self.full else 4).itertuples():
                label = "All predictors together" if row.predictor == ALL else row.predictor
                rows.append([label, figure(row, 3)])
        if rows:
            caption = "Strongest proxies: 0 tells nothing of the attribute, 1 gives it away"
            yield Table(rows, "lr", ["", "Canonical correlation"], caption)

    def dependence(self) -> Iterator[Table]:
        """The p-values of the permutation tests."""
        frame, rows = self.audit.dependence, []
        for definition, part in frame.groupby("definition", sort=False):
            found = part.set_index("model")["pvalue"]
            rows.append([_TESTS[definition], *(pvalue(found[model]) for model in self.models)])
        if rows:
            caption = (
                "Tests that predictions are independent of the attributes: p-values (HSIC, "
                f"{count(frame['n_rows'].iloc[0])} rows)"
            )
            yield from self._table(caption, [""], rows)
