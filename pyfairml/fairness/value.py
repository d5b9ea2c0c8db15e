"""How unfair a model is."""

from collections.abc import Mapping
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
    """

    value: float
    definition: str
    components: Mapping[str, float] = field(default_factory=dict)
    bound: float | None = None
    active: bool = False
    notes: tuple[Note, ...] = field(default=(), repr=False)

    def __float__(self) -> float:
        return self.value
