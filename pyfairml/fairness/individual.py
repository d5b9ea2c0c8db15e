"""Individual fairness (Berk et al. 2017), without an n × n matrix."""

from dataclasses import replace

import numpy as np

from pyfairml.core.errors import Note
from pyfairml.core.linalg import quadratic_form, share
from pyfairml.core.types import Array
from pyfairml.data.block import Block
from pyfairml.data.columns import Columns
from pyfairml.engines.problem import Point
from pyfairml.fairness.base import Context, Definition, Surrogate
from pyfairml.fairness.pairs import pair_sums
from pyfairml.fairness.value import Fairness

_VACUOUS = Note(
    "No two rows count as having different responses (for Cox, that takes an event and a censored "
    "row), so if-berk is 0 and its bound is vacuous. Choose another definition."
)


class IndividualFairness(Definition):
    """f(α) / f(α₀), with f(α) = Σ_ij w_i w_j d(y_i, y_j)(s_i α − s_j α)² = αᵀMα.

    α₀ belongs to the unpenalised fit to the training rows.
    """

    name = "if-berk"
    vanishes = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        at, rows = self.basis.sensitive, self.space.rows
        centre, scale = self.space.moments.mean[at], self.basis.scale[: self.basis.q]

        def narrow(block: Block) -> Block:
            values = np.ones((len(block), 1 + len(at)), order="F")
            values[:, 1:] = block.columns.array(at, centre) / scale
            return replace(block, columns=Columns(values, np.zeros(1 + len(at))))

        narrowed = rows.map(narrow).cached()
        ordered, sums, carried = pair_sums(narrowed, self.space.family, lambda b: b.columns.dense)

        def of_block(block: Block, before: Array) -> Array:
            s, found = block.columns.dense[:, 1:], sums(block, before)
            return (s * block.weights[:, None]).T @ (s * found[:, :1] - found[:, 1:])

        half = ordered.sum(of_block, carried) / rows.layout.nobs**2
        #: M / n², for the standardised S.
        self.matrix = half + half.T
        reference, self.notes = context.reference()
        self.unconstrained = float(quadratic_form(self.matrix, reference))
        if not self.matrix.any():
            self.notes = (_VACUOUS,)

    def ratio(self, theta: Array) -> Array:
        """f(α) / f(α₀)."""
        alpha = theta[..., self.basis.alpha, :]
        return share(quadratic_form(self.matrix, alpha), self.unconstrained)

    def near(self, point: Point) -> Surrogate:
        return self.ratio

    def measure(self, theta: Array) -> Fairness:
        components = {
            "penalty": float(quadratic_form(self.matrix, theta[self.basis.alpha])),
            "unconstrained_penalty": self.unconstrained,
        }
        return Fairness(float(self.ratio(theta)), self.name, components, notes=self.notes)
