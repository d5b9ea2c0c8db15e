"""What ``facil`` and ``gaussian_eo`` share: from one solved trade-off to the fit at any bound."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyfairml.core.errors import Note
from pyfairml.core.linalg import share
from pyfairml.core.types import ResponseKind
from pyfairml.fairness.noise import Noise
from pyfairml.fairness.value import Fairness
from pyfairml.inference.estimator import Estimator, Fit
from pyfairml.inference.influence import Influence
from pyfairml.models.facil import saved
from pyfairml.models.facil.features import Scaling
from pyfairml.models.facil.fit import KernelFit, LinearKernelFit, linear_parts
from pyfairml.models.facil.influence import fit_influence, share_noise
from pyfairml.models.facil.tradeoff import NOISE
from pyfairml.rows.block import Layout
from pyfairml.rows.rows import Rows


@dataclass(frozen=True, kw_only=True)
class Penalised(Estimator):
    """Least squares with a penalty on dependence, whose weight is ``mu`` or follows from ``r``."""

    instead_of_r = ("mu",)

    mu: float | None = None

    @property
    def response(self) -> ResponseKind:
        return "any"

    @abstractmethod
    def unconstrained(self, rows: Rows) -> KernelFit:
        """The fit at μ = 0, which holds the whole trade-off."""

    def components(self, base: KernelFit, mu: float) -> dict[str, float]:
        """The named figures of the fit at μ, on the training rows."""
        tradeoff = base.tradeoff
        return {"penalty": tradeoff.dependence(mu), "unconstrained": tradeoff.dependence(0.0)}

    def fit(self, rows: Rows, start: Fit | None = None) -> KernelFit:
        return self.constrain(self.unconstrained(rows))

    def path(self, rows: Rows, grid: Sequence[float]) -> Iterator[KernelFit]:
        base = self.unconstrained(rows)
        return (self.at(r).constrain(base) for r in grid)

    def rebound(self, fit: Fit, rows: Rows) -> KernelFit:
        assert isinstance(fit, KernelFit)
        return self.constrain(fit)

    def constrain(self, base: KernelFit) -> KernelFit:
        """Move from any fit of the same trade-off to the one that these settings ask for."""
        tradeoff = base.tradeoff
        mu = tradeoff.mu_for(self.r) if self.r is not None else self.mu or 0.0
        value = float(share(tradeoff.dependence(mu), tradeoff.dependence(0.0)))
        fairness = replace(
            base.fairness,
            value=value,
            components=self.components(base, mu),
            bound=self.r,
            active=bool(mu > 0 and len(tradeoff.strength)),
        )
        at_limit = self._limit_notes(base)
        notes = tuple(note for note in base.notes if note not in at_limit)
        notes += at_limit if mu == np.inf else ()
        solution, settings = tradeoff.solution(mu, base.nobs), {**base.settings, "mu": mu}
        fit = replace(
            base, mu=mu, solution=solution, settings=settings, fairness=fairness, notes=notes
        )
        if not isinstance(fit, LinearKernelFit):
            return fit
        width = len(fit.linear.centre)
        shown = range(0 if fit.needs_sensitive else fit.q, width)
        return replace(fit, **linear_parts(fit.scaling, tradeoff.mean, tradeoff.coefs(mu), shown))

    def _limit_notes(self, base: KernelFit) -> tuple[Note, ...]:
        count = len(base.tradeoff.strength)
        if count and base.tradeoff.is_constant(np.inf):
            text = (
                "With no dependence allowed, the model is a constant: the sensitive attributes set "
                f"as many conditions as it has free directions ({count:,}). Raise r, add "
                "predictors, or use a linear sensitive_kernel with fewer sensitive columns."
            )
            return (Note(text),)
        if base.truncated:
            text = (
                f"With no dependence allowed, the {base.dependence.kernel.name} sensitive_kernel "
                "sets one condition for each distinct value of the sensitive attributes, which "
                f"leaves little or nothing but a constant. This fit meets the {count:,} conditions "
                "that can be told from rounding error. Raise r, or use sensitive_kernel='linear'."
            )
            return (Note(text),)
        return ()

    def unfairness(self, fit: Fit, rows: Rows) -> Fairness:
        """The dependence on these rows, as a share of the unconstrained fit's on the same rows."""
        assert isinstance(fit, KernelFit)
        penalty, whole = self.dependences(fit, rows)
        if whole <= NOISE * fit.solution.explained:
            penalty = whole = 0.0
        components = {"penalty": penalty, "unconstrained": whole}
        return replace(fit.fairness, value=float(share(penalty, whole)), components=components)

    def influence(self, fit: Fit, rows: Rows) -> Influence | None:
        assert isinstance(fit, KernelFit)
        return fit_influence(fit, rows, follows_r=self.r is not None)

    def unfairness_noise(self, fit: Fit, rows: Rows) -> Noise | None:
        assert isinstance(fit, KernelFit)
        return share_noise(fit, rows)

    def to_data(self, fit: Fit) -> dict[str, Any]:
        assert isinstance(fit, KernelFit)
        return saved.to_data(fit)

    def from_data(self, common: dict[str, Any], own: Mapping[str, Any], layout: Layout) -> Fit:
        return saved.from_data(common, own)

    def disclosures(self, fit: Fit, n_rows: int) -> list[Note]:
        assert isinstance(fit, KernelFit)
        return saved.disclosures(fit, n_rows)

    def dependences(self, fit: KernelFit, rows: Rows) -> tuple[float, float]:
        """The dependence, on any rows, of a fit and of its unconstrained form."""
        each = fit.dependence.by_column(rows, fit.beside_unconstrained())
        own, whole = each.reshape(2, -1).sum(axis=1)
        return float(own), float(whole)


def named_scales(names: Sequence[str], scaling: Scaling) -> float | dict[str, float]:
    """The one length scale of all columns, or each column's by name."""
    scales = scaling.length_scale
    if (scales == scales[0]).all():
        return float(scales[0])
    return {names[j]: float(scale) for j, scale in zip(scaling.at, scales, strict=True)}
