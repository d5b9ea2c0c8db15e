"""The options of ``read_table``, checked once."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral

from pyfairml.core.errors import InputError, Note, listing, suggestion

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "\\s+": " "}


@dataclass(frozen=True)
class Options:
    """What the caller knows about a file. ``None`` leaves a choice to the file.

    ``header`` is a line counted from 1, or 0 for a table without names.
    """

    sep: str | None
    decimal: str | None
    thousands: str | None
    encoding: str | None
    header: int | None
    sheet: str | int | None
    na_values: tuple[str, ...]
    text: frozenset[str]
    numeric: frozenset[str]
    used: frozenset[str] | None
    names: frozenset[str]

    def uses(self, column: str) -> bool:
        """Whether trouble in a column matters to the caller."""
        return self.used is None or column in self.used

    def respelt(self, header: list[str], place: str, notes: list[Note]) -> list[str]:
        """The header, with one of ``names`` for the one column that differs from it in case."""
        wanted: dict[str, list[str]] = {}
        for name in self.names.difference(header):
            wanted.setdefault(name.casefold(), []).append(name)
        counts = Counter(name.casefold() for name in header)
        new = {
            name: wanted[key][0]
            for name in header
            if len(wanted.get(key := name.casefold(), ())) == 1 == counts[key]
            and name not in self.names
        }
        if new:
            notes.append(Note(f"In {place}, read {listing(new)} as {listing(new.values())}."))
        return [new.get(name, name) for name in header]


def spell(name: str, value: object = ...) -> str:
    """An option as Python and the command line spell it: ``sep=';' (--sep ';')``."""
    flag = "--na" if name == "na_values" else f"--{name}"
    if value is ...:
        return f"{name}= ({flag})"
    typed = value[0] if isinstance(value, list) else "none" if value is False else value
    return f"{name}={value!r} ({flag} {typed if str(typed).isalnum() else repr(typed)})"


def check_names(name: str, values: object) -> tuple[str, ...]:
    """One value or several, as text."""
    if values is None:
        return ()
    if isinstance(values, dict):
        raise InputError(f"{name} must be a list, which holds for the whole file, not a dict.")
    if isinstance(values, str) or not isinstance(values, Iterable):
        values = [values]
    return tuple(str(value) for value in values)


def check_sep(sep: object) -> str | None:
    """The separator, which may be given by name."""
    if sep is None:
        return None
    if not isinstance(sep, str) or not sep or set(sep) & set('"\r\n\0'):
        raise InputError(
            f"{spell('sep')} must be the text between cells, such as ',', ';', 'tab' or 'space', "
            f"not {sep!r}."
        )
    return _SEPARATOR_NAMES.get(sep, sep)


def check_marks(decimal: str | None, thousands: str | None) -> tuple[str | None, str | None]:
    """The decimal and thousands marks. A point or comma for thousands settles the other."""
    if decimal not in (None, ".", ","):
        raise InputError(f"{spell('decimal')} must be '.' or ',', not {decimal!r}.")
    if thousands not in (None, "", ".", ",", " ", "'", "_"):
        raise InputError(
            f"{spell('thousands')} must be ',', '.', ' ', '_', an apostrophe, or '' for none, "
            f"not {thousands!r}."
        )
    if decimal is not None and decimal == thousands:
        raise InputError(f"{spell('decimal')} and {spell('thousands')} cannot both be {decimal!r}.")
    return decimal or {",": ".", ".": ","}.get(thousands or ""), thousands


def check_encoding(encoding: str | None) -> str | None:
    """An encoding that Python knows."""
    if encoding is not None:
        try:
            "a".encode(encoding)
        except (LookupError, TypeError, ValueError):
            raise InputError(
                f"{spell('encoding', encoding)} is not known. Common ones are 'utf-8', 'utf-16', "
                "'cp1252', 'cp1251', 'gbk' and 'cp932'."
            ) from None
    return encoding


def check_header(header: object) -> int | None:
    """The line of the column names, or 0 for none. The command line's spellings work too."""
    if header is None or header is True:
        return None
    if header is False or (isinstance(header, str) and header.lower() == "none"):
        return 0
    if isinstance(header, str) and header.isdecimal():
        header = int(header)
    if isinstance(header, Integral) and int(header) >= 1:
        return int(header)
    raise InputError(
        f"{spell('header')} must be the line that holds the column names, counted from 1, not "
        f"{header!r}. For a table without names, pass {spell('header', False)}."
    )


def choose(place: str, what: str, names: list[str], wanted: str | int) -> str:
    """A sheet or an R object, by name or by position from 1."""
    if wanted in names:
        return str(wanted)
    alike = [name for name in names if name.strip().casefold() == str(wanted).strip().casefold()]
    if len(alike) == 1:
        return alike[0]
    if str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise InputError(
        f"{place} has no {what} {wanted!r}.{suggestion(wanted, names)} {spell('sheet')} "
        f"takes one of {listing(names, most=20)}, or a position counted from 1."
    )
