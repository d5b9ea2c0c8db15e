"""Kernels, as small values. A new one is a class here and one entry in ``KERNELS``.

A kernel sees points that are already standardised and divided by their length scales.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.spatial.distance import cdist

from pyfairml.core.arguments import check_choice
from pyfairml.core.errors import InputError
from pyfairml.core.types import Array


@dataclass(frozen=True)
class Kernel(ABC):
    """A positive semi-definite function k(x, x′)."""

    #: What ``KERNELS`` and a summary call it.
    name: ClassVar[Any]
    #: Whether k depends on distance alone, so that the median distance is a natural length scale.
    radial: ClassVar[bool] = False
    #: Whether k(x, x′) = xᵀx′, so that the columns themselves are its features.
    linear: ClassVar[bool] = False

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
class RBF(Kernel):
    """exp(−d²/2) at a distance d. A subclass is another function of d that is 1 at 0."""

    name = "rbf"
    radial = True

    def profile(self, squared: Array) -> Array:
        """k at these squared distances, which it may overwrite."""
        squared *= -0.5
        return np.exp(squared, out=squared)

    def slope(self, squared: Array) -> Array:
        """−2 dk/d(d²)."""
        return np.exp(-squared / 2)

    def squared_distances(self, left: Array, right: Array) -> Array:
        """‖x − x′‖² for every pair, by one matrix product."""
        left = np.column_stack([left, (left**2).sum(axis=1), np.ones(len(left))])
        right = np.column_stack([-2 * right, np.ones(len(right)), (right**2).sum(axis=1)])
        squared = left @ right.T
        return np.maximum(squared, 0.0, out=squared)

    def __call__(self, left: Array, right: Array) -> Array:
        return self.profile(self.squared_distances(left, right))

    def diagonal(self, points: Array) -> Array:
        return np.ones(len(points))

    def scale_gradient(self, points: Array, weights: Array) -> Array:
        pull = weights * self.slope(self.squared_distances(points, points))
        return 2 * (pull.sum(axis=1) @ points**2 - (points * (pull @ points)).sum(axis=0))


@dataclass(frozen=True)
class Matern(RBF):
    """With t = d√(2ν): e^−t, (1 + t)e^−t and (1 + t + t²/3)e^−t, for 2ν = 1, 3 and 5."""

    twice_nu: int

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"matern{self.twice_nu}2"

    def squared_distances(self, left: Array, right: Array) -> Array:
        if self.twice_nu > 1:
            return super().squared_distances(left, right)
        # This kernel has a corner at d = 0, where the root of a rounding error would show.
        return cdist(left, right, "sqeuclidean")

    def profile(self, squared: Array) -> Array:
        t = np.sqrt(self.twice_nu * squared)
        if self.twice_nu == 1:
            return np.exp(-t)
        return np.exp(-t) * (1 + t if self.twice_nu == 3 else 1 + t * (1 + t / 3))

    def slope(self, squared: Array) -> Array:
        t = np.sqrt(self.twice_nu * squared)
        if self.twice_nu == 1:
            return np.exp(-t) / np.where(t > 0, t, np.inf)
        return np.exp(-t) * (3 if self.twice_nu == 3 else 5 * (1 + t) / 3)


@dataclass(frozen=True)
class Dot(Kernel):
    """xᵀx′."""

    name = "linear"
    linear = True

    def __call__(self, left: Array, right: Array) -> Array:
        return left @ right.T

    def scale_gradient(self, points: Array, weights: Array) -> Array:
        return -2 * (points * (weights @ points)).sum(axis=0)


@dataclass(frozen=True)
class Polynomial(Kernel):
    """(1 + xᵀx′)^degree."""

    degree: int

    @property
    def name(self) -> str:
        return "quadratic" if self.degree == 2 else "polynomial"

    def __call__(self, left: Array, right: Array) -> Array:
        return (1 + left @ right.T) ** self.degree

    def scale_gradient(self, points: Array, weights: Array) -> Array:
        slope = self.degree * Polynomial(self.degree - 1)(points, points)
        return Dot().scale_gradient(points, weights * slope)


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


KERNELS: dict[str, Kernel] = {
    "linear": Dot(),
    "rbf": RBF(),
    "matern": Matern(3),
    "matern12": Matern(1),
    "matern32": Matern(3),
    "matern52": Matern(5),
    "quadratic": Polynomial(2),
    "polynomial": Polynomial(3),
}


def find_kernel(argument: str, kernel: object) -> Kernel:
    """The kernel that a name or a callable stands for."""
    if callable(kernel):
        return Custom(kernel)
    name = kernel.lower().replace("é", "e") if isinstance(kernel, str) else kernel
    return KERNELS[check_choice(argument, name, KERNELS)]
