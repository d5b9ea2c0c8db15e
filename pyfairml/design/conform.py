"""An old name."""

from typing import Any


def file_types(design: Any, names: Any) -> Any:
    return tuple(design.file_types(names).values())
