"""Statistical parity: the share of the model that the sensitive attributes account for."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from pyfairml.core.errors import Note, listing
from pyfairml.core.linalg import quadratic_form, regression, share
from pyfairml.core.types import Array
from pyfairml.engines.basis import is_indicator
from pyfairml.engines.problem import Point, for_each_output
from pyfairml.fairness.base import Definition, Derivative, Surrogate, rank
from pyfairml.fairness.influence import variance_share_influence
from pyfairml.fairness.value import Fairness
from pyfairml.families.base import Family
from pyfairml.responses import Binary
from pyfairml.rows.block import Block, constant
from pyfairml.rows.products import leading
from pyfairml.rows.rows import PerRow, Rows


class VarianceParity(Definition):
    """Var(Sα) / Var(η), summed over classes.

    On other rows U is no longer uncorrelated with S, so the value there is the R² of η on [1, S],
    which is the same number on the training rows. The plain ratio is kept as ``plug_in``.
    """

    name = "sp-variance"
    description = (
        "the share of the variation in the model's score that comes from the sensitive attributes "
        "(statistical parity)"
    )
    vanishes = is_parity = True

    def ratio(self, theta: Array) -> Array:
        """Var(Sα) / Var(η)."""
        return share(self._variance(theta, self.basis.alpha), self._variance(theta, slice(None)))

    def r_squared(self, theta: Array) -> float:
        """The R² of η on [1, S]."""
        alpha, cov = self.basis.alpha, self.space.cov
        cross = cov[alpha] @ theta
        explained = np.sum(cross * regression(cov[alpha, alpha], cross))
        return float(share(explained, quadratic_form(cov, theta)))

    def _variance(self, theta: Array, part: slice) -> Array:
        return quadratic_form(self.space.cov[part, part], theta[..., part, :])

    def near(self, point: Point) -> Surrogate:
        return self.ratio

    def derivative(self, point: Point) -> Derivative:
        theta, alpha, cov = point.theta, self.basis.alpha, self.space.cov
        gradient = -self.ratio(theta) * (cov @ theta)
        gradient[alpha] += cov[alpha, alpha] @ theta[alpha]
        gradient *= share(2.0, quadratic_form(cov, theta))
        metric = for_each_output(cov[alpha, alpha], theta.shape[1])
        return Derivative(gradient, self.ratio, metric=(metric, 0.0))

    def influence(self, theta: Array, rows: Rows) -> PerRow:
        """That of the R² of η on [1, S], which takes in the first stage's error."""
        return variance_share_influence(self.space, rows, theta)

    def measure(self, theta: Array) -> Fairness:
        # Only where η estimates y, or −log time, is that variance a yardstick for it.
        if self.space.family.variance_form:
            total = float(np.trace(self.space.outcome_cov))
        else:
            total = float(self._variance(theta, slice(None)))
        components = {
            "r_squared_S": float(share(self._variance(theta, self.basis.alpha), total)),
            "r_squared_U": float(share(self._variance(theta, self.basis.beta), total)),
        }
        value = float(self.ratio(theta))
        if not self.held_out:
            return Fairness(value, self.name, components)
        value, components["plug_in"] = self.r_squared(theta), value
        whole = float(self._variance(theta, slice(None)))
        q = rank(self.space.cov[self.basis.alpha, self.basis.alpha])
        net = value * whole - q * self.chance((1 - value) * whole, q)
        return Fairness(value, self.name, components, ratios=({"": (net, whole)},))


class KomiyamaVariance(VarianceParity):
    """Komiyama's statistical parity for Gaussian and Cox models."""

    name = "sp-komiyama"

    @classmethod
    def form(cls, family: Family) -> type[Definition]:
        return cls if family.variance_form else KomiyamaDeviance


