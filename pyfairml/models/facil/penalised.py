"""What ``facil`` and ``gaussian_eo`` share: from one solved trade-off to the fit at any bound."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyfairml.core.errors import InputError, Note, UnavailableError
from pyfairml.core.linalg import share
from pyfairml.core.types import Array
from pyfairml.fairness.influence import UnfairnessInfluence
from pyfairml.fairness.value import Fairness
from pyfairml.families.gaussian import least_squares_family
from pyfairml.inference.estimator import Estimator, Fit, Influence
from pyfairml.inference.resample import Folds
from pyfairml.models.facil import saved
from pyfairml.models.facil.dependence import DEFINITIONS, Covariances, Dependence
from pyfairml.models.facil.features import Scaling
from pyfairml.models.facil.fit import KernelFit, LinearKernelFit, linear_parts
from pyfairml.models.facil.influence import effective_rows, fit_influence, share_influence
from pyfairml.models.facil.smoothers import Primal
from pyfairml.models.facil.tradeoff import NOISE, Tradeoff
from pyfairml.responses import Inferred
from pyfairml.rows.rows import Rows


@dataclass(frozen=True, kw_only=True)
class Penalised(Estimator):
    """Least squares with a penalty on dependence, whose weight is ``mu`` or follows from ``r``."""

    instead_of_r = ("mu",)
    response = Inferred()
    to_data = staticmethod(saved.to_data)
    from_data = staticmethod(saved.from_data)
    disclosures = staticmethod(saved.disclosures)

    mu: float | None = None

    def measures(self, fit: Fit) -> list[tuple[float, str]]:
        name = fit.fairness.definition
        given = " once the true outcome is allowed for" if name == "eo" else ""
        text = (
            f"the dependence of the model's score on the sensitive attributes{given}, as a share "
            f"of that of the same model with no bound ({DEFINITIONS[name]})"
        )
        return [(1.0, text)]

    @abstractmethod
    def unconstrained(self, rows: Rows) -> KernelFit:
        """The fit at μ = 0, which holds the whole trade-off."""

    def base_fit(
        self, rows: Rows, tradeoff: Tradeoff, dependence: Dependence, scaling: Scaling, **more: Any
    ) -> KernelFit:
        """What ``unconstrained`` returns. It has coefficients if ``scaling`` is its features."""
        layout, width, smoother = rows.layout, len(rows.layout.names), tradeoff.smoother
        solution = tradeoff.solution(0.0, layout.nobs)
        if is_linear := isinstance(smoother, Primal) and smoother.features is scaling:
            at = np.append(0, 1 + np.arange(0 if more["needs_sensitive"] else layout.q, width))
            more |= linear_parts(scaling, solution, width, at)
        return (LinearKernelFit if is_linear else KernelFit)(
            family=least_squares_family(layout),
            fairness=Fairness(1.0, dependence.definition),
            settings={"mu": 0.0} | more.pop("settings", {}),
            solution=solution,
            tradeoff=tradeoff,
            mu=0.0,
            dependence=dependence,
            scaling=scaling,
            width=width,
            nobs=layout.nobs,
            **more,
        )

    def components(self, tradeoff: Tradeoff, mu: float) -> dict[str, float]:
        """The named figures of the fit at μ, on the training rows."""
        return {"penalty": tradeoff.dependence(mu), "unconstrained": tradeoff.dependence(0.0)}

    def fit(self, rows: Rows, start: Fit | None = None) -> KernelFit:
        return self.rebound(self.unconstrained(rows), rows)

    def rebound(self, fit: Fit, rows: Rows) -> KernelFit:
        """Move along a fit's trade-off to the point that these settings ask for."""
        assert isinstance(fit, KernelFit)
        tradeoff, at_limit = fit.tradeoff, self._limit_notes(fit)
        mu = tradeoff.mu_for(self.r) if self.r is not None else self.mu or 0.0
        value, parts = share(*map(tradeoff.dependence, (mu, 0.0))), self.components(tradeoff, mu)
        active, definition = bool(mu > 0 and len(tradeoff.strength)), fit.fairness.definition
        fairness = Fairness(float(value), definition, parts, bound=self.r, active=active)
        notes = tuple(note for note in fit.notes if note not in at_limit)
        notes += at_limit if mu == np.inf else ()
        solution, linear = tradeoff.solution(mu, fit.nobs), {}
        if isinstance(fit, LinearKernelFit):
            linear = linear_parts(fit.scaling, solution, fit.width, fit.params.at)
        fit = replace(fit, mu=mu, solution=solution, settings={**fit.settings, "mu": mu}, **linear)
        return replace(fit, fairness=fairness, notes=notes)

    def _limit_notes(self, base: KernelFit) -> tuple[Note, ...]:
        """What to know of the fit at μ = ∞."""
        count = len(base.tradeoff.strength)
        if count and base.tradeoff.is_constant(np.inf):
            text = (
                "With no dependence allowed, the model is a constant: the sensitive attributes set "
                f"as many conditions as it has free directions ({count:,})."
            )
            advice = "Raise r, add predictors, or use a linear sensitive_kernel on fewer columns."
            return (Note(text, advice=advice),)
        text = (
            f"With no dependence allowed, the {base.dependence.kernel.name} kernel sets one "
            "condition for each distinct value of the sensitive attributes, which leaves little or "
            f"nothing but a constant. This fit meets the {count:,} conditions that can be told "
            "from rounding error."
        )
        return (Note(text, advice="Raise r, or use sensitive_kernel='linear'."),) * base.truncated

    def unfairness(self, fit: Fit, rows: Rows) -> Fairness:
        """The dependence on these rows, as a share of the unconstrained fit's on the same rows."""
        assert isinstance(fit, KernelFit)
        each, chance = self.dependences(fit, rows)
        if each[1] <= NOISE * fit.solution.explained:
            each = chance = np.zeros(2)
        parts = dict(zip(("penalty", "unconstrained"), each.tolist(), strict=True))
        ratios = ({"": tuple((each - chance).tolist())},)
        return replace(fit.fairness, value=float(share(*each)), components=parts, ratios=ratios)

    @property
    def on_predictions(self) -> bool:
        """Whether the penalty is the predictions' dependence. Only that has derivatives here."""
        return True

    def influence(self, fit: Fit, rows: Rows) -> Influence | None:
        assert isinstance(fit, KernelFit)
        return fit_influence(fit, rows, self.r is not None) if self.on_predictions else None

    def unfairness_influence(self, fit: Fit, rows: Rows) -> UnfairnessInfluence | None:
        assert isinstance(fit, KernelFit)
        return share_influence(fit, rows, fit.with_unconstrained()) if self.on_predictions else None

    def cross_fitted(self, fit: Fit, rows: Rows) -> UnfairnessInfluence | None:
        """Each fold is fitted at the same bound, with λ and the length scales of the whole."""
        assert isinstance(fit, KernelFit)
        if fit.mu == 0 or not self.on_predictions:
            return None
        if not fit.without_folds:
            folds, settings = Folds.of(rows), self.settled(fit)
            try:
                bases = list(map(settings.unconstrained, folds.training()))
            except InputError as error:
                raise UnavailableError(
                    "This unfairness has no interval, since the model cannot be fitted to four "
                    f"fifths of the rows. On those: {error}"
                ) from error
            fit.without_folds.append((folds, bases))
        folds, bases = fit.without_folds[0]
        scored = folds.scored([self.rebound(base, rows).with_unconstrained() for base in bases])
        return share_influence(fit, scored, lambda block: block.extra)

    def dependences(self, fit: KernelFit, rows: Rows) -> tuple[Array, Array]:
        """The dependence of a fit and of its unconstrained form, and what chance adds to each."""
        found = Covariances(rows, fit.dependence, fit.with_unconstrained())
        each, chance = np.sum(found.cross**2, axis=1), found.by_chance(effective_rows(rows))
        return each.reshape(2, -1).sum(axis=1), chance.reshape(2, -1).sum(axis=1)
