"""What the caller asked to have encoded."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from pyfairml.design.formula import Mentions, mentions, parse_side, sides
from pyfairml.responses import Response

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
        weights: A column's name or an array. A Series aligns by index. So do the next four.
        offset: Added to the linear predictor.
        exposure: Its log is added to the linear predictor.
        groups: The cluster of each row.
        id: The person of each row of a survival response.
        weight_type: ``"sampling"`` or ``"frequency"``.
        missing: ``"drop"`` or ``"raise"``.
    """

    formula: str
    sensitive: str | Sequence[str]
    response: Response
    weights: Any = None
    offset: Any = None
    exposure: Any = None
    groups: Any = None
    id: Any = None
    weight_type: str = "sampling"
    missing: str = "drop"

    @property
    def roles(self) -> dict[str, Any]:
        """The column's name or the array for each role that was given."""
        given = {role: getattr(self, role) for role in ("id", *ROLES)}
        return {role: value for role, value in given.items() if value is not None}

    @property
    def is_clustered(self) -> bool:
        """Whether the rows have clusters, by ``groups``, ``id`` or ``cluster()`` in the formula."""
        tokens = (token for term in parse_side(sides(self.formula)[1]).terms for token in term)
        in_formula = any(token.is_code and re.match(r"cluster\(", token.text) for token in tokens)
        return in_formula or self.groups is not None or self.id is not None

    @property
    def sensitive_texts(self) -> list[str]:
        """The names and terms in ``sensitive``, whatever else it may wrongly hold."""
        is_many = isinstance(self.sensitive, Collection) and not isinstance(self.sensitive, str)
        given = self.sensitive if is_many else [self.sensitive]
        return [text for text in given if isinstance(text, str)]

    @property
    def mentions(self) -> Mentions:
        """The columns that it may read."""
        named = [name for name in self.roles.values() if isinstance(name, str)]
        return mentions([*self.sensitive_texts, *named], self.formula)
