"""Reading the rows on which a model is to be measured."""

from typing import Any

from pyfairml.core.errors import InputError, announce
from pyfairml.data.design import Design
from pyfairml.data.sample import Sample, encode


def held_out_rows(design: Design, data: Any, **roles: Any) -> Sample | None:
    """Encode other rows with their response and S. ``roles`` are weights, offset and exposure."""
    if data is None:
        for name in (name for name, value in roles.items() if value is not None):
            raise InputError(f"{name} belongs to other rows: pass data with it.")
        return None
    sample = encode(design, data, response=True, sensitive=True, **roles)
    announce(sample.notes)
    return sample
