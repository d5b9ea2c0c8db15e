"""The settings of ``facil``, and the choice between its linear, landmark and exact forms."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
from scipy.linalg import LinAlgError

from pyfairml.core.errors import InputError, Note, listing
from pyfairml.core.linalg import varying
from pyfairml.core.memory import require_memory
from pyfairml.core.types import Array
from pyfairml.engines.basis import require_enough_rows, standardise
from pyfairml.inference.estimator import Fit
from pyfairml.models.facil.dependence import Covariances, Dependence, inverse_root
from pyfairml.models.facil.features import Features, Nystrom, Scaling, draw_landmarks
from pyfairml.models.facil.fit import KernelFit
from pyfairml.models.facil.kernels import RBF, Aware, Dot, Kernel
from pyfairml.models.facil.landmarks import points_at
from pyfairml.models.facil.length_scales import (
    MOST_ROWS,
    LengthScale,
    best_length_scales,
    with_length_scale,
)
from pyfairml.models.facil.penalised import Penalised
from pyfairml.models.facil.solver import solve_exactly, solve_on_features
from pyfairml.models.facil.tuning import choose_penalty
from pyfairml.rows.moments import moments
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

    @property
    def on_predictions(self) -> bool:
        return self.normalised != "full"

    def unconstrained(self, rows: Rows) -> KernelFit:
        n, count, seed = rows.layout.n_rows, self._landmark_count(rows), self.random_state
        measure = Dependence(
            self.definition,
            bool(self.normalised),
            self.sensitive_kernel,
            self.sensitive_length_scale,
            self.eps if self.on_predictions else 0.0,
            max(count or n, DEFAULT_LANDMARKS),
            seed,
        )
        of_s, on_s, notes = measure.features(rows)
        kernel, scaling, converged = self._inputs(rows, on_s, notes)
        lambda_ = self.lambda_
        if count or lambda_ is None:
            # Diagonalising many rows would cost 20 exact fits, so λ is always chosen on landmarks.
            most = count or (MOST_ROWS if self.gp else DEFAULT_LANDMARKS)
            features = self._features(rows, kernel, scaling, most)
            found = Covariances(rows, measure, features, of_s if count else on_s)
        if lambda_ is None:
            lambda_, more = choose_penalty(rows, found, self.gp)
            notes += more
        try:
            if count:
                tradeoff = solve_on_features(found, lambda_, self._cross(found))
            else:
                tradeoff = solve_exactly(rows, measure, of_s, kernel, scaling, lambda_)
        except LinAlgError:
            raise InputError(
                f"lambda_={lambda_} is too small for the {kernel.name} kernel on these rows: "
                "rounding error swamps the fit. Raise it."
            ) from None
        is_cut = isinstance(of_s, Nystrom) and (
            not of_s.complete or measure.landmarks == of_s.width < n
        )
        return self.base_fit(
            rows,
            tradeoff,
            replace(measure, length_scale=measure.length_scale or float(on_s.length_scale[0])),
            scaling,
            notes=tuple(notes),
            converged=converged,
            needs_sensitive=self.aware,
            truncated=is_cut and measure.kernel.radial,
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
        found = super().arguments()
        return found | {name: found[name].argument for name in ("kernel", "sensitive_kernel")}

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
            8.0 * n * (n * (1 if self.sensitive_kernel.linear else 3) + 2048),
            f"An exact kernel fit to {n:,} rows",
            f"Pass landmarks={min(DEFAULT_LANDMARKS, n // 4)}, which takes far less.",
        )
        return None

    def _inputs(self, rows: Rows, on_s: Scaling, notes: list[Note]) -> tuple[Kernel, Scaling, bool]:
        """The kernel, the columns that it reads, and whether a search for their scales converged.

        It adds to ``notes``.
        """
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
        scaling = with_length_scale(rows, Scaling.of(first, kept), kernel, given, seed)
        each = self.length_scale == "ard"
        is_learnt = self.gp and given is None and (kernel.radial or kernel.usual_scale(len(kept)))
        if self.aware:
            kernel, scaling = Aware(kernel, self.sensitive_kernel, on_s.width), on_s.join(scaling)
        if not (each or is_learnt):
            return kernel, scaling, True
        scaling, more, converged = best_length_scales(
            rows, scaling, kernel, self.lambda_, each, seed
        )
        notes += more
        return kernel, scaling, converged

    def _features(self, rows: Rows, kernel: Kernel, scaling: Scaling, count: int) -> Features:
        if self.is_linear:
            return scaling
        if not isinstance(self.landmarks, tuple):
            points = draw_landmarks(rows, scaling, count, self.random_state)
        elif max(self.landmarks) < rows.layout.n_rows:
            points = points_at(rows, scaling.rounded(), np.unique(self.landmarks))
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
            if not kernel.linear or given is not None:
                named = dict(zip((layout.names[j] for j in own.at[first:]), scales, strict=True))
                settings[f"{prefix}length_scale"] = named if len(set(scales)) > 1 else scales[0]
        if self.normalised:
            settings["normalised"] = f"eps={self.eps:g}" if self.on_predictions else "full"
        if count and not self.is_linear and (self.landmarks or count < layout.n_rows):
            settings["landmarks"] = min(count, layout.n_rows)
        return settings
