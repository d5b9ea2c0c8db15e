"""``path`` and ``cross_validate``."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pyfairml.api.common import MODELS, plan
from pyfairml.core.arguments import check_jobs
from pyfairml.core.errors import InputError
from pyfairml.evaluation.options import DECISION_OPTIONS, AuditOptions
from pyfairml.selection.candidates import Candidates, check_grid, is_list
from pyfairml.selection.cross_validation import CrossValidation
from pyfairml.selection.paths import Path
from pyfairml.selection.splits import make_splits


def path(
    model: Any,
    formula: str,
    data: Any = None,
    *,
    sensitive: str | Sequence[str],
    r: Any = None,
    **arguments: Any,
) -> Path:
    """Fit a model at every r of a grid. The fits share the encoding, and start from one another.

    Args:
        model: A fitting function, such as ``pf.frrm``, or its name.
        formula: As for that function, and so are ``data`` and ``sensitive``.
        r: The bounds; by default 0 to 1 in steps of 0.02. One that cannot be met is marked.
        **arguments: The model's other arguments.

    Raises:
        InfeasibleError: No r of the grid can be met.
    """
    grid = [k / 50 for k in range(51)] if r is None else check_grid(r)
    for name in _decision_options(model, dict(arguments)):
        raise InputError(f"{name} changes no fit. Give it to the path's to_frame or plot.")
    try:
        planned = plan(model, formula, sensitive=sensitive, r=grid[-1], **arguments)
    except InputError as error:
        # The model's own complaint says nothing of why r is there, or of where lists may go.
        if str(error).startswith("Give only one of") or any(
            is_list(value) and str(error).startswith(name) for name, value in arguments.items()
        ):
            raise InputError(
                f"{error} A path varies r alone; cross_validate takes other grids."
            ) from None
        raise
    return Path(planned.estimator, planned.prepare(data), grid)


def cross_validate(
    model: Any,
    formula: str,
    data: Any = None,
    *,
    sensitive: str | Sequence[str],
    r: Any = None,
    cv: Any = 10,
    runs: int = 1,
    groups: Any = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
    **arguments: Any,
) -> CrossValidation:
    """Measure a model's loss, unfairness and gaps on rows that it was not fitted to.

    The encoding, the first stage and the fit are all learnt inside each training fold.

    Args:
        model: A fitting function, such as ``pf.frrm``, or its name.
        formula: As for that function, and so are ``data`` and ``sensitive``.
        r: One bound, or a list of them to compare.
        cv: A number of folds, stratified by class or event; the share of rows to hold out; a fold
            label for each row; a list of test positions, or of (train, test) pairs; or a
            scikit-learn splitter. Positions count all rows of ``data``, incomplete ones too. A
            Dask frame takes a number or a share.
        runs: How many times to repeat a random division.
        groups: A column name or an array. The rows of one group stay in one fold.
        grid: Lists of values to compare, by setting. It is needed only where a list could also be
            one value, as with ``length_scale``.
        n_jobs: The number of joblib workers, or −1 for all cores. It changes no result.
        random_state: Seeds the division into folds.
        **arguments: The model's other arguments. A list, such as ``lambda_=[0, 0.1]``, is a grid,
            and every combination is tried. The audit's ``threshold``, ``rate``, ``positive``,
            ``by``, ``bins``, ``horizon`` and ``min_size`` say who is selected, and which groups
            are compared.
    """
    check_jobs(n_jobs)
    options = AuditOptions(**_decision_options(model, arguments))
    arguments["sensitive"] = sensitive
    if "cov_type" in arguments:  # which the model checks against the groups
        arguments["groups"] = groups
    candidates, first = Candidates.of(partial(plan, model, formula), r, grid, arguments)
    sample = replace(first, request=replace(first.request, groups=groups)).prepare(data)
    candidates.refuse_ambiguous(sample.rows.layout)
    splits = make_splits(sample, cv, runs, random_state)
    return CrossValidation(sample, data, candidates, splits, options, n_jobs)


def _decision_options(model: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    """Take out the audit's keywords, but for those that are the model's own."""
    known = MODELS.get(str(getattr(model, "__name__", model)))
    own = known.signature.parameters if known else arguments
    return {n: arguments.pop(n) for n in DECISION_OPTIONS if n in arguments and n not in own}
