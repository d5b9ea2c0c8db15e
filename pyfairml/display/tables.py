"""Tables of text, written as plain text, HTML, LaTeX, Markdown or CSV. Every cell stays text."""

import csv
import io
import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from pyfairml.display.escape import (
    csv_text,
    html_text,
    latex_figure,
    latex_text,
    markdown_text,
    one_line,
)

DASH = "-"
#: A row that is drawn as a line across the table.
RULE: tuple[str, ...] = ()
# A LaTeX tabular with more rows than this runs off a page.
_PAGE = 40


def number(value: float, decimals: int = 4) -> str:
    """A number with fixed decimals, or in exponent form where those would hide its digits."""
    if math.isnan(value):
        return DASH
    if value == 0 or math.isinf(value):
        return f"{abs(value) if value == 0 else value:g}"
    if 10.0 ** (2 - decimals) / 10 <= abs(value) < 1e7:
        return f"{value:.{decimals}f}"
    return f"{value:.{max(decimals - 1, 3)}e}"


def statistic(value: float) -> str:
    """A test statistic to two decimals."""
    return f"{value:.2f}" if abs(value) < 1e6 else number(value, 2)


def pvalue(value: float) -> str:
    """A p-value to three decimals."""
    if math.isnan(value):
        return DASH
    return "<0.001" if value < 0.0005 else f"{value:.3f}"


def count(value: float) -> str:
    """A count, with decimals only if it has any."""
    return f"{value:,.0f}" if float(value).is_integer() else f"{value:,.2f}"


def _width(text: str) -> int:
    """The columns that text takes in a terminal."""
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF")
        for c in text
    )


