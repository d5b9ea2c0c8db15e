"""The influence of each row on an nclm fit.

The fit is α = f(κ) a and β = h(κ) b, where a and b are the unconstrained coefficients and
κ = √(A(1 − r) / Br) compares the variances that they explain. The bound binds where κ > 1.
"""

from dataclasses import dataclass

import numpy as np

from pyfairml.core.errors import Note
from pyfairml.core.linalg import quadratic_form, solve
from pyfairml.core.memory import require_memory
from pyfairml.core.types import Array, Indices
from pyfairml.engines.basis import Basis
from pyfairml.engines.space import Space
from pyfairml.fairness.value import NO_UNFAIRNESS
from pyfairml.inference.influence import Influence, Pieces
from pyfairml.models.constrained_terms import Scores, rest, through_knots, variances
from pyfairml.rows.block import Block
from pyfairml.rows.columns import Columns
from pyfairml.rows.per_row import PerRow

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
    notes: tuple[Note, ...] = ()
    kappa, on_kappa = 0.0, np.zeros(forms.free.shape[1] - 1)
    fixed = r <= NO_UNFAIRNESS or (of_s > 0 and not theta[basis.alpha].any())
    if fixed:
        on_alpha, on_beta = 0.0, float(theta[basis.beta].any())
        notes = (Note("A coefficient that the bound fixes at 0 has no standard error.", False),)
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

    def kink(cov: Array) -> Pieces | None:
        return _pieces(basis, at, forms.free, r, kappa, on_kappa, cov)

    return Influence(
        rows=space.rows,
        terms=terms,
        params=_params(basis, moved),
        raw=basis.linear(raw).coefs,
        n_parameters=len(theta) - (basis.q if fixed else 0),
        null=_params(basis, held[:, 1:])[1 : 1 + layout.q] if kappa > 1 else None,
        kink=kink if on_kappa.any() else None,
        follow=np.vstack([_params(basis, follow), basis.linear(follow).coefs]),
        notes=notes,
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


def _linearise(space: Space, free: Array, lambda_: float) -> tuple[PerRow, _Forms]:
    """ψ, and the errors of the unconstrained solution in terms of it.

    Each block solves (V + ρ diag V) a = cov(Z, y), with ρ = λ / n. To first order the first stage
    leaves V_U as it is, and replaces y in cov(U, y) by its residual on S.
    """
    basis, layout, cov = space.basis, space.rows.layout, space.cov
    alpha, beta, q, p = basis.alpha, basis.beta, basis.q, len(basis.predictors)
    shrink, ridge = 1 - 1 / layout.repeats, lambda_ / layout.repeats
    a, b, mean = free[alpha] / shrink, free[beta] / shrink, space.outcome_mean
    only_u = np.vstack([np.zeros((1 + q, 1)), b])
    fitted_u, on_s = basis.linear(only_u), solve(cov[alpha, alpha], space.cross[alpha])
    scores = Scores.of(basis, space.moments.variance, 5 + 2 * q + (p if ridge else 0))

    def terms(block: Block) -> Columns:
        s = block.columns.array(basis.sensitive, basis.centre[basis.sensitive]) / basis.scale[:q]
        y, from_s, from_u = block.y - mean, s @ a, fitted_u(block)
        net = y - s @ on_s
        explained = [from_s * (2 * y - from_s), from_u * (2 * net - from_u)]
        parts = [y, from_s, *explained, from_u, s * from_u, s * (y - from_s - ridge * s * a.T)]
        if ridge:
            require_memory(
                32.0 * len(block) * p,
                f"Standard errors for {p:,} penalised predictors",
                "Merge rare levels, or use bootstrap().",
            )
            explained[0] -= ridge * s**2 @ a**2
            parts.append(ridge * basis.coordinates(block)[:, q:] ** 2 * b.T)
        return scores.terms(block, net - from_u, np.hstack(parts))

    pulled, further = scores.matrices()
    on_y, on_from_s, explained, leak, on_a, scaling = np.split(further, [1, 2, 4, 5 + q, 5 + 2 * q])
    on_b = pulled[beta]
    if ridge:
        on_b, explained[1] = on_b - scaling, explained[1] - b[:, 0] @ scaling
    of_s, of_u = cov[alpha, alpha] + ridge * np.eye(q), cov[beta, beta] + ridge * np.eye(p)
    errors = [on_y, shrink * solve(of_s, on_a), shrink * solve(of_u, on_b), shrink * on_from_s]
    sizes = [quadratic_form(of_s, a), quadratic_form(of_u, b)]
    return PerRow(terms), _Forms(
        free=np.hstack([np.vstack([free, [0.0]]), np.vstack(errors)]),
        explained=np.column_stack([sizes, explained]),
        leak=shrink * np.vstack([leak[0], solve(cov[alpha, alpha], leak[1:])]),
    )


def _pieces(
    basis: Basis, at: Indices, free: Array, r: float, kappa: float, on_kappa: Array, cov: Array
) -> Pieces | None:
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
    spreads = multiples * rest(variances(slopes[:, 1:], cov), slope)
    of_alpha = free[-1] + basis.centre[basis.sensitive] @ slopes[: basis.q]
    intercepts = free[0] - np.outer(multiples[:, 0], of_alpha)
    slope = intercepts[:, 1:] @ direction
    values = np.column_stack([intercepts[:, 0] + d * slope, values])
    spreads = np.column_stack([rest(variances(intercepts[:, 1:], cov), slope), spreads])
    return through_knots(at, d, values, spreads)
