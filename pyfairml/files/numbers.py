"""Reading a column of text as numbers, under either convention for the decimal mark."""

import re
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pyfairml.core.types import Mask
from pyfairml.files.grid import Strings, mask

#: Arrow is slow to fail, so each costly step is first tried on this many cells.
PROBE = 200
_CURRENCY = "[$€£¥₹]"
_SPACES = " \u00a0\u202f\u2009"


def every(flags: Any) -> bool:
    """Whether all the flags that are not null hold."""
    return pc.all(flags).as_py() is not False


def some(flags: Any) -> bool:
    """Whether any flag holds."""
    return bool(pc.any(flags).as_py())


def all_match(cells: Strings, pattern: str) -> bool:
    """Whether every cell that is not null matches the whole pattern."""
    return all(
        every(pc.match_substring_regex(part, f"^(?:{pattern})$")) for part in (cells[:PROBE], cells)
    )


def cast(cells: Strings, to: Any) -> Any:
    """The cells as Arrow numbers, correctly rounded, or ``None`` if one is not plainly a number."""
    try:
        cells[:PROBE].cast(to)
        return cells.cast(to)
    except pa.ArrowInvalid:
        return None


def _groupers(decimal: str, thousands: str | None) -> str:
    if thousands is None:
        return ("," if decimal == "." else ".") + _SPACES + "'’"
    return {" ": _SPACES, "'": "'’"}.get(thousands, thousands)


def pattern(decimal: str, thousands: str | None) -> str:
    """A number with this decimal mark. Groups are of three digits, or Indian lakhs and crores."""
    point, whole = re.escape(decimal), r"\d+"
    if marks := _groupers(decimal, thousands):
        whole += rf"|[1-9]\d{{0,2}}(?:[{marks}]\d{{3}})+"
        whole += r"|[1-9]\d?(?:,\d\d)+,\d{3}" if "," in marks else ""
    return (
        rf"[-+]?(?:(?:(?:{whole})(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?|(?i:inf(?:inity)?))"
    )


def fitting(cells: Strings, decimal: str, thousands: str | None) -> Mask:
    """The cells that are numbers with this decimal mark."""
    return mask(pc.match_substring_regex(cells, f"^(?:{pattern(decimal, thousands)})$"))


def plain(cells: Strings, decimal: str, thousands: str | None) -> Strings:
    """Numbers that fit the pattern, respelt as Python would write them."""
    for mark in _groupers(decimal, thousands):
        if some(pc.match_substring(cells, mark)):
            cells = pc.replace_substring(cells, mark, "")
    return pc.replace_substring(cells, ",", ".") if decimal == "," else cells


@dataclass(frozen=True)
class Bare:
    """Cells without their currency sign, and whether all of them had a percent sign."""

    cells: Strings
    percent: bool = False


def undress(cells: Strings) -> Bare:
    """Remove one currency or a percent sign, and turn accountants' negatives into plain ones."""
    if not some(pc.match_substring_regex(cells, f"[−–(%]|{_CURRENCY}|-$")):
        return Bare(cells)
    percent = every(pc.ends_with(cells, "%"))
    signs = [sign for sign in _CURRENCY[1:-1] if some(pc.match_substring(cells, sign))]
    steps = [("^[−–]", "-")]
    if percent:
        steps.append((f"[{_SPACES}]?%$", ""))
    elif len(signs) == 1:  # amounts in two currencies are not one variable
        steps.append((rf"^([-+(]?)[{signs[0]}][{_SPACES}]*(.+)$", r"\1\2"))
        steps.append((rf"(\d)[{_SPACES}]?[{signs[0]}](\)?)$", r"\1\2"))
    if not all_match(cells, r"\(\d\)"):  # (1), (2) and so on are labels
        steps.append((r"^\((\d.*)\)$", r"-\1"))
    steps.append((r"^(\d.*[.,]\d+)-$", r"-\1"))
    for old, new in steps:
        cells = pc.replace_substring_regex(cells, old, new)
    return Bare(cells, percent)
