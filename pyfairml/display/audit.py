"""An audit as text: what it was of, its tables, and how to read them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.display.document import Summary
from pyfairml.display.tables import DASH, Table, count, pvalue
from pyfairml.evaluation.audit import LARGE, Findings
from pyfairml.evaluation.comparators import FITTED, OMITTED, UNCONSTRAINED
from pyfairml.evaluation.groups import ALL, FEWEST_SHOWN
from pyfairml.evaluation.measures import LABELS, OF_THE_DATA

RATIOS = ("impact_ratio", "prediction_ratio")
_TITLES = {FITTED: "This model", UNCONSTRAINED: "Unconstrained", OMITTED: "Omitting S"}
_HEADLINES = ("selection_rate", "predicted_rate", "mean_prediction")
_OF_ERRORS = ("true_positive_rate", "false_positive_rate", "rmse", "concordance")
_OF_SCORES = ("standardised_difference", "distance")
_OTHERS = {
    UNCONSTRAINED: '"Unconstrained" is the same model with no bound.',
    OMITTED: '"Omitting S" has no bound, and never sees the sensitive attributes.',
}
_TESTS = {"dp": "Independent (demographic parity)", "eo": "Given the response (equalised odds)"}


def decimals(rows: Iterable[Any], blur: float = 0.0) -> int:
    """The decimals that suit some rows of a frame: three near 1, and more for narrow intervals.

    With a ``blur``, they are rounded to at least that share of the narrowest interval.
    """
    shown = [row for row in rows if not row.suppressed and math.isfinite(row.estimate)]
    widths = [width for row in shown if 0 < (width := row.conf_high - row.conf_low) < math.inf]
    width = float(np.median(widths or 0.0))
    if (size := max([width, *(abs(row.estimate) for row in shown)])) < 1e-12:
        return 3
    found = 3 if 0.01 <= size < 10 else 2 - math.floor(math.log10(size))
    found = max(found, math.ceil(-math.log10(width)) if width > 1e-9 * size else 0, 0)
    unit = blur * min(widths, default=0.0)
    return min(found, math.floor(-math.log10(unit))) if unit else found


def figure(row: Any, digits: int) -> str:
    """A row of a frame as its estimate and interval, marked if it rests on few rows."""
    if getattr(row, "suppressed", False) or math.isnan(row.estimate):
        return DASH
    values = (round(x, digits) for x in (row.estimate, row.conf_low, row.conf_high))
    value, low, high = (f"{x:z.{max(digits, 0)}f}" for x in values)
    limits = f"{low}, {high}" if math.isfinite(row.conf_low) else DASH
    return f"{'! ' * bool(getattr(row, 'small', False))}{value} [{limits}]"


def _split(frame: pd.DataFrame, *columns: str) -> dict[Any, list[Any]]:
    """A frame's rows by their values in some columns, in the order in which those first occur."""
    found: dict[Any, list[Any]] = {}
    for row in frame.itertuples():
        found.setdefault(tuple(getattr(row, name) for name in columns), []).append(row)
    return found


