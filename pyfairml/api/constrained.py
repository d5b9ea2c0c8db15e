"""``nclm``, ``zlm`` and ``zlrm``."""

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
from pyfairml.models.zafar.estimator import Zafar
from pyfairml.results import Results


def _nclm_settings(r: Any, lambda_: Any, covfun: Any) -> Nclm:
    if r is None:
        raise InputError("Give r, the most unfairness allowed, from 0 to 1 (r=0.05, say).")
    if covfun is not None and not callable(covfun):
        raise InputError(
            f"covfun must be a function from a matrix to its covariance matrix, not {covfun!r}. "
            "For example: covfun=lambda z: sklearn.covariance.ledoit_wolf(z)[0]."
        )
    # Called as it stands, np.cov would take each row for a variable and build an n × n matrix.
    covfun = None if covfun is np.cov else covfun
    return Nclm(r=check_bound(r), lambda_=check_number("lambda_", lambda_), covfun=covfun)


def _zafar_settings(family: str, r: Any, max_abs_cov: Any) -> Zafar:
    return Zafar(
        r=bound_or_other(r, "a limit on the covariances, max_abs_cov", max_abs_cov),
        max_abs_cov=None if max_abs_cov is None else check_number("max_abs_cov", max_abs_cov),
        family=find_family(family),
    )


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


@fitting_function(partial(_zafar_settings, "gaussian"))
def zlm(
    formula: str,
    data: Any = None,
    *,
    sensitive: str | Sequence[str],
    r: float | None = None,
    max_abs_cov: float | None = None,
    weights: Any = None,
    weight_type: Literal["sampling", "frequency"] = "sampling",
    missing: Literal["drop", "raise"] = "drop",
    cov_type: CovType = None,
    groups: Any = None,
    confidence: float | None = None,
) -> Results:
    """Zafar's fair linear regression: least squares with |cov(S_j, η)| ≤ c for every column j.

    The model is η = a + Xβ, so prediction does not need the sensitive attributes S. The other
    arguments are those of ``frrm``.

    Args:
        r: The largest absolute correlation allowed between η and a sensitive column. The fit is
            the one at the largest c that meets it.
        max_abs_cov: The limit c itself, in place of ``r``. The divisor is n − 1.
    """
    return fit_model("zlm", **locals())


@fitting_function(partial(_zafar_settings, "binomial"))
def zlrm(
    formula: str,
    data: Any = None,
    *,
    sensitive: str | Sequence[str],
    r: float | None = None,
    max_abs_cov: float | None = None,
    weights: Any = None,
    weight_type: Literal["sampling", "frequency"] = "sampling",
    missing: Literal["drop", "raise"] = "drop",
    cov_type: CovType = None,
    groups: Any = None,
    confidence: float | None = None,
) -> Results:
    """Zafar's fair logistic regression: ``zlm`` for a binary response, with η the log odds.

    The event is the response's second level. The bound applies to η, not to the probabilities,
    whose largest correlation with a sensitive column is ``fairness.components["probability_cor"]``.
    """
    return fit_model("zlrm", **locals())
