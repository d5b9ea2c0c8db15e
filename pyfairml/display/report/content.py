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
    """A list. Notes on how to read a table are set ``small``."""

    lines: Sequence[str]
    small: bool = False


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
    draw: Callable[[Any], None]


@dataclass(frozen=True)
class Gap:
    """What stands where a part could not be made, and says why."""

    text: str


Part: TypeAlias = Text | Heading | Items | Facts | Code | Picture | Gap | Table


@dataclass(frozen=True)
class Section:
    """A numbered section. ``name`` is its anchor."""

    name: str
    title: str
    parts: Sequence[Part]


@dataclass(frozen=True)
class Report:
    """A whole report."""

    title: str
    byline: str
    scope: str
    sections: Sequence[Section]


def left_out(what: str, error: FairModelError, notes: list[Note]) -> Gap:
    """Say in place, and in ``notes``, that a part could not be made."""
    notes.append(Note(f"The report leaves out {what}. {error}"))
    return Gap(notes[-1].text)


def attempt(what: str, parts: Iterable[Part], notes: list[Note]) -> list[Part]:
    """A generator's parts, so that one that cannot be made does not cost the whole report."""
    found: list[Part] = []
    try:
        found.extend(parts)
    except FairModelError as error:
        found.append(left_out(what, error, notes))
    return found
