"""What a report is made of, in no particular format. All text here is plain, and unescaped."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from pyfairml.core.errors import FairModelError, Note
from pyfairml.display.tables import Table


class Passage(NamedTuple):
    """Words of some ``kind``, which the functions below make. A ``lead`` is set in bold."""

    kind: str
    content: Any
    lead: str = ""


paragraph = partial(Passage, "paragraph")
heading = partial(Passage, "heading")
caption = partial(Passage, "caption")
items = partial(Passage, "items")
#: Pairs of a label and a value.
facts = partial(Passage, "facts")
#: Lines of Python.
code = partial(Passage, "code")


class Picture(NamedTuple):
    """A figure. ``draw`` is given an empty matplotlib figure; ``name`` is fit for a file."""

    name: str
    caption: str
    draw: Callable[[Any], Any]
    kind: str = "picture"


Part: TypeAlias = Passage | Picture | Table
#: Each section's title and parts, by the name of its anchor.
Sections: TypeAlias = dict[str, tuple[str, list[Part]]]


def omission(what: str, reason: object, advice: str = "") -> Passage:
    """Say that a part could not be made, and why. The analyst is warned, with the advice."""
    return Passage("omission", Note(f"The report leaves out {what}. {reason}", advice=advice))


def attempt(what: str, parts: Iterable[Part]) -> list[Part]:
    """A generator's parts, so that one that cannot be made does not cost the whole report."""
    found: list[Part] = []
    try:
        found.extend(parts)
    except FairModelError as error:
        found.append(omission(what, error))
    return found


def if_short(tables: Iterable[Table], most: int, what: str) -> list[Part]:
    """Tables for the body if they have up to ``most`` rows, or else a pointer to the appendix."""
    found = list(tables)
    if sum(len(table.rows) for table in found) > most:
        return [paragraph(f"The appendix has {what}, which are too many to show here.")]
    return [*found]