@dataclass(frozen=True, eq=False)
class AuditTables:
    """An audit's text. ``full`` adds every measure, and the groups of intersections."""

    audit: Findings
    full: bool = False

    @cached_property
    def titles(self) -> dict[str, str]:
        """The heading of each model that differs from the others."""
        known = _TITLES if self.audit.setting.model else {}
        return {names[0]: known.get(names[0], names[0]) for names in self.audit.setting.models}

    @cached_property
    def headline(self) -> str:
        """The measure that best says how each group is treated."""
        return next(name for name in _HEADLINES if name in set(self.audit.overall["measure"]))

    @cached_property
    def attributes(self) -> list[str]:
        """The attributes that are not intersections."""
        return [name for (name,), rows in self._groups.items() if not rows[0].intersection]

    @cached_property
    def _groups(self) -> dict[tuple[str], list[Any]]:
        return _split(self.audit.groups, "attribute")

    @cached_property
    def figures(self) -> dict[tuple[str, str, str], list[Any]]:
        """The rows of ``by_group``, by their output, measure and attribute."""
        return _split(self.audit.by_group, "output", "measure", "attribute")

    def blur(self, attribute: str) -> float:
        """How coarsely to round an attribute's figures, if it has a suppressed group.

        Subtracting the other groups from all rows then tells no more of the few than a guess would.
        """
        groups = self._groups.get((attribute,), ())
        few = [group.n for group in groups if group.suppressed]
        return min(few) / 2 / max(group.n for group in groups) ** 0.5 if few else 0.0

    def largest(self, name: str, most: int, ends: Any = ()) -> tuple[str, list[Any]]:
        """A heading for an attribute, and its groups: of many, some ``ends`` and the largest."""
        groups = self._groups[name,]
        kept = sorted(sorted(groups, key=lambda row: (row.group not in ends, -row.n))[:most])
        return name + f" ({most} of {len(groups)} groups)" * (len(groups) > most), kept

    def _cells(self, rows: Sequence[Any], *columns: str) -> dict[Any, str]:
        """Some rows as text, by their model and some columns, with the decimals that suit them."""
        blur = self.blur(getattr(rows[0], "attribute", "")) if rows else 0.0
        models, is_shared = {row[1] for row in rows}, all(self.audit.setting.are_means)
        digits = {m: decimals((r for r in rows if is_shared or r[1] == m), blur) for m in models}
        return {(r[1], *(getattr(r, c) for c in columns)): figure(r, digits[r[1]]) for r in rows}

    def summary(self) -> Summary:
        """All tables, in order, under what they are of."""
        parts = [self.overall(), self.cost(), self.gaps(), self.gap_differences(), self.headlines()]
        parts += [self.reference(), self.by_group(), self.lift(), self.proxies(), self.dependence()]
        setting, more = self.audit.setting, ["summary(full=True) and the frames have more."]
        lines = [f"Model: {setting.model}, {setting.formula}"] * bool(setting.model)
        rows = f"Rows: {self.rows}" + f", with {setting.weights} weights" * bool(setting.weights)
        lines += [rows, *self.rules(), f"Intervals: {self.level}, in brackets"]
        tables = [table for part in parts for table in part]
        return Summary("Audit", tables, self.notes() + more * (not self.full), lines)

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
        setting, size = self.audit.setting, count(self.audit.setting.n_rows)
        unit = "trials" if getattr(setting.response, "grouped", False) else "rows"
        return f"the {size} training {unit}" if setting.training else f"the {size} {unit} given"

    @property
    def level(self) -> str:
        """The intervals' level, such as ``"95%"``."""
        return f"{100 * (1 - self.audit.setting.alpha):g}%"

    def rules(self) -> Iterator[str]:
        """What each model's prediction is, and then when it selects a row."""
        setting, response = self.audit.setting, self.audit.setting.response
        single, mean = setting.outputs[0] if len(setting.outputs) == 1 else "", response.target
        if setting.horizon is not None:
            mean = f"the probability of the event by time {setting.horizon:g}"
        elif response.classes and single and (single,) != tuple(map(str, response.classes[1:])):
            mean = f"the probability that {response.label} is {single}"
        predictions, decisions = defaultdict(list), defaultdict(list)
        for k, title in enumerate(self.titles.values()):
            predictions[mean if setting.are_means[k] else "a score"].append(title)
            side, end = ("above", "highest") if setting.signs[k] > 0 else ("below", "lowest")
            if setting.rate is not None:
                cut = f", which is {side} {setting.thresholds[k][0]:.4g}" * bool(single)
                decisions[f"among the {end} {100 * setting.rate:g}%{cut}"].append(title)
            elif setting.thresholds[k]:
                decisions[f"{side} {setting.thresholds[k][0]:g}"].append(title)
            elif response.classes and setting.are_means[k]:
                decisions["above that of every other class"].append(title)
        selected = f"A row is selected{self.of(single or ALL, ' as ', True)} if its prediction is"
        for lead, found in (("Prediction:", predictions), (selected, decisions)):
            is_shared = len(next(iter(found.values()), ())) == len(self.titles)
            texts = (text + f" ({', '.join(own)})" * (not is_shared) for text, own in found.items())
            yield from [f"{lead} {'; '.join(texts)}"] * bool(found)

    def notes(self) -> list[str]:
        """The warnings, then how to read the tables."""
        return [*(note.text for note in self.audit.warnings), *self.key()]

    def key(self) -> Iterator[str]:
        """What a reader of the tables must know. The manual has the rest."""
        setting, by_group = self.audit.setting, self.audit.by_group
        if names := ", ".join(setting.undeclared):
            yield f"Not declared sensitive, so not covered by the bound: {names}."
        if setting.training is not False:
            yield "Training rows flatter a model: new rows give larger errors and unfairness."
        if setting.model and (said := [_OTHERS[name] for name in self.titles if name in _OTHERS]):
            yield " ".join(said)
        yield "A gap is the highest group's figure less the lowest's; a ratio, lowest over highest."
        if setting.other_class is not None and self.headline == "selection_rate":
            yield "No class was named as favourable: read the impact ratio of the one people want."
        if by_group["small"].any():
            rows = "effective rows" if setting.weights == "sampling" else "rows"
            yield f"! or a hollow point marks a figure of fewer than {setting.min_size} {rows}."
        if by_group["suppressed"].any():
            yield f"For privacy, no figure of under {FEWEST_SHOWN} rows is shown or compared."
        if setting.n_ranked and self.audit.overall["measure"].isin(["auc", "concordance"]).any():
            yield f"AUC and concordance come from a sample of {setting.n_ranked:,} rows."

    def table(self, caption: str, rows: Any, *first: str, less: bool = False) -> Iterator[Table]:
        """A column for each model, or for the first model's figure ``less`` each other's."""
        titles = list(self.titles.values())
        if less:
            caption = f"{titles.pop(0)} less each other model, on the same rows: {caption}"
        if rows:
            yield Table(rows, "l" + "r" * len([*first, *titles]), ["", *first, *titles], caption)

    def by_measure(self, frame: pd.DataFrame, named: Sequence[str] = ()) -> list[list[str]]:
        """A row for each measure, and a cell for each model.

        Gaps of one size can run opposite ways, so those ``named`` get the groups at their ends.
        """
        outputs, less, rows = [*self.audit.setting.outputs, ALL], "against" in frame, []
        parts = _split(frame, "output", "measure")
        keys = sorted(parts, key=lambda key: ([*LABELS].index(key[1]), key))
        for output, measure in sorted(keys, key=lambda k: len(outputs) > 2 and outputs.index(k[0])):
            part, models = parts[output, measure], list(self.titles)[less:]
            blank = [""] * (len(models) - 1) * (measure in OF_THE_DATA)
            models, cells = models[: len(models) - len(blank)], self._cells(part)
            is_gap = less and "attribute" in frame and measure not in RATIOS + _OF_SCORES
            label = self.label(output, measure) + " (gap)" * is_gap
            rows.append([label, *(cells.get((model,), DASH) for model in models), *blank])
            if measure in named:
                rows += [[*ends, *blank] for ends in _ends(measure, part, models)]
        return rows

    @property
    def _is_brief(self) -> bool:
        """Whether the classes are so many that only the main measures are shown."""
        return len(self.audit.setting.outputs) > 2 and not self.full

    def overall(self) -> Iterator[Table]:
        """Each model on all rows."""
        wanted = [self.headline, "error_rate", "rmse"] if self._is_brief else LABELS
        return self.table("All rows", self.by_measure(only(self.audit.overall, wanted)))

    def cost(self) -> Iterator[Table]:
        """The paired differences in accuracy."""
        frame = only(self.audit.cost, LABELS.keys() - ["brier"] if self._is_brief else LABELS)
        return self.table("accuracy", self.by_measure(frame), less=True)

    def gaps(self) -> Iterator[Table]:
        """The gaps of each attribute, and the main ones of each intersection."""
        setting, main = self.audit.setting, [self.headline, *RATIOS]
        for (name,), groups in self._groups.items():
            wanted, named = [*main, *_OF_ERRORS], [*RATIOS]
            if len(setting.outputs) > 2:
                wanted, named = main, []
            elif not groups[0].intersection:
                named = [*wanted, *OF_THE_DATA]
                wanted = [*LABELS] if self.full else [*named, "mean_prediction", *_OF_SCORES]
            part = only(self.audit.gaps, wanted, name)
            rows = self.by_measure(shown_gaps(part), named)
            if large := self.by_measure(part[part["among"] == LARGE], named):
                rows += [[f"Without figures of under {setting.min_size} rows"], *large]
            yield from self.table(f"Gaps between the {len(groups)} groups of {name}", rows)

    def gap_differences(self) -> Iterator[Table]:
        """The paired differences in each attribute's gaps."""
        frame, rows = shown_gaps(self.audit.gap_differences), []
        wanted = LABELS if self.full else [self.headline, *RATIOS]
        for name in () if self._is_brief else self.attributes:
            own = self.by_measure(only(frame, wanted, name))
            rows += [[name], *own] if own else []
        return self.table("gaps and ratios", rows, less=True)

    def _group_rows(self, columns: Sequence[tuple[str, str, str]]) -> list[list[str]]:
        """Each group's size, and its figure for each (model, output, measure); of many, a few."""
        rows = []
        for name in [name for (name,) in self._groups] if self.full else self.attributes:
            most = 40 if self.full and name in self.attributes else 12
            heading, groups = self.largest(name, most)
            parts = ((model, self.figures.get((o, m, name), [])) for model, o, m in columns)
            found = [(model, self._cells(part, "group")) for model, part in parts]
            rows.append([heading])
            for row in groups:
                is_few = row.rows < FEWEST_SHOWN and row.suppressed
                size = "! " * row.small + (f"< {FEWEST_SHOWN}" if is_few else count(row.rows))
                rows.append([row.group, size, *(own.get((m, row.group), DASH) for m, own in found)])
        return rows

    def headlines(self) -> Iterator[Table]:
        """The headline measure in each group, under each model."""
        for output in self.audit.setting.outputs:
            rows = self._group_rows([(model, output, self.headline) for model in self.titles])
            caption = f"{LABELS[self.headline]} by group{self.of(output)}"
            yield from self.table(caption, rows, "Rows")

    def by_group(self) -> Iterator[Table]:
        """Other measures in each group, a few to a table: of a model's own audit, its own alone."""
        setting = self.audit.setting
        wanted = ("mean_residual", "observed_over_expected", *_OF_ERRORS, "auc", "distance")
        for model, title in list(self.titles.items())[: 1 if setting.model else None]:
            own = (k[:2] for k, rows in self.figures.items() if any(r.model == model for r in rows))
            keys = [key for key in dict.fromkeys(own) if key[1] != self.headline]
            if not self.full:
                most = 0 if self._is_brief else 3 * len(setting.outputs)
                keys = [key for key in keys if key[1] in wanted][:most]
            for some in (keys[start : start + 3] for start in range(0, len(keys), 3)):
                rows = self._group_rows([(model, *key) for key in some])
                header = ["", "Rows", *(self.label(*key) for key in some)]
                yield Table(rows, "lr" + "r" * len(some), header, f"{title} by group")

    def reference(self) -> Iterator[Table]:
        """The headline measure in each group against the reference, under each model."""
        frame, setting = self.audit.reference, self.audit.setting
        parts = _split(frame, "attribute", "output", "measure", "comparison")
        names = dict.fromkeys(frame["attribute"])
        ratio = "impact_ratio" if self.headline == "selection_rate" else self.headline
        for output in setting.outputs if parts else ():
            keys: Any = [(output, self.headline, "difference"), (output, ratio, "ratio")]
            keys += [(setting.other_class, ratio, "ratio"), (output, _OF_SCORES[0], "difference")]
            keys, rows = [key for key in keys if (next(iter(names)), *key) in parts], []
            for (model, title), name in product(self.titles.items(), names):
                found = [self._cells(parts[name, *key], "group") for key in keys]
                tests = [row for row in parts[name, *keys[0]] if row.model == model]
                rows += [[f"{title}: {name} against {row.reference}"] for row in tests[:1]]
                for row in tests:
                    adjusted = DASH if row.suppressed else pvalue(row.pvalue_adjusted)
                    cells = (own.get((model, row.group), DASH) for own in found)
                    rows.append([row.group, *cells, adjusted])
            labels = (c.title() if m == self.headline else self.label(o, m) for o, m, c in keys)
            caption = f"{LABELS[self.headline]} against the reference group{self.of(output)}"
            yield Table(rows, "l" + "r" * (len(keys) + 1), ["", *labels, "Adjusted p"], caption)

    def lift(self) -> Iterator[Table]:
        """Observed over expected along each model's lift curve."""
        frame = only(self.audit.lift, ["observed_over_expected"])
        for (output,), part in _split(frame, "output").items():
            found, bands = self._cells(part, "band"), sorted({row.band for row in part})
            rows = [[str(k), *(found.get((m, k), DASH) for m in self.titles)] for k in bands]
            yield from self.table(f"Observed / expected, by tenths{self.of(output)}", rows)

    def proxies(self) -> Iterator[Table]:
        """The predictors that correlate most with each attribute that has two groups to show."""
        rows, names = [], {ALL: "All predictors together"}
        for key, part in _split(self.audit.proxies, "attribute").items():
            if sum(not group.suppressed for group in self._groups[key]) > 1:
                own = ([names.get(r.predictor, r.predictor), figure(r, 3)] for r in part)
                rows += [[*key], *own][: 7 if self.full else 5]
        if rows:
            caption = "Strongest proxies: 0 tells nothing of the attribute, 1 gives it away"
            yield Table(rows, "lr", ["", "Canonical correlation"], caption)

    def dependence(self) -> Iterator[Table]:
        """The p-values of the permutation tests."""
        frame = self.audit.dependence
        parts = _split(frame[frame["model"].isin(self.titles)], "definition")
        rows = [[_TESTS[name], *(pvalue(r.pvalue) for r in own)] for (name,), own in parts.items()]
        used = count(max(frame["n_rows"], default=0))
        return self.table(f"Tests of independence: p-values (HSIC, {used} rows)", rows)


