"""How unfair a model is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pyfairml.core.errors import Note

#: A bound at or below this, the root of machine precision, means no unfairness at all.
NO_UNFAIRNESS = 2.0**-26


@dataclass(frozen=True)
class Fairness:
    """A model's unfairness on some rows, beside the bound that it was fitted to.

    Attributes:
        value: The unfairness. ``float(fairness)`` gives it too.
        definition: The name of what is measured.
        components: The named parts of the value, and related figures.
        bound: The most that the fit allowed, or ``None`` if a penalty was given instead.
        active: Whether the bound binds, that is, whether it changed the fit.
        notes: What to know when reading the value.
        ratios: For pooling over test folds. The value is the sum, over these parts, of the largest
            numerator / denominator in each. Both are means over the rows, and a numerator is
            signed, and net of what chance alone adds on this many rows.
    """

    value: float
    definition: str
    components: Mapping[str, float] = field(default_factory=dict)
    bound: float | None = None
    active: bool = False
    notes: tuple[Note, ...] = field(default=(), repr=False)
    ratios: Sequence[Mapping[str, tuple[float, float]]] = field(
        default=(), repr=False, compare=False
    )

    def __float__(self) -> float:
        return self.value
