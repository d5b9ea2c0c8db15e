"""The version of the format, and the steps that bring older files up to it.

Every file that was ever saved must keep loading. To add, rename or remove a field of a stored
class or a figure in ``FittedModel.known``, or to change what one means:

1. Raise ``VERSION``.
2. Add a step to ``MIGRATIONS`` that edits the last version's document in place.
3. Run ``python -m tests.storage.write_saved``, and commit the folder that it adds.
"""

from collections.abc import Callable, Iterator
from typing import Any

FORMAT = "pyfairml-model"
VERSION = 1

Document = dict[str, Any]

#: ``MIGRATIONS[v]`` turns a document of version v into one of version v + 1. It sees the JSON,
#: with each array in place of its ``{"npy": number}``.
MIGRATIONS: dict[int, Callable[[Document], None]] = {}


def upgrade(document: Document) -> None:
    """Apply each step that came after the document's version."""
    for version in range(document["version"], VERSION):
        MIGRATIONS[version](document)


def records(data: Any, tag: str) -> Iterator[dict[str, Any]]:
    """The fields of each record with this tag in a document, for a step to edit."""
    if isinstance(data, dict):
        if data.get("record") == tag:
            yield data["fields"]
        elif list(data) == [tag]:  # the design's shorter notation
            yield data[tag]
        data = list(data.values())
    if isinstance(data, list):
        for item in data:
            yield from records(item, tag)
