"""The settings of ``facil``, in its linear, landmark and exact forms, and of ``gaussian_eo``."""

from dataclasses import astuple, dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from scipy.linalg import LinAlgError

from pyfairml.core.errors import InputError, Note, listing
from pyfairml.core.linalg import varying
from pyfairml.core.memory import require_memory
from pyfairml.core.types import Array
from pyfairml.engines.basis import decorrelate, require_enough_rows, standardise
from pyfairml.fairness.value import Fairness
from pyfairml.inference.estimator import Fit
from pyfairml.models.facil import features, tuning
from pyfairml.models.facil.dependence import Covariances, Dependence, inverse_root
from pyfairml.models.facil.features import Features, LengthScale, Nystrom, Scaling
from pyfairml.models.facil.fit import KernelFit
from pyfairml.models.facil.kernels import LINEAR, RBF, Aware, Custom, Kernel, Radial
from pyfairml.models.facil.penalised import Penalised
from pyfairml.models.facil.tradeoff import Tradeoff, solve_exactly, solve_on_features
from pyfairml.rows.moments import moments
from pyfairml.rows.rows import Rows

#: Above this many rows, a kernel is expanded on ``DEFAULT_LANDMARKS`` of them by default.
MOST_EXACT_ROWS = 5000
DEFAULT_LANDMARKS = 1000
_UNFINISHED = Note(
    "The search for the length scales stopped early, so their ranking is rough. The bound holds.",
    advice="Use fewer predictors, or pass length_scale.",
)


