"""The influence of each row on an nclm fit.

The fit is α = f(κ) a and β = h(κ) b, where a and b are the unconstrained coefficients and
κ = √(A(1 − r) / Br) compares the variances that they explain. The bound binds where κ > 1.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyfairml.core.linalg import quadratic_form, solve
from pyfairml.core.types import Array, Indices
from pyfairml.engines.basis import Basis
from pyfairml.engines.space import Space
from pyfairml.fairness.value import NO_UNFAIRNESS
from pyfairml.inference.influence import Influence
from pyfairml.inference.kink import KinkRegions, remaining_sd, variances
from pyfairml.models.influence import coordinates, first_stage, on_sensitive, squares
from pyfairml.rows.block import Block
from pyfairml.rows.products import Factors, Terms, leading

# Displacements of κ, in standard errors, between which the coefficients are taken as linear.
_KNOTS = np.array([0.5, 1, 1.5, 2, 2.5, 3, 4, 6, 9, 14, 22, 40])


def stretch(kappa: Array | float, r: float) -> tuple[Array, Array]:
    """f and h: with κ raised to at least 1, h = 1 + r(κ − 1) and f = h / κ."""
    kappa = np.maximum(kappa, 1.0)
    on_beta = 1 + r * (kappa - 1)
    return on_beta / kappa, on_beta


@dataclass(frozen=True, eq=False)
class _Forms:
    """Estimates and their errors. Each row holds a value, then its slopes on the mean of ψ.

    Attributes:
        free: θ without the bound.
        explained: A and B.
        leak: What the first stage's error adds to θ_S when the raw coefficients are formed.
    """

    free: Array
    explained: Array
    leak: Array


def nclm_influence(space: Space, theta: Array, free: Array, lambda_: float, r: float) -> Influence:
    """The influence of the training rows on the fit θ, whose unconstrained form is ``free``."""
    basis, layout = space.basis, space.rows.layout
    terms, forms = _linearise(space, free, lambda_)
    of_s, of_u = forms.explained[:, 0]
    kappa, on_kappa = 0.0, np.zeros(forms.free.shape[1] - 1)
    fixed = r <= NO_UNFAIRNESS or (of_s > 0 and not theta[basis.alpha].any())
    if fixed:
        on_alpha, on_beta = 0.0, float(theta[basis.beta].any())
    else:
        if r < 1 and of_s > 0 and of_u > 0:
            kappa = float(np.sqrt(of_s * (1 - r) / (of_u * r)))
            on_kappa = kappa / 2 * np.array([1 / of_s, -1 / of_u]) @ forms.explained[:, 1:]
        on_alpha, on_beta = map(float, stretch(kappa, r))
    held = _stretched(basis, forms.free, on_alpha, on_beta)
    moved = held[:, 1:].copy()
    if kappa > 1:
        moved[basis.alpha] += np.outer((r - 1) / kappa**2 * free[basis.alpha], on_kappa)
        moved[basis.beta] += np.outer(r * free[basis.beta], on_kappa)
    # The constant is the mean of y, less the means of S and U in the population times their slopes.
    raw = moved.copy()
    raw[0] -= on_beta * forms.leak[0]
    raw[basis.alpha] -= on_beta * forms.leak[1:]
    at = np.append(0, 1 + basis.kept)
    follow = np.eye(len(theta))
    follow[:, 0] = 0
    follow[1:] *= basis.scale[:, None]

    def kink(cov: Array) -> KinkRegions | None:
        return _regions(basis, at, forms.free, r, kappa, on_kappa, cov)

    return Influence(
        rows=space.rows,
        terms=terms,
        params=_params(basis, moved),
        raw=basis.linear(raw).coefs,
        n_parameters=len(theta) - (basis.q if fixed else 0),
        null=_params(basis, held[:, 1:])[1 : 1 + layout.q] if kappa > 1 else None,
        kink=kink if on_kappa.any() else None,
        follow=np.vstack([_params(basis, follow), basis.linear(follow).coefs]),
    )


def _params(basis: Basis, theta: Array) -> Array:
    return np.nan_to_num(basis.params(theta))


def _stretched(basis: Basis, free: Array, on_alpha: float, on_beta: float) -> Array:
    """θ and its errors at fixed multipliers.

    The first row of ``free`` is the mean of y, and its last the error of the mean of S̃a.
    """
    theta = free[:-1].copy()
    theta[0] -= on_alpha * free[-1]
    theta[basis.alpha] *= on_alpha
    theta[basis.beta] *= on_beta
    return theta


def _linearise(space: Space, free: Array, lambda_: float) -> tuple[Terms, _Forms]:
    """ψ, and the errors of the unconstrained solution in terms of it.

    Each block solves (V + ρ diag V) a = cov(Z, y), with ρ = λ / n. To first order the first stage
    leaves V_U as it is, and replaces y in cov(U, y) by its residual on S.
    """
    basis, layout, cov = space.basis, space.rows.layout, space.cov
    alpha, beta, q, p = basis.alpha, basis.beta, basis.q, len(basis.predictors)
    shrink, ridge = 1 - 1 / layout.repeats, lambda_ / layout.repeats
    a, b, mean = free[alpha] / shrink, free[beta] / shrink, space.outcome_mean
    on_s = solve(cov[alpha, alpha], space.cross[alpha])
    fitted = basis.linear(np.vstack([np.zeros((1 + q, 1)), b]))
    of_s = on_sensitive(space, np.hstack([a, on_s]))
    scales, squared = squares(space, of_u=ridge > 0)
    n_sensitive = layout.q

    def of_block(block: Block) -> list[Any]:
        s, y, from_u = leading(block.columns, n_sensitive), block.y - mean, fitted(block)
        from_s, whole = np.hsplit(of_s(block), 2)
        net = y - whole
        plain = np.hstack([whole, from_s, from_s * (2 * y - from_s), from_u * (2 * net - from_u)])
        found = [plain, Factors(block.columns, net - from_u), Factors(s, net)]
        return [*found, Factors(s, whole - from_s), squared(block)] if ridge else found

    gram, first = cov.copy(), first_stage(space)
    gram[0, 0] = 1.0
    penalty = np.diag(np.where(np.arange(len(cov)) > q, ridge, 0.0))
    products = [replace(coordinates(space), information=gram, penalty=penalty), first]
    products += [replace(first, information=None), scales] if ridge else []
    terms = Terms(of_block, products=tuple(products))
    unit = np.eye(4 + terms.width)
    (whole, from_s), explained = unit[:2], unit[2:4].copy()
    second, net, *penalised = (unit[at] for at in terms.places(4))
    on_a, on_b, leak = net[1:], second[beta], net - second[: 1 + q]
    if ridge:
        scaling = ridge * np.vstack([a, b]) * penalised[1]
        on_a, on_b = on_a + penalised[0][1:] - scaling[:q], on_b - scaling[q:]
        explained -= [a[:, 0] @ scaling[:q], b[:, 0] @ scaling[q:]]
    of_a, of_b = cov[alpha, alpha] + ridge * np.eye(q), cov[beta, beta] + ridge * np.eye(p)
    slopes = shrink * np.vstack([solve(of_a, on_a), solve(of_b, on_b)])
    errors = [whole + net[0], slopes, shrink * from_s]
    sizes = [quadratic_form(of_a, a), quadratic_form(of_b, b)]
    return terms, _Forms(
        free=np.hstack([np.vstack([free, [0.0]]), np.vstack(errors)]),
        explained=np.column_stack([sizes, explained]),
        leak=shrink * np.vstack([leak[0], solve(cov[alpha, alpha], leak[1:])]),
    )


def _regions(
    basis: Basis, at: Indices, free: Array, r: float, kappa: float, on_kappa: Array, cov: Array
) -> KinkRegions | None:
    """The target as κ moves through its sampling distribution, and the rest of the noise."""
    error = float(np.sqrt(variances(on_kappa[None], cov)[0]))
    if not error > 0 or kappa + _KNOTS[-1] * error < 1:
        return None
    d = np.unique(np.clip(np.r_[-_KNOTS, 0, _KNOTS, (1 - kappa) / error], -_KNOTS[-1], _KNOTS[-1]))
    direction = cov @ on_kappa / error
    # Every coefficient but the intercept is a multiple of its unconstrained form.
    slopes = free[1:-1] / basis.scale[:, None]
    multiples = np.repeat(stretch(kappa + error * d, r), [basis.q, len(basis.predictors)], axis=0).T
    slope = slopes[:, 1:] @ direction
    values = multiples * (slopes[:, 0] + np.outer(d, slope))
    spreads = multiples * remaining_sd(variances(slopes[:, 1:], cov), slope)
    of_alpha = free[-1] + basis.centre[basis.sensitive] @ slopes[: basis.q]
    intercepts = free[0] - np.outer(multiples[:, 0], of_alpha)
    slope = intercepts[:, 1:] @ direction
    values = np.column_stack([intercepts[:, 0] + d * slope, values])
    spreads = np.column_stack([remaining_sd(variances(intercepts[:, 1:], cov), slope), spreads])
    return KinkRegions.through(at, d, values, spreads)