def only(frame: pd.DataFrame, measures: Iterable[str], attribute: Any = None) -> pd.DataFrame:
    """The rows of some measures, and perhaps of one attribute."""
    frame = frame if attribute is None else frame[frame["attribute"] == attribute]
    return frame[frame["measure"].isin(list(measures))]


def shown_gaps(frame: pd.DataFrame, large: bool = False) -> pd.DataFrame:
    """Each gap among the groups that may be shown; with ``large``, among those not small."""
    frame = frame[~frame["suppressed"] & (large | (frame["among"] != LARGE))]
    return frame.drop_duplicates([frame.columns[0], "output", "measure", "attribute"], keep="last")


def _ends(measure: str, gaps: Sequence[Any], models: Sequence[str]) -> list[list[str]]:
    """Rows that name the groups at the ends of some models' gaps."""
    unequal = (row for row in gaps if abs(row.estimate - (measure in RATIOS)) > 0)
    ends = {row.model: (row.highest, row.lowest) for row in unequal}
    high, low = zip(*(ends.get(model, (DASH, DASH)) for model in models), strict=True)
    if measure in RATIOS:
        return [["  worse off" if measure == "impact_ratio" else "  lowest", *low]]
    if max(map(len, pairs := [f"{a} / {b}" for a, b in zip(high, low, strict=True)])) <= 22:
        return [["  highest / lowest", *pairs]]
    return [["  highest", *high], ["  lowest", *low]]
