"""A title, tables and notes, shown as text, HTML, LaTeX, Markdown or CSV."""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from pyfairml.display.escape import html_text, latex_text, markdown_text, one_line
from pyfairml.display.tables import Table, csv_lines

_LEAST_WIDTH = 78


@dataclass(frozen=True, repr=False)
class Summary:
    """Tables with notes. Print it for text; a notebook shows it as HTML.

    The ``preamble`` has lines under the title that may be too long for a table, as a formula is.
    """

    title: str
    tables: Sequence[Table]
    notes: Sequence[str] = ()
    preamble: Sequence[str] = ()

    def as_text(self) -> str:
        """Plain text."""
        width = max([_LEAST_WIDTH, *(table.width for table in self.tables)])
        wrap = textwrap.TextWrapper(width, subsequent_indent="    ", break_on_hyphens=False).fill
        rule = "=" * width
        lines = [one_line(self.title).center(width).rstrip(), rule]
        if self.preamble:
            lines += [*(wrap(one_line(line)) for line in self.preamble), "-" * width]
        for table in self.tables:
            lines += [table.as_text(width), rule]
        if self.notes:
            lines += ["Notes:", *(wrap(one_line(note)) for note in self._numbered())]
        return "\n".join(lines)

    def as_html(self) -> str:
        """An HTML fragment."""
        parts = [f"<p><strong>{html_text(self.title)}</strong></p>"]
        if self.preamble:
            parts.append(f"<p>{'<br>'.join(map(html_text, self.preamble))}</p>")
        parts += [table.as_html() for table in self.tables]
        if self.notes:
            parts.append(f"<ol>{''.join(f'<li>{html_text(n)}</li>' for n in self.notes)}</ol>")
        return "\n".join(['<div class="pyfairml">', *parts, "</div>"])

    def as_latex(self) -> str:
        """A LaTeX fragment, which needs the booktabs package, and longtable for a long table."""
        parts = [rf"\textbf{{{latex_text(self.title)}}}", *map(latex_text, self.preamble)]
        parts += [rf"\medskip{chr(10)}{table.as_latex()}" for table in self.tables]
        lines = [r"\begin{center}\small", "\n\n".join(parts), r"\end{center}"]
        lines += [rf"\noindent{{\footnotesize {latex_text(n)}\par}}" for n in self._numbered()]
        return "\n".join(lines)

    def as_markdown(self) -> str:
        """Markdown, with pipe tables."""
        parts = [f"**{markdown_text(self.title)}**", *map(markdown_text, self.preamble)]
        parts += [table.as_markdown() for table in self.tables]
        if self.notes:
            parts.append("\n".join(f"{k}. {markdown_text(n)}" for k, n in enumerate(self.notes, 1)))
        return "\n\n".join(parts)

    def as_csv(self) -> str:
        """Comma-separated values, with an empty line between the parts."""
        parts = [csv_lines([[line] for line in (self.title, *self.preamble)])]
        parts += [table.as_csv() for table in self.tables]
        if self.notes:
            parts.append(csv_lines([[note] for note in self._numbered()]))
        return "\n".join(parts)

    def _numbered(self) -> list[str]:
        return [f"[{k}] {note}" for k, note in enumerate(self.notes, start=1)]

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()


class Shown(ABC):
    """A result that prints as its summary, and that a notebook shows as HTML."""

    @abstractmethod
    def summary(self) -> Summary:
        """The result as a table."""

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()
