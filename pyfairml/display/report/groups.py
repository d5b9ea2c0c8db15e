"""The sections that set out an audit: its main findings in the body, and the rest after it."""

from collections.abc import Iterator
from functools import partial

from pyfairml.display.audit import AuditTables
from pyfairml.display.plots.audit import plot_audit
from pyfairml.display.plots.survival import plot_survival
from pyfairml.display.report.content import Heading, Part, Picture, Text, if_short
from pyfairml.evaluation.audit import Findings
from pyfairml.evaluation.comparators import ModelAudit
from pyfairml.responses import Survival


def by_group(tables: AuditTables, audited: ModelAudit | None = None) -> Iterator[Part]:
    """How each group is treated, how well it is predicted, and what stands in for it."""
    audit, setting = tables.audit, tables.audit.setting
    yield from if_short(tables.headlines(), 30, "each group's figures")
    yield from if_short(tables.reference(), 24, "the comparisons with the reference groups")
    yield from if_short(tables.by_group(), 24, "each group's errors")
    if len(audit.lift):
        caption = (
            f"Lift: the outcomes, with {tables.level} intervals, and the predictions, in tenths of "
            "the exposure. A steeper curve tells low risks from high ones better."
        )
        yield Picture("lift", caption, partial(plot_audit, audit, "lift"))
    elif audited and isinstance(setting.response, Survival) and setting.has_response:
        caption = "The survival that the model expects in each group, over that observed."
        groups = {"data": audited.data, "by": audited.options.by, "bins": audited.options.bins}
        draw = partial(plot_survival, audited.model, audited.sample, **groups)
        yield Picture("survival", caption, draw)
    elif len(audit.calibration) and len(setting.outputs) == 1:
        caption = (
            f"Outcomes against predictions ({next(iter(tables.titles.values()))}), by fifths, with "
            f"{tables.level} intervals. In a group that lies above the others, the same "
            "prediction goes with a higher outcome."
        )
        yield Picture("calibration", caption, partial(plot_audit, audit, "calibration"))
    yield from if_short(tables.proxies(), 15, "the proxies of each attribute")


def differences(tables: AuditTables) -> Iterator[Part]:
    """The first model less each other, with paired intervals."""
    yield from tables.cost()
    yield from if_short(tables.gap_differences(), 12, "the differences in gaps")


def whole_audit(audit: Findings) -> Iterator[Part]:
    """Every table of an audit."""
    brief, setting = AuditTables(audit), audit.setting
    # With many classes, every measure of each would fill dozens of pages.
    tables = brief if len(setting.outputs) > 2 else AuditTables(audit, full=True)
    if setting.n_ranked and audit.overall["measure"].isin(["auc", "concordance"]).any():
        yield Text(f"AUC and concordance come from a sample of {setting.n_ranked:,} rows.")
    for found in (tables.overall, tables.headlines, tables.reference, tables.by_group):
        yield from found()
    for found in (tables.gaps, brief.gap_differences, tables.lift, brief.proxies):
        yield from found()
    if tests := list(tables.dependence()):
        yield Heading("Permutation tests")
        yield Text(
            "A small p-value shows that some dependence remains, but not how much. A large one "
            "does not show that there is none."
        )
        yield from tests