@dataclass(frozen=True, kw_only=True)
class Facil(Penalised):
    """Fair kernel ridge regression. The fields are the arguments of ``pyfairml.facil``."""

    name = "facil"
    description = (
        "The score is fitted by least squares, with one penalty that keeps it smooth and another "
        "on its dependence on the sensitive attributes."
    )

    definition: str = "eo"
    normalised: bool | Literal["full"] = False
    kernel: Kernel = RBF
    length_scale: LengthScale | Literal["ard"] = None
    sensitive_kernel: Kernel = LINEAR
    sensitive_length_scale: LengthScale = None
    eps: float = 1e-3
    lambda_: float | None = None
    landmarks: int | tuple[int, ...] | Literal[False] | None = None
    gp: bool = False
    aware: bool = False
    random_state: int = 0

    @property
    def title(self) -> str:
        if self.gp:
            return "Fair Gaussian Process"
        return "Fair Linear Regression (FACIL)" if self.is_linear else "Fair Kernel Regression"

    @property
    def is_linear(self) -> bool:
        """Whether the model is linear in X, and so has coefficients."""
        return self.kernel == LINEAR and not self.aware

    @property
    def on_predictions(self) -> bool:
        return self.normalised != "full"

    def unconstrained(self, rows: Rows) -> KernelFit:
        n, count, seed = rows.layout.n_rows, self._landmark_count(rows), self.random_state
        chosen = (self.definition, bool(self.normalised), self.sensitive_kernel)
        eps, most_s = self.eps * self.on_predictions, max(count or n, DEFAULT_LANDMARKS)
        measure = Dependence(*chosen, self.sensitive_length_scale, eps, most_s, seed)
        of_s, on_s, notes = measure.features(rows)
        (kernel, scaling), lambda_ = self._inputs(rows, on_s, notes), self.lambda_
        if count or lambda_ is None:
            # Diagonalising many rows would cost 20 exact fits, so λ is always chosen on landmarks.
            most = count or (tuning.MOST_ROWS if self.gp else DEFAULT_LANDMARKS)
            of_x = self._features(rows, kernel, scaling, most)
            found = Covariances(rows, measure, of_x, of_s if count else on_s)
        if lambda_ is None:
            lambda_, more = tuning.choose_penalty(rows, found, self.gp)
            notes += more
        try:
            if count:
                tradeoff = solve_on_features(found, lambda_, self._cross(found))
            else:
                found = Covariances(rows, measure, lambda block: block.y[:, :0], of_s)
                tradeoff = solve_exactly(rows.to_arrays(), found, kernel, scaling, lambda_)
        except LinAlgError:
            raise InputError(
                f"lambda_={lambda_} is too small for the {kernel.name} kernel on these rows: "
                "rounding error swamps the fit. Raise it."
            ) from None
        is_whole = isinstance(of_s, Scaling) or (of_s.complete and not most_s == of_s.width < n)
        return self.base_fit(
            rows,
            tradeoff,
            replace(measure, length_scale=measure.length_scale or float(on_s.length_scale[0])),
            scaling,
            notes=tuple(notes),
            converged=_UNFINISHED not in notes,
            needs_sensitive=self.aware,
            truncated=isinstance(measure.kernel, Radial) and not is_whole,
            gp=self.gp,
            settings={"lambda_": lambda_, **self._settings(rows, scaling, on_s, count)},
        )

    def settled(self, fit: Fit) -> Self:
        assert isinstance(fit, KernelFit)
        chosen = ("lambda_", "length_scale", "sensitive_length_scale", "landmarks")
        return replace(self, **{k: v for k, v in fit.settings.items() if k in chosen})

    def unaware(self, free: Fit, rows: Rows) -> Fit:
        return replace(self, aware=False).unconstrained(rows) if self.aware else free

    def arguments(self) -> dict[str, Any]:
        kernels = {"kernel": self.kernel, "sensitive_kernel": self.sensitive_kernel}
        return super().arguments() | {n: getattr(k, "function", k.name) for n, k in kernels.items()}

    def _landmark_count(self, rows: Rows) -> int | None:
        """How many rows a kernel is expanded on, or ``None`` for the exact n × n form."""
        n = rows.layout.n_rows
        if self.landmarks:
            return len(self.landmarks) if isinstance(self.landmarks, tuple) else self.landmarks
        if self.landmarks is None and n > MOST_EXACT_ROWS:
            return DEFAULT_LANDMARKS
        if self.is_linear or (self.landmarks is None and not rows.in_memory):
            return n  # With every row as a landmark, passes over the rows give the exact fit too.
        require_memory(
            8.0 * n * (n * (1 if self.sensitive_kernel == LINEAR else 3) + 2048),
            f"An exact kernel fit to {n:,} rows",
            f"Pass landmarks={min(DEFAULT_LANDMARKS, n // 4)}, which takes far less.",
        )
        return None

    def _inputs(self, rows: Rows, on_s: Scaling, notes: list[Note]) -> tuple[Kernel, Scaling]:
        """The kernel and the columns that it reads. It adds to ``notes``."""
        layout, first, kernel, seed = rows.layout, moments(rows), self.kernel, self.random_state
        columns = np.arange(layout.q, len(layout.names))
        kept = columns[varying(first.variance[columns], first.mean[columns])]
        if not len(kept):
            raise InputError(
                "facil needs a predictor that varies, and the formula has none in these rows. "
                "Add one to the right of the ~."
            )
        if self.lambda_ == 0:
            require_enough_rows(layout, 1 + len(kept), "Pass lambda_ > 0, or leave it out.")
            basis, more = standardise(first, layout)
            kept = basis.predictors
            notes += more
        elif constant := listing(layout.names[j] for j in np.setdiff1d(columns, kept)):
            notes.append(Note(f"Dropped {constant}: constant in these rows."))
        given = None if isinstance(self.length_scale, str) else self.length_scale
        scaling = features.with_length_scale(rows, Scaling.of(first, kept), kernel, given, seed)
        each = self.length_scale == "ard"
        has_scale = kernel != LINEAR and not isinstance(kernel, Custom)
        if self.aware:
            kernel = Aware(kernel, self.sensitive_kernel, on_s.width)
            scaling = Scaling(*map(np.append, astuple(on_s), astuple(scaling)))
        if each or (self.gp and given is None and has_scale):
            scaling, done = tuning.best_scales(rows, scaling, kernel, self.lambda_, each, seed)
            notes += [] if done else [_UNFINISHED]
        return kernel, scaling

    def _features(self, rows: Rows, kernel: Kernel, scaling: Scaling, count: int) -> Features:
        if self.is_linear:
            return scaling
        if not isinstance(self.landmarks, tuple):
            points = features.draw_landmarks(rows, scaling, count, self.random_state)
        elif max(self.landmarks) < rows.layout.n_rows:
            points = features.points_at(rows, scaling.rounded(), np.unique(self.landmarks))
        else:
            raise InputError(
                f"landmarks has the position {max(self.landmarks):,}, but only "
                f"{rows.layout.n_rows:,} rows are fitted. Positions count from 0 among those rows, "
                "after any with missing values are dropped. To have them chosen, pass a number."
            )
        return Nystrom.of(scaling, kernel, points)

    def _cross(self, found: Covariances) -> Array:
        if self.on_predictions:
            return found.cross
        return inverse_root(found.cov[found.x, found.x]) @ found.cross

    def dependences(self, fit: KernelFit, rows: Rows) -> tuple[Array, Array]:
        if self.on_predictions:
            return super().dependences(fit, rows)
        cross, solution = self._cross(Covariances(rows, fit.dependence, fit.scaling)), fit.solution
        each = [np.sum((cross.T @ coefs) ** 2) for coefs in (solution.coefs, solution.free)]
        return np.array(each), np.zeros(2)

    def _settings(
        self, rows: Rows, scaling: Scaling, on_s: Scaling, count: int | None
    ) -> dict[str, Any]:
        """What a summary shows of the kernels."""
        layout, settings = rows.layout, dict[str, Any]()
        for prefix, kernel, given, own, first in (
            ("", self.kernel, self.length_scale, scaling, on_s.width * self.aware),
            ("sensitive_", self.sensitive_kernel, self.sensitive_length_scale, on_s, 0),
        ):
            settings[f"{prefix}kernel"], scales = kernel.name, own.length_scale[first:].tolist()
            if kernel != LINEAR or given is not None:
                named = dict(zip((layout.names[j] for j in own.at[first:]), scales, strict=True))
                settings[f"{prefix}length_scale"] = named if len(set(scales)) > 1 else scales[0]
        if self.normalised:
            settings["normalised"] = f"eps={self.eps:g}" if self.on_predictions else "full"
        if count and not self.is_linear and (self.landmarks or count < layout.n_rows):
            settings["landmarks"] = min(count, layout.n_rows)
        return settings


