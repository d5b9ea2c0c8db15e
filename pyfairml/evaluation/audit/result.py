"""An audit: its frames, and how it is shown."""

import json
from dataclasses import asdict, dataclass, fields
from typing import Any

import pandas as pd

from pyfairml.display.document import Summary
from pyfairml.evaluation.audit.display import Display
from pyfairml.evaluation.audit.wording import Setting


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Audit:
    """How a model treats groups of rows. Print it, or use its frames.

    A frame has one figure to a row, as ``estimate``, ``conf_low`` and ``conf_high``. ``model`` is
    ``"fitted"``, ``"unconstrained"`` or ``"omitted"`` (no bound, and no sensitive attributes).
    ``output`` is the class or the response. ``n`` is the effective number of rows behind a figure,
    and ``small`` says that they are few.

    Attributes:
        groups: Each group's ``rows``, and its ``share`` of the weight.
        overall: Each ``measure`` on all rows.
        by_group: Each measure in each ``group`` of each ``attribute`` and intersection.
        gaps: The ``highest`` group's figure less the ``lowest``'s; for ``"impact_ratio"``, the
            lowest selection rate over the highest. ``among`` is ``"all"``; where some figures are
            small, further rows with ``"large"`` leave those out.
        cost: The fitted model's figure less that of the model that it is set ``against``.
        calibration: The fitted model's predictions and the outcomes, in each group and each
            ``band`` (fifth) of the predictions.
        proxies: The predictors that correlate most with each attribute.
        dependence: Permutation tests that the predictions are independent of the attributes.
        notes: How to read the figures, and what was left out.
    """

    groups: pd.DataFrame
    overall: pd.DataFrame
    by_group: pd.DataFrame
    gaps: pd.DataFrame
    cost: pd.DataFrame
    calibration: pd.DataFrame
    proxies: pd.DataFrame
    dependence: pd.DataFrame
    notes: tuple[str, ...]
    _setting: Setting

    def summary(self, full: bool = False) -> Summary:
        """The main tables, or with ``full`` every measure in each group. It has ``as_html`` too."""
        tables = Display(self, full).tables()
        more = () if full else ("summary(full=True) and the frame by_group have more.",)
        return Summary("Audit", tables, (*self.notes, *more), self._setting.lines())

    def to_dict(self) -> dict[str, Any]:
        """Everything as JSON data. A figure that is missing or infinite is None."""
        parts: dict[str, Any] = {"settings": json.loads(json.dumps(asdict(self._setting)))}
        for field in fields(self):
            if isinstance(frame := getattr(self, field.name), pd.DataFrame):
                known = frame.notna() & ~frame.isin([float("inf"), -float("inf")])
                parts[field.name] = frame.astype(object).where(known, None).to_dict("records")
        return {**parts, "notes": list(self.notes)}

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()
