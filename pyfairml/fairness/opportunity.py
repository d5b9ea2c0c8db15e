"""Equality of opportunity: how much S explains of the prediction, beside the true response."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from pyfairml.core.errors import Note
from pyfairml.core.linalg import quadratic_form, regression, share
from pyfairml.core.types import Array
from pyfairml.data.block import Block
from pyfairml.data.columns import Columns
from pyfairml.data.moments import Moments, moments
from pyfairml.data.rows import Rows
from pyfairml.engines.basis import Basis, standardise
from pyfairml.engines.newton import Newton
from pyfairml.engines.problem import Problem
from pyfairml.engines.space import Space
from pyfairml.fairness.base import Context, Definition
from pyfairml.fairness.value import Fairness

_VACUOUS = Note(
    "Every row gets the same predicted class, so eo-komiyama is 0 and its bound is vacuous. "
    "definition='eo-conditional' measures the scores instead of the classes."
)


def _sequential(name: str, by_s: float, by_both: float, total: float) -> Fairness:
    """The result, from what S explains alone, what S and y explain, and the total."""
    components = {
        "r_squared_S": float(share(by_s, total)),
        "r_squared_y": float(share(by_both - by_s, total)),
    }
    return Fairness(float(share(by_s, by_both)), name, components)


class _LeastSquares(Definition):
    """A definition built on the least-squares regression of η on [1, S, y*]."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        alpha, space = self.basis.alpha, self.space
        #: The covariance of [S̃, y*], and theirs with [1, S̃, Ũ].
        self.joint = np.block(
            [
                [space.cov[alpha, alpha], space.cross[alpha]],
                [space.cross[alpha].T, space.outcome_cov],
            ]
        )
        self.cross = np.vstack([space.cov[alpha], space.cross.T])
        #: Maps θ to the slopes of that regression.
        self.slopes = regression(self.joint, self.cross)


class KomiyamaSquares(_LeastSquares):
    """The share of the explained sum of squares of η that S takes when it enters before y."""

    name = "eo-komiyama"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        q = self.basis.q
        self.slopes_alone = regression(self.joint[:q, :q], self.cross[:q])

    def measure(self, theta: Array) -> Fairness:
        cross = self.cross @ theta
        by_s = np.sum(cross[: self.basis.q] * (self.slopes_alone @ theta))
        by_both = np.sum(cross * (self.slopes @ theta))
        return _sequential(self.name, by_s, by_both, float(quadratic_form(self.space.cov, theta)))


class ConditionalOpportunity(_LeastSquares):
    """Var(Sφ) / Var(yψ + Sφ), from the least-squares fit η = c + yψ + Sφ + ε."""

    name = "eo-conditional"
    zero_is_minimiser = True

    def measure(self, theta: Array) -> Fairness:
        q, slopes = self.basis.q, self.slopes @ theta
        of_s = quadratic_form(self.joint[:q, :q], slopes[:q])
        of_y = quadratic_form(self.joint[q:, q:], slopes[q:])
        total = quadratic_form(self.space.cov, theta)
        components = {
            "r_squared_S": float(share(of_s, total)),
            "r_squared_y": float(share(of_y, total)),
        }
        return Fairness(
            float(share(of_s, quadratic_form(self.joint, slopes))), self.name, components
        )


class KomiyamaDeviances(Definition):
    """The same share in deviances, from GLMs of the prediction on S, and on S and y.

    The prediction is the mean for a count. For classes it is the predicted class, which makes the
    value a step function of θ.
    """

    name = "eo-komiyama"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.smooth = self.space.family.response == "count"
        self._known: dict[bytes, Fairness] = {}

    def _auxiliary_rows(self, response: Callable[[Block], Array]) -> Rows:
        """Rows with [S, y] as their predictors, and another response."""
        layout = self.space.rows.layout

        def convert(block: Block) -> Block:
            columns = Columns.of(np.hstack([block.S, block.y]))
            return replace(block, y=response(block), columns=columns, q=0)

        names = layout.sensitive + layout.response
        return self.space.rows.map(convert, replace(layout, sensitive=(), predictors=names))

    @cached_property
    def _bases(self) -> tuple[Moments, Basis, Basis]:
        """The moments of [S, y], and the bases of the GLMs on S alone and on both."""
        rows = self._auxiliary_rows(lambda block: block.y)
        found = moments(rows, lambda block: block.y)
        both, _ = standardise(found, rows.layout)
        count = int(np.sum(both.predictors < self.space.rows.layout.q))
        alone = replace(
            both,
            predictors=both.predictors[:count],
            first_stage=both.first_stage[:, :count],
            scale=both.scale[:count],
        )
        return found, alone, both

    def _explained(self, rows: Rows) -> Fairness:
        found, *bases = self._bases
        problems = [Problem(Space(rows, self.space.family, basis, found)) for basis in bases]
        null = problems[0].start.loss
        by_s, by_both = (null - Newton().solve(p, 0.0, p.start).loss for p in problems)
        return _sequential(self.name, max(by_s, 0.0), by_both, null)

    def measure(self, theta: Array) -> Fairness:
        family, linear = self.space.family, self.basis.linear(theta)
        if self.smooth:
            rows = self._auxiliary_rows(lambda b: family.inverse_link(b.with_offset(linear(b))))
            return self._explained(rows.cached())
        # One indicator for each class; a binary response has only that of its second.
        labels = np.arange(theta.shape[1]) if theta.shape[1] > 1 else np.array([1])

        def classes(block: Block) -> Array:
            return (family.classify(block.with_offset(linear(block)))[:, None] == labels) * 1.0

        def totals(block: Block) -> tuple[Array, Array]:
            chosen = block.y * block.weights[:, None]
            return block.columns.sums(chosen, centre), block.weights @ (1 - block.y)

        rows, centre = self._auxiliary_rows(classes).cached(), self._bases[1].centre
        sums, others = rows.sum(totals)
        present = sums[0] > 0
        if not present.any() or not others.all():
            return replace(_sequential(self.name, 0.0, 0.0, 0.0), notes=(_VACUOUS,))
        # The GLMs depend on the classes through these sums alone, and a search revisits them.
        key = sums.tobytes()
        if key not in self._known:
            rows = rows.map(lambda block: replace(block, y=block.y[:, present]))
            self._known[key] = self._explained(rows.cached())
        return self._known[key]


def eo_komiyama(context: Context) -> Definition:
    """Komiyama's equality of opportunity, in the form that the family takes."""
    return (KomiyamaSquares if context.space.family.variance_form else KomiyamaDeviances)(context)
