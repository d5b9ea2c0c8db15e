"""Writing a report as HTML, LaTeX or Markdown. All text passes through its format's escape."""

import base64
import html
import io
import os
import re
import warnings
import zlib
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import jinja2
import numpy as np

from pyfairml.core.errors import FairModelError, InputError, Note
from pyfairml.design.table import is_path
from pyfairml.display import escape
from pyfairml.display.report.content import Part, Picture, Sections, omission
from pyfairml.display.tables import Table
from pyfairml.files.write import atomic_write

_STYLE = {
    "font.size": 7.5,
    "pdf.fonttype": 42,
    # The browser then draws the text, and finds a font for any script.
    "svg.fonttype": "none",
    "svg.hashsalt": "pyfairml",
}
_NO_DATE = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}
_MOST_SHAPES = 300
#: The inches across a printed page, and down each row of panels.
_PAGE_WIDTH, _ROW_HEIGHT = 7.0, 2.2
#: About how many characters of a table fit across a LaTeX page.
_LATEX_WIDTH = 116


def _latex(text: str) -> str:
    """Escaped text in which a long name can be broken."""
    pieces = re.findall(r"\S{1,18}(?<=[_:\[./])(?=\S{4})|\S{24}(?=\S{4})|\S+|\s+", text)
    escaped = list(map(escape.latex_text, pieces))
    for at in range(1, len(pieces)):
        if not (pieces[at].isspace() or pieces[at - 1].isspace() or pieces[at][0].isdigit()):
            escaped[at] = rf"\allowbreak{{}}{escaped[at]}"
    return "".join(escaped)


def _latex_columns(table: Table) -> str:
    """Columns that fill the page. Each is as wide as its figures, and names and headings wrap."""
    rows = [row for row in table.rows if len(row) == len(table.align)]
    widths = [
        2.0 + max([min(len(heading) * 0.6 + 3, 20), *(min(len(row[j]), 30) for row in rows)])
        for j, heading in enumerate(table.header)
    ]
    shares = [width / max(_LATEX_WIDTH, sum(widths)) for width in widths]
    spare = 1 - sum(shares)
    shares = [share + spare / 2 / len(shares) for share in shares]
    shares[0] += spare / 2
    return "".join(
        rf">{{\ragged{'left' if j else 'right'}\arraybackslash}}"
        rf"p{{\dimexpr{share - 0.0005:.4f}\linewidth-2\tabcolsep}}"
        for j, share in enumerate(shares)
    )


def _inert(text: str) -> str:
    """Put an invisible joiner before text that a spreadsheet would run if it were pasted in."""
    is_formula = escape.csv_text(text).startswith("'") and not text.startswith("'")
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
    escaped: Callable[[str], str]

    @cached_property
    def _template(self) -> jinja2.Template:
        # Braces belong to LaTeX and CSS. Escaping is explicit, and the same in all three formats.
        environment = jinja2.Environment(
            *("<%", "%>", "<<", ">>", "<#", "#>"),
            loader=jinja2.PackageLoader(__package__),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        environment.filters |= {
            "text": self.escaped,
            "inert": _inert,
            "inert_table": _inert_table,
            "latex_cell": lambda x: escape.latex_figure(x) if escape.is_figure(x) else _latex(x),
            "latex_columns": _latex_columns,
            "latex_code": lambda line: _latex(line).replace("    ", r"\hspace*{2em}"),
            "fence": lambda lines: max(re.findall("`+", " ".join(["``", *lines])), key=len) + "`",
            "title_text": html.escape,
        }
        return environment.get_template(self.template)

    def write(self, output: Path, title: str, byline: str, *both: Sections) -> list[Note]:
        """Write a body and an appendix, whole or not at all, and return what they leave out."""
        files, sources, stem = {}, {}, re.sub(r"[^A-Za-z0-9_-]", "-", output.stem)
        # The figures' folder has a name that needs no escape, and that no other report's has.
        mark = "" if stem == output.stem else f"-{zlib.crc32(os.fsencode(output.stem)):08x}"

        def drawn(part: Part) -> Part:
            if not isinstance(part, Picture):
                return part
            try:
                image = self.image_of(part)
            except FairModelError as error:
                return omission(f"the figure of {part.name}", error)
            if self.image == "svg":
                sources[part.name] = f"data:image/svg+xml;base64,{base64.b64encode(image).decode()}"
            else:
                sources[part.name] = f"{stem}{mark}_files/{part.name}.{self.image}"
                files[output.parent / sources[part.name]] = image
            return part

        sections: list[Any] = []
        for labels, own in zip(("123456789", ascii_uppercase), both, strict=True):
            kept = ((k, name, list(map(drawn, parts))) for k, (name, parts) in own.items() if parts)
            sections += [(label, *section) for label, section in zip(labels, kept, strict=False)]
        given = {"title": title, "byline": byline, "sections": sections, "sources": sources}
        text = self._template.render(given, foreign=())
        if self.image == "pdf":  # pdfLaTeX stops at a character that it has not been told of
            foreign = [(c, f"{ord(c):04X}") for c in sorted(set(text)) if ord(c) > 0xFF]
            text = self._template.render(given, foreign=foreign)
        _write({output: text.encode(errors="replace"), **files})
        parts = (part for section in sections for part in section[-1])
        return [part.content for part in parts if getattr(part, "kind", "") == "omission"]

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
            rows, columns = figure.axes[0].get_gridspec().get_geometry()  # type: ignore[union-attr]
            figure.set_size_inches(_PAGE_WIDTH * (1 if columns > 1 else 0.7), _ROW_HEIGHT * rows)
            for cloud in (cloud for panel in figure.axes for cloud in panel.collections):
                cloud.set_rasterized(np.size(cloud.get_offsets()) / 2 > _MOST_SHAPES)
            figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
            figure.set_layout_engine(None)  # or saving would draw it twice
            figure.savefig(stream, format=self.image, dpi=150, metadata=_NO_DATE[self.image])
        return stream.getvalue()


def _write(files: Mapping[Path, bytes]) -> None:
    """No file is replaced until all are written, and the first is replaced last."""
    with ExitStack() as stack:
        for path, content in files.items():
            try:
                path.parent.mkdir(exist_ok=True)
            except OSError as error:
                raise InputError(
                    f"Cannot make the folder {str(path.parent)!r} for the report's figures: "
                    f"{error.strerror}. Give the report another name."
                ) from error
            stack.enter_context(atomic_write(path)).write_bytes(content)


_FORMATS = {
    **dict.fromkeys([".html", ".htm"], Format("report.html.jinja", "svg", escape.html_text)),
    **dict.fromkeys([".md", ".markdown"], Format("report.md.jinja", "png", escape.markdown_text)),
    ".tex": Format("report.tex.jinja", "pdf", _latex),
}


def check_report_path(path: str | os.PathLike[str]) -> Format:
    """The format that a path's extension names."""
    if not is_path(path):
        raise InputError("report takes the file to write first, as in report('report.html', data).")
    if (suffix := Path(path).suffix.lower()) not in _FORMATS:
        text = f"A report's name must end in .html, .tex or .md, and {Path(path).name!r} does not."
        hint = " For a PDF, print the HTML file or compile the LaTeX one." * (suffix == ".pdf")
        raise InputError(text + hint)
    return _FORMATS[suffix]
