"""Definitions that users make: their own functions, and weighted combinations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from pyfairml.core.errors import InputError
from pyfairml.core.memory import require_memory
from pyfairml.core.types import Array
from pyfairml.engines.basis import Space
from pyfairml.engines.problem import Point
from pyfairml.fairness.base import Definition, Derivative, Surrogate
from pyfairml.fairness.influence import weighted_sum
from pyfairml.fairness.value import Fairness
from pyfairml.rows.rows import PerRow, Rows


@dataclass(frozen=True, eq=False)
class Candidate:
    """What a definition of your own is called with: one fit, η = intercept + Sα + Uβ.

    Rows are in the order of the table, and dropped columns are left out. The arrays are read-only.

    Attributes:
        y: The response, (n,): 0/1 if binary. Multinomial: indicators, (n, K). Cox: time and
            status, (n, 2).
        S: The encoded sensitive attributes, (n, q).
        U: The decorrelated predictors, (n, p).
        alpha: The coefficients of S, (q,); multinomial, (q, K).
        beta: The coefficients of U, (p,); multinomial, (p, K).
        intercept: A number, 0 for Cox; multinomial, (K,).
        eta: The linear predictor without the offset, (n,); multinomial, (n, K).
        family: The family's name.
        weights: The weights, (n,).
        offset: The offset, (n,), or ``None``.
    """

    y: Array
    S: Array
    U: Array
    alpha: Array
    beta: Array
    intercept: Array | float
    eta: Array
    family: str
    weights: Array
    offset: Array | None


def name_of(function: Callable[..., object]) -> str:
    """The name under which a user's function is reported."""
    name = getattr(function, "__name__", "")
    return name if name.isidentifier() else "custom"


def _shown(values: Array) -> Array:
    """A read-only view, without a last axis of length one."""
    view = values[..., 0] if values.ndim == 2 and values.shape[1] == 1 else values.view()
    view.flags.writeable = False
    return view


class Custom(Definition):
    """A user's function of a ``Candidate``. Nothing is assumed about its shape."""

    smooth = False

    def __init__(self, space: Space, function: Callable[[Candidate], float]) -> None:
        super().__init__(space)
        self.name, self._function = name_of(function), function
        basis, rows = self.basis, self.space.rows
        require_memory(
            16.0 * rows.layout.n_rows * len(basis.scale),
            "The dense S and U that a definition of your own is given",
            "Use a built-in definition, or fewer rows.",
        )
        self._block = rows.to_arrays()
        self._S = self._block.columns.array(basis.sensitive)
        self._U = basis.coordinates(self._block)[:, basis.q :] * basis.scale[basis.q :]
        self._S.flags.writeable = self._U.flags.writeable = False

    def measure(self, theta: Array) -> Fairness:
        basis, block, family = self.basis, self._block, self.space.family
        params = basis.params(theta)
        alpha, beta = params[1 + basis.sensitive], params[1 + basis.predictors]
        intercept = params[0] * family.has_intercept
        candidate = Candidate(
            y=_shown(block.y),
            S=self._S,
            U=self._U,
            alpha=_shown(alpha),
            beta=_shown(beta),
            intercept=intercept if len(intercept) > 1 else float(intercept[0]),
            eta=_shown(intercept + self._S @ alpha + self._U @ beta),
            family=family.name,
            weights=_shown(block.weights),
            offset=None if block.offset is None else _shown(block.offset),
        )
        value = self._function(candidate)
        if isinstance(value, np.ndarray) and value.size == 1:
            value = value.item()
        if not isinstance(value, Real) or not 0 <= float(value) + 1e-12 < np.inf:
            where = "" if alpha.any() else " for the model with alpha = 0"
            raise InputError(
                f"The definition {self.name!r} returned {value!r}{where}. It must return one "
                "finite number of 0 or more, where 0 is fair."
            )
        return Fairness(float(value), self.name)


class Combination(Definition):
    """A weighted mean of definitions. Its components are their values."""

    def __init__(self, space: Space, parts: Sequence[tuple[Definition, float]]) -> None:
        super().__init__(space)
        self.parts = parts
        self.name = " + ".join(f"{weight:g} {part.name}" for part, weight in parts)
        for trait in ("vanishes", "smooth", "zero_is_minimiser", "squared"):
            setattr(self, trait, all(getattr(part, trait) for part, _ in parts))
        self.pairwise = any(part.pairwise for part, _ in parts)

    def measure(self, theta: Array) -> Fairness:
        found = [(part.measure(theta), weight) for part, weight in self.parts]
        components: dict[str, float] = {}
        for position, (part, _) in enumerate(found, start=1):
            taken = part.definition in components
            components[f"{part.definition} ({position})" if taken else part.definition] = part.value
        return Fairness(
            sum(weight * part.value for part, weight in found),
            self.name,
            components,
            notes=tuple(note for part, _ in found for note in part.notes),
            ratios=[
                {key: (weight * above, below) for key, (above, below) in ratios.items()}
                for part, weight in found
                for ratios in part.ratios or [{"": (part.value, 1.0)}]
            ],
        )

    def near(self, point: Point) -> Surrogate | None:
        found = [(near, weight) for part, weight in self.parts if (near := part.near(point))]
        if len(found) < len(self.parts):
            return None
        return lambda theta: np.sum([weight * part(theta) for part, weight in found], axis=0)

    def derivative(self, point: Point) -> Derivative | None:
        found = [(d, weight) for part, weight in self.parts if (d := part.derivative(point))]
        if len(found) < len(self.parts):
            return None
        references = [w * d.by_reference for d, w in found if d.by_reference is not None]
        return Derivative(
            np.sum([w * d.gradient for d, w in found], axis=0),
            lambda theta: np.sum([w * d.surrogate(theta) for d, w in found], axis=0),
            sum(w * d.by_first_stage for d, w in found),
            np.sum(references, axis=0) if references else None,
        )

    def influence(self, theta: Array, rows: Rows) -> PerRow | None:
        found = [terms for part, _ in self.parts if (terms := part.influence(theta, rows))]
        if len(found) < len(self.parts):
            return None
        return weighted_sum(found, [weight for _, weight in self.parts], self.squared)
