"""``frrm`` and ``fgrrm``."""

from collections.abc import Sequence
from typing import Any, Literal

from pyfairml.api.common import bound_or_other, fit_model, fitting_function
from pyfairml.core.arguments import check_choice, check_number
from pyfairml.engines import ENGINES
from pyfairml.fairness.registry import Choice, check_definition
from pyfairml.families import find_family
from pyfairml.inference.meat import CovType
from pyfairml.models.ridge.estimator import Ridge
from pyfairml.models.safeguards.estimator import Safeguarded
from pyfairml.results import Results


def _settings(
    r: Any,
    lambda_r: Any,
    lambda_: Any,
    definition: Choice,
    engine: str,
    outliers: str,
    family: Any = "gaussian",
    ties: str = "breslow",
) -> Safeguarded:
    model = Ridge(
        r=bound_or_other(r, "a fixed penalty lambda_r", lambda_r),
        lambda_r=None if lambda_r is None else check_number("lambda_r", lambda_r, infinite=True),
        lambda_=check_number("lambda_", lambda_),
        family=find_family(family, ties),
        definition=check_definition(definition),
        engine=check_choice("engine", engine, ENGINES),
    )
    return Safeguarded.of(model, outliers)


@fitting_function(_settings)
def frrm(
    formula: str,
    data: Any = None,
    *,
    sensitive: str | Sequence[str],
    r: float | None = None,
    definition: Choice = "sp-komiyama",
    lambda_: float = 0.0,
    lambda_r: float | None = None,
    engine: Literal["auto", "glmnet", "newton"] = "auto",
    weights: Any = None,
    weight_type: Literal["sampling", "frequency"] = "sampling",
    missing: Literal["drop", "raise"] = "drop",
    cov_type: CovType = None,
    groups: Any = None,
    confidence: float | None = None,
    outliers: Literal["set-aside", "keep"] = "set-aside",
) -> Results:
    """Fair ridge regression: least squares whose dependence on sensitive attributes is bounded.

    The predictors X are replaced by their residuals U on the sensitive attributes S. The model is
    y = a + Sα + Uβ, with the least ridge penalty on α that keeps the unfairness at or below ``r``.
    Prediction needs S.

    Args:
        formula: Such as ``"y ~ x1 + np.log(x2)"``. ``.`` stands for every column not otherwise
            used. It is evaluated as Python code.
        data: A pandas, Polars or Arrow table, a dict of arrays, or the path of a file. With none,
            names are looked up in the caller's scope.
        sensitive: A name, or a list of names and terms such as ``"sex:race"``.
        r: The most unfairness allowed, from 0 (none) to 1 (no bound).
        definition: ``"sp-komiyama"``, ``"sp-variance"``, ``"eo-komiyama"``, ``"eo-conditional"``
            or ``"if-berk"``; a dict from those to weights that sum to 1; or a function that takes
            a fit (``y, S, U, alpha, beta, intercept, eta, family``) and returns a number.
        lambda_: A ridge penalty on the standardised predictors, on glmnet's scale.
        lambda_r: A fixed penalty on α, in place of ``r``.
        engine: What solves each penalised fit. ``"auto"`` is ``"newton"``, the faster.
        weights: A column name or an array.
        weight_type: With ``"frequency"``, a row of weight w counts as w observations.
        missing: Whether to drop rows with a missing value, with a warning, or to refuse them.
        cov_type: The sandwich covariance: by default ``"HC3"``, or ``"jackknife"`` if ``groups``
            is given. ``"HC1"`` and ``"cluster"`` give statsmodels' errors.
        groups: Each row's cluster, as a column name or an array.
        confidence: Such as 0.95: fit to a tighter bound, so that the model's unfairness in the
            population is at most ``r`` with this confidence.
        outliers: By default, rows with extreme values are set aside if the other rows would break
            the bound; ``set_aside`` lists them. ``"keep"`` fits every row, as R does.

    Raises:
        InputError: The data or an argument cannot be used as given.
        InfeasibleError: No model meets the bound.
    """
    return fit_model("frrm", **locals())


@fitting_function(_settings)
def fgrrm(
    formula: str,
    data: Any = None,
    *,
    sensitive: str | Sequence[str],
    r: float | None = None,
    family: Any = "binomial",
    ties: Literal["breslow", "efron"] = "breslow",
    definition: Choice = "sp-komiyama",
    lambda_: float = 0.0,
    lambda_r: float | None = None,
    engine: Literal["auto", "glmnet", "newton"] = "auto",
    weights: Any = None,
    weight_type: Literal["sampling", "frequency"] = "sampling",
    offset: Any = None,
    exposure: Any = None,
    id: Any = None,
    missing: Literal["drop", "raise"] = "drop",
    cov_type: CovType = None,
    groups: Any = None,
    confidence: float | None = None,
    outliers: Literal["set-aside", "keep"] = "set-aside",
) -> Results:
    """Fair generalised ridge regression: ``frrm`` for classes, counts and survival times.

    It minimises −loglik / n + ½ λ_r Σ (sd_j α_j)² + ½ λ Σ (sd_k β_k)², with the least λ_r that
    keeps the unfairness at or below ``r``. The other arguments are those of ``frrm``.

    Args:
        family: ``"binomial"`` (the event is the second level), ``"probit"``, ``"poisson"``,
            ``"negative-binomial"``, ``"gamma"``, ``"tweedie"``, ``"multinomial"``, ``"gaussian"``,
            ``"cox"`` (write ``"Surv(time, status) ~ ..."``), or any statsmodels family and link.
        ties: How a Cox model treats tied event times.
        offset: A column name or an array, added to the linear predictor. ``predict`` needs it too.
        exposure: Under a log link, the same, of which the log is added.
        id: For ``Surv(start, stop, status)``, each row's person. A person's rows share one
            person's weight in the first stage and the bound, and errors are clustered on them.
    """
    return fit_model("fgrrm", **locals())
