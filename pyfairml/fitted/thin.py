"""Going."""

from typing import Any


def thin_levels(model: Any) -> Any:
    return ()


thin_note = thin_levels
