"""How much predictions depend on the sensitive attributes.

With ψ the features of a kernel on the standardised S, the dependence of predictions f is

    fᵀPf = ‖Cov(f, ψ)‖² under ``"dp"``,   ‖Cov(f, ψ | y)‖² under ``"eo"``,

summed over the columns of f. The conditional covariance is that left by least squares on y. The
normalised form first whitens ψ by (Cov ψ + εI)^(−1/2).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pyfairml.core.errors import Note
from pyfairml.core.linalg import regression, share
from pyfairml.core.types import Array
from pyfairml.engines.basis import usable_sensitive
from pyfairml.models.facil import features
from pyfairml.models.facil.features import Features, LengthScale, Nystrom, Scaling, sum_of_pieces
from pyfairml.models.facil.kernels import LINEAR, Kernel
from pyfairml.rows.block import Block
from pyfairml.rows.moments import Moments, moments
from pyfairml.rows.rows import Rows

DEFINITIONS = {"dp": "demographic parity", "eo": "equalised odds"}


@dataclass(frozen=True)
class Dependence:
    """A measure of dependence. It learns all that it needs from the rows that it is given.

    The fields are ``facil``'s arguments for S. A non-linear kernel is expanded on its distinct
    values, or on a draw of ``landmarks`` of them if there are more.
    """

    definition: str = "eo"
    normalised: bool = False
    kernel: Kernel = LINEAR
    length_scale: LengthScale = None
    eps: float = 1e-3
    landmarks: int = 1000
    seed: int = 0

    def features(self, rows: Rows) -> tuple[Features, Scaling, list[Note]]:
        """The map ψ, the usable columns of S as the kernel sees them, and notes on the others."""
        kept, notes = usable_sensitive(moments(rows), rows.layout)
        standard, kernel = Scaling.of(moments(rows), kept), self.kernel
        scaling = features.with_length_scale(rows, standard, kernel, self.length_scale, self.seed)
        if kernel == LINEAR:
            return scaling, scaling, notes
        points = features.draw_landmarks(rows, scaling, self.landmarks, self.seed)
        return Nystrom.of(scaling, kernel, points), scaling, notes


def inverse_root(cov: Array, ridge: float = 0.0) -> Array:
    """(cov + ridge·I)^(−1/2), and 0 along directions in which that sum is rounding noise."""
    values, vectors = np.linalg.eigh(cov)
    values = values + ridge
    return vectors / np.sqrt(np.where(values > 1e-13 * values.max(), values, np.inf)) @ vectors.T


@dataclass(frozen=True, eq=False)
class Centred:
    """y, ψ and φ for some rows, centred. ``*_given`` are those less their regression on y."""

    y: Array
    s: Array
    x: Array
    s_given: Array
    x_given: Array


class Covariances:
    """The moments of [y, ψ(S), φ] on some rows, where φ is features of X or some predictions.

    The dependence of f = φᵀω is tᵀM⁻¹t, with t = ``partial`` @ ω and M⁻¹ = ``whitening``².

    Attributes:
        y: The places of the responses in ``mean`` and ``cov``; ``s`` and ``x``, those of ψ and φ.
        on_y: The slopes on y that the definition takes out of [ψ, φ].
        cross: The C for which the dependence is ‖Cᵀω‖².
    """

    def __init__(
        self, rows: Rows, measure: Dependence, of_x: Any, of_s: Features | None = None
    ) -> None:
        first, of_s = moments(rows), of_s or measure.features(rows)[0]
        at = np.arange(len(rows.layout.names), len(first.mean))
        y, s = slice(len(at)), slice(len(at), len(at) + of_s.width)
        self.measure, self.of_s, self.of_x = measure, of_s, of_x
        self.y, self.s, self.x = y, s, slice(s.stop, None)
        if isinstance(of_s, Scaling) and isinstance(of_x, Scaling):  # then no pass is needed
            scale = np.concatenate([np.ones(y.stop), of_s.scale, of_x.scale])
            centre = np.concatenate([np.zeros(y.stop), of_s.centre, of_x.centre])
            at = np.concatenate([at, of_s.at, of_x.at])
            self.mean = (first.mean[at] - centre) / scale
            self.cov = cov = first.cov[np.ix_(at, at)] / np.outer(scale, scale)
        else:
            joint = sum_of_pieces(rows, lambda b: Moments.of(self._values(b), b.weights))
            self.mean, self.cov = joint.mean, (cov := joint.cov)
        with_y = cov[y, y.stop :]
        self.on_y = regression(cov[y, y], with_y) if measure.definition == "eo" else 0 * with_y
        self.whitening = np.eye(of_s.width)
        if measure.normalised:
            self.whitening = inverse_root(cov[s, s], measure.eps)
        self.partial = cov[s, self.x] - cov[s, y] @ self.on_y[:, of_s.width :]
        self.cross = self.partial.T @ self.whitening

    def _values(self, block: Block) -> Array:
        return np.hstack([block.y, self.of_s(block), self.of_x(block)])

    def by_chance(self, n: float) -> Array:
        """What chance alone adds to the dependence of each column of φ, on n independent rows."""
        others, width = slice(self.y.stop, None), self.of_s.width
        given = self.cov[others, others] - self.cov[others, self.y] @ self.on_y
        spread = np.trace(self.whitening @ given[:width, :width] @ self.whitening)
        return share(spread * np.diag(given)[width:], n - 1 - self.on_y.any(axis=1).sum())

    def centred(self, block: Block) -> Centred:
        """A block's rows."""
        values = self._values(block) - self.mean
        given = values[:, self.y.stop :] - values[:, self.y] @ self.on_y
        parts = (values[:, part] for part in (self.y, self.s, self.x))
        return Centred(*parts, *np.split(given, [self.of_s.width], axis=1))
