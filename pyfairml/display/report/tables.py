"""The sections that set out the package's own tables: the data, the estimates and the audit."""

from collections.abc import Iterator
from functools import partial

from pyfairml.design.sample import Sample
from pyfairml.display.coefficients import estimate_tables
from pyfairml.display.overview import relevance
from pyfairml.display.report import drawing
from pyfairml.display.report.content import Facts, Heading, Items, Part, Picture, Text
from pyfairml.display.summary import coefficient_notes, coefficient_tables, is_two_stage, tidy
from pyfairml.display.tables import Table, count
from pyfairml.evaluation.audit import Audited
from pyfairml.evaluation.audit.display import Display
from pyfairml.evaluation.audit.measures import LABELS
from pyfairml.fitted.estimates import has_coefficients
from pyfairml.fitted.model import FittedModel, Training

_UNITS = {
    "binary": "the log odds of the event",
    "classes": "the log odds of the class, against the average class",
    "count": "the log of the expected count",
    "survival": "the log of the hazard",
}


def data(trained: FittedModel, audited: Audited | None) -> Iterator[Part]:
    """The columns that the model reads, the rows that it was fitted to, and those dropped."""
    design = trained.design
    facts = [
        ("Formula", design.formula),
        ("Response", design.response_label),
        ("Classes", ", ".join(map(str, design.classes))),
        ("Sensitive", ", ".join(design.sensitive_terms)),
        ("Predictors", ", ".join(design.predictor_terms) or "none"),
        ("Weights", design.weights and f"{design.weights} ({design.weight_type} weights)"),
        ("Offset", design.offset),
        ("Exposure", design.exposure),
        ("Clusters", design.groups),
    ]
    yield Facts([(name, value) for name, value in facts if value])
    yield from _rows("Training rows", trained.layout.n_rows, trained.training)
    if audited is not None and audited.sample is not trained.sample:
        yield from _rows(
            "Rows given for the audit", audited.sample.rows.layout.n_rows, audited.sample
        )
    if remarks := [note.text for note in trained.training.notes if not note.warn]:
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


def estimates(trained: FittedModel, alpha: float) -> Iterator[Part]:
    """The coefficients or the marginal effects, with intervals and p-values."""
    design, linear = trained.design, has_coefficients(trained)
    tables = coefficient_tables(trained, alpha)
    unit = "the prediction" if trained.fit.family.quadratic else _UNITS[design.kind]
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
    yield from relevance(trained)
    yield Items(coefficient_notes(trained, alpha), small=True)
    if is_two_stage(trained):
        yield Heading("How the sensitive attributes enter a prediction")
        yield Text(
            f"These give the change in {unit} when a sensitive attribute changes and every "
            "predictor stays as it is. They include the model's adjustment of the predictors, so "
            "they need not be zero when the unfairness is. With the predictors' coefficients "
            "above, they make a scorecard that can be applied by hand."
        )
        raw = tidy(trained, alpha, raw=True)
        raw = raw[raw["role"] != "predictor"]
        yield from estimate_tables(raw, design, "coef", trained.uncertainty.df, alpha)


def audit(audited: Audited) -> Iterator[Part]:
    """The audit's tables, each kind under a heading."""
    result = audited.result
    setting = result._setting
    full, brief = Display(result, full=True), Display(result, full=False)
    # With many classes, every measure of each would fill dozens of pages.
    main = brief if len(setting.outputs) > 2 else full
    yield Items(setting.lines()[1:])
    yield Heading("How to read the audit")
    yield Items(result.notes, small=True)
    yield from main.overall()
    yield Heading("Each group")
    caption = (
        f"{LABELS[full.headline]} in each group, with {setting.level} intervals. A hollow mark is "
        "a small group."
    )
    yield Picture("groups", caption, partial(drawing.groups, result))
    yield from main.beside()
    yield from main.by_group()
    if gaps := list(main.gaps()):
        yield Heading("Gaps between groups")
        yield from gaps
    if len(result.calibration) and len(setting.outputs) == 1:
        yield Heading("Calibration")
        caption = (
            "Outcomes against predictions in each group, by fifths of the predictions, with "
            f"{setting.level} intervals. A calibrated model follows the dashed line. Points that "
            f"rest on fewer than {setting.min_size} rows are left out."
        )
        yield Picture("calibration", caption, partial(drawing.calibration, result))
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
