"""A sample seen in the coordinates of a ``Basis``."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyfairml.core.types import Array
from pyfairml.engines.basis import Basis
from pyfairml.families.base import Family
from pyfairml.families.pointwise import Pointwise
from pyfairml.rows.moments import Moments, moments
from pyfairml.rows.rows import Rows


def outcome_moments(rows: Rows, family: Family) -> Moments:
    """The moments of [S, X, y*]. They take no pass over a training sample if y* is y."""
    is_y = isinstance(family, Pointwise) and not (family.quadratic and rows.layout.has_offset)
    return moments(rows, None if is_y else family.outcome(rows))


@dataclass(frozen=True, eq=False)
class Space:
    """Rows, their family and their moments, in a basis that may have been learnt on other rows.

    ``moments`` are those of [S, X, y*], where y* is the family's ``outcome``. All covariances have
    the total weight as their divisor.
    """

    rows: Rows
    family: Family
    basis: Basis
    moments: Moments

    @cached_property
    def _with_columns(self) -> Array:
        """The covariance of [1, Z] with [Z, y*]."""
        d = len(self.basis.centre)
        return np.vstack([np.zeros(len(self.moments.shift)), self.moments.cov[:d]])

    @cached_property
    def cov(self) -> Array:
        """The covariance of [1, S̃, Ũ], so that Var(η) = θᵀ cov θ."""
        half = self.basis.pull(self._with_columns[:, : len(self.basis.centre)])
        cov = self.basis.pull(np.vstack([np.zeros(len(half)), half.T]))
        return (cov + cov.T) / 2

    @cached_property
    def cross(self) -> Array:
        """The covariance of [1, S̃, Ũ] with y*."""
        return self.basis.pull(self._with_columns[:, len(self.basis.centre) :])

    @property
    def outcome_mean(self) -> Array:
        """The mean of y*."""
        return self.moments.mean[len(self.basis.centre) :]

    @cached_property
    def outcome_cov(self) -> Array:
        """The covariance of y*."""
        d = len(self.basis.centre)
        return self.moments.scatter[d:, d:] / self.moments.total
