"""Saying once what many fits have to say."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from pyfairml.core.errors import Note

# Names, counts and lists of them, which differ between fits that have the same trouble.
_PARTICULARS = re.compile(
    r"^At [^:]*:|\bvalues of r from \S+ to\b|\br =|"
    r"(?<!\w)'[^']*'|\band [\d,]+ more\b|\brows?\b|[\d\W]"
)


def merge_notes(
    notes: Mapping[Any, Sequence[Note]], where: Callable[[Any], str], known: Iterable[Note] = ()
) -> list[Note]:
    """One note for each kind of trouble that is not ``known``, saying ``where`` it arose.

    Of notes that differ only in their names and numbers, the first stands for all.
    """
    said = {_PARTICULARS.sub("", note.text) for note in known}
    alike: dict[str, dict[Note, set[Any]]] = {}
    for place, group in notes.items():
        for note in group:
            if (trouble := _PARTICULARS.sub("", note.text)) not in said:
                alike.setdefault(trouble, {}).setdefault(note, set()).add(place)
    merged: list[Note] = []
    for variants in alike.values():
        places = [place for place in notes if any(place in at for at in variants.values())]
        first, lead = next(iter(variants)), where(places) + ", for example" * (len(variants) > 1)
        one = Note(f"{lead}: {first.finding}", first.warn, first.advice)
        merged += variants if all(at == notes.keys() for at in variants.values()) else [one]
    return merged


def notes_along_r(notes: Mapping[float, Sequence[Note]]) -> list[Note]:
    """The notes of the fits of one path. One that only some of them have says at which r."""
    return merge_notes(notes, lambda values: f"At {bounds_text(values)}")


def bounds_text(values: Sequence[float]) -> str:
    """Some values of r, in a few words."""
    if len(values) > 4:
        return f"{len(values)} values of r from {min(values):g} to {max(values):g}"
    return f"r = {', '.join(f'{r:g}' for r in values)}"
