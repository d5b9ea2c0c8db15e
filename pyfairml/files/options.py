"""The options of ``read_table``, checked once."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pyfairml.core.errors import InputError, Note, listing, suggestion

#: The options that find the table in a file, and those that say what its values mean.
LAYOUT = ("sep", "encoding", "header", "sheet")
_MEANING = ("decimal", "thousands", "na_values", "text", "numeric")
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "\\s+": " "}


@dataclass(frozen=True)
class Options:
    """What the caller knows about a file. ``None`` leaves a choice to the file.

    Attributes:
        unused: The columns that ``y ~ . - id`` leaves out.
        batch: Given for rows that are to be scored and written back. A column that is not used
            then keeps its text unless it is plain numbers. A word where a number is needed is
            missing, and the reason is put in this dict under its row's position.
    """

    sep: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str | None = None
    header: int | None = None
    sheet: str | int | None = None
    na_values: frozenset[str] = frozenset()
    text: frozenset[str] = frozenset()
    numeric: frozenset[str] = frozenset()
    used: frozenset[str] | None = None
    names: frozenset[str] = frozenset()
    unused: Collection[str] = ()
    batch: dict[int, str] | None = None

    def uses(self, column: str) -> bool:
        """Whether trouble in a column matters to the caller."""
        return (self.used is None or column in self.used) and column not in self.unused

    def stated(self) -> dict[str, Any]:
        """The options that were given and could hold for another file, as JSON values."""
        values = {name: getattr(self, name) for name in (*LAYOUT, *_MEANING)}
        values = {k: sorted(v) if isinstance(v, frozenset) else v for k, v in values.items()}
        return {name: value for name, value in values.items() if value not in (None, [])}


def check_options(keywords: Mapping[str, Any], defaults: Mapping[str, Any] = {}) -> Options:
    """Keywords over defaults. Lists add up, and either mark of a number replaces both."""
    given = {name: value for name, value in keywords.items() if value is not None}
    has_marks = given.keys() & {"decimal", "thousands"}
    found = {**defaults, **({"decimal": None, "thousands": None} if has_marks else {}), **given}
    for name in found.keys() & {"na_values", "text", "numeric", "used", "names"}:
        found[name] = _names(name, given.get(name, ()))
    typed = found.get("text", frozenset()) | found.get("numeric", frozenset())
    for name in defaults.keys() & {"na_values", "text", "numeric"}:
        found[name] |= _names(name, defaults[name]) - (typed if name != "na_values" else set())
    sep, decimal, thousands, header = map(found.get, ("sep", "decimal", "thousands", "header"))
    if sep is not None and (not isinstance(sep, str) or not sep or set(sep) & set('"\r\n\0')):
        raise _refusal("sep", "the text between cells, such as ',', ';', 'tab' or 'space'", sep)
    if decimal not in (None, ".", ","):
        raise _refusal("decimal", "'.' or ','", decimal)
    if thousands not in (None, "", ".", ",", " ", "'", "_"):
        raise _refusal("thousands", "',', '.', ' ', '_', an apostrophe, or '' for none", thousands)
    if decimal is not None and decimal == thousands:
        raise InputError(f"{spell('decimal')} and {spell('thousands')} cannot both be {decimal!r}.")
    try:
        "a".encode(found.get("encoding", "utf-8"))
    except (LookupError, TypeError, ValueError):
        raise _refusal("encoding", "a name such as 'cp1251' or 'gbk'", found["encoding"]) from None
    if header is not None:
        line = {"true": None, "false": False, "none": False}.get(str(header).lower(), 0)
        found["header"] = line = int(header) if str(header).isdecimal() else line
        if line == 0 and line is not False:
            none = f"or {spell('header', False)} if there are none"
            raise _refusal("header", f"the line of the names, counted from 1, {none}", header)
    found["sep"] = _SEPARATOR_NAMES.get(sep or "", sep)
    found["decimal"] = decimal or {",": ".", ".": ","}.get(thousands or "")
    found["sheet"] = str(found["sheet"]) if "sheet" in found else None
    options = Options(**found)
    if both := options.text & options.numeric:
        raise InputError(f"Column {min(both)!r} cannot be in both text and numeric.")
    return options


def _names(name: str, values: object) -> frozenset[str]:
    if isinstance(values, dict):
        raise InputError(f"{name} must be a list, which holds for the whole file, not a dict.")
    many = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    return frozenset(str(value).strip() if name == "na_values" else str(value) for value in many)


def _refusal(name: str, wanted: str, value: object) -> InputError:
    return InputError(f"{spell(name)} must be {wanted}, not {value!r}.")


def spell(name: str, value: object = ...) -> str:
    """An option as Python and the command line spell it: ``sep=';' (--sep ';')``."""
    flag = "--na" if name == "na_values" else f"--{name}"
    if value is ...:
        return f"{name}= ({flag})"
    typed = value[0] if isinstance(value, list) else "none" if value is False else value
    return f"{name}={value!r} ({flag} {typed if str(typed).isalnum() else repr(typed)})"


def respell(header: list[str], names: Collection[str], place: str, notes: list[Note]) -> list[str]:
    """The header, with one of ``names`` for the one column that differs from it in case."""
    absent = set(names).difference(header)
    counts = Counter(name.casefold() for name in (*header, *absent))
    wanted = {name.casefold(): name for name in absent if counts[name.casefold()] == 2}
    new = {n: wanted[n.casefold()] for n in header if n.casefold() in wanted and n not in names}
    if new:
        notes.append(Note(f"In {place}, read {listing(new)} as {listing(new.values())}."))
    return [new.get(name, name) for name in header]


def choose_table(place: str, names: list[str], wanted: str | int | None) -> str:
    """One of a file's tables: by name, by position from 1, or the only one."""
    if wanted is None and len(names) > 1:
        raise InputError(
            f"{place} holds the tables {listing(names)}. Choose one, as in "
            f"{spell('sheet', names[0])}."
        )
    wanted = "1" if wanted is None else str(wanted)
    alike = [name for name in names if name.strip().casefold() == wanted.strip().casefold()]
    if wanted in names or len(alike) == 1:
        return wanted if wanted in names else alike[0]
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise InputError(
        f"{place} has no table {wanted!r}.{suggestion(wanted, names)} {spell('sheet')} "
        f"takes one of {listing(names, most=20)}, or a position counted from 1."
    )
