"""The weights, offset, exposure and groups that stand beside the rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pyfairml.core.errors import InputError, Note
from pyfairml.design.complete import missing_cells
from pyfairml.design.design import Design
from pyfairml.design.request import array_label
from pyfairml.design.response import refuse_rows
from pyfairml.design.source import Source
from pyfairml.design.variable import Variable, as_numbers

_LARGEST_WEIGHT = 1e290


def read_roles(
    variables: dict[str, Variable],
    source: Source,
    given: Mapping[str, Any],
    roles: Mapping[str, str],
) -> None:
    """Add the weights, offset, exposure and groups to the variables, each under its name."""
    for role, name in roles.items():
        if not isinstance(given[role], str):
            variables[name] = source.align(role, given[role])
        elif name not in source:
            raise source.unknown(name, role)
        elif name not in variables:
            variables[name] = source.read(name)
        if role != "groups":
            variables[name] = as_numbers(name, variables[name], f"it is used as the {role}")
    if "weights" in roles:
        column = variables[roles["weights"]]
        label = "" if roles["weights"] == array_label("weights") else f" {roles['weights']!r}"
        if np.nanmax(column.floats(), initial=0) > _LARGEST_WEIGHT:
            raise InputError(
                f"The weight{label} is infinite or too large to sum. Correct or rescale it."
            )
        negative = (column.values < 0) & ~missing_cells(column)
        remedy = "Weights must be 0 or more: correct or remove those rows."
        refuse_rows(negative, f"The weight{label} is negative", source.index, remedy)


def new_roles(
    design: Design, source: Source, response: bool, weights: Any, offset: Any, exposure: Any
) -> tuple[dict[str, Any], list[Note]]:
    """The column's name or the array for each role that new rows have."""
    given, notes = {}, []
    for role, value in (("offset", offset), ("exposure", exposure)):
        name = getattr(design, role)
        if name is None and value is not None:
            raise InputError(f"The model was fitted with no {role}, so it cannot take one now.")
        if name is not None and value is None and name not in source:
            raise InputError(
                f"The model was fitted with an {role}, so new rows need one too: add the column "
                f"{name!r}, or pass {role}= to a method that takes it."
            )
        if name is not None:
            given[role] = name if value is None else value
    if response:
        if weights is not None or design.weights in source:
            given["weights"] = design.weights if weights is None else weights
        elif design.weights is not None:
            text = "The model was fitted with weights, but these rows have none: each counts once."
            notes.append(Note(text))
        if design.groups in source:
            given["groups"] = design.groups
    return given, notes
