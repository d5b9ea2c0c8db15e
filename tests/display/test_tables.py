import csv
import io
import math
import shutil
import subprocess
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from pyfairml import Summary
from pyfairml.display.escape import latex_text
from pyfairml.display.tables import RULE, Table, count, number, pvalue

NAMES = [
    "<script>alert(1)</script>",
    "a_b & 5%",
    "$x$",
    r"\input{other}",
    "[T.1]",
    "*a* | `b`",
    "x--y ~z~ ^2 #1",
    "[link](page)",
    "=1+1",
    "- item",
    "1. item",
    "&amp;",
]


class Page(HTMLParser):
    """The tags of some HTML, and the text of each cell, paragraph or item."""

    def __init__(self, source):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(source)
        self.texts = [text.strip() for text in self.texts]

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        if tag in ("td", "th", "p", "li", "caption"):
            self.texts.append("")

    def handle_data(self, data):
        if self.texts:
            self.texts[-1] += data


def everywhere(name):
    """A summary with this name in each of the seven places that take text."""
    table = Table([[name], [name, "-1.5"], RULE, ["n", "3"]], "lr", ["term", name], name)
    return Summary(name, [table], [name], [name])


@pytest.mark.parametrize("name", NAMES)
def test_names_stay_text_in_html(name):
    page = Page(everywhere(name).as_html())
    assert page.texts.count(name) == 7
    assert set(page.tags) - {"span"} == set(Page(everywhere("x").as_html()).tags)


@pytest.mark.parametrize("name", NAMES)
def test_names_stay_text_in_markdown(name):
    render = MarkdownIt().enable(["table", "strikethrough"]).render
    source = everywhere(name).as_markdown()
    page = Page(render(source))
    assert page.texts.count(name) == 7
    assert page.tags == Page(render(everywhere("x").as_markdown())).tags
    assert "$" not in source


@pytest.mark.parametrize("name", NAMES)
def test_names_stay_text_in_csv(name):
    cells = [cell for row in csv.reader(io.StringIO(everywhere(name).as_csv())) for cell in row]
    assert sum(cell.endswith(name) for cell in cells) == 7
    assert [cell for cell in cells if cell.startswith(tuple("=+-@"))] == ["-1.5"]


def test_latex_escapes():
    assert latex_text("a_b & 5% $x$ {#}") == r"a\_b \& 5\% \$x\$ \{\#\}"
    assert latex_text(r"\x") == r"\textbackslash{}x"
    assert latex_text("α λ ω Λ ≤") == r"$\alpha$ $\lambda$ $\omega$ $\Lambda$ $\leq$"
    assert r"-1 & $-$1.5\rlap{$^{**}$} \\" in Table([["-1", "-1.5**"]], "lr").as_latex()


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="no TeX")
def test_latex_compiles_and_shows_the_names(tmp_path):
    long = Table([[f"row{k}", "1"] for k in range(120)], "lr", ["term", "α"])
    body = [everywhere(name).as_latex() for name in NAMES] + [long.as_latex()]
    start = r"\documentclass{article}\usepackage{booktabs,longtable}\begin{document}"
    source = "\n".join([start, *body, r"\end{document}"])
    (tmp_path / "t.tex").write_text(source, encoding="utf-8")
    for command in (["pdflatex", "-halt-on-error", "t.tex"], ["pdftotext", "-layout", "t.pdf"]):
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, timeout=120)
    text = (tmp_path / "t.txt").read_text(encoding="utf-8")
    for shown in ["<script>alert(1)</script>", "b & 5%", r"\input{other}", "[T.1]", "x--y"]:
        assert text.count(shown) == 7
    assert "row119" in text


def test_text_columns_line_up_with_wide_characters_and_line_breaks():
    table = Table([["年齢", "1"], ["a\nb", "22"], RULE, ["e\u0301", "3"]], "lr", ["term", "n"])
    assert str(table).splitlines() == [
        "term   n",
        "--------",
        "年齢   1",
        "a b   22",
        "--------",
        "e\u0301      3",
    ]


def test_data_is_rectangular():
    table = Table([["Part"], RULE, ["x", "1"]], "lr", ["", "coef"])
    assert table.data == [["", "coef"], ["Part", ""], ["x", "1"]]


def test_numbers_keep_their_digits():
    values = [1.23456, 1.2345e-5, -0.0, 3e9, math.nan, -math.inf]
    assert list(map(number, values)) == ["1.2346", "1.234e-05", "0", "3.000e+09", "-", "-inf"]
    assert list(map(pvalue, [0.0312, 1e-9, math.nan])) == ["0.031", "<0.001", "-"]
    assert [count(12000), count(2.5)] == ["12,000", "2.50"]
