"""Kernels, as small values. A new one is a class here and one entry in ``KERNELS``.

A kernel sees points that are already standardised and divided by their length scales.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from pyfairml.core.arguments import check_choice
from pyfairml.core.errors import InputError
from pyfairml.core.types import Array


@dataclass(frozen=True)
class Kernel(ABC):
    """A positive semi-definite function k(x, x′)."""

    @property
    @abstractmethod
    def name(self) -> str:
        """What ``KERNELS`` and a summary call it."""

    @abstractmethod
    def __call__(self, left: Array, right: Array) -> Array:
        """A new matrix of k between each row of ``left`` and each row of ``right``."""

    def diagonal(self, points: Array) -> Array:
        """k(x, x) for each row."""
        pieces = np.array_split(points, 1 + len(points) // 64)
        return np.concatenate([np.diag(self(piece, piece)) for piece in pieces])

    def scale_gradient(self, points: Array, weights: Array) -> Array:
        """The derivative of Σ_ab weights_ab k(x_a, x_b) in each column's log length scale."""
        step, gradient = 1e-5, np.empty(points.shape[1])
        for j, unit in enumerate(np.eye(points.shape[1])):
            longer, shorter = points * np.exp(-step * unit), points * np.exp(step * unit)
            gradient[j] = np.vdot(weights, self(longer, longer) - self(shorter, shorter))
        return gradient / (2 * step)


@dataclass(frozen=True)
class Radial(Kernel):
    """Matérn's function of the distance d, which at ν = ∞ is the RBF kernel, exp(−d²/2).

    With t = d√(2ν) it is e^−t, (1 + t)e^−t and (1 + t + t²/3)e^−t, for 2ν = 1, 3 and 5.
    """

    twice_nu: float = np.inf

    @property
    def name(self) -> str:
        return "rbf" if self.twice_nu == np.inf else f"matern{self.twice_nu}2"

    def _squared_distances(self, left: Array, right: Array) -> Array:
        if self.twice_nu == 1:  # at its corner, d = 0, the root of a rounding error would show
            return cdist(left, right, "sqeuclidean")
        left = np.column_stack([left, (left**2).sum(axis=1), np.ones(len(left))])
        right = np.column_stack([-2 * right, np.ones(len(right)), (right**2).sum(axis=1)])
        squared = left @ right.T
        return np.maximum(squared, 0.0, out=squared)

    def __call__(self, left: Array, right: Array) -> Array:
        squared = self._squared_distances(left, right)
        if self.twice_nu == np.inf:
            return np.exp(np.multiply(squared, -0.5, out=squared), out=squared)
        t = np.sqrt(self.twice_nu * squared)
        return np.exp(-t) * np.polyval([1 / 3, 1, 1][2 - int(self.twice_nu) // 2 :], t)

    def diagonal(self, points: Array) -> Array:
        return np.ones(len(points))

    def scale_gradient(self, points: Array, weights: Array) -> Array:
        if self.twice_nu == np.inf:
            slope = self(points, points)  # −2 dk/d(d²)
        else:
            t = np.sqrt(self.twice_nu * self._squared_distances(points, points))
            factors = {1: 1 / np.where(t > 0, t, np.inf), 3: 3.0, 5: 5 * (1 + t) / 3}
            slope = np.exp(-t) * factors[int(self.twice_nu)]
        pull = weights * slope
        return 2 * (pull.sum(axis=1) @ points**2 - (points * (pull @ points)).sum(axis=0))


@dataclass(frozen=True)
class Polynomial(Kernel):
    """(1 + xᵀx′)^degree, but at degree 1 just xᵀx′, whose features are the columns themselves."""

    degree: int = 1

    @property
    def name(self) -> str:
        return ("linear", "quadratic", "polynomial")[self.degree - 1]

    def __call__(self, left: Array, right: Array) -> Array:
        return left @ right.T if self.degree == 1 else (1 + left @ right.T) ** self.degree

    def scale_gradient(self, points: Array, weights: Array) -> Array:
        pull = weights * self.degree * (1 + points @ points.T) ** (self.degree - 1)
        return -2 * (points * (pull @ points)).sum(axis=0)


@dataclass(frozen=True)
class Custom(Kernel):
    """The user's own ``function(A, B)``. A model that holds one cannot be saved."""

    function: Callable[[Array, Array], Any]

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def __call__(self, left: Array, right: Array) -> Array:
        matrix = np.array(self.function(left.copy(), right.copy()), dtype=float)
        if matrix.shape != (len(left), len(right)):
            raise InputError(
                f"The kernel {self.name!r} gave shape {matrix.shape} for {len(left)} and "
                f"{len(right)} rows. It must take two matrices and give one value for each pair "
                "of rows, as scikit-learn's pairwise kernels do."
            )
        if not np.isfinite(matrix).all():
            raise InputError(f"The kernel {self.name!r} gave NaN or inf. It must be finite.")
        return matrix

    def check(self, points: Array) -> None:
        """Refuse a function that is not a kernel on these points."""
        matrix = self(points, points)
        slack = 1e-7 * np.abs(matrix).max() * len(matrix)
        if np.abs(matrix - matrix.T).max() > slack or np.linalg.eigvalsh(matrix)[0] < -slack:
            raise InputError(
                f"The kernel {self.name!r} is not symmetric and positive semi-definite on these "
                "rows, so the fit has no minimum. Pass a similarity, not a distance."
            )


@dataclass(frozen=True)
class Aware(Kernel):
    """k_X(x, x′)·(1 + k_S(s, s′)), on points whose first ``q`` columns are S."""

    on_x: Kernel
    on_s: Kernel
    q: int

    @property
    def name(self) -> str:
        return f"{self.on_x.name} × (1 + {self.on_s.name})"

    def __call__(self, left: Array, right: Array) -> Array:
        q = self.q
        return self.on_x(left[:, q:], right[:, q:]) * (1 + self.on_s(left[:, :q], right[:, :q]))

    def scale_gradient(self, points: Array, weights: Array) -> Array:
        s, x = points[:, : self.q], points[:, self.q :]
        of_s = self.on_s.scale_gradient(s, weights * self.on_x(x, x))
        return np.append(of_s, self.on_x.scale_gradient(x, weights * (1 + self.on_s(s, s))))


LINEAR, RBF = Polynomial(), Radial()
KERNELS: dict[str, Kernel] = {
    kernel.name: kernel
    for kernel in (LINEAR, RBF, *map(Radial, (1, 3, 5)), *map(Polynomial, (2, 3)))
} | {"matern": Radial(3)}


def find_kernel(argument: str, kernel: object) -> Kernel:
    """The kernel that a name or a callable stands for."""
    if callable(kernel):
        return Custom(kernel)
    name = kernel.lower().replace("é", "e") if isinstance(kernel, str) else kernel
    return KERNELS[check_choice(argument, name, KERNELS)]