def _centred(cell: str, room: int) -> int:
    """The spaces before a centred cell. Its stars hang to the right, as they do in print."""
    stars = len(cell) - len(cell.rstrip("*"))
    return min((room + stars) // 2, room)


@dataclass(frozen=True, repr=False)
class Table:
    """Rows of text under an optional header and caption.

    Attributes:
        rows: The cells. A row with a single cell, in a wider table, is a subheading, and
            one with none is a rule.
        align: ``"l"``, ``"c"`` or ``"r"`` for each column.
    """

    rows: Sequence[Sequence[str]]
    align: str
    header: Sequence[str] = ()
    caption: str = ""

    @property
    def data(self) -> list[list[str]]:
        """The header and the rows as lists of equal length, as in statsmodels' tables."""
        rows = [row for row in (self.header, *self.rows) if row]
        return [[*row, *[""] * (len(self.align) - len(row))] for row in rows]

    def _is_subheading(self, row: Sequence[str]) -> bool:
        return len(row) == 1 < len(self.align)

    def _widths(self) -> list[int]:
        full = [row for row in (self.header, *self.rows) if len(row) == len(self.align)]
        return [max((_width(row[j]) for row in full), default=0) for j in range(len(self.align))]

    @property
    def width(self) -> int:
        """The least width of the table as text."""
        return sum(self._widths()) + 2 * (len(self.align) - 1)

    def as_text(self, width: int = 0) -> str:
        """Plain text, stretched to ``width`` if it is narrower."""
        widths, width = self._widths(), max(width, self.width)
        stretched = [j for j, side in enumerate(self.align) if side != "l"] or [0]
        for k in range(width - self.width):
            widths[stretched[k % len(stretched)]] += 1

        def line(row: Sequence[str]) -> str:
            if len(row) < len(widths):
                return one_line(row[0]) if row else "-" * width
            cells = []
            for cell, size, side in zip(map(one_line, row), widths, self.align, strict=True):
                padding = " " * (size - _width(cell))
                before = {"l": 0, "r": len(padding)}.get(side, _centred(cell, len(padding)))
                cells.append(padding[:before] + cell + padding[before:])
            return "  ".join(cells).rstrip()

        lines = [one_line(self.caption)] if self.caption else []
        if self.header:
            lines += [line(self.header), "-" * width]
        return "\n".join(lines + [line(row) for row in self.rows])

    def as_html(self) -> str:
        """An HTML table that needs no style sheet."""

        def line(row: Sequence[str], tag: str, ruled: bool = False) -> str:
            opening = '<tr style="border-top:1px solid">' if ruled else "<tr>"
            if self._is_subheading(row):
                start = f'<th colspan="{len(self.align)}" style="text-align:left">'
                return f"{opening}{start}<em>{html_text(row[0])}</em></th></tr>"
            sides = ({"l": "left", "c": "center", "r": "right"}[side] for side in self.align)
            cells = (
                f'<{tag} style="text-align:{side};padding:0.1em 0.6em">{html_text(cell)}</{tag}>'
                for cell, side in zip(row, sides, strict=True)
            )
            return f"{opening}{''.join(cells)}</tr>"

        lines = ['<table style="border-collapse:collapse">']
        if self.caption:
            lines.append(f"<caption>{html_text(self.caption)}</caption>")
        if self.header:
            lines.append(f"<thead>{line(self.header, 'th')}</thead>")
        body = [
            line(row, "td", k > 0 and not self.rows[k - 1])
            for k, row in enumerate(self.rows)
            if row
        ]
        return "\n".join([*lines, "<tbody>", *body, "</tbody>", "</table>"])

    def as_latex(self, environment: str | None = None) -> str:
        """A table with the rules of the booktabs package.

        By default it is a ``tabular``, or a ``longtable`` if it would not fit on a page.
        """
        environment = environment or ("longtable" if len(self.rows) > _PAGE else "tabular")

        def spanning(text: str, style: str) -> str:
            return rf"\multicolumn{{{len(self.align)}}}{{l}}{{\{style}{{{latex_text(text)}}}}} \\"

        def line(row: Sequence[str]) -> str:
            if self._is_subheading(row):
                return spanning(row[0], "emph")
            if not row:
                return r"\midrule"
            cells = (
                latex_text(cell) if side == "l" else latex_figure(cell)
                for cell, side in zip(row, self.align, strict=True)
            )
            return " & ".join(cells) + r" \\"

        lines = [rf"\begin{{{environment}}}{{{self.align}}}"]
        lines += [spanning(self.caption, "textbf")] if self.caption else []
        lines.append(r"\toprule")
        lines += [line(self.header), r"\midrule"] if self.header else []
        lines += [r"\endhead"] if environment == "longtable" else []
        lines += [*map(line, self.rows), r"\bottomrule", rf"\end{{{environment}}}"]
        return "\n".join(lines)

    def as_markdown(self) -> str:
        """A pipe table."""

        def line(cells: Sequence[str]) -> str:
            return "| " + " | ".join([*cells, *[""] * (len(self.align) - len(cells))]) + " |"

        lines = [f"**{markdown_text(self.caption)}**", ""] if self.caption else []
        lines.append(line([markdown_text(cell) for cell in self.header]))
        lines.append(line([{"l": ":--", "c": ":-:", "r": "--:"}[side] for side in self.align]))
        for row in filter(None, self.rows):
            cells = [markdown_text(cell) for cell in row]
            lines.append(line([f"*{cells[0]}*"] if self._is_subheading(row) else cells))
        return "\n".join(lines)

    def as_csv(self) -> str:
        """Comma-separated values."""
        return csv_lines(([[self.caption]] if self.caption else []) + self.data)

    def as_latex_tabular(self) -> str:
        """A ``tabular``, under statsmodels' name for it."""
        return self.as_latex("tabular")

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()


def csv_lines(rows: Sequence[Sequence[str]]) -> str:
    """Rows of text as comma-separated values, of which none is a spreadsheet formula."""
    stream = io.StringIO()
    csv.writer(stream, lineterminator="\n").writerows(map(csv_text, row) for row in rows)
    return stream.getvalue()
