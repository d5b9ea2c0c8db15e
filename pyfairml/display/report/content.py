"""What a report is made of, in no particular format. All text here is plain, and unescaped."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from pyfairml.core.errors import FairModelError, Note
from pyfairml.display.tables import Table


@dataclass(frozen=True)
class Text:
    """A paragraph, which may open with a few words in bold."""

    text: str
    lead: str = ""


@dataclass(frozen=True)
class Heading:
    """The heading of a part of a section."""

    text: str


@dataclass(frozen=True)
class Items:
    """A list."""

    lines: Sequence[str]


@dataclass(frozen=True)
class Caption:
    """Small print on how to read the table above it."""

    text: str


@dataclass(frozen=True)
class Facts:
    """Labelled values."""

    pairs: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Code:
    """Lines of Python."""

    lines: Sequence[str]


@dataclass(frozen=True)
class Picture:
    """A figure. ``draw`` is given an empty matplotlib figure; ``name`` is fit for a file."""

    name: str
    caption: str
    draw: Callable[[Any], Any]


@dataclass(frozen=True)
class Omission:
    """What stands where a part could not be made.

    Attributes:
        note: Its finding is printed in that place, and all of it is a warning to the analyst.
    """

    note: Note


Part: TypeAlias = Text | Heading | Items | Caption | Facts | Code | Picture | Omission | Table


@dataclass(frozen=True)
class Section:
    """A section. ``name`` is its anchor."""

    name: str
    title: str
    parts: Sequence[Part]


@dataclass(frozen=True)
class Report:
    """A whole report. The first section of the body has a page to itself."""

    title: str
    byline: str
    body: Sequence[Section]
    appendix: Sequence[Section]


def omission(what: str, reason: object, advice: str = "") -> Omission:
    """Say that a part could not be made, and why."""
    return Omission(Note(f"The report leaves out {what}. {reason}", advice=advice))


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
        return [Text(f"The appendix has {what}, which are too many to show here.")]
    return [*found]


def joined(names: Iterable[str]) -> str:
    """Names as a list in a sentence."""
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last
