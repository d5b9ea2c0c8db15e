"""Each format in a program that reads it: names and levels stay text, and the page holds them."""

import base64
import html
import json
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import matplotlib as mpl
import matplotlib.pyplot as plt
import pytest
from markdown_it import MarkdownIt

pytestmark = pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")

TITLE = "</title><script>alert(1)</script> & 5% of $x$"
TEXTS = ["<script>", "a_b & 5%", "$x$", "=1+1", "=SUM(A1)", "<img src=x onerror=alert(1)>"]
TEXTS += ["b|c *d* \\end{document}", "{{ 7*7 }} << 7*7 >>", TITLE]
OPTIONS = {"title": TITLE, "permutations": 9, "intersections": False}

# The report may run no script, so another page frames it and measures it.
FRAME = """<!DOCTYPE html><pre id="out"></pre><script>
function measure(frame) {
  const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  out.textContent += JSON.stringify({
    title: page.title,
    text: page.body.innerText,
    active: all("script, link, iframe, object, [onerror]").length,
    images: all("img").map(image => [image.src.slice(0, 5), image.naturalWidth > 0]),
    links: all("a").map(link => page.querySelector(link.getAttribute("href")) !== null),
    cells: all("th, td, dt, dd").map(cell => cell.textContent),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  }) + "\\n";
}</script>
<iframe src="report.html" width="1200" onload="measure(this)"></iframe>
<iframe src="report.html" width="400" onload="measure(this)"></iframe>"""


def program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    if found is None:
        pytest.skip(f"{names[0]} is not on PATH")
    return found


def run(*command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, timeout=300, check=False)
    assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")[-2000:]
    return done.stdout.decode(errors="replace")


def chromium(*arguments, folder):
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " no-sandbox"
    return run(
        program("chromium", "chromium-browser", "google-chrome"),
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={folder / 'profile'}",
        *arguments,
        folder=folder,
    )


def assert_prints(pdf, texts):
    """The texts are in a PDF, and no word runs into the right margin."""
    boxes = run(program("pdftotext"), "-bbox", pdf.name, "-", folder=pdf.parent)
    width = float(re.search(r'<page width="([\d.]+)"', boxes)[1])
    assert max(map(float, re.findall(r'xMax="([\d.]+)"', boxes))) < width - 30
    text = run(program("pdftotext"), "-raw", pdf.name, "-", folder=pdf.parent)
    assert [t for t in texts if "".join(t.split()) not in "".join(text.split())] == []


@pytest.fixture(scope="module")
def page(awkward, tmp_path_factory):
    path, before = tmp_path_factory.mktemp("html") / "report.html", plt.get_fignums()
    with mpl.rc_context({"text.usetex": True}):
        awkward[0].report(path, **OPTIONS)
    assert list(path.parent.iterdir()) == [path]
    assert plt.get_fignums() == before
    return path


def test_the_page_refers_to_nothing_outside_it_and_its_figures_keep_text(page):
    source = page.read_text(encoding="utf-8")
    assert not re.search(r"https?:|url\(|@import|<script", source)
    images = re.findall(r'<img src="data:image/svg\+xml;base64,([^"]+)"', source)
    assert len(images) == 4
    for image in images:
        tree = ElementTree.fromstring(base64.b64decode(image))
        assert not tree.findall(".//{*}script")
        assert re.search("<script>|</title>", " ".join(tree.itertext()))
    labels = set(ElementTree.fromstring(base64.b64decode(images[0])).itertext())
    assert {"$x$", "=1+1", "@女"} <= labels


def test_chromium_shows_it_as_text_on_wide_and_narrow_screens(page):
    (frame := page.with_name("frame.html")).write_text(FRAME)
    flags = "--allow-file-access-from-files", "--dump-dom"
    dom = chromium(*flags, frame.as_uri(), folder=page.parent)
    lines = html.unescape(re.search('<pre id="out">(.*?)</pre>', dom, re.S)[1]).splitlines()
    assert len(lines) == 2
    for seen in map(json.loads, lines):
        assert (seen["title"], seen["active"], seen["overflow"]) == (TITLE, 0, 0)
        assert [text for text in TEXTS if text not in seen["text"]] == []
        assert seen["images"] == [["data:", True]] * 4
        assert seen["links"] == [True] * 9
        assert "\u2060=1+1" in seen["cells"]
        assert not [cell for cell in seen["cells"] if cell.lstrip().startswith(("=", "+", "@"))]


def test_chromium_prints_it_within_the_page(page):
    flags = "--no-pdf-header-footer", "--print-to-pdf=printed.pdf"
    chromium(*flags, page.as_uri(), folder=page.parent)
    assert_prints(page.with_name("printed.pdf"), [*TEXTS, "To reproduce"])


@pytest.mark.filterwarnings("ignore:Glyph")
def test_latex_compiles(awkward, tmp_path):
    latex = program("pdflatex")
    awkward[0].report(tmp_path / "my report.tex", **OPTIONS)
    log = run(latex, "-halt-on-error", "-no-shell-escape", "my report.tex", folder=tmp_path)
    assert "Overfull" not in log
    assert_prints(tmp_path / "my report.pdf", [*TEXTS, "@[U+5973]", "To reproduce"])


@pytest.mark.filterwarnings("ignore:Glyph")
def test_markdown_renders_as_text_with_its_figures(awkward, tmp_path):
    res, table = awkward
    res.report(tmp_path / "report.md", **OPTIONS)
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    blocks = parser.parse((tmp_path / "report.md").read_text(encoding="utf-8"))
    inline = [token for block in blocks for token in block.children or ()]
    assert not [token for token in blocks + inline if token.type.startswith(("html", "link"))]
    texts = [token.content for token in inline if token.type == "text"]
    assert [text for text in TEXTS if not any(text in found for found in texts)] == []
    assert not [text for text in texts if text.startswith("=")]
    images = [tmp_path / token.attrs["src"] for token in inline if token.type == "image"]
    assert [image.read_bytes()[:4] for image in images] == [b"\x89PNG"] * 4
    (code,) = (block.content for block in blocks if block.type == "fence")
    exec(code[: code.rindex("res.report(")], scope := {"train": table})
    assert scope["res"].params.equals(res.params)