class KomiyamaDeviance(Definition):
    """(D_0b − D_ab) / (D_00 − D_ab): deviances with α, or α and β, set to 0 and nothing refitted.

    The intercept that is kept is the one at S = 0, so the value depends on the origin of S.
    """

    name = "sp-komiyama"
    description = (
        "the share of the model's gain in fit, measured by deviance, that would be lost if the "
        "sensitive attributes' coefficients were set to zero (statistical parity)"
    )
    vanishes = is_parity = True
    squared, of_gains = False, True
    _latest: tuple[Array, Fairness] | None = None  # which saves the errors a pass
    _near: tuple[Array, Callable[[Array], Array]] | None = None

    @cached_property
    def only_intercept(self) -> Array:
        """The combination of the rows of θ that is the intercept at S = 0."""
        basis = self.basis
        origin = -basis.centre[basis.sensitive] / basis.scale[: basis.q]
        return np.concatenate([[1.0], origin, np.zeros(len(basis.predictors))])

    def reduced(self, theta: Array) -> tuple[Array, Array]:
        """θ with α set to zero, and θ with α and β set to zero."""
        neither = np.zeros_like(theta)
        neither[..., 0, :] = self.only_intercept @ theta
        without_alpha = neither.copy()
        without_alpha[..., self.basis.beta, :] = theta[..., self.basis.beta, :]
        return without_alpha, neither

    def _reduced_scores(self, theta: Array) -> Callable[[Block, Any], tuple[Array, Array]]:
        """What gives η − Sα and a, which are those two, from a block's η. All have any offset."""
        q, level = self.space.rows.layout.q, constant(self.only_intercept @ theta)
        alpha, zero = np.nan_to_num(self.basis.params(theta)[1 : 1 + q]), np.zeros(q)
        return lambda b, eta: (
            eta - leading(b.columns, q).dot(alpha, zero),
            b.with_offset(level(b)),
        )

    def measure(self, theta: Array) -> Fairness:
        if self._latest and np.array_equal(self._latest[0], theta):
            return self._latest[1]
        family: Any = self.space.family
        both, others = self.basis.linear(theta), self._reduced_scores(theta)
        # So near the latest expansion its gains are exact, and only D_a0 needs the rows.
        gap = np.sum((theta - self._near[0]) ** 2) if self._near else np.inf
        known = 2 * self._near[1](theta) if self._near and gap < 1e-9 else np.zeros(2)
        is_near = bool(gap < 1e-10 * known[1])

        def gains(block: Block) -> Array:
            (less, eta_0), deviance = others(block, 0.0), partial(family.row_deviance, block.y)
            d_00, d_a0 = d_ab, d_0b = deviance(eta_0), deviance(eta_0 - less)
            if not is_near:
                eta = block.with_offset(both(block))
                d_ab, d_0b = deviance(eta), deviance(eta + less)
            return np.array([d_00 - d_a0, d_0b - d_ab, d_00 - d_ab]) @ block.weights

        with np.errstate(over="ignore", invalid="ignore"):
            of_s, *rest = self.space.rows.sum(gains) / self.space.rows.layout.nobs
            part, whole = map(float, known if is_near else rest)
        has_alpha = whole != 0 and theta[self.basis.alpha].any()
        value, of_s = (part / whole, float(of_s) / whole) if has_alpha else (0.0, 0.0)
        components = {"r_squared_S": of_s, "r_squared_U": 1 - value if whole else 0.0}
        if self.held_out:
            components["r_squared_eta"] = VarianceParity(self.space).r_squared(theta)
        ratios = ({"": (value * whole, whole)},)
        found = Fairness(value, self.name, components, notes=self._origin_notes(), ratios=ratios)
        self._latest = theta, found
        return found

    def near(self, point: Point) -> Surrogate:
        return self._expand(point)[0]

    def derivative(self, point: Point) -> Derivative:
        surrogate, excess, (of_both, of_u, of_neither) = self._expand(point)
        value, alpha, beta = float(surrogate(point.theta)), self.basis.alpha, self.basis.beta
        gradient = np.outer(self.only_intercept, of_u[0] - value * of_neither[0])
        gradient[beta] += of_u[beta]
        gradient -= (1 - value) * of_both
        # With η fixed, the model without α is η − Sα, and the one with neither is a.
        moved = -value * np.outer(self.only_intercept, of_neither[0])
        moved[alpha] += np.outer(self.only_intercept[alpha], of_u[0]) - of_u[alpha]
        # Where the loss has the slope −λ_r α, removing Sα raises it by λ_r ‖α‖² and a curvature.
        removal = np.zeros((len(gradient), self.basis.q))
        removal[0], removal[alpha] = -self.only_intercept[alpha], np.eye(self.basis.q)
        removal = for_each_output(removal, gradient.shape[1])
        unit = share(1.0, excess[2])
        metric = removal.T @ point.hessian @ removal, 2.0
        return Derivative(gradient * unit, surrogate, moved * unit, metric=metric)

    def influence(self, theta: Array, rows: Rows) -> PerRow:
        """From each row's D_0b − D_ab and D_00 − D_ab, and their linear parts."""
        family: Any = self.space.family
        both, others = self.basis.linear(theta), self._reduced_scores(theta)
        part, whole = self.measure(theta).ratios[0][""]
        weights = np.eye(4) / (whole or np.inf)
        weights[1, 0] = -part * weights[1, 1] ** 2

        def of_block(block: Block) -> Array:
            full, values = block.with_offset(both(block)), np.empty((4, len(block)))
            with np.errstate(over="ignore", invalid="ignore"):
                own = family.row_deviance(block.y, full)
                for j, eta in enumerate(others(block, full)):
                    deviance, slope, _ = family.terms(block.y, eta)
                    values[j] = deviance - own
                    values[2 + j] = 2 * np.einsum("ik,ik->i", slope, eta - full)
                return (weights.T @ values).T

        return PerRow(of_block)

    def beside(self, theta: Array) -> Callable[[Block, Array], tuple[Array, Array, Array]]:
        """What gives a block's half deviances under the reduced models, and their gradients."""
        family: Any = self.space.family
        others, centre = self._reduced_scores(theta), self.basis.centre
        is_binary = isinstance(self.space.rows.layout.response, Binary)

        def of_block(block: Block, eta: Array) -> tuple[Array, Array, Array]:
            (eta_u, eta_0), y, weights = others(block, eta), block.y, block.weights
            d_0b, slope, _ = family.terms(y, eta_u)
            loss, sums = weights @ d_0b, block.columns.sums(slope * weights[:, None], centre)
            if is_binary and block.offset is None:  # with a constant η, two rows stand for all
                weights, y = np.append(weights @ (1 - y), weights @ y), np.array([[0.0], [1.0]])
                eta_0 = eta_0[[0, 0]]
            d_00, slope, _ = family.terms(y, eta_0)
            return np.array([loss, weights @ d_00]) / 2, sums, weights @ slope

        return of_block

    def _expand(self, point: Point) -> tuple[Surrogate, Array, Array]:
        """A surrogate, and the loss over the point's and the gradient of each of the three models.

        The surrogate has each one's own value and gradient, with the point's Hessian for all.
        """
        rows, nobs = self.space.rows, self.space.rows.layout.nobs
        linear, own = self.basis.linear(point.theta), self.beside(point.theta)
        with np.errstate(over="ignore", invalid="ignore"):
            at, totals = point.beside or (point.theta, None)
            totals = totals or rows.sum(lambda block: own(block, block.with_offset(linear(block))))
            (losses, sums, slope), anchors = totals, np.stack([point.theta, *self.reduced(at)])
            gradients = np.stack([point.gradient, self.basis.pull(sums) / nobs, 0 * at])
            gradients[2, 0] = slope / nobs
            excess = np.append(0.0, losses / nobs - point.loss)

        def gains(theta: Array) -> Array:
            """(D_0b − D_ab) / 2n and (D_00 − D_ab) / 2n, along a first axis."""
            steps = np.stack([theta, *self.reduced(theta)], axis=-3) - anchors
            steps = steps.reshape(*steps.shape[:-2], -1)
            slopes = gradients.reshape(3, -1) + steps @ point.hessian / 2
            loss = np.moveaxis(excess + (steps * slopes).sum(axis=-1), -1, 0)
            return loss[1:] - loss[0]

        def surrogate(theta: Array) -> Array:
            with np.errstate(over="ignore", invalid="ignore"):
                return share(*gains(theta))

        self._near = at, gains
        return surrogate, excess, gradients

    def _origin_notes(self) -> tuple[Note, ...]:
        distant = self.basis.sensitive[np.abs(self.only_intercept[self.basis.alpha]) > 2]
        if self.held_out or len(distant) == 0:
            return ()
        # An indicator's zero is its baseline level, which is no arbitrary origin.
        numeric = distant[~is_indicator(self.space.moments)[distant]]
        if len(numeric) == 0:
            return ()
        names = listing(self.space.rows.layout.sensitive[j] for j in numeric)
        text = (
            f"The mean of {names} is over 2 sd from 0. In this family sp-komiyama compares the "
            "model with one at S = 0, so the fit depends on the origin of S (age or year of "
            "birth, say)."
        )
        return (Note(text, warn=False, advice="definition='sp-variance' does not."),)
