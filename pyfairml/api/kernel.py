"""``facil`` and ``gaussian_eo``."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any, Literal

import numpy as np

from pyfairml.api.common import bound_or_other, fit_model, fitting_function
from pyfairml.core.arguments import check_bound, check_choice, check_count, check_flag, check_number
from pyfairml.core.errors import InputError
from pyfairml.inference.meat import CovType
from pyfairml.models.facil.dependence import DEFINITIONS
from pyfairml.models.facil.estimator import Facil, GaussianEO
from pyfairml.models.facil.kernels import LINEAR, find_kernel
from pyfairml.models.safeguards.estimator import Safeguarded
from pyfairml.results import Results


def _is_several(value: Any) -> bool:
    return isinstance(value, list | tuple) or np.ndim(value) > 0


def _length_scale(name: str, value: Any, word: str | None = None) -> Any:
    if value is None or (isinstance(value, str) and value == word):
        return value
    if hasattr(value, "items") and all(isinstance(key, str) for key, _ in value.items()):
        return {key: check_number(name, scale, positive=True) for key, scale in value.items()}
    if _is_several(value):
        return tuple(check_number(name, scale, positive=True) for scale in value)
    return check_number(name, value, positive=True)


def _landmarks(value: Any) -> int | tuple[int, ...] | Literal[False] | None:
    if value is None or value is False:
        return value
    if not _is_several(value):
        return check_count("landmarks", value)
    whole = all(isinstance(at, Integral) and not isinstance(at, bool) for at in value)
    if len(value) == 0 or not whole or min(value) < 0:
        raise InputError(
            "landmarks must be a number of rows, a list of row positions counted from 0, or "
            "False for an exact fit."
        )
    return tuple(sorted({int(at) for at in value}))


def _facil_settings(r: Any, mu: Any, lambda_: Any, outliers: Any, **given: Any) -> Safeguarded:
    if (normalised := given["normalised"]) not in (True, False, "full"):
        raise InputError(f"normalised must be True or False or 'full', not {normalised!r}.")
    model = Facil(
        r=bound_or_other(r, "a fixed penalty mu", mu),
        mu=None if mu is None else check_number("mu", mu, infinite=True),
        definition=check_choice("definition", given["definition"], DEFINITIONS),
        normalised=normalised if normalised == "full" else bool(normalised),
        kernel=find_kernel("kernel", given["kernel"]),
        length_scale=_length_scale("length_scale", given["length_scale"], "ard"),
        sensitive_kernel=find_kernel("sensitive_kernel", given["sensitive_kernel"]),
        sensitive_length_scale=_length_scale(
            "sensitive_length_scale", given["sensitive_length_scale"]
        ),
        eps=check_number("eps", given["eps"], positive=True),
        lambda_=None if lambda_ is None else check_number("lambda_", lambda_),
        landmarks=_landmarks(given["landmarks"]),
        gp=check_flag("gp", given["gp"]),
        aware=check_flag("aware", given["aware"]),
        random_state=check_count("random_state", given["random_state"], least=0),
    )
    _check_combination(model)
    return Safeguarded.of(model, outliers)


def _check_combination(model: Facil) -> None:
    if model.length_scale == "ard" and not model.gp:
        raise InputError(
            "length_scale='ard' is chosen by the marginal likelihood. Pass gp=True too, or give "
            "one length scale for each column."
        )
    if model.lambda_ == 0 and (model.gp or not model.is_linear):
        raise InputError(
            "lambda_ must be above 0, except with kernel='linear' and neither gp nor aware. "
            "Leave it out to have it chosen."
        )
    if model.normalised == "full" and not (model.is_linear and model.sensitive_kernel == LINEAR):
        raise InputError(
            "normalised='full' is a penalty on coefficients, so it needs kernel='linear', "
            "sensitive_kernel='linear' and aware=False. Otherwise use normalised=True."
        )
    if model.normalised == "full" and model.r is not None:
        raise InputError(
            "normalised='full' does not measure the dependence of the predictions, so r cannot "
            "bound it. Give mu, or use normalised=True."
        )


@fitting_function(_facil_settings)
def facil(
    formula: str,
    data: Any = None,
    *,
    sensitive: str | Sequence[str],
    r: float | None = None,
    mu: float | None = None,
    definition: Literal["eo", "dp"] = "eo",
    normalised: bool | Literal["full"] = False,
    kernel: str | Callable[..., Any] = "rbf",
    length_scale: float | Sequence[float] | Mapping[str, float] | Literal["ard"] | None = None,
    sensitive_kernel: str | Callable[..., Any] = "linear",
    sensitive_length_scale: float | Sequence[float] | Mapping[str, float] | None = None,
    eps: float = 1e-3,
    lambda_: float | None = None,
    landmarks: int | Sequence[int] | Literal[False] | None = None,
    gp: bool = False,
    aware: bool = False,
    random_state: int = 0,
    outliers: Literal["set-aside", "keep"] = "set-aside",
    weights: Any = None,
    weight_type: Literal["sampling", "frequency"] = "sampling",
    cov_type: CovType = None,
    groups: Any = None,
    confidence: float | None = None,
    missing: Literal["drop", "raise"] = "drop",
) -> Results:
    """Fair kernel regression, which needs no sensitive attributes to predict.

    It minimises (1/n)‖y − b − f‖² + λ‖f‖² + μ fᵀPf, where fᵀPf is the squared cross-covariance of
    the predictions with a kernel's features of S. Columns are standardised first. The response may
    be numeric, several numbers (``"y1 + y2 ~ ..."``), binary or categorical. ``formula``, ``data``,
    ``sensitive`` and the arguments from ``outliers`` on are as in ``frrm``.

    Args:
        r: The share of the unconstrained model's dependence that may remain, from 0 to 1.
        mu: A fixed weight μ, in place of ``r``.
        definition: ``"eo"`` (equalised odds: dependence given y) or ``"dp"`` (demographic parity).
        normalised: Whether to whiten the features of S. ``"full"`` whitens those of X too, for a
            linear kernel with ``mu``.
        kernel: ``"rbf"``, ``"linear"``, ``"matern"`` (ν = 3/2), ``"matern12"``, ``"matern52"``,
            ``"polynomial"`` (cubic), ``"quadratic"``, or a function ``k(A, B)`` of two matrices.
        length_scale: ℓ in standard deviations: one number, or one for each column in a list or by
            name. By default, the median distance. With ``gp``, ``"ard"`` learns one for each.
        sensitive_kernel: The kernel on S.
        sensitive_length_scale: Its length scale.
        eps: The ridge in the whitening.
        lambda_: The ridge penalty λ. By default it has the least leave-one-out error at μ = 0.
        landmarks: The number of rows, or their positions, on which to approximate the kernel.
            By default the fit is exact up to 5,000 rows, and uses 1,000 above that. ``False``
            asks for an exact fit at any size.
        gp: Whether to read the model as a Gaussian process. λ and ℓ then maximise the marginal
            likelihood unless given, and ``get_prediction`` gives the posterior's intervals.
        aware: Whether the model may also read S, which prediction then needs.
        random_state: Seeds the choice of landmarks, and of the rows that ℓ is chosen on.
    """
    return fit_model("facil", **locals())


@fitting_function(lambda r, outliers: Safeguarded.of(GaussianEO(r=check_bound(r)), outliers))
def gaussian_eo(
    formula: str,
    data: Any = None,
    *,
    sensitive: str | Sequence[str],
    r: float = 0.0,
    outliers: Literal["set-aside", "keep"] = "set-aside",
    weights: Any = None,
    weight_type: Literal["sampling", "frequency"] = "sampling",
    cov_type: CovType = None,
    groups: Any = None,
    confidence: float | None = None,
    missing: Literal["drop", "raise"] = "drop",
) -> Results:
    """The best linear predictor from X and S that is uncorrelated with S given the response.

    For jointly Gaussian data that is equalised odds. ``fairness.components["price"]`` is its mean
    squared error above that of least squares. Prediction needs S. The other arguments are as in
    ``frrm``.

    Args:
        r: The share of least squares' dependence that may remain. By default, none.
    """
    return fit_model("gaussian_eo", **locals())
