"""A report as HTML, LaTeX or Markdown. Every piece of text passes through its format's escape."""

import html
import io
import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import jinja2

from pyfairml.display.escape import csv_text, html_text, latex_figure, latex_text, markdown_text
from pyfairml.display.report.content import Picture, Report
from pyfairml.display.tables import Table

_STYLE = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9.5,
    "pdf.fonttype": 42,
    # The browser then draws the text, and finds a font for any script.
    "svg.fonttype": "none",
    "svg.hashsalt": "pyfairml",
}
_NO_DATE = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}
_MOST_SHAPES = 300
#: About how many characters of a table fit across a LaTeX page, at each size of type.
_LATEX_SIZES = {"small": 100, "footnotesize": 110, "scriptsize": 125, "tiny": 165}


def _latex(text: str) -> str:
    """Escaped text in which a long name can be broken."""
    pieces = re.findall(r"\S{1,18}(?<=[_:\[./])(?=\S{4})|\S{24}(?=\S{4})|\S+|\s+", text)
    escaped = list(map(latex_text, pieces))
    for at in range(1, len(pieces)):
        if not (pieces[at].isspace() or pieces[at - 1].isspace() or pieces[at][0].isdigit()):
            escaped[at] = rf"\allowbreak{{}}{escaped[at]}"
    return "".join(escaped)


def _printed(text: str) -> int:
    """The length of a cell in pdfLaTeX, which prints other scripts than Latin as [U+5973]."""
    return len(text) + 9 * len(re.findall("[^\\x00-\u024f\u2000-\u206f]", text))


def _latex_columns(table: Table) -> tuple[str, str]:
    """The size of type and the columns with which a table fits the page. Labels wrap."""
    full = [row for row in (table.header, *table.rows) if len(row) == len(table.align)]
    label, *figures = (max(_printed(row[j]) for row in full) for j in range(len(table.align)))
    taken = sum(figures) + 2.5 * len(figures)
    fitting = (size for size, room in _LATEX_SIZES.items() if taken + min(label, 22) <= room)
    size = next(fitting, "tiny")
    share = max(1 - taken / _LATEX_SIZES[size], 0.12)
    first = rf">{{\raggedright\arraybackslash}}p{{{share:.2f}\linewidth}}"
    return size, first + table.align[1:]


def _inert(text: str) -> str:
    """Put an invisible joiner before text that a spreadsheet would run if it were pasted in."""
    is_formula = csv_text(text).startswith("'") and not text.startswith("'")
    return f"\u2060{text}" if is_formula else text


def _inert_table(table: Table) -> Table:
    rows = [list(map(_inert, row)) for row in table.rows if row]
    header = [_inert(cell) for cell in table.header]
    return replace(table, rows=rows, header=header, caption=_inert(table.caption))


@dataclass(frozen=True)
class Format:
    """A template, the kind of image that suits it, and its escape."""

    template: str
    image: str
    escape: Callable[[str], str]

    def render(self, report: Report, sources: Mapping[str, str]) -> str:
        """The document, given where each picture is."""
        # Braces belong to LaTeX and CSS. Escaping is explicit, and the same in all three formats.
        environment = jinja2.Environment(
            "<%",
            "%>",
            "<<",
            ">>",
            "<#",
            "#>",
            loader=jinja2.PackageLoader(__package__),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        environment.filters |= {
            "text": self.escape,
            "kind": lambda part: type(part).__name__,
            "inert": _inert,
            "inert_table": _inert_table,
            "latex_figure": latex_figure,
            "latex_columns": _latex_columns,
            "latex_code": lambda line: _latex(line).replace("    ", r"\hspace*{2em}"),
            "fence": lambda lines: max(re.findall("`+", " ".join(["``", *lines])), key=len) + "`",
            "title_text": html.escape,
        }
        template = environment.get_template(self.template)
        text = template.render(report=report, sources=sources, foreign=())
        if self.image == "pdf":  # pdfLaTeX stops at a character that it has not been told of
            foreign = [(c, f"{ord(c):04X}") for c in sorted(set(text)) if ord(c) > 0xFF]
            text = template.render(report=report, sources=sources, foreign=foreign)
        return text

    def image_of(self, picture: Picture) -> bytes:
        """Draw a picture, whatever the user's backend and style are."""
        from matplotlib import style
        from matplotlib.figure import Figure

        stream = io.BytesIO()
        with style.context(["default", _STYLE]), warnings.catch_warnings():
            if self.image == "svg":
                warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            figure = Figure(layout="constrained")
            picture.draw(figure)
            _flatten_clouds(figure)
            figure.savefig(stream, format=self.image, dpi=150, metadata=_NO_DATE[self.image])
        return stream.getvalue()


def _flatten_clouds(figure: Any) -> None:
    """Thousands of points are stored as pixels, which keeps the file small."""
    for cloud in (cloud for panel in figure.axes for cloud in panel.collections):
        cloud.set_rasterized(len(cloud.get_offsets()) > _MOST_SHAPES)


_HTML = Format("report.html.jinja", "svg", html_text)
_MARKDOWN = Format("report.md.jinja", "png", markdown_text)
FORMATS = {
    ".html": _HTML,
    ".htm": _HTML,
    ".tex": Format("report.tex.jinja", "pdf", _latex),
    ".md": _MARKDOWN,
    ".markdown": _MARKDOWN,
}
