"""The influence of each row on a zlm or zlrm fit, and on its unfairness.

With the active constraints A and their multipliers ν, the fit solves

    mean([1, x](μ − y)) + cov(X, S_A) ν = 0,   cov(S_j, η) = ±c for j in A,

and, if c was found from r, |cor(S_k, η)| = r for the column k that is the most correlated.
"""

from functools import lru_cache, partial

import numpy as np
from scipy.special import ndtri

from pyfairml.core.errors import Note
from pyfairml.core.linalg import share, varying
from pyfairml.core.types import Array, Indices
from pyfairml.engines.problem import Problem
from pyfairml.fairness.noise import Noise
from pyfairml.inference.influence import Influence
from pyfairml.models.constrained_terms import Scores
from pyfairml.models.zafar.kink import Errors, Local, kink_pieces
from pyfairml.models.zafar.programme import Constraints
from pyfairml.rows.block import Block
from pyfairml.rows.columns import Columns
from pyfairml.rows.linear import Linear
from pyfairml.rows.moments import Moments
from pyfairml.rows.per_row import PerRow
from pyfairml.rows.rows import Rows

_LEVELS = (np.arange(10_000) + 0.5) / 10_000


def zafar_influence(
    problem: Problem,
    constraints: Constraints,
    constrained: Indices,
    theta: Array,
    c: float,
    r: float | None,
    active: bool,
) -> Influence:
    """The influence of the training rows on the fit θ at the limit c, which r gave, if not None."""
    basis, space, family, q = problem.basis, problem.space, problem.family, len(constrained)
    rows, linear = problem.rows, basis.linear(theta)
    centre, sd = basis.centre[constrained], np.sqrt(space.moments.variance[constrained])
    scores = Scores.of(basis, space.moments.variance, 2 + 2 * q)
    pulled, further = scores.matrices()
    pulled[0] = further[0]
    errors = Errors(
        constraints.axes.T @ pulled, further[1 : 1 + q], further[1 + q : -1], further[-1]
    )
    local = Local.at(problem, constraints, errors, theta)
    binding = local.binding(c) if active else local.regime(np.zeros(0, np.intp), np.zeros(0))
    constant = active and not theta[1:].any()
    multipliers = np.zeros((q, 1))
    multipliers[binding.active, 0] = binding.signs * binding.multipliers_at(c)[:, 0]

    def terms(block: Block) -> Columns:
        s, eta = block.columns.array(constrained, centre) / sd, linear(block)
        error, spread = family.inverse_link(eta) - block.y, eta - theta[0]
        others = np.hstack([error, s * spread, s**2, spread**2])
        return scores.terms(block, error + s @ multipliers, others)

    at = np.append(0, np.arange(1 + rows.layout.q, 1 + len(rows.layout.names)))

    def raw_of(z: Array) -> Array:
        return basis.linear(constraints.axes @ z).coefs

    def params_of(raw: Array) -> Array:
        return Linear(basis.centre, raw).uncentred()[at]

    found = r is not None and active and c > 0
    moved = (local.meeting(binding, c, r) if found and r else binding.z_at(c))[:, 1:]
    notes: list[Note] = []
    if constant:
        moved = np.zeros_like(moved)
        moved[0] = -further[0] / problem.null.curvature
        notes.append(Note("A coefficient that the bound fixes at 0 has no standard error.", False))
    elif active and _is_weak(constraints.loadings[binding.active], len(theta) - 1, rows):
        notes.append(Note(_WEAK))
    raw, kept = raw_of(moved), np.flatnonzero(np.isin(at, np.append(0, 1 + basis.predictors)))
    follow = np.eye(len(raw))[:, at[kept]]
    follow[0] = 0
    smooth = constant or r == 1 or (active and c == 0) or not theta[1:].any()
    to_params = params_of(raw_of(np.eye(len(theta))))[kept]
    return Influence(
        rows=rows,
        terms=PerRow(terms),
        params=params_of(raw),
        raw=raw,
        n_parameters=1 if constant else len(theta),
        kink=None if smooth else partial(kink_pieces, local, binding, c, r, kept, to_params),
        follow=np.vstack([params_of(follow), follow]),
        notes=tuple(notes),
    )


_WEAK = (
    "The predictors are so weakly related to a sensitive column whose constraint binds that the "
    "link may be noise. The coefficients then depend on that noise, and their intervals can be "
    "too narrow."
)


def _is_weak(loadings: Array, p: int, rows: Rows) -> bool:
    """Whether the least canonical correlation with X is one that chance could give."""
    if len(loadings) == 0:
        return False
    least, df = np.linalg.svd(loadings, compute_uv=False)[-1], p - len(loadings) + 1
    return bool(rows.layout.nobs * least**2 < df + 3 * np.sqrt(2 * df) + 3)


def zafar_noise(rows: Rows, linear: Linear, found: Moments, correlation: bool) -> Noise:
    """The influence of each row on every column's covariance or correlation with a fixed η.

    ``found`` holds the moments of [S, η].
    """
    layout, q, mean = rows.layout, rows.layout.q, found.mean
    sd = np.sqrt(found.variance) * varying(found.variance, mean)
    inverse = share(np.ones(q + 1), sd[: q + 1])
    cor = found.cov[:q, q] * inverse[:q] * inverse[q]
    unit = np.ones(q) if correlation else share(sd[:q] * sd[q], 1 - 1 / layout.repeats)

    def terms(block: Block) -> Array:
        s = block.columns.array(slice(q), mean[:q]) * inverse[:q]
        eta = (linear(block) - mean[q]) * inverse[q]
        return unit * (s * eta - cor / 2 * (s**2 + eta**2) if correlation else s * eta)

    values = cor * unit
    largest, draws = float(np.abs(values).max()), partial(_largest, values)
    return Noise(rows, largest, PerRow(terms), squared=False, draws=draws)


def _largest(values: Array, cov: Array, held_out: bool) -> Array:
    """Numbers whose quantiles are confidence limits for the largest absolute value."""
    sd = np.sqrt(np.maximum(np.diag(cov), 0.0))
    # On new rows, an upper limit need only hold for the truly largest; a lower one, for all.
    columns = max(int(np.count_nonzero(sd)), 1) if held_out else 1
    z = ndtri(np.where(_LEVELS < 0.5, _LEVELS / columns, _LEVELS))
    limits = np.maximum((np.abs(values)[:, None] + np.outer(sd, z)).max(axis=0), 0.0)
    if not held_out:
        # Fitting pinned the values on these rows, so the population's scatter around them, and any
        # may come out on top. One that X cannot move does not, so lower limits do not count on it.
        sizes, axes = np.linalg.eigh(share(cov, np.outer(sd, sd)))
        root = (axes * np.sqrt(np.maximum(sizes, 0.0))) @ axes.T
        draws = np.abs(values[:, None] + sd[:, None] * (root @ _normals(len(values)))).max(axis=0)
        limits[len(z) // 2 :] = np.sort(draws)[len(z) // 2 :]
    return limits


@lru_cache(maxsize=1)
def _normals(q: int) -> Array:
    """A seeded Latin hypercube of standard normals, (q, draws)."""
    return np.random.default_rng(0).permuted(np.tile(ndtri(_LEVELS), (q, 1)), axis=1)
