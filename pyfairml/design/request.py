"""What the caller asked to have encoded."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pyfairml.core.types import ResponseKind

#: The arguments that give one value for each row, as a column's name or as an array.
ROLES = ("weights", "offset", "exposure", "groups")


def array_label(role: str) -> str:
    """The name of the column that holds an argument which was given as an array."""
    return f"({role})"


@dataclass(frozen=True, eq=False)
class Request:
    """The arguments of a fitting function that concern the table.

    Attributes:
        formula: The response and the predictors, as ``"y ~ x1 + x2"``.
        sensitive: A column's name or a formula term, or several.
        response: What the model needs its response to be.
        weights: A column's name or an array. A Series aligns by index. So do the next three.
        offset: Added to the linear predictor.
        exposure: Its log is added to the linear predictor.
        groups: The cluster of each row.
        weight_type: ``"sampling"`` or ``"frequency"``.
        missing: ``"drop"`` or ``"raise"``.
    """

    formula: str
    sensitive: str | Sequence[str]
    response: ResponseKind
    weights: Any = None
    offset: Any = None
    exposure: Any = None
    groups: Any = None
    weight_type: str = "sampling"
    missing: str = "drop"
