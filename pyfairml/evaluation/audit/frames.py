"""What was measured, as tidy frames with one figure to a row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pyfairml.core.types import Array, Indices, Mask
from pyfairml.evaluation.audit.figures import BANDS, Figures, Measured
from pyfairml.evaluation.audit.intervals import Figure, difference, impact
from pyfairml.evaluation.audit.measures import LABELS
from pyfairml.evaluation.audit.options import Options
from pyfairml.evaluation.audit.references import Model
from pyfairml.evaluation.audit.scored import ALL

#: The values of ``among``: a gap is between all groups, or those whose figure is not small.
EVERY, LARGE = "all", "large"
_WHAT = ["model", "output", "measure"]
_FIGURE = ["estimate", "conf_low", "conf_high"]


@dataclass(frozen=True, eq=False)
class Frames:
    """Makes an audit's frames."""

    measured: Measured
    models: Sequence[Model]
    outputs: Sequence[str]
    options: Options

    def _is_small(self, n: Array) -> Mask:
        return n < self.options.min_size * (1 - 1e-9)

    def _each(self, figures: Figures) -> Iterator[tuple[int, str, str, Figure]]:
        for (model, measure), parts in figures.items():
            outputs = self.outputs if len(parts) == len(self.outputs) else [ALL]
            for output, figure in zip(outputs, parts, strict=True):
                yield model, output, measure, figure

    def _ordered(self, frame: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
        """Give each model's figures under each of its names, and sort them."""
        names = pd.Series([model.names for model in self.models]).explode()
        frame = frame.rename(columns={"model": "at"}).astype({"at": int})
        frame = frame.join(names.rename("model"), on="at").drop(columns="at")
        orders = {
            "model": names,
            "output": dict.fromkeys([*self.outputs, ALL]),
            "measure": LABELS,
            "attribute": self.groups["attribute"].unique(),
        }
        frame = frame.sort_values(
            [key for key in keys if key in orders],
            key=lambda c: c.map({value: at for at, value in enumerate(orders[str(c.name)])}),
            kind="stable",
        )
        return frame[[*keys, *frame.columns.difference(keys, sort=False)]].reset_index(drop=True)

    @cached_property
    def groups(self) -> pd.DataFrame:
        """Every group's size, after that of all rows."""
        measured = self.measured
        groupings = measured.scored.places.groupings
        named = [(one.name, label, one.crossed) for one in groupings for label in one.labels]
        return pd.DataFrame(named, columns=["attribute", "group", "intersection"]).assign(
            rows=measured.scored.counts.astype(int),
            share=measured.scored.weights / measured.scored.weights[0],
            n=measured.sizes.n,
            small=self._is_small(measured.sizes.n),
        )

    def _rows(
        self, what: Sequence[Any], at: Any, figure: Sequence[Array], n: Array
    ) -> pd.DataFrame:
        columns = {
            **dict(zip(_WHAT, what, strict=True)),
            **{key: self.groups[key].to_numpy()[at] for key in ("attribute", "group")},
            **dict(zip(_FIGURE, figure, strict=True)),
        }
        return pd.DataFrame({**columns, "n": n, "small": self._is_small(n)})

    def by_group(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The figures on all rows, and those in each group."""
        measured, alpha = self.measured, self.options.alpha
        spans = [span for span in measured.scored.places.spans if span.stop - span.start > 1]
        whole, parts = [], []
        for *what, figure in self._each(measured.by_group):
            rows = self._rows(what, slice(None), (figure.estimate, *figure.limits(alpha)), figure.n)
            whole.append(rows[:1])
            parts.append(rows[1:])
            for span in spans if what[2] == "selection_rate" else ():
                ratios = impact(figure.take(span), alpha, span.stop - span.start - 1)
                parts.append(self._rows([*what[:2], "impact_ratio"], span, ratios, figure.n[span]))
        for model, of_model in enumerate(measured.distributions):
            for output, found in zip(self.outputs, of_model, strict=True):
                for span in spans:
                    figures, n = found.from_the_rest(span, alpha), measured.sizes.n[span]
                    parts.append(self._rows([model, output, "distance"], span, figures, n))
        overall = pd.concat(whole).drop(columns=["attribute", "group"])
        return (
            self._ordered(overall, _WHAT),
            self._ordered(pd.concat(parts), [*_WHAT, "attribute", "group"]),
        )

    def _compared(self, n: Array) -> Iterator[tuple[str, Indices]]:
        """The sets of groups that gaps are taken over, given the n of the figure in each."""
        large = ~self._is_small(n)
        for span in self.measured.scored.places.spans:
            at = np.arange(span.start, span.stop)
            at = at[n[at] > 0]
            if len(at) > 1:
                yield EVERY, at
            if 1 < large[at].sum() < len(at):
                yield LARGE, at[large[at]]

    def gaps(self) -> pd.DataFrame:
        """The largest difference between two groups in each measure, and the least impact ratio."""
        measured, alpha, found = self.measured, self.options.alpha, []
        attribute, label = self.groups["attribute"].to_numpy(), self.groups["group"].to_numpy()

        def add(what: Sequence[Any], among: str, figure: Any, pair: Any, n: Array) -> None:
            ends = *label[pair], bool(self._is_small(n[pair]).any())
            found.append([*what, attribute[pair[0]], among, *figure, *ends])

        for *what, figure in self._each(measured.by_group):
            for among, at in self._compared(np.where(np.isnan(figure.ratio), 0, figure.n)):
                own = figure.take(at)
                pair = at[np.argsort(own.ratio, kind="stable")[[-1, 0]]]
                add(what, among, difference(own, alpha), pair, figure.n)
                if what[2] == "selection_rate":
                    least = np.min(impact(own, alpha, len(at) * (len(at) - 1) // 2), axis=1)
                    add([*what[:2], "impact_ratio"], among, least, pair, figure.n)
        for model, of_model in enumerate(measured.distributions):
            for output, curves in zip(self.outputs, of_model, strict=True):
                for among, at in self._compared(measured.sizes.n):
                    widest = curves.widest(at, alpha)
                    key = model, output, "distance"
                    add(key, among, widest[:3], list(widest[3:]), measured.sizes.n)
        keys = [*_WHAT, "attribute", "among"]
        frame = pd.DataFrame(found, columns=[*keys, *_FIGURE, "highest", "lowest", "small"])
        return self._ordered(frame, keys)

    def cost(self) -> pd.DataFrame:
        """The fitted model's figure less each other model's."""
        found = [
            [*what, *np.ravel([figure.estimate, *figure.limits(self.options.alpha)])]
            for *what, figure in self._each(self.measured.cost)
        ]
        frame = self._ordered(pd.DataFrame(found, columns=[*_WHAT, *_FIGURE]), _WHAT)
        return frame.rename(columns={"model": "against"})

    def calibration(self) -> pd.DataFrame:
        """The fitted model's predictions and the outcomes, in bands of prediction."""
        keys = ["output", "measure", "attribute", "group", "band"]
        if not self.measured.scored.places.n_responses:
            return pd.DataFrame(columns=[*keys, *_FIGURE, "n", "small"])
        parts = []
        for at, output in enumerate(self.outputs):
            for measure, figure in self.measured.calibration(at).items():
                group, band = np.divmod(np.arange(len(figure.n)), BANDS)
                figures = figure.estimate, *figure.limits(self.options.alpha)
                rows = self._rows([0, output, measure], group, figures, figure.n)
                parts.append(rows.assign(band=band + 1)[figure.n > 0])
        return pd.concat(parts, ignore_index=True)[[*keys, *_FIGURE, "n", "small"]]
