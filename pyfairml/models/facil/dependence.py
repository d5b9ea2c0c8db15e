"""How much any model's predictions depend on the sensitive attributes.

With ψ the features of a kernel on the standardised S, the dependence of predictions f is

    fᵀPf = ‖Cov(f, ψ)‖² under ``"dp"``,   ‖Cov(f, ψ | y)‖² under ``"eo"``,

summed over the columns of f. The conditional covariance is that left by least squares on y. The
normalised form first whitens ψ by (Cov ψ + εI)^(−1/2).
"""

from dataclasses import dataclass, field

import numpy as np

from pyfairml.core.errors import Note
from pyfairml.core.linalg import regression
from pyfairml.core.types import Array
from pyfairml.engines.basis import usable_sensitive
from pyfairml.models.facil.features import (
    Features,
    LengthScale,
    Nystrom,
    Scaling,
    draw_landmarks,
    joint_moments,
    with_length_scale,
)
from pyfairml.models.facil.kernels import Dot, Kernel
from pyfairml.rows.linear import Predictor
from pyfairml.rows.moments import Moments, moments
from pyfairml.rows.rows import Rows

DEFINITIONS = {"dp": "demographic parity", "eo": "equalised odds"}


@dataclass(frozen=True)
class Dependence:
    """A measure of dependence. It learns all that it needs from the rows that it is given.

    Attributes:
        definition: ``"dp"`` or ``"eo"``.
        normalised: Whether ψ is whitened.
        kernel: The kernel on S.
        length_scale: Its length scale.
        eps: The ridge ε in the whitening.
        landmarks: The most distinct values of S on which a non-linear kernel is expanded.
        seed: Seeds the choice of those values.
    """

    definition: str = "eo"
    normalised: bool = False
    kernel: Kernel = field(default_factory=Dot)
    length_scale: LengthScale = None
    eps: float = 1e-3
    landmarks: int = 1000
    seed: int = 0

    def __call__(self, rows: Rows, predict: Predictor) -> float:
        """The dependence of the predictions on these rows."""
        return float(self.by_column(rows, predict).sum())

    def by_column(self, rows: Rows, predict: Predictor) -> Array:
        """The dependence of each column of predictions, so that models can share the passes."""
        scaling, _ = self.scaling(rows, moments(rows, lambda block: block.y))
        features = self.features(rows, scaling)
        cov = joint_moments(rows, lambda block: block.y, features, predict).cov
        return (self.cross(cov, len(rows.layout.response), features.width) ** 2).sum(axis=1)

    def scaling(self, rows: Rows, first: Moments) -> tuple[Scaling, list[Note]]:
        """The usable columns of S as the kernel sees them, given the moments of [S, X, y]."""
        kept, notes = usable_sensitive(first, rows.layout)
        standard = Scaling.of(first, kept)
        scaling = with_length_scale(
            rows, standard, self.kernel, self.length_scale, of_s=True, seed=self.seed
        )
        return scaling, notes

    def features(self, rows: Rows, scaling: Scaling) -> Features:
        """The map ψ. It is exact if S has no more distinct values than ``landmarks``."""
        if self.kernel.linear:
            return scaling
        points = draw_landmarks(rows, scaling, self.landmarks, self.seed)
        self.kernel.check(lambda count: points[:count])
        return Nystrom.of(scaling, self.kernel, points)

    def cross(self, cov: Array, n_outputs: int, width: int) -> Array:
        """From the covariance of [y, ψ, φ], the C for which f = φᵀω has dependence ‖Cᵀω‖²."""
        known = n_outputs + width
        return cov[known:, :known] @ self.contrast(cov[:known, :known], n_outputs)

    def contrast(self, cov: Array, n_outputs: int) -> Array:
        """From the covariance of [y, ψ], the B for which f has dependence ‖Cov(f, [y, ψ]B)‖²."""
        of_s = cov[n_outputs:, n_outputs:]
        whitening = inverse_root(of_s, self.eps) if self.normalised else np.eye(len(of_s))
        return np.vstack([-self.on_response(cov, n_outputs)[:, : len(of_s)] @ whitening, whitening])

    def on_response(self, cov: Array, n_outputs: int) -> Array:
        """The slopes on y, which comes first, that this definition takes out of other columns."""
        cross = cov[:n_outputs, n_outputs:]
        if self.definition == "dp":
            return np.zeros(cross.shape)
        return regression(cov[:n_outputs, :n_outputs], cross)


def inverse_root(cov: Array, ridge: float = 0.0) -> Array:
    """(cov + ridge·I)^(−1/2), and 0 along directions in which that sum is rounding noise."""
    values, vectors = np.linalg.eigh(cov)
    values = values + ridge
    return vectors / np.sqrt(np.where(values > 1e-13 * values.max(), values, np.inf)) @ vectors.T
