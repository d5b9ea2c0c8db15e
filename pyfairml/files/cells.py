"""What a single cell looks like. Used on the few rows that decide a file's layout."""

import re

#: Missing in any column.
MARKERS = ("NA", "<NA>", "#N/A", "NaN", "nan", "NULL", "null", "\\N")
#: Missing too, though in a text column they could be answers, so there the user is told.
DOUBTFUL_MARKERS = ("N/A", "n/a", "?", ".")
#: Missing among numbers, in lower case. Spreadsheets write the ones with a hash for failed sums.
NUMERIC_MARKERS = (
    *dict.fromkeys(marker.lower() for marker in MARKERS + DOUBTFUL_MARKERS),
    *("n.a.", "-nan", "..", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#null!", "#name?"),
)

_NUMBER = re.compile(
    r"[-+−(]?[$€£¥₹]?\s?[-−]?[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?\s?[%$€£¥₹]?[-)]?|[-+]?[Ii]nf"
)


def is_number(cell: str) -> bool:
    """Whether a cell is a number in some country's spelling."""
    return len(cell) < 400 and _NUMBER.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    """Whether a cell holds something that is neither a number nor a missing value."""
    return bool(cell) and cell.lower() not in NUMERIC_MARKERS and not is_number(cell)


def filled(row: list[str]) -> int:
    """The number of cells that are not empty."""
    return len(row) - row.count("")


def numeric_columns(rows: list[list[str]]) -> set[int]:
    """The positions at which numbers are at least as common as words."""
    lead: dict[int, int] = {}
    seen = set()
    for row in rows:
        for at, cell in enumerate(row):
            if is_number(cell):
                lead[at] = lead.get(at, 0) + 1
                seen.add(at)
            elif is_word(cell):
                lead[at] = lead.get(at, 0) - 1
    return {at for at in seen if lead[at] >= 0}


def excerpt(row: list[str]) -> str:
    """A row, quoted and cut short for a message."""
    text = ", ".join(cell for cell in row if cell)
    return repr(text if len(text) <= 60 else text[:57] + "...")
