"""Individual fairness (Berk et al. 2017), without an n × n matrix."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pyfairml.core.errors import InputError, Note
from pyfairml.core.linalg import quadratic_form, share
from pyfairml.core.types import Array
from pyfairml.engines.basis import Space
from pyfairml.engines.problem import Point
from pyfairml.fairness.base import Definition, Derivative, Surrogate
from pyfairml.fairness.influence import centred_sensitive
from pyfairml.fairness.value import Fairness
from pyfairml.families.base import Family
from pyfairml.rows.block import Block, Columns
from pyfairml.rows.rows import PerRow, Rows

_VACUOUS = Note(
    "No two rows count as having different responses (for Cox, that takes an event and a censored "
    "row), so if-berk is 0 and its bound is vacuous. Choose another definition."
)


class IndividualFairness(Definition):
    """f(α) / f(α₀), with f(α) = Σ_ij w_i w_j d(y_i, y_j)(s_i α − s_j α)² = αᵀMα.

    α₀ belongs to the unpenalised fit to the training rows.
    """

    name = "if-berk"
    description = (
        "how far the sensitive attributes move the scores of pairs of individuals apart, with each "
        "pair weighted by the difference in their outcomes, as a share of that in the model with "
        "no bound (individual fairness)"
    )
    vanishes = pairwise = has_reference = True

    def __init__(self, space: Space, reference: Array, held_out: bool = False) -> None:
        super().__init__(space, reference, held_out)
        at, rows = self.basis.sensitive, self.space.rows
        if getattr(rows.layout.response, "has_persons", False):
            raise InputError(
                "if-berk compares pairs of rows, which has no meaning when a person has several. "
                "Choose another definition, such as 'sp-variance'."
            )
        centre, scale = self.space.moments.mean[at], self.basis.scale[: self.basis.q]

        def narrow(block: Block) -> Block:
            values = np.ones((len(block), 1 + len(at)), order="F")
            values[:, 1:] = block.columns.array(at, centre) / scale
            return replace(block, columns=Columns(values, np.zeros(1 + len(at))))

        if rows.in_memory:
            ordered = by_position(rows.map(narrow).cached(), self.space.family)
        else:  # partitions are sorted once, whole, for the fit and for its errors
            ordered = by_position(rows, self.space.family).map(narrow).cached()
        sums = pair_sums(ordered, self.space.family, lambda block: block.columns.dense)

        def of_block(block: Block, before: Array) -> Array:
            s, found = block.columns.dense[:, 1:], sums.function(block, before)
            return (s * block.weights[:, None]).T @ (s * found[:, :1] - found[:, 1:])

        half = ordered.sum(of_block, *sums.carried) / rows.layout.nobs**2
        #: M / n², for the standardised S.
        self.matrix = half + half.T
        self.unconstrained = float(quadratic_form(self.matrix, self.reference))
        self.notes = () if self.matrix.any() else (_VACUOUS,)

    def ratio(self, theta: Array) -> Array:
        """f(α) / f(α₀)."""
        alpha = theta[..., self.basis.alpha, :]
        return share(quadratic_form(self.matrix, alpha), self.unconstrained)

    def near(self, point: Point) -> Surrogate:
        return self.ratio

    def derivative(self, point: Point) -> Derivative:
        slope = self.matrix * share(2.0, self.unconstrained)
        gradient = np.zeros_like(point.theta)
        gradient[self.basis.alpha] = slope @ point.theta[self.basis.alpha]
        by_reference = -self.ratio(point.theta) * slope @ self.reference
        return Derivative(gradient, self.ratio, gradient, by_reference)

    def influence(self, theta: Array, rows: Rows) -> PerRow:
        """Twice the mean over j of a row's terms in f(α) − value · f(α₀), as in any U-statistic."""
        sensitive = centred_sensitive(self.space)
        both = np.hstack([theta[self.basis.alpha], self.reference])
        signs = np.repeat([1.0, -float(self.ratio(theta))], theta.shape[1])
        signs *= share(2.0, self.unconstrained * rows.layout.nobs)

        def values(block: Block) -> Array:
            parts = sensitive(block) @ both
            return np.column_stack([parts**2 @ signs, np.ones(len(block)), parts])

        def combine(block: Block, own: Array, sums: Array) -> Array:
            cross = (own[:, 2:] * sums[:, 2:]) @ signs
            return (own[:, 0] * sums[:, 1] + sums[:, 0] - 2 * cross)[:, None]

        return PerRow.join(combine, PerRow(values), pair_sums(rows, self.space.family, values))

    def measure(self, theta: Array) -> Fairness:
        penalty = float(quadratic_form(self.matrix, theta[self.basis.alpha]))
        components = {"penalty": penalty, "unconstrained_penalty": self.unconstrained}
        value, ratios = float(self.ratio(theta)), ({"": (penalty, self.unconstrained)},)
        return Fairness(value, self.name, components, notes=self.notes, ratios=ratios)


def by_position(rows: Rows, family: Family) -> Rows:
    """The rows by falling position of the response, where the distance depends on one."""

    def key(block: Block) -> Array:
        position = family.distance(block)[0]
        return np.zeros(0) if position is None else -position

    if rows.layout.response.classes:
        return rows
    return rows.sorted_by(key, split_ties=True, name=family.name)


def pair_sums(rows: Rows, family: Family, values: Callable[[Block], Array]) -> PerRow:
    """Σ_j w_j d(y_i, y_j) v_j for every row i, (n, m).

    With rows in rising order of t, Σ_j w_j |t_i − t_j| v_j = t_i (2P_i − P) − (2Q_i − Q), where P_i
    and Q_i are the running sums of w v and w t v, and P and Q their totals. Where the distance also
    takes different groups, such sums are kept for each group.

    Args:
        rows: The sample, by falling position; t is minus the position.
        family: Defines the distance d.
        values: Gives v for a block, (n, m).
    """

    def middle(block: Block) -> float:
        position = family.distance(block)[0]
        return 0.0 if position is None else position[len(position) // 2]

    origin = float(np.median(list(rows.each(middle))))

    def totals(block: Block) -> Array:
        position, groups = family.distance(block)
        members = block.weights[:, None] * (1.0 if groups is None else groups)
        t = 0.0 if position is None else origin - position[:, None]
        v = values(block)
        return np.stack([members.T @ v, (members * t).T @ v])

    total = rows.sum(totals)

    def sums(block: Block, before: Array) -> Array:
        position, groups = family.distance(block)
        others = np.ones((len(block), 1)) if groups is None else 1 - groups
        if position is None:
            return others @ total[0]
        t, v = origin - position[:, None], values(block)
        result = np.zeros(v.shape)
        for group in range(others.shape[1]):
            members = block.weights if groups is None else block.weights * groups[:, group]
            weighted = v * members[:, None]
            plain = 2 * (before[0, group] + np.cumsum(weighted, axis=0)) - total[0, group]
            moment = 2 * (before[1, group] + np.cumsum(weighted * t, axis=0)) - total[1, group]
            result += others[:, [group]] * (t * plain - moment)
        return result

    return PerRow(sums, (rows.scan(totals),))
