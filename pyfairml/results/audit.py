"""``Audit``."""

import os
from dataclasses import asdict, dataclass, fields
from typing import Any

import pandas as pd

from pyfairml.core.errors import announce
from pyfairml.display.audit import AuditTables
from pyfairml.display.document import Shown, Summary
from pyfairml.display.plots.audit import plot_audit
from pyfairml.evaluation.audit import Findings


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Audit(Findings, Shown):
    """How predictions treat groups of rows. Print it, plot it, or use its frames.

    A frame has one figure to a row, as ``estimate``, ``conf_low`` and ``conf_high``. ``model`` is
    the prediction's name: in a model's own audit, ``"fitted"``, ``"unconstrained"`` or
    ``"omitted"`` (no bound, and no sensitive attributes). ``output`` is the class or the response.
    ``n`` is the effective number of rows behind a figure, ``small`` says that they are few, and
    ``suppressed`` that they are so few that the figure is never printed or drawn.

    Attributes:
        groups: Each group's ``rows``, and its ``share`` of the weight.
        overall: Each ``measure`` on all rows.
        by_group: Each measure in each ``group`` of each ``attribute`` and intersection.
        gaps: The ``highest`` group's figure less the ``lowest``'s; for a ratio, the lowest over
            the highest. ``among`` is ``"all"``. Further rows with ``"shown"`` leave out groups
            whose figure is suppressed, and with ``"large"`` those whose figure is small.
        cost: The first model's accuracy less that of the one that it is set ``against``.
        gap_differences: Likewise for each gap.
        reference: Each group's difference from, or ratio to, the ``reference`` group, with a
            ``pvalue`` and a ``pvalue_adjusted``.
        calibration: The first model's predictions and the outcomes, in each group and each
            ``band`` (fifth) of the predictions.
        lift: For counts and amounts, each model's predictions and the outcomes in each ``band``
            (tenth) of the exposure, from its lowest predicted rates to its highest.
        proxies: In a model's own audit, the predictors that correlate most with each attribute.
        dependence: Permutation tests that the predictions are independent of the attributes.
    """

    @classmethod
    def _of(cls, findings: Findings) -> "Audit":
        announce(findings.warnings)
        return cls(**vars(findings))

    @property
    def notes(self) -> tuple[str, ...]:
        """What was left out, and how to read the figures."""
        return tuple(AuditTables(self).notes())

    def summary(self, full: bool = False) -> Summary:
        """The main tables, or with ``full`` every measure in each group. It has ``as_html`` too."""
        return AuditTables(self, full).summary()

    def plot(self, kind: str = "groups", *, measure: str | None = None, ax: Any = None) -> Any:
        """Draw the audit, and return the matplotlib figure.

        Args:
            kind: ``"groups"`` draws a measure in each group under each model. ``"calibration"``
                draws the first model's outcomes against its predictions in each group, and
                ``"lift"`` each model's lift curve.
            measure: For ``"groups"``, one of the measures in ``by_group``. By default it is the
                selection rate, or else the prediction.
            ax: The axes to draw on: one for each panel.
        """
        return plot_audit(AuditTables(self), kind, ax, measure)

    def report(self, path: str | os.PathLike[str], *, title: str | None = None) -> None:
        """Write this audit as a report: a ``.html``, ``.tex`` or ``.md`` file."""
        from pyfairml.display.report import write_audit_report

        announce(write_audit_report(AuditTables(self), path, title))

    def to_dict(self) -> dict[str, Any]:
        """Everything as JSON data, suppressed figures too. A missing or infinite one is None."""
        setting = asdict(self.setting) | {"response": self.setting.response.label}
        parts: dict[str, Any] = {"settings": setting}
        for field in fields(self):
            if isinstance(frame := getattr(self, field.name), pd.DataFrame):
                known = frame.notna() & ~frame.isin([float("inf"), -float("inf")])
                parts[field.name] = frame.astype(object).where(known, None).to_dict("records")
        return {**parts, "notes": list(self.notes)}
