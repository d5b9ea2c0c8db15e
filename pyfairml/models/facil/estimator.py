"""The settings of ``facil``, and the choice between its linear, landmark and exact forms."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
from scipy.linalg import LinAlgError

from pyfairml.core.errors import InputError, Note
from pyfairml.core.memory import require_memory
from pyfairml.core.types import Array
from pyfairml.fairness.influence import UnfairnessInfluence
from pyfairml.fairness.value import Fairness
from pyfairml.families.scores import least_squares_family
from pyfairml.inference.estimator import Fit
from pyfairml.inference.influence import Influence
from pyfairml.models.facil.dependence import Dependence, inverse_root
from pyfairml.models.facil.dual import Gram
from pyfairml.models.facil.features import Features, LengthScale, Nystrom, Scaling, draw_landmarks
from pyfairml.models.facil.fit import KernelFit, LinearKernelFit, linear_parts
from pyfairml.models.facil.inputs import Inputs, choose_inputs
from pyfairml.models.facil.kernels import RBF, Dot, Kernel
from pyfairml.models.facil.landmarks import points_at
from pyfairml.models.facil.penalised import Penalised
from pyfairml.models.facil.primal import FeatureMoments
from pyfairml.models.facil.tradeoff import Tradeoff
from pyfairml.models.facil.tuning import Spectrum
from pyfairml.rows.moments import Moments, moments
from pyfairml.rows.rows import Rows

#: Above this many rows, a kernel is expanded on ``DEFAULT_LANDMARKS`` of them by default.
MOST_EXACT_ROWS = 5000
DEFAULT_LANDMARKS = 1000


@dataclass(frozen=True, kw_only=True)
class Facil(Penalised):
    """Fair kernel ridge regression. The fields are the arguments of ``pyfairml.facil``."""

    definition: str = "eo"
    normalised: bool | Literal["full"] = False
    kernel: Kernel = field(default_factory=RBF)
    length_scale: LengthScale | Literal["ard"] = None
    sensitive_kernel: Kernel = field(default_factory=Dot)
    sensitive_length_scale: LengthScale = None
    eps: float = 1e-3
    lambda_: float | None = None
    landmarks: int | tuple[int, ...] | Literal[False] | None = None
    gp: bool = False
    aware: bool = False
    random_state: int = 0

    @property
    def name(self) -> str:
        return "facil"

    @property
    def title(self) -> str:
        if self.gp:
            return "Fair Gaussian Process"
        return "Fair Linear Regression (FACIL)" if self.is_linear else "Fair Kernel Regression"

    @property
    def description(self) -> str:
        return (
            "The score is fitted by least squares, with one penalty that keeps it smooth and "
            "another on its dependence on the sensitive attributes."
        )

    @property
    def is_linear(self) -> bool:
        """Whether the model is linear in X, and so has coefficients."""
        return self.kernel.linear and not self.aware

    def unconstrained(self, rows: Rows) -> KernelFit:
        layout, count = rows.layout, self._landmark_count(rows)
        if count is None:
            self._require_room(layout.n_rows)
        first, measure = moments(rows), self._measure(rows)
        on_s, notes = measure.scaling(rows, first)
        of_s = measure.features(rows, on_s)
        inputs = choose_inputs(
            rows,
            first,
            self.kernel,
            self.length_scale,
            aware=(on_s, measure.kernel) if self.aware else None,
            lambda_=self.lambda_,
            gp=self.gp,
            seed=self.random_state,
        )
        joint = gram = None
        if count is None:
            gram = Gram(rows.to_arrays(), layout, inputs.scaling, inputs.kernel)
        else:
            joint = FeatureMoments.of(rows, of_s, self._features(rows, inputs, count), first)
        lambda_, more = self.lambda_, []
        if lambda_ is None:
            lambda_, more = self._penalty(self._spectrum(rows, inputs, joint or gram))
        try:
            if joint is None:
                tradeoff = _exact(gram, lambda_, measure, of_s)
            else:
                tradeoff = joint.solve(lambda_, self._cross(joint, measure))
        except LinAlgError:
            raise InputError(
                f"lambda_={self.lambda_} is too small for the {inputs.kernel.name} kernel on these "
                "rows: rounding error swamps the fit. Raise it, or leave it out."
            ) from None
        settings = self._settings(rows, inputs, tradeoff, on_s, count)
        fields: dict[str, Any] = {
            "family": least_squares_family(layout),
            "fairness": Fairness(1.0, self.definition),
            "notes": (*notes, *inputs.notes, *more),
            "converged": inputs.converged,
            "needs_sensitive": self.aware,
            "solution": tradeoff.solution(0.0, layout.nobs),
            "shared": tradeoff,
            "mu": 0.0,
            "dependence": replace(measure, length_scale=measure.length_scale or _one(on_s)),
            "truncated": isinstance(of_s, Nystrom)
            and measure.kernel.radial
            and (not of_s.complete or measure.landmarks == of_s.width < layout.n_rows),
            "scaling": inputs.scaling,
            "q": layout.q,
            "width": len(layout.names),
            "nobs": layout.nobs,
            "gp": self.gp,
            "settings": {"mu": 0.0, **settings},
        }
        if not self.is_linear:
            return KernelFit(**fields)
        shown = range(layout.q, len(layout.names))
        parts = linear_parts(inputs.scaling, tradeoff.mean, tradeoff.start, shown)
        return LinearKernelFit(**fields, **parts)

    def settled(self, fit: Fit) -> Self:
        assert isinstance(fit, KernelFit)
        chosen = ("lambda_", "length_scale", "sensitive_length_scale", "landmarks")
        return replace(self, **{k: v for k, v in fit.settings.items() if k in chosen})

    def unaware(self, free: Fit, rows: Rows) -> Fit:
        return replace(self, aware=False).unconstrained(rows) if self.aware else free

    def arguments(self) -> dict[str, Any]:
        found = super().arguments()
        return found | {name: found[name].argument for name in ("kernel", "sensitive_kernel")}

    def _landmark_count(self, rows: Rows) -> int | None:
        """How many rows a kernel is expanded on, or ``None`` for the exact n × n form."""
        n = rows.layout.n_rows
        if self.landmarks:
            return len(self.landmarks) if isinstance(self.landmarks, tuple) else self.landmarks
        if self.landmarks is None and n > MOST_EXACT_ROWS:
            return DEFAULT_LANDMARKS
        # With every row as a landmark, passes over the rows give the exact fit too.
        return n if self.is_linear or (self.landmarks is None and not rows.in_memory) else None

    def _require_room(self, n: int) -> None:
        copies = (4 if self.lambda_ is None else 1) + (0 if self.sensitive_kernel.linear else 2)
        require_memory(
            8.0 * n * (copies * n + 2048),
            f"An exact kernel fit to {n:,} rows",
            f"Pass landmarks={min(DEFAULT_LANDMARKS, n // 4)}, which takes far less.",
        )

    def _measure(self, rows: Rows) -> Dependence:
        return Dependence(
            self.definition,
            bool(self.normalised),
            self.sensitive_kernel,
            self.sensitive_length_scale,
            0.0 if self.normalised == "full" else self.eps,
            max(self._landmark_count(rows) or rows.layout.n_rows, DEFAULT_LANDMARKS),
            self.random_state,
        )

    def _features(self, rows: Rows, inputs: Inputs, count: int) -> Features:
        if self.is_linear:
            return inputs.scaling
        if not isinstance(self.landmarks, tuple):
            points = draw_landmarks(rows, inputs.scaling, count, self.random_state)
        elif max(self.landmarks) < rows.layout.n_rows:
            points = points_at(rows, inputs.scaling.rounded(), np.unique(self.landmarks))
        else:
            raise InputError(
                f"landmarks has the position {max(self.landmarks):,}, but only "
                f"{rows.layout.n_rows:,} rows are fitted. Positions count from 0 among those rows, "
                "after any with missing values are dropped. To have them chosen, pass a number."
            )
        return Nystrom.of(inputs.scaling, inputs.kernel, points)

    def _spectrum(self, rows: Rows, inputs: Inputs, problem: FeatureMoments | Gram) -> Spectrum:
        """Diagonalising many rows costs 20 exact fits, so λ is then chosen on landmarks."""
        if isinstance(problem, FeatureMoments):
            return problem.spectrum(rows)
        if rows.layout.n_rows <= 2 * DEFAULT_LANDMARKS:
            return problem.spectrum()
        features = self._features(rows, inputs, DEFAULT_LANDMARKS)
        none = Scaling.of(moments(rows), np.arange(0))
        return FeatureMoments.of(rows, none, features).spectrum(rows)

    def _penalty(self, spectrum: Spectrum) -> tuple[float, list[Note]]:
        lambda_ = spectrum.by_marginal_likelihood() if self.gp else spectrum.by_leave_one_out()
        # The optimum is flat, so further digits would only carry rounding error into the fit.
        lambda_ = float(f"{lambda_:.3g}")
        text = (
            f"At the chosen lambda_, {lambda_:.3g}, the unconstrained model all but passes through "
            "every training row, so its fairness there says little about new rows. Repeated rows, "
            "a response with no noise or a predictor that copies it can cause this. Check "
            "unfairness(data) on other rows, or pass a larger lambda_."
        )
        return lambda_, [Note(text)] if spectrum.interpolates(lambda_) else []

    def _cross(self, joint: FeatureMoments, measure: Dependence) -> Array:
        cross = measure.cross(joint.cov, joint.y.stop, joint.of_s.width)
        if self.normalised == "full":
            return inverse_root(joint.cov[joint.x, joint.x]) @ cross
        return cross

    def influence(self, fit: Fit, rows: Rows) -> Influence | None:
        return None if self.normalised == "full" else super().influence(fit, rows)

    def unfairness_influence(self, fit: Fit, rows: Rows) -> UnfairnessInfluence | None:
        return None if self.normalised == "full" else super().unfairness_influence(fit, rows)

    def cross_fitted(self, fit: Fit, rows: Rows) -> UnfairnessInfluence | None:
        return None if self.normalised == "full" else super().cross_fitted(fit, rows)

    def dependences(self, fit: KernelFit, rows: Rows) -> tuple[Array, Array]:
        if self.normalised != "full":
            return super().dependences(fit, rows)
        # This penalty is on the coefficients, so it cannot be read from the predictions.
        joint = FeatureMoments.of(rows, fit.dependence.scaling(rows, moments(rows))[0], fit.scaling)
        cross, solution = self._cross(joint, fit.dependence), fit.solution
        each = [np.sum((cross.T @ coefs) ** 2) for coefs in (solution.coefs, solution.free)]
        return np.array(each), np.zeros(2)

    def _settings(
        self, rows: Rows, inputs: Inputs, tradeoff: Tradeoff, on_s: Scaling, count: int | None
    ) -> dict[str, Any]:
        names = rows.layout.names
        settings: dict[str, Any] = {
            "lambda_": tradeoff.smoother.lambda_,
            "kernel": self.kernel.name,
        }
        if not self.kernel.linear or self.length_scale is not None:
            settings["length_scale"] = _named_scales(names, inputs.of_x)
        settings["sensitive_kernel"] = self.sensitive_kernel.name
        if not self.sensitive_kernel.linear or self.sensitive_length_scale is not None:
            settings["sensitive_length_scale"] = _named_scales(names, on_s)
        if self.normalised:
            settings["normalised"] = "full" if self.normalised == "full" else f"eps={self.eps:g}"
        if (
            count is not None
            and not self.is_linear
            and (self.landmarks or count < rows.layout.n_rows)
        ):
            settings["landmarks"] = min(count, rows.layout.n_rows)
        return settings


def _one(scaling: Scaling) -> float:
    return float(scaling.length_scale[0])


def _exact(gram: Gram, lambda_: float, measure: Dependence, of_s: Features) -> Tradeoff:
    values, n_outputs = np.hstack([gram.whole.y, of_s(gram.whole)]), gram.whole.y.shape[1]
    joint = Moments.of(values, gram.whole.weights)
    contrasts = (values - joint.mean) @ measure.contrast(joint.cov, n_outputs)
    return gram.solve(lambda_, contrasts, float(joint.variance[n_outputs:].sum()))


def _named_scales(names: Sequence[str], scaling: Scaling) -> float | dict[str, float]:
    """The one length scale of all columns, or each column's by name."""
    scales = scaling.length_scale
    if (scales == scales[0]).all():
        return float(scales[0])
    return {names[j]: float(scale) for j, scale in zip(scaling.at, scales, strict=True)}
