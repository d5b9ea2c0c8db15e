"""Writing any text into HTML, LaTeX, Markdown or CSV so that it stays text."""

import html
import re
import unicodedata

_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi mathit{o} pi rho "
    "varsigma sigma tau upsilon varphi chi psi omega"
)
# pdfLaTeX stops at these characters, and other engines' default fonts leave them out.
_MATHS = {
    **{chr(ord("α") + k): "\\" + name for k, name in enumerate(_GREEK.split())},
    **{
        unicodedata.lookup(f"GREEK CAPITAL LETTER {name.replace('Lambda', 'Lamda')}"): "\\" + name
        for name in "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega".split()  # noqa: SIM905
    },
    "−": "-",
    "≤": r"\leq",
    "≥": r"\geq",
    "≠": r"\neq",
    "≈": r"\approx",
    "∞": r"\infty",
    "√": r"\surd",
    "ℓ": r"\ell",
    "ᵀ": r"^\top",
    "′": "'",
    **{chr(ord("₀") + k): f"_{k}" for k in range(10)},
}
_LATEX = {
    **{character: f"${command}$" for character, command in _MATHS.items()},
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    # After \\, a bracket or a star would be read as an option of the line break.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}
_NUMBER = re.compile(r"-?(\d[\d,]*\.?\d*(e[-+]\d+)?|inf)")


def one_line(text: str) -> str:
    """Text with line breaks and other control characters turned into spaces."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", " ", text)


def html_text(text: str) -> str:
    """Escape text for HTML. A dollar sign gets its own element, so that no notebook sees maths."""
    return html.escape(text).replace("$", "<span>$</span>")


def latex_text(text: str) -> str:
    """Escape text for LaTeX. Greek letters and common signs become their commands."""
    escaped = "".join(_LATEX.get(character, character) for character in one_line(text))
    escaped = re.sub(r"(?<=\w)\\textquotesingle\{\}(?=\w)", "'", escaped)
    return re.sub(r"-(?=-)", "-{}", escaped)


def is_figure(text: str) -> bool:
    """Whether a cell holds only numbers: one, an interval or both, perhaps with a mark."""
    return all(map(_NUMBER.fullmatch, re.split(r",? [\[(]?", text.strip("!()[]* "))))


def latex_figure(text: str) -> str:
    """A cell of a column of figures: a number gets a true minus sign, and raised stars."""
    figure = text.rstrip("*")
    if not is_figure(text):
        return latex_text(text)
    stars = text[len(figure) :]
    # The stars take no width, so the digits of a column stay in line.
    raised = rf"\rlap{{$^{{{stars}}}$}}" if stars else ""
    return latex_text(figure).replace("-", "$-$").replace("inf", r"$\infty$") + raised


def markdown_text(text: str) -> str:
    """Escape text for Markdown."""
    escaped = re.sub(r"([\\`*_\[\]|#{}])", r"\\\1", html.escape(one_line(text), quote=False))
    escaped = re.sub(r"^(\s*\d+(?=[.)])|\s*(?=[-+]))(.)(?=\s|--)", r"\1\\\2", escaped.strip())
    return escaped.replace("$", "&#36;").replace("~", "&#126;")


def csv_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    cell = one_line(text).strip()
    harmless = cell == "-" or _NUMBER.fullmatch(cell)
    return f"'{cell}" if cell.startswith(tuple("=+-@")) and not harmless else cell
