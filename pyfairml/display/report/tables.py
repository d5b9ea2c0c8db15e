"""The sections that set out the package's own tables: the data, the estimates and the audit."""

from collections.abc import Iterator
from functools import partial

from pyfairml.design.sample import Sample
from pyfairml.display.audit import AuditTables
from pyfairml.display.coefficients import estimate_tables
from pyfairml.display.overview import relevance
from pyfairml.display.plots.audit import plot_audit
from pyfairml.display.report.content import Facts, Heading, Items, Part, Picture, Text
from pyfairml.display.summary import coefficient_notes, coefficient_tables, is_two_stage, tidy
from pyfairml.display.tables import Table, count
from pyfairml.evaluation.audit import Findings
from pyfairml.evaluation.comparators import ModelAudit
from pyfairml.evaluation.measures import LABELS
from pyfairml.fitted.estimates import has_coefficients
from pyfairml.fitted.model import FittedModel, Training


def data(model: FittedModel, audited: ModelAudit | None) -> Iterator[Part]:
    """The columns that the model reads, the rows that it was fitted to, and those dropped."""
    design = model.design
    facts = [
        ("Formula", design.formula),
        ("Response", design.response.label),
        ("Classes", ", ".join(map(str, design.response.classes))),
        ("Sensitive", ", ".join(design.sensitive_terms)),
        ("Predictors", ", ".join(design.predictor_terms) or "none"),
        ("Weights", design.weights and f"{design.weights} ({design.weight_type} weights)"),
        ("Offset", design.offset),
        ("Exposure", design.exposure),
        ("Clusters", design.groups),
    ]
    yield Facts([(name, value) for name, value in facts if value])
    yield from _rows("Training rows", model.layout.n_rows, model.training)
    if audited is not None and audited.sample is not model.sample:
        yield from _rows(
            "Rows given for the audit", audited.sample.rows.layout.n_rows, audited.sample
        )
    if remarks := [note.text for note in model.training.notes if not note.warn]:
        yield Items(remarks, small=True)


def _rows(heading: str, used: int, rows: Training | Sample) -> Iterator[Part]:
    yield Heading(heading)
    if not rows.n_dropped:
        yield Text(f"{count(used)} rows were used. None was dropped for missing values.")
        return
    share = rows.n_dropped / (used + rows.n_dropped)
    yield Text(
        f"{count(used)} rows were used. Rows dropped for missing values: {count(rows.n_dropped)} "
        f"({share:.1%}). No figure in this report says anything of those."
    )
    missing = sorted(rows.missing_counts.items(), key=lambda item: -item[1])
    yield Table([[name, count(n)] for name, n in missing], "lr", ["Column", "Missing values"])


def estimates(model: FittedModel, alpha: float) -> Iterator[Part]:
    """The coefficients or the marginal effects, with intervals and p-values."""
    design, linear = model.design, has_coefficients(model)
    tables = coefficient_tables(model, alpha)
    unit = "the prediction" if model.fit.family.quadratic else model.fit.family.eta_meaning
    lead = (
        f"A coefficient is the change in {unit} for one more unit of its term, or for a level "
        "against its baseline."
        if linear
        else "A kernel model has no coefficients. Each figure is the average change in the "
        "prediction for one more unit of a predictor, or for a level against its baseline."
    )
    yield Text(
        f"{lead} Beside it stand its standard error, its test statistic, the p-value for a true "
        f"value of zero, and the two ends of its {100 * (1 - alpha):g}% interval."
    )
    yield from tables
    yield from relevance(model)
    yield Items(coefficient_notes(model, alpha), small=True)
    if is_two_stage(model):
        yield Heading("How the sensitive attributes enter a prediction")
        yield Text(
            f"These give the change in {unit} when a sensitive attribute changes and every "
            "predictor stays as it is. They include the model's adjustment of the predictors, so "
            "they need not be zero when the unfairness is. With the predictors' coefficients "
            "above, they make a scorecard that can be applied by hand."
        )
        raw = tidy(model, alpha, raw=True)
        raw = raw[raw["role"] != "predictor"]
        yield from estimate_tables(raw, design, "coef", model.uncertainty.df, alpha)


def audit(result: Findings) -> Iterator[Part]:
    """The audit's tables, each kind under a heading."""
    setting = result.setting
    full, brief = AuditTables(result, full=True), AuditTables(result, full=False)
    # With many classes, every measure of each would fill dozens of pages.
    main = brief if len(setting.outputs) > 2 else full
    yield Items(full.preamble()[bool(setting.model) :])
    yield Heading("How to read the audit")
    yield Items(full.notes(), small=True)
    yield from main.overall()
    yield Heading("Each group")
    caption = (
        f"{LABELS[full.headline]} in each group, with {full.level} intervals. A hollow mark is "
        "a small group."
    )
    yield Picture("groups", caption, partial(plot_audit, result, "groups"))
    yield from main.headlines()
    yield from main.reference()
    yield from main.by_group()
    if gaps := list(main.gaps()):
        yield Heading("Gaps between groups")
        yield from gaps
    if len(result.calibration) and len(setting.outputs) == 1:
        yield Heading("Calibration")
        caption = (
            "Outcomes against predictions in each group, by fifths of the predictions, with "
            f"{full.level} intervals. A calibrated model follows the dashed line. Points that "
            f"rest on fewer than {setting.min_size} rows are left out."
        )
        yield Picture("calibration", caption, partial(plot_audit, result, "calibration"))
    if len(result.lift):
        yield Heading("Lift")
        caption = (
            f"Outcomes and predictions in tenths of the exposure, with {full.level} intervals."
        )
        yield Picture("lift", caption, partial(plot_audit, result, "lift"))
    if proxies := list(full.proxies()):
        yield Heading("Proxies")
        yield Text(
            "A predictor that is correlated with an attribute can stand in for it, even in a model "
            "that never sees the attribute."
        )
        yield from proxies
    if tests := list(full.dependence()):
        yield Heading("Permutation tests")
        yield Text(
            "A small p-value shows that some dependence remains; it does not say how much. A large "
            "one does not show that there is none."
        )
        yield from tests
