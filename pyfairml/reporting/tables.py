"""Tables of text, written as plain text, HTML, LaTeX or Markdown. Every cell stays text."""

import html
import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

DASH = "-"

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    # After \\, a bracket or a star would be read as an option of the line break.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


def one_line(text: str) -> str:
    """Text with line breaks and other control characters turned into spaces."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", " ", text)


def latex_text(text: str) -> str:
    """Escape text for LaTeX."""
    escaped = "".join(_LATEX.get(character, character) for character in one_line(text))
    return re.sub(r"-(?=-)", "-{}", escaped)


def markdown_text(text: str) -> str:
    """Escape text for Markdown."""
    escaped = re.sub(r"([\\`*_\[\]|#])", r"\\\1", html.escape(one_line(text), quote=False))
    return escaped.replace("$", "&#36;").replace("~", "&#126;")


def number(value: float, decimals: int = 4) -> str:
    """A number with fixed decimals, or in exponent form where those would hide its digits."""
    if math.isnan(value):
        return DASH
    if value == 0 or math.isinf(value):
        return f"{abs(value) if value == 0 else value:g}"
    if 10.0 ** (2 - decimals) / 10 <= abs(value) < 1e7:
        return f"{value:.{decimals}f}"
    return f"{value:.{max(decimals - 1, 3)}e}"


def count(value: float) -> str:
    """A count, with decimals only if it has any."""
    return f"{value:,.0f}" if float(value).is_integer() else f"{value:,.2f}"


def _width(text: str) -> int:
    """The columns that text takes in a terminal."""
    return sum(
        0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF")
        for c in text
    )


@dataclass(frozen=True)
class Table:
    """Rows of text under an optional header and caption.

    Attributes:
        rows: The cells. A row with a single cell, in a wider table, is a subheading.
        align: ``"l"`` or ``"r"`` for each column.
    """

    rows: Sequence[Sequence[str]]
    align: str
    header: Sequence[str] = ()
    caption: str = ""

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
        stretched = [j for j, side in enumerate(self.align) if side == "r"] or [0]
        for k in range(width - self.width):
            widths[stretched[k % len(stretched)]] += 1

        def line(row: Sequence[str]) -> str:
            if self._is_subheading(row):
                return one_line(row[0])
            cells = []
            for cell, size, side in zip(map(one_line, row), widths, self.align, strict=True):
                padding = " " * (size - _width(cell))
                cells.append(cell + padding if side == "l" else padding + cell)
            return "  ".join(cells).rstrip()

        lines = [one_line(self.caption)] if self.caption else []
        if self.header:
            lines += [line(self.header), "-" * width]
        return "\n".join(lines + [line(row) for row in self.rows])

    def as_html(self) -> str:
        """An HTML table that needs no style sheet."""

        def line(row: Sequence[str], tag: str) -> str:
            if self._is_subheading(row):
                start = f'<th colspan="{len(self.align)}" style="text-align:left">'
                return f"<tr>{start}<em>{html_text(row[0])}</em></th></tr>"
            sides = ("left" if side == "l" else "right" for side in self.align)
            cells = (
                f'<{tag} style="text-align:{side}">{html_text(cell)}</{tag}>'
                for cell, side in zip(row, sides, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        lines = ["<table>"]
        if self.caption:
            lines.append(f"<caption>{html_text(self.caption)}</caption>")
        if self.header:
            lines.append(f"<thead>{line(self.header, 'th')}</thead>")
        lines += ["<tbody>", *(line(row, "td") for row in self.rows), "</tbody>", "</table>"]
        return "\n".join(lines)

    def as_latex(self, environment: str = "tabular") -> str:
        """A ``tabular``, or a ``longtable``, with the rules of the booktabs package."""

        def spanning(text: str, style: str) -> str:
            return rf"\multicolumn{{{len(self.align)}}}{{l}}{{\{style}{{{latex_text(text)}}}}} \\"

        def line(row: Sequence[str]) -> str:
            if self._is_subheading(row):
                return spanning(row[0], "emph")
            return " & ".join(map(latex_text, row)) + r" \\"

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
        lines.append(line([":--" if side == "l" else "--:" for side in self.align]))
        for row in self.rows:
            cells = [markdown_text(cell) for cell in row]
            lines.append(line([f"*{cells[0]}*"] if self._is_subheading(row) else cells))
        return "\n".join(lines)


def html_text(text: str) -> str:
    """Escape text for HTML. A dollar sign gets its own element, so that no notebook sees maths."""
    return html.escape(text).replace("$", "<span>$</span>")
