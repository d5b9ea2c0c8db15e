"""An audit as text: what it was of, its tables, and how to read them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.display.document import Summary
from pyfairml.display.tables import DASH, Table, count, pvalue
from pyfairml.evaluation.audit import LARGE, Findings
from pyfairml.evaluation.comparators import FITTED, OMITTED, UNCONSTRAINED
from pyfairml.evaluation.groups import ALL, FEWEST_SHOWN
from pyfairml.evaluation.measures import LABELS, OF_THE_DATA

_TITLES = {FITTED: "This model", UNCONSTRAINED: "Unconstrained", OMITTED: "Omitting S"}
_HEADLINES = ("selection_rate", "predicted_rate", "mean_prediction")
_RATIOS = ("impact_ratio", "prediction_ratio")
_OF_ERRORS = ("true_positive_rate", "false_positive_rate", "rmse", "concordance")
_OF_SCORES = ("standardised_difference", "distance")
_OTHERS = {
    UNCONSTRAINED: '"Unconstrained" is the same model with no bound.',
    OMITTED: '"Omitting S" has no bound, and never sees the sensitive attributes.',
}
_TESTS = {"dp": "Independent (demographic parity)", "eo": "Given the response (equalised odds)"}


def decimals(rows: pd.DataFrame, blur: float = 0.0) -> int:
    """The decimals that suit some figures: three near 1, and more if the intervals are narrow.

    With a ``blur``, they are rounded to at least that share of the narrowest interval.
    """
    values = rows.loc[~rows["suppressed"]] if "suppressed" in rows else rows
    values = np.column_stack([values[c] for c in ("estimate", "conf_low", "conf_high")]) * 1.0
    size = np.abs(values[np.isfinite(values[:, 0]), 0]).max(initial=0.0)
    widths = np.diff(values[np.isfinite(values).all(axis=1), 1:]).ravel()
    width = float(np.median(widths)) if len(widths) else 0.0
    if (size := max(size, width)) < 1e-12:
        return 3
    found = 3 if 0.01 <= size < 10 else 2 - math.floor(math.log10(size))
    found = max(found, math.ceil(-math.log10(width)) if width > 1e-9 * size else 0, 0)
    unit = blur * widths[widths > 0].min(initial=width)
    return min(found, math.floor(-math.log10(unit))) if unit else found


def figure(row: Any, digits: int) -> str:
    """A row of a frame as its estimate and interval, marked if it rests on few rows."""
    if row is None or getattr(row, "suppressed", False) or math.isnan(row.estimate):
        return DASH
    values = (round(x, digits) for x in (row.estimate, row.conf_low, row.conf_high))
    value, low, high = (f"{x:z.{max(digits, 0)}f}" for x in values)
    return f"{'! ' * bool(getattr(row, 'small', False))}{value} [{low}, {high}]"


@dataclass(frozen=True, eq=False)
class AuditTables:
    """An audit's text. ``full`` adds every measure, and the groups of intersections."""

    audit: Findings
    full: bool = False

    @cached_property
    def titles(self) -> dict[str, str]:
        """The heading of each model that differs from the others."""
        setting = self.audit.setting
        known = _TITLES if setting.model else {}
        return {names[0]: known.get(names[0], names[0]) for names in setting.models}

    @cached_property
    def headline(self) -> str:
        """The measure that best says how each group is treated."""
        return next(name for name in _HEADLINES if name in set(self.audit.overall["measure"]))

    @cached_property
    def blurs(self) -> dict[str, float]:
        """For each attribute with a suppressed group, how coarsely to round its other groups.

        Subtracting those from all rows then tells no more of the few than a guess would.
        """
        groups = self.audit.groups
        fewest = groups[groups["suppressed"]].groupby("attribute")["n"].min()
        return (fewest / 2 / groups.groupby("attribute")["n"].max() ** 0.5).dropna().to_dict()

    def summary(self) -> Summary:
        """All tables, in order."""
        parts = [self.overall(), self.cost(), self.gaps(), self.gap_differences(), self.headlines()]
        parts += [self.reference(), self.by_group(), self.lift(), self.proxies(), self.dependence()]
        more = [] if self.full else ["summary(full=True) and the frames have more."]
        tables = [table for part in parts for table in part]
        return Summary("Audit", tables, [*self.notes(), *more], self.preamble())

    def of(self, output: str, joint: str = ", ", always: bool = False) -> str:
        """What to add to a label to name a class or a response, if there are several."""
        response, outputs = self.audit.setting.response, self.audit.setting.outputs
        if output == ALL or (len(outputs) == 1 and not (always and response.classes)):
            return ""
        return joint + (f"{response.label} = {output}" if response.classes else output)

    def label(self, output: str, measure: str) -> str:
        """A measure's name, with its class or response where that is needed."""
        return LABELS[measure] + self.of(output, always=measure == "impact_ratio")

    @property
    def rows(self) -> str:
        """The audited rows, in words."""
        which = "training rows" if self.audit.setting.training else "rows given"
        return f"the {count(self.audit.setting.n_rows)} {which}"

    @property
    def level(self) -> str:
        """The intervals' level, such as ``"95%"``."""
        return f"{100 * (1 - self.audit.setting.alpha):g}%"

    def prediction(self, k: int = 0) -> str:
        """What a model's prediction is, in words."""
        setting, response = self.audit.setting, self.audit.setting.response
        if not setting.are_means[k]:
            return "a score"
        if setting.horizon is not None:
            return f"the probability of the event by time {setting.horizon:g}"
        is_event = setting.outputs == tuple(map(str, response.classes[1:]))
        if response.classes and len(setting.outputs) == 1 and not is_event:
            return f"the probability that {response.label} is {setting.outputs[0]}"
        return response.target

    def selection(self, k: int = 0) -> str | None:
        """When a model selects a row, in words, if it makes decisions."""
        setting = self.audit.setting
        thresholds, single = setting.thresholds[k], len(setting.outputs) == 1
        side, end = ("above", "highest") if setting.signs[k] > 0 else ("below", "lowest")
        if setting.rate is not None:
            cut = f" ({side} {thresholds[0]:.4g})" * single
            return f"its prediction is among the {end} {100 * setting.rate:g}%{cut}"
        if thresholds:
            return f"its prediction is {side} {thresholds[0]:g}"
        called = setting.outputs[0] if single else "the class in question"
        is_called = setting.response.classes and setting.are_means[k]
        return f"{called} is its most probable" if is_called else None

    def preamble(self) -> list[str]:
        """The lines under the heading."""
        setting = self.audit.setting
        lines = [f"Model: {setting.model}, {setting.formula}"] if setting.model else []
        weights = f", with {setting.weights} weights" if setting.weights else ""
        lines.append(f"Rows: {self.rows}{weights}")
        as_class = self.of(setting.outputs[0], " as ", True) * (len(setting.outputs) == 1)
        for lead, text in (
            ("Prediction: ", self.prediction),
            (f"A row is selected{as_class} if ", self.selection),
        ):
            each = {title: text(k) for k, title in enumerate(self.titles.values())}
            if len(set(each.values())) > 1:
                lines += [f"{lead}{own} ({title})" for title, own in each.items() if own]
            elif shared := next(iter(each.values())):
                lines.append(lead + shared)
        return [*lines, f"Intervals: {self.level}, in brackets"]

    def notes(self) -> list[str]:
        """The warnings, then what a reader of the tables must know. The manual has the rest."""
        setting = self.audit.setting
        lines = [note.text for note in self.audit.warnings]
        if setting.undeclared:
            names = ", ".join(setting.undeclared)
            lines.append(f"Not declared sensitive, so not covered by the bound: {names}.")
        if setting.training is not False:
            lead = (
                "These are the training rows, so" if setting.training else "On the training rows,"
            )
            lines.append(
                f"{lead} errors are smaller, and the bound is met more closely, than on new rows."
            )
        if setting.model and (said := [_OTHERS[name] for name in self.titles if name in _OTHERS]):
            lines.append(" ".join(said))
        text = (
            "A gap is the highest group's figure less the lowest's; a ratio, lowest over highest."
        )
        if setting.other_class is not None and self.headline == "selection_rate":
            text += (
                " No class was named as the favourable one, so both have an impact ratio. Read "
                "that of the class that people want: the group that is worse off gets it "
                "least often."
            )
        lines.append(text)
        if self.audit.by_group["small"].any():
            rows = "effective rows" if setting.weights == "sampling" else "rows"
            lines.append(f"! marks a figure that rests on fewer than {setting.min_size} {rows}.")
        if self.audit.by_group["suppressed"].any():
            lines.append(
                f"Figures that rest on under {FEWEST_SHOWN} rows would tell of single people, so "
                "they are not shown, and no gap includes them."
            )
        if setting.n_ranked and self.audit.overall["measure"].isin(["auc", "concordance"]).any():
            lines.append(f"AUC and concordance come from a sample of {setting.n_ranked:,} rows.")
        return lines

    def _table(
        self, caption: str, rows: list[list[str]], first: Sequence[str] = ("",), less: bool = False
    ) -> Iterator[Table]:
        """A column for each model, or for the first model's figure ``less`` each other's."""
        titles = list(self.titles.values())
        if less:
            caption = f"{titles.pop(0)} less each other model, on the same rows: {caption}"
        header = [*first, *titles]
        yield from [Table(rows, "l" + "r" * (len(header) - 1), header, caption)] if rows else ()

    def by_measure(self, frame: pd.DataFrame, named: Sequence[str] = ()) -> list[list[str]]:
        """A row for each measure, and a cell for each model.

        Gaps of one size can run opposite ways, so those ``named`` get the groups at their ends.
        """
        column = "model" if "model" in frame else "against"
        keys, rows = list(self.titles)[column == "against" :], []
        outputs, parts = (
            self.audit.setting.outputs,
            frame.groupby(["output", "measure"], sort=False),
        )

        def place(part: Any) -> tuple[int, int]:
            output, measure = part[0]
            return len(outputs) > 1 and [*outputs, ALL].index(output), [*LABELS].index(measure)

        for (output, measure), part in sorted(frame.groupby(["output", "measure"]), key=place):
            found = {getattr(row, column): row for row in part.itertuples()}
            own = [found.get(key) for key in (keys[:1] if measure in OF_THE_DATA else keys)]
            blur = self.blurs.get(part["attribute"].iloc[0], 0.0) if "attribute" in part else 0.0
            digits, blank = decimals(part, blur), [""] * (len(keys) - len(own))
            label = self.label(output, measure)
            if column == "against" and "attribute" in part and measure not in _RATIOS + _OF_SCORES:
                label += " (gap)"
            rows.append([label, *(figure(r, digits) for r in own), *blank])
            if measure in named:
                rows += [[*ends, *blank] for ends in _ends(measure, own)]
        return rows

    def overall(self) -> Iterator[Table]:
        """Each model on all rows."""
        frame = self.audit.overall
        if len(self.audit.setting.outputs) > 2 and not self.full:
            frame = frame[frame["measure"].isin([self.headline, "error_rate", "rmse"])]
        yield from self._table("All rows", self.by_measure(frame))

    def cost(self) -> Iterator[Table]:
        """The paired differences in accuracy."""
        frame = self.audit.cost
        if len(self.audit.setting.outputs) > 2 and not self.full:
            frame = frame[frame["measure"] != "brier"]
        yield from self._table("accuracy", self.by_measure(frame), less=True)

    def shown_gaps(self, frame: pd.DataFrame, large: bool = False) -> pd.DataFrame:
        """Each gap among the groups that may be shown; with ``large``, those not small."""
        frame = frame[~frame["suppressed"] & (large | (frame["among"] != LARGE))]
        keys = [frame.columns[0], "output", "measure", "attribute"]
        return frame.drop_duplicates(keys, keep="last")

    def gaps(self) -> Iterator[Table]:
        """The gaps of each attribute, and the main ones of each intersection."""
        setting, frame = self.audit.setting, self.audit.gaps
        several, main = len(setting.outputs) > 2, [self.headline, *_RATIOS]
        for name, own in self.audit.groups.groupby("attribute", sort=False):
            crossed, part = own["intersection"].iloc[0], frame[frame["attribute"] == name]
            wanted = main if several else [*main, *_OF_ERRORS]
            if not (several or crossed):
                wanted += [*OF_THE_DATA, "mean_prediction", *_OF_SCORES]
            if several or crossed or not self.full:
                part = part[part["measure"].isin(wanted)]
            named = [*main, *OF_THE_DATA, *_OF_ERRORS]
            named = [] if several else [*_RATIOS] if crossed else named
            rows = self.by_measure(self.shown_gaps(part), named)
            if large := self.by_measure(part[part["among"] == LARGE], named):
                heading = f"Without groups whose figure rests on under {setting.min_size} rows"
                rows += [[heading], *large]
            yield from self._table(f"Gaps between the {len(own)} groups of {name}", rows)

    def gap_differences(self) -> Iterator[Table]:
        """The paired differences in each attribute's gaps."""
        frame, rows = self.shown_gaps(self.audit.gap_differences), []
        if not self.full:
            wanted = [self.headline, *_RATIOS] if len(self.audit.setting.outputs) < 3 else []
            frame = frame[frame["measure"].isin(wanted)]
        for name in self.attributes:
            if found := self.by_measure(frame[frame["attribute"] == name]):
                rows += [[name], *found]
        yield from self._table("gaps and ratios", rows, less=True)

    @cached_property
    def attributes(self) -> list[str]:
        """The attributes that are not intersections."""
        groups = self.audit.groups
        return list(groups.loc[~groups["intersection"], "attribute"].unique())

    @cached_property
    def _figures(self) -> dict[tuple[str, str, str], pd.DataFrame]:
        keys = ["output", "measure", "attribute"]
        return dict(iter(self.audit.by_group.groupby(keys, sort=False)))

    def figures(self, output: str, measure: str, attribute: str) -> tuple[dict[Any, Any], int]:
        """A measure's row for each model and group of an attribute, and the decimals to show."""
        part = self._figures.get((output, measure, attribute), self.audit.by_group[:0])
        rows = {(row.model, row.group): row for row in part.itertuples()}
        return rows, decimals(part, self.blurs.get(attribute, 0.0))

    def _group_rows(self, columns: Sequence[tuple[str, str, str]]) -> list[list[str]]:
        """Each group's size, and its figure for each (model, output, measure); of many, a few."""
        rows = []
        for name, groups in self.audit.groups.groupby("attribute", sort=False):
            crossed = groups["intersection"].iloc[0]
            if crossed and not self.full:
                continue
            most = 40 if self.full and not crossed else 12
            which = f": the largest {most} of {len(groups)} groups"
            rows.append([name + which * (len(groups) > most)])
            found = [(model, *self.figures(o, m, name)) for model, o, m in columns]
            for row in groups.nlargest(most, "n").sort_index().itertuples():
                is_few = row.rows < FEWEST_SHOWN and row.suppressed
                size = "! " * row.small + (f"< {FEWEST_SHOWN}" if is_few else count(row.rows))
                cells = (figure(own.get((model, row.group)), k) for model, own, k in found)
                rows.append([row.group, size, *cells])
        return rows

    def headlines(self) -> Iterator[Table]:
        """The headline measure in each group, under each model."""
        for output in self.audit.setting.outputs:
            rows = self._group_rows([(model, output, self.headline) for model in self.titles])
            caption = f"{LABELS[self.headline]} by group{self.of(output)}"
            yield from self._table(caption, rows, ("", "Rows"))

    def by_group(self) -> Iterator[Table]:
        """Other measures in each group, a few to a table: of a model's own audit, its own alone."""
        setting = self.audit.setting
        wanted = ("mean_residual", "observed_over_expected", *_OF_ERRORS, "auc", "distance")
        for model, title in list(self.titles.items())[: 1 if setting.model else None]:
            own = self.audit.by_group[self.audit.by_group["model"] == model]
            own = own.loc[own["measure"] != self.headline, ["output", "measure"]]
            keys = list(own.drop_duplicates().itertuples(index=False))
            if not self.full:
                most = 3 * len(setting.outputs) * (len(setting.outputs) < 3)
                keys = [key for key in keys if key[1] in wanted][:most]
            for some in (keys[start : start + 3] for start in range(0, len(keys), 3)):
                rows = self._group_rows([(model, *key) for key in some])
                header = ["", "Rows", *(self.label(*key) for key in some)]
                yield Table(rows, "lr" + "r" * len(some), header, f"{title} by group")

    def reference(self) -> Iterator[Table]:
        """The headline measure in each group against the reference, under each model."""
        frame = self.audit.reference[self.audit.reference["model"].isin(self.titles)]
        ratio = "impact_ratio" if self.headline == "selection_rate" else self.headline
        wanted = [(self.headline, "difference"), (ratio, "ratio"), (_OF_SCORES[0], "difference")]
        parts = dict(iter(frame.groupby(["output", "measure", "comparison"])))
        for output in self.audit.setting.outputs if parts else ():
            keys = [(output, *what) for what in wanted]
            keys.insert(2, (self.audit.setting.other_class or "", "impact_ratio", "ratio"))
            keys, rows = [key for key in keys if key in parts], []
            for (model, name), tests in parts[keys[0]].groupby(["model", "attribute"], sort=False):
                rows.append([f"{self.titles[model]}: {name} against {tests['reference'].iloc[0]}"])
                cells = []
                for part in (parts[key] for key in keys):
                    part = part[part["attribute"] == name]
                    digits = decimals(part, self.blurs.get(name, 0.0))
                    cells.append([figure(r, digits) for r in part.itertuples() if r.model == model])
                adjusted = tests["pvalue_adjusted"].mask(tests["suppressed"]).map(pvalue)
                rows += map(list, zip(tests["group"], *cells, adjusted, strict=True))
            names = (c.capitalize() if m == self.headline else self.label(o, m) for o, m, c in keys)
            caption = f"{LABELS[self.headline]} against the reference group{self.of(output)}"
            yield Table(rows, "l" + "r" * (len(keys) + 1), ["", *names, "Adjusted p"], caption)

    def lift(self) -> Iterator[Table]:
        """Observed over expected along each model's lift curve."""
        frame = self.audit.lift[self.audit.lift["measure"] == "observed_over_expected"]
        for output, part in frame.groupby("output", sort=False):
            found, digits = {(r.model, r.band): r for r in part.itertuples()}, decimals(part)
            rows = [
                [str(band), *(figure(found.get((model, band)), digits) for model in self.titles)]
                for band in sorted(part["band"].unique())
            ]
            caption = f"Observed / expected, by tenths of the prediction{self.of(output)}"
            yield from self._table(caption, rows)

    def proxies(self) -> Iterator[Table]:
        """The predictors that correlate most with each attribute that has two groups to show."""
        rows, shown = [], (~self.audit.groups["suppressed"]).groupby(self.audit.groups["attribute"])
        for name, part in self.audit.proxies.groupby("attribute", sort=False):
            if shown.sum()[name] > 1:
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
            rows.append([_TESTS[definition], *(pvalue(found[model]) for model in self.titles)])
        used = count(frame["n_rows"].max()) if rows else ""
        caption = f"Tests of independence from the attributes: p-values (HSIC, {used} rows)"
        yield from self._table(caption, rows)


def _ends(measure: str, gaps: Sequence[Any]) -> list[list[str]]:
    """Rows that name the groups at the ends of some gaps."""

    def names(end: str) -> list[str]:
        unequal = [row is not None and abs(row.estimate - (measure in _RATIOS)) > 0 for row in gaps]
        return [getattr(row, end) if k else DASH for row, k in zip(gaps, unequal, strict=True)]

    if measure in _RATIOS:
        return [["  worse off" if measure == "impact_ratio" else "  lowest", *names("lowest")]]
    pairs = [f"{a} / {b}" for a, b in zip(names("highest"), names("lowest"), strict=True)]
    if max(map(len, pairs)) <= 22:
        return [["  highest / lowest", *pairs]]
    return [[f"  {end}", *names(end)] for end in ("highest", "lowest")]