@dataclass(frozen=True, kw_only=True)
class GaussianEO(Penalised):
    """Least squares on [S, X] that keeps a share ``r``, by default none, of Cov(f, S | y).

    With A = Σ_XS·y Σ_SS·y⁻¹ and Z = X − SAᵀ it is β_X = Σ_ZZ⁻¹Σ_Zy and β_S = −Aᵀβ_X. That is least
    squares under a linear constraint, and so the limit μ = ∞ of a linear FACIL fit at λ = 0.
    """

    name = "gaussian_eo"
    title = "Equalised-Odds Linear Regression"
    description = (
        "The score is a weighted sum of the predictors and the sensitive attributes, fitted by "
        "least squares with a penalty on its dependence on those attributes."
    )

    r: float | None = 0.0

    def unconstrained(self, rows: Rows) -> KernelFit:
        layout, first = rows.layout, moments(rows)
        require_enough_rows(layout, 1 + len(layout.names), "Use facil, which has a ridge penalty.")
        basis, notes = decorrelate(first, layout)
        scaling, of_s = Scaling.of(first, basis.kept), Scaling.of(first, basis.sensitive)
        # Whitening S makes the fits between r = 0 and r = 1 the same however S is coded.
        measure = Dependence("eo", normalised=True, eps=0.0)
        found = solve_on_features(Covariances(rows, measure, scaling, of_s), 0.0)
        return self.base_fit(rows, found, measure, scaling, notes=(*notes,), needs_sensitive=True)

    def unaware(self, free: Fit, rows: Rows) -> Fit:
        return Facil(kernel=LINEAR, lambda_=0.0).unconstrained(rows)

    def arguments(self) -> dict[str, Any]:
        return {name: value for name, value in super().arguments().items() if name != "mu"}

    def components(self, tradeoff: Tradeoff, mu: float) -> dict[str, float]:
        price = tradeoff.steps(mu) ** 2 * tradeoff.strength @ tradeoff.loading**2
        return {"price": float(price.sum()), **super().components(tradeoff, mu)}

    def unfairness(self, fit: Fit, rows: Rows) -> Fairness:
        assert isinstance(fit, KernelFit)
        found, both = super().unfairness(fit, rows), fit.with_unconstrained()
        squares = rows.sum(lambda b: b.weights @ (np.tile(b.y, 2) - both(b)) ** 2)
        own, least = squares.reshape(2, -1).sum(axis=1) / rows.layout.nobs
        return replace(found, components={"price": float(own - least), **found.components})
