"""``rate_logit``."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from pyfairml.api.common import bound_or_other, fit_model, fitting_function
from pyfairml.core.arguments import check_choice, check_flag, check_level, check_number
from pyfairml.core.errors import InputError
from pyfairml.inference.meat import CovType
from pyfairml.models.rates.cells import DEFINITIONS
from pyfairml.models.rates.estimator import RateLogit
from pyfairml.results import Results


def _settings(
    r: Any,
    definition: Any,
    min_ratio: Any,
    threshold: Any,
    rate: Any,
    positive: Any,
    aware: Any,
    lambda_: Any,
) -> RateLogit:
    r = bound_or_other(r, "the least impact ratio, min_ratio", min_ratio)
    if definition is None:
        definition = "selection-gap" if min_ratio is None else "impact-ratio"
    check_choice("definition", definition, DEFINITIONS)
    if r is None:
        if not DEFINITIONS[definition].relative:
            raise InputError(f"min_ratio bounds the impact ratio. For {definition!r}, give r.")
        r = round(1 - check_level("min_ratio", min_ratio), 15)
    if threshold is not None and rate is not None:
        raise InputError("Give only one of threshold and rate: the rate sets the threshold.")
    if np.ndim(positive):
        raise InputError(f"positive must be one class of the response, not {positive!r}.")
    return RateLogit(
        r=r,
        definition=definition,
        threshold=None if threshold is None else check_level("threshold", threshold),
        rate=None if rate is None else check_level("rate", rate),
        positive=positive.item() if isinstance(positive, np.generic) else positive,
        aware=check_flag("aware", aware),
        lambda_=check_number("lambda_", lambda_),
    )


@fitting_function(_settings)
def rate_logit(
    formula: str,
    data: Any = None,
    *,
    sensitive: str | Sequence[str],
    r: float | None = None,
    definition: str | None = None,
    min_ratio: float | None = None,
    threshold: float | None = None,
    rate: float | None = None,
    positive: Any = None,
    aware: bool = False,
    lambda_: float = 0.0,
    weights: Any = None,
    weight_type: Literal["sampling", "frequency"] = "sampling",
    missing: Literal["drop", "raise"] = "drop",
    cov_type: CovType = None,
    groups: Any = None,
    confidence: float | None = None,
) -> Results:
    """Logistic regression whose decisions meet a bound on the gaps between groups.

    A row is selected if its probability of the ``positive`` class is above ``threshold``, and
    ``predict(type="class")`` decides so. On the training rows those decisions meet the bound for
    every pair of each sensitive term's groups, or the fit raises ``InfeasibleError``. Where
    ordinary logistic regression meets it, that is the fit. The other arguments are those of
    ``frrm``.

    Args:
        sensitive: Terms that divide the rows into groups, such as ``"sex"``, ``"I(age > 40)"`` or,
            for intersections, ``"sex:race"``.
        r: The largest gap allowed, from 0 to 1.
        definition: Whose rates are compared. ``"selection-gap"``, the default, takes the difference
            in the share selected, and ``"impact-ratio"`` takes 1 − the lower share over the
            higher. ``"tpr-gap"`` and ``"fpr-gap"`` take the difference among the rows that are, or
            are not, of the ``positive`` class. ``"equalised-odds"`` bounds both of those.
        min_ratio: The least impact ratio, in place of ``r``. 0.8 is the four-fifths rule, and
            stands for ``definition="impact-ratio", r=0.2``.
        threshold: The probability above which a row is selected. By default, 0.5.
        rate: The share of rows to select, in place of ``threshold``. It stops the model from
            closing the gaps by selecting fewer rows, or more.
        positive: The class that counts as selected. It is required, except for
            ``"selection-gap"`` and ``"equalised-odds"`` at a threshold of 0.5.
        aware: Whether the sensitive terms are predictors too. If not, only fitting reads them.
        lambda_: A ridge penalty on the standardised coefficients, as in ``fgrrm``.
    """
    return fit_model("rate_logit", **locals())
