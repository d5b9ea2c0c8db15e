"""``audit``, for scores from anywhere."""

from collections.abc import Mapping
from typing import Any

from pyfairml.core.errors import InputError
from pyfairml.evaluation.audit import audit_scores
from pyfairml.evaluation.options import AuditOptions
from pyfairml.evaluation.outside import score_table
from pyfairml.results.audit import Audit


def audit(
    data: Any,
    *,
    prediction: Any,
    by: Any,
    response: Any = None,
    threshold: float | Mapping[str, float] | None = None,
    rate: float | None = None,
    positive: Any = None,
    reference: Mapping[str, Any] | None = None,
    bins: Any = 4,
    intersections: bool = True,
    horizon: float | None = None,
    min_size: int = 30,
    permutations: int = 999,
    alpha: float = 0.05,
    random_state: int = 0,
    weights: Any = None,
    weight_type: str | None = None,
    exposure: Any = None,
    groups: Any = None,
) -> Audit:
    """Measure any model's predictions, errors and decisions in each group, and the gaps.

    Args:
        data: A table, a Dask frame or the path of a file.
        prediction: A column's name, an array or a ``Results``; or a dict of those by name, which
            stand side by side, with the first set against each of the others. It may hold
            probabilities, scores on any scale, decisions, or expected values.
        by: The attributes: a column's name, a term such as ``"I(age > 40)"``, a Series, a list of
            those, or a dict of values by name.
        response: What happened, as on the left of a formula. By default it is that of the first
            ``Results``. With none, only the predictions are audited.
        threshold: A row is selected if its prediction is above this. A dict gives one for each
            prediction. By default it is a model's own threshold, or 0.5 for a probability of two
            classes; with more, the most probable class is selected.
        rate: The share of rows to select, in place of a threshold.
        positive: The class that counts as selected, which should be the favourable one. Without
            it, the event is selected, and the impact ratio is given for both classes.
        reference: The group to set the others against, by attribute, as in ``{"race": "White"}``.
        bins: For a number with over 10 values, how many bins of equal size to make, or their cut
            points; or a dict of those by attribute.
        intersections: Whether to cross each pair of attributes, and all of them.
        horizon: A Cox model's prediction is the probability of the event by this time. By
            default, the median of the distinct event times in training.
        min_size: Figures that rest on fewer rows are flagged as small.
        permutations: Their number in each test of dependence; 0 skips the tests.
        alpha: Intervals have level 1 − alpha.
        random_state: The seed of the permutations, and of any sampling of rows.
        weights: Each row's weight: a column's name or an array.
        weight_type: ``"sampling"``, the default, or ``"frequency"``.
        exposure: Each row's exposure. Predictions are then expected totals for the row, not rates.
        groups: Each row's cluster, for the intervals.
    """
    given = {n: v for n, v in locals().items() if n not in ("data", "prediction", "response")}
    of_rows = {name: given.pop(name) for name in ("weight_type", "groups")}
    if by is None:
        raise InputError("by must name the attributes to compare, as in by=['sex', 'race'].")
    options = AuditOptions(**given)
    scores, notes = score_table(data, prediction, response, options, **of_rows)
    return Audit._of(audit_scores(scores, options, notes))
