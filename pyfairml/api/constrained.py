"""``nclm``, ``zglm``, ``zlm`` and ``zlrm``."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from pyfairml.api.common import bound_or_other, fit_model, fitting_function
from pyfairml.core.arguments import check_bound, check_number
from pyfairml.core.errors import InputError
from pyfairml.families import find_family
from pyfairml.inference.meat import CovType
from pyfairml.models.nclm.estimator import Nclm
from pyfairml.models.safeguards.estimator import Safeguarded
from pyfairml.models.zafar.estimator import Zafar
from pyfairml.responses import Classes
from pyfairml.results import Results


def _nclm_settings(r: Any, lambda_: Any, covfun: Any, outliers: str) -> Safeguarded:
    if r is None:
        raise InputError("Give r, the most unfairness allowed, from 0 to 1 (r=0.05, say).")
    if covfun is not None and not callable(covfun):
        raise InputError(
            f"covfun must be a function from a matrix to its covariance matrix, not {covfun!r}. "
            "For example: covfun=lambda z: sklearn.covariance.ledoit_wolf(z)[0]."
        )
    # Called as it stands, np.cov would take each row for a variable and build an n × n matrix.
    covfun = None if covfun is np.cov else covfun
    model = Nclm(r=check_bound(r), lambda_=check_number("lambda_", lambda_), covfun=covfun)
    return Safeguarded.of(model, outliers)


def _zafar_settings(
    function: str,
    family: Any,
    r: Any,
    max_abs_cov: Any,
    lambda_: Any,
    outliers: str,
    ties: str = "breslow",
) -> Safeguarded:
    model = Zafar(
        function=function,
        lambda_=check_number("lambda_", lambda_),
        r=bound_or_other(r, "a limit on the covariances, max_abs_cov", max_abs_cov),
        max_abs_cov=None if max_abs_cov is None else check_number("max_abs_cov", max_abs_cov),
        family=find_family(family, ties),
    )
    if isinstance(model.response, Classes):
        raise InputError(
            f"zglm bounds one linear predictor, but the {model.family.name} family has one for "
            "each class. Use fgrrm, or facil if prediction must not read the sensitive attributes."
        )
    return Safeguarded.of(model, outliers)


@fitting_function(_nclm_settings)
def nclm(
    formula: str,
    data: Any = None,
    *,
    sensitive: str | Sequence[str],
    r: float | None = None,
    lambda_: float = 0.0,
    covfun: Callable[[Any], Any] | None = None,
    weights: Any = None,
    weight_type: Literal["sampling", "frequency"] = "sampling",
    missing: Literal["drop", "raise"] = "drop",
    cov_type: CovType = None,
    groups: Any = None,
    confidence: float | None = None,
    outliers: Literal["set-aside", "keep"] = "set-aside",
) -> Results:
    """Komiyama's fair linear regression: least squares with Var(Sα) / Var(η) at most ``r``.

    The model is y = a + Sα + Uβ, as in ``frrm``, whose other arguments it shares. For each of the
    standardised S and U, let V = covfun(Z) + (λ/n)I and g = Zᵀy / n. The fit minimises
    max(αᵀV_S α + βᵀV_U β, αᵀV_S α / r) − 2g_Sᵀα − 2g_Uᵀβ. Where the bound binds, it shrinks α and
    stretches β. Prediction needs S.

    Args:
        r: The most unfairness allowed, from 0 (none) to 1 (no bound). It applies to V.
        lambda_: A ridge penalty on all coefficients, on the scale of a sum of squares.
        covfun: A function from an (n, k) array to the (k, k) covariance matrix of its columns.
            By default, the sample covariance.
    """
    return fit_model("nclm", **locals())


@fitting_function(partial(_zafar_settings, "zlm", "gaussian"))
def zlm(
    formula: str,
    data: Any = None,
    *,
    sensitive: str | Sequence[str],
    r: float | None = None,
    max_abs_cov: float | None = None,
    lambda_: float = 0.0,
    weights: Any = None,
    weight_type: Literal["sampling", "frequency"] = "sampling",
    missing: Literal["drop", "raise"] = "drop",
    cov_type: CovType = None,
    groups: Any = None,
    confidence: float | None = None,
    outliers: Literal["set-aside", "keep"] = "set-aside",
) -> Results:
    """Zafar's fair linear regression: least squares with |cov(S_j, η)| ≤ c for every group j.

    The model is η = a + Xβ, so prediction does not need the sensitive attributes S. The other
    arguments are those of ``frrm``.

    Args:
        r: The largest absolute correlation allowed between η and a sensitive column or a factor's
            baseline level. The fit is the one at the largest c that meets it.
        max_abs_cov: The limit c itself, in place of ``r``. The divisor is n − 1.
        lambda_: A ridge penalty on the standardised predictors, on the scale of ``frrm``'s.
    """
    return fit_model("zlm", **locals())


@fitting_function(partial(_zafar_settings, "zlrm", "binomial"))
def zlrm(
    formula: str,
    data: Any = None,
    *,
    sensitive: str | Sequence[str],
    r: float | None = None,
    max_abs_cov: float | None = None,
    lambda_: float = 0.0,
    weights: Any = None,
    weight_type: Literal["sampling", "frequency"] = "sampling",
    missing: Literal["drop", "raise"] = "drop",
    cov_type: CovType = None,
    groups: Any = None,
    confidence: float | None = None,
    outliers: Literal["set-aside", "keep"] = "set-aside",
) -> Results:
    """Zafar's fair logistic regression: ``zlm`` for a binary response, with η the log odds.

    The event is the response's second level. The bound applies to η, not to the probabilities,
    whose largest correlation with a sensitive column is ``fairness.components["probability_cor"]``.
    """
    return fit_model("zlrm", **locals())


@fitting_function(partial(_zafar_settings, "zglm"))
def zglm(
    formula: str,
    data: Any = None,
    *,
    sensitive: str | Sequence[str],
    r: float | None = None,
    family: Any = "binomial",
    ties: Literal["breslow", "efron"] = "breslow",
    max_abs_cov: float | None = None,
    lambda_: float = 0.0,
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
    """Zafar's bound in any family: a tariff or a risk score that never reads S.

    It minimises −loglik / n + ½ λ Σ (sd_k β_k)² over η = a + Xβ, subject to |cov(S_j, η)| ≤ c for
    every sensitive column and group j. The bound leaves out any offset or exposure. ``zlm`` and
    ``zlrm`` are the Gaussian and binomial cases, and describe ``r`` and ``max_abs_cov``.

    Args:
        family: Any of ``fgrrm``'s but the multinomial. So are the arguments that go with it.
    """
    return fit_model("zglm", **locals())
