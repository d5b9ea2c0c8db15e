"""Definitions by name. A new definition is one file and one entry in ``DEFINITIONS``."""

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from pyfairml.core.arguments import check_choice, check_number
from pyfairml.core.errors import InputError
from pyfairml.core.types import Array
from pyfairml.engines.basis import Space
from pyfairml.fairness.base import Definition
from pyfairml.fairness.custom import Candidate, Combination, Custom, name_of
from pyfairml.fairness.individual import IndividualFairness
from pyfairml.fairness.opportunity import ConditionalOpportunity, KomiyamaSquares
from pyfairml.fairness.parity import KomiyamaVariance, VarianceParity
from pyfairml.families.base import Family

DEFINITIONS: dict[str, type[Definition]] = {
    kind.name: kind
    for kind in (
        KomiyamaVariance,
        VarianceParity,
        KomiyamaSquares,
        ConditionalOpportunity,
        IndividualFairness,
    )
}

Single: TypeAlias = str | Callable[[Candidate], float]
#: What users pass as ``definition``.
Choice: TypeAlias = Single | Mapping[Any, float]
#: A checked choice: definitions with positive weights that sum to 1.
Mixture: TypeAlias = tuple[tuple[Single, float], ...]


def check_definition(choice: Choice) -> Mixture:
    """Check a name, a function, or a mapping from those to weights."""
    parts = []
    for single, weight in choice.items() if isinstance(choice, Mapping) else [(choice, 1.0)]:
        if not callable(single):
            check_choice("definition", single, DEFINITIONS)
        parts.append((single, check_number(f"The weight of definition {single!r}", weight)))
    total = sum(weight for _, weight in parts)
    if not math.isclose(total, 1.0, abs_tol=1e-8):
        raise InputError(
            f"The weights in definition must sum to 1, not {total:g}. For example: "
            "{'sp-komiyama': 0.7, 'if-berk': 0.3}."
        )
    return tuple(part for part in parts if part[1] > 0)


def describe(single: Single, family: Family) -> str:
    """What a definition measures in a family, as a noun phrase."""
    if isinstance(single, str):
        return DEFINITIONS[single].form(family).description
    return f"the value of the analyst's own function, {name_of(single)}"


def kinds(mixture: Mixture) -> list[type[Definition]]:
    """The class of each definition in a checked choice."""
    return [DEFINITIONS[single] if isinstance(single, str) else Custom for single, _ in mixture]


def prepare_for_fit(
    mixture: Mixture, space: Space, reference: Array | None = None, held_out: bool = False
) -> Definition:
    """Prepare a checked choice on some rows. The arguments are those of a ``Definition``."""

    def prepared(single: Single) -> Definition:
        if isinstance(single, str):
            return DEFINITIONS[single].form(space.family)(space, reference, held_out)
        return Custom(space, single)

    parts = [(prepared(single), weight) for single, weight in mixture]
    return parts[0][0] if len(parts) == 1 else Combination(space, parts)
