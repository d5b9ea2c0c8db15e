"""Reading the rows on which a model is to be measured."""

from typing import Any

from pyfairml.core.errors import InputError, announce, listing
from pyfairml.core.linalg import varying
from pyfairml.design.design import Design
from pyfairml.design.sample import Sample, encode
from pyfairml.rows.moments import moments
from pyfairml.rows.rows import Rows


def held_out_rows(design: Design, data: Any, **roles: Any) -> Sample | None:
    """Encode other rows with their response and S. ``roles`` are weights, offset and exposure."""
    if data is None:
        for name in (name for name, value in roles.items() if value is not None):
            raise InputError(f"{name} belongs to other rows: pass data with it.")
        return None
    sample = encode(design, data, response=True, sensitive=True, **roles)
    announce(sample.notes)
    return sample


def require_groups(rows: Rows) -> None:
    """Refuse rows in which S does not vary. Their unfairness would be 0 under any model."""
    found, q = moments(rows), rows.layout.q
    if not varying(found.variance[:q], found.mean[:q]).any():
        raise InputError(
            f"The sensitive columns ({listing(rows.layout.sensitive)}) have one value in these "
            "rows, so there is no unfairness to measure. Pass rows from several groups."
        )


def rows_to_average(design: Design, data: Any, sensitive: bool) -> Sample:
    """Encode rows to average predictions over, with their weights if they have that column."""
    sample = encode(design, data, response=False, sensitive=sensitive, weighted=True)
    if not len(sample.index):
        raise InputError("data has no complete row to average over. Fill in the missing values.")
    announce(sample.notes)
    return sample
