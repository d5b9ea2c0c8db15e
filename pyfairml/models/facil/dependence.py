"""How much any model's predictions depend on the sensitive attributes.

With ψ the features of a kernel on the standardised S, the dependence of predictions f is

    fᵀPf = ‖Cov(f, ψ)‖² under ``"dp"``,   ‖Cov(f, ψ | y)‖² under ``"eo"``,

summed over the columns of f. The conditional covariance is that left by least squares on y. The
normalised form first whitens ψ by (Cov ψ + εI)^(−1/2).
"""

from dataclasses import dataclass, field

import numpy as np

from pyfairml.core.errors import Note
from pyfairml.core.linalg import regression, share
from pyfairml.core.types import Array
from pyfairml.engines.basis import usable_sensitive
from pyfairml.models.facil.features import (
    Features,
    LengthScale,
    Nystrom,
    Predictions,
    Scaling,
    draw_landmarks,
    with_length_scale,
)
from pyfairml.models.facil.kernels import Dot, Kernel
from pyfairml.models.facil.primal import FeatureMoments
from pyfairml.rows.block import Block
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
        count = next(iter(list(rows.each(lambda block: predict(block.take(slice(1))).shape[1]))))
        return float(Covariances(rows, self, Predictions(predict, count)).by_column().sum())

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


def outer(left: Array, right: Array) -> Array:
    """The outer product of each pair of rows."""
    return left[:, :, None] * right[:, None, :]


def variance_change(features: Features, values: Array) -> Array:
    """Each row's relative effect on the variances that linear features are standardised by."""
    if isinstance(features, Scaling):
        return (values * features.length_scale) ** 2 - 1
    return np.zeros(values.shape)


@dataclass(frozen=True, eq=False)
class Centred:
    """y, ψ and φ for some rows, centred. ``*_given`` are those less their regression on y."""

    y: Array
    s: Array
    x: Array
    s_given: Array
    x_given: Array


class Covariances:
    """What the dependence of f = φᵀω on some rows is made of, and how each row moves that.

    The dependence is tᵀM⁻¹t, with t = ``partial`` @ ω and M⁻¹ = ``whitening``².
    """

    def __init__(self, rows: Rows, measure: Dependence, of_x: Features) -> None:
        first = moments(rows)
        of_s = measure.features(rows, measure.scaling(rows, first)[0])
        joint = self.joint = FeatureMoments.of(rows, of_s, of_x, first)
        cov, known, n_outputs = joint.cov, joint.s.stop, joint.y.stop
        self.measure, self.on_y = measure, measure.on_response(cov, n_outputs)
        self.whitening = measure.contrast(cov[:known, :known], n_outputs)[n_outputs:]
        self.partial = cov[joint.s, joint.x] - cov[joint.s, joint.y] @ self.on_y[:, of_s.width :]

    def by_column(self) -> Array:
        """The dependence of each feature."""
        return np.sum((self.whitening @ self.partial) ** 2, axis=0)

    def by_chance(self, n: float) -> Array:
        """What chance alone adds to that on n independent rows."""
        joint, width = self.joint, self.joint.of_s.width
        others = slice(joint.y.stop, None)
        given = joint.cov[others, others] - joint.cov[others, joint.y] @ self.on_y
        spread = np.trace(self.whitening @ given[:width, :width] @ self.whitening)
        return share(spread * np.diag(given)[width:], n - 1 - self.on_y.any(axis=1).sum())

    def centred(self, block: Block) -> Centred:
        """A block's rows."""
        joint = self.joint
        values = np.hstack([block.y, joint.of_s(block), joint.of_x(block)]) - joint.mean
        y, width = values[:, joint.y], joint.of_s.width
        given = values[:, joint.y.stop :] - y @ self.on_y
        return Centred(
            y, values[:, joint.s], values[:, joint.x], given[:, :width], given[:, width:]
        )

    def covariance_change(self, row: Centred, coefs: Array) -> Array:
        """The change in t at fixed ω."""
        return outer(row.s_given, row.x_given @ coefs) - self.partial @ coefs

    def metric_change(self, row: Centred, vectors: Array) -> Array:
        """The change in M, times the vectors."""
        joint = self.joint
        scaled = variance_change(joint.of_s, row.s)[:, :, None] * vectors
        if not self.measure.normalised:
            return scaled
        whitened = outer(row.s, row.s @ vectors) - joint.cov[joint.s, joint.s] @ vectors
        return whitened + self.measure.eps * scaled
