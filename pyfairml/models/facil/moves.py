"""How one row moves the covariances that a measure of dependence is made of."""

from dataclasses import dataclass

import numpy as np

from pyfairml.core.types import Array
from pyfairml.models.facil.dependence import Dependence
from pyfairml.models.facil.features import Features, Scaling
from pyfairml.models.facil.primal import FeatureMoments
from pyfairml.rows.block import Block
from pyfairml.rows.linear import Predictor
from pyfairml.rows.moments import moments
from pyfairml.rows.rows import Rows


def outer(left: Array, right: Array) -> Array:
    """The outer product of each pair of rows."""
    return left[:, :, None] * right[:, None, :]


def variance_change(features: Features, values: Array) -> Array:
    """Each row's relative effect on the variances that linear features are standardised by."""
    if isinstance(features, Scaling):
        return (values * features.length_scale) ** 2 - 1
    return np.zeros(values.shape)


@dataclass(frozen=True, eq=False)
class Predictions(Features):
    """The ``count`` columns of some predictions, standing in for features."""

    predict: Predictor
    count: int

    @property
    def width(self) -> int:
        return self.count

    def __call__(self, block: Block) -> Array:
        return self.predict(block)

    def dot(self, block: Block, coefs: Array) -> Array:
        return self.predict(block) @ coefs


@dataclass(frozen=True, eq=False)
class Centred:
    """y, ψ and φ for some rows, centred. ``*_given`` are those less their regression on y."""

    y: Array
    s: Array
    x: Array
    s_given: Array
    x_given: Array


class Moves:
    """The dependence of f = φᵀω is tᵀM⁻¹t, with t = ``partial`` @ ω and M⁻¹ = ``whitening``²."""

    def __init__(self, rows: Rows, measure: Dependence, of_x: Features) -> None:
        first = moments(rows, lambda block: block.y)
        of_s = measure.features(rows, measure.scaling(rows, first)[0])
        joint = self.joint = FeatureMoments.of(rows, of_s, of_x, first)
        cov, known, n_outputs = joint.cov, joint.s.stop, joint.y.stop
        self.measure, self.on_y = measure, measure.on_response(cov, n_outputs)
        self.whitening = measure.contrast(cov[:known, :known], n_outputs)[n_outputs:]
        self.partial = cov[joint.s, joint.x] - cov[joint.s, joint.y] @ self.on_y[:, of_s.width :]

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
