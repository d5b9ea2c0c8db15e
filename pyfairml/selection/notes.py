"""Saying once what many fits have to say."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

from pyfairml.core.errors import Note

K = TypeVar("K", bound=Hashable)

# Names, counts and lists of them, which differ between fits that have the same trouble.
_PARTICULARS = re.compile(
    r"^At [^:]*:|\bvalues of r from \S+ to\b|\br =|"
    r"(?<!\w)'[^']*'|\band [\d,]+ more\b|\brows?\b|[\d\W]"
)


def _trouble(note: Note) -> str:
    return _PARTICULARS.sub("", note.text)


def merge_notes(
    notes: Mapping[K, Sequence[Note]],
    where: Callable[[Sequence[K]], str],
    known: Iterable[Note] = (),
) -> list[Note]:
    """One note for each kind of trouble that is not ``known``, saying ``where`` it arose.

    Of notes that differ only in their names and numbers, the first stands for all.
    """
    said = set(map(_trouble, known))
    troubles = {note: _trouble(note) for group in notes.values() for note in group}
    alike: dict[str, dict[Note, list[K]]] = {}
    for place, group in notes.items():
        for note in group:
            if troubles[note] not in said:
                alike.setdefault(troubles[note], {}).setdefault(note, []).append(place)
    merged: list[Note] = []
    for variants in alike.values():
        places = [place for place in notes if any(place in at for at in variants.values())]
        if all(set(at) == set(notes) for at in variants.values()):
            merged += variants
            continue
        first, example = next(iter(variants)), ", for example" if len(variants) > 1 else ""
        merged.append(Note(f"{where(places)}{example}: {first.finding}", first.warn, first.advice))
    return merged


def notes_along_r(notes: Mapping[float, Sequence[Note]]) -> list[Note]:
    """The notes of the fits of one path. One that only some of them have says at which r."""
    return merge_notes(notes, lambda values: f"At {bounds_text(values)}")


def bounds_text(values: Sequence[float]) -> str:
    """Some values of r, in a few words."""
    if len(values) > 4:
        return f"{len(values)} values of r from {min(values):g} to {max(values):g}"
    return f"r = {', '.join(f'{r:g}' for r in values)}"
