"""The influence of each row on an nclm fit.

The fit is α = f(κ) a and β = h(κ) b, where a and b are the unconstrained coefficients and
κ = √(A(1 − r) / Br) compares the variances that they explain. The bound binds where κ > 1.
"""

from functools import partial

import numpy as np

from pyfairml.core.linalg import share
from pyfairml.core.types import Array
from pyfairml.engines.basis import Basis, Space
from pyfairml.engines.problem import Problem
from pyfairml.fairness.value import NO_UNFAIRNESS
from pyfairml.inference.estimator import Influence
from pyfairml.inference.uncertainty import KinkRegions, remaining_sd, variances
from pyfairml.models.influence import Equations, coefficient_errors
from pyfairml.rows.block import Block
from pyfairml.rows.rows import PerRow

# Displacements of κ, in standard errors, between which the coefficients are taken as linear.
_KNOTS = np.array([0.5, 1, 1.5, 2, 2.5, 3, 4, 6, 9, 14, 22, 40])
# Values of κ where f bends most. They are knots too if κ's error is so large as to step over them.
_BENDS = 1.05 ** np.arange(32)


def stretch(kappa: Array | float, r: float) -> tuple[Array, Array]:
    """f and h: with κ raised to at least 1, h = 1 + r(κ − 1) and f = h / κ."""
    kappa = np.maximum(kappa, 1.0)
    on_beta = 1 + r * (kappa - 1)
    return on_beta / kappa, on_beta


def nclm_influence(space: Space, theta: Array, free: Array, lambda_: float, r: float) -> Influence:
    """The influence of the training rows on the fit θ, whose unconstrained form is ``free``.

    But for a factor (n − 1) / n, that form is the ridge fit with the penalty λ / n on both blocks.
    """
    basis, layout, family = space.basis, space.rows.layout, space.family
    shrink, ridge = 1 - 1 / layout.repeats, lambda_ / layout.repeats
    blocks = np.zeros((len(theta), 2))
    blocks[basis.alpha, 0] = blocks[basis.beta, 1] = 1
    parts = blocks * free / shrink
    of_s, of_u = sizes = space.cross[:, 0] @ parts
    on_log, fitted = share(np.array([0.5, -0.5]), sizes), basis.linear(parts)

    def extra(block: Block) -> Array:
        """A row's effect on log κ at fixed coefficients, and its S̃a."""
        values = fitted(block)
        return np.column_stack([values**2 @ on_log, values[:, 0]])

    penalty = ridge * float(np.sqrt(space.outcome_cov[0, 0]))
    problem, solution = Problem(space, penalty), np.vstack([free[0], free[1:] / shrink])
    equations = Equations(problem, problem.at(solution), penalty, space.rows, PerRow(extra), 2)
    error = equations.error
    error[:, 0] = 0.0  # this penalty is not divided by sd(y)
    direct, mean_of_s = np.eye(3, error.shape[1])[1:]
    # Each row holds a value, then its slopes on the mean of ψ: for the mean of y, for the
    # unconstrained slopes, and for the mean of S̃a.
    slopes = np.vstack([error[0] + mean_of_s, shrink * error[1:], shrink * mean_of_s])
    forms = np.column_stack([np.append(free, 0.0), slopes])

    kappa, on_kappa = 0.0, 0 * direct
    fixed = r <= NO_UNFAIRNESS or (of_s > 0 and not theta[basis.alpha].any())
    if not fixed and r < 1 and of_s > 0 and of_u > 0:
        kappa = float(np.sqrt(of_s * (1 - r) / (of_u * r)))
        on_kappa = kappa * (direct + 2 * (blocks * space.cross @ on_log) @ error)
        if ridge:
            on_kappa[-len(basis.scale) :] += kappa * ridge * parts[1:] ** 2 @ on_log
    on_alpha, on_beta = (0.0, 1.0 * theta[basis.beta].any()) if fixed else stretch(kappa, r)
    held = slopes[:-1] * (blocks @ [on_alpha, on_beta])[:, None]
    held[0] = slopes[0] - on_alpha * slopes[-1]
    moved = (
        held + np.outer(blocks * free @ [(r - 1) / kappa**2, r], on_kappa) if kappa > 1 else held
    )
    params, raw = coefficient_errors(basis, family, moved, on_beta * shrink * equations.shift)
    follow = np.diag(np.append(0.0, basis.scale))
    return Influence(
        rows=space.rows,
        terms=equations.terms,
        params=params,
        raw=raw,
        n_parameters=len(theta) - (basis.q if fixed else 0),
        null=coefficient_errors(basis, family, held)[0][1 : 1 + layout.q] if kappa > 1 else None,
        kink=partial(_regions, basis, forms, r, kappa, on_kappa) if kappa else None,
        follow=np.vstack(coefficient_errors(basis, family, follow)),
    )


def _regions(
    basis: Basis, free: Array, r: float, kappa: float, on_kappa: Array, cov: Array
) -> KinkRegions | None:
    """The target as κ moves through its sampling distribution, and the rest of the noise."""
    error = float(np.sqrt(variances(on_kappa[None], cov)[0]))
    if not error > 0 or kappa + _KNOTS[-1] * error < 1:
        return None
    bends = _BENDS if error > kappa / 3 else 1.0
    d = np.r_[-_KNOTS, 0, _KNOTS, (bends - kappa) / error]
    d = np.unique(np.clip(d, -_KNOTS[-1], _KNOTS[-1]))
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
    return KinkRegions.through(np.append(0, 1 + basis.kept), d, values, spreads)
