"""The manual's Python examples run as written, and print what it says that they print."""

import re
from pathlib import Path

import pytest

from tests.figures import close_figures  # noqa: F401

ROOT = Path(__file__).resolve().parents[1]
# These pages' examples stand for the reader's own files.
NOT_RUN = {"files.md", "large-data.md"}
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    if page.name not in NOT_RUN and "```python" in page.read_text(encoding="utf-8")
]
EXAMPLE = re.compile(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.DOTALL)


def lines(text):
    return [line.rstrip() for line in text.strip("\n").splitlines()]


@pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples(page, request, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    examples, scope = EXAMPLE.findall(page.read_text(encoding="utf-8")), {}
    for code, shown in examples:
        if "datasets.load" in code:  # skipped where the data sets are not at hand
            monkeypatch.setenv("PYFAIRML_DATA", str(request.getfixturevalue("shared") / "data"))
        exec(code, scope)
        printed = capsys.readouterr().out
        assert not shown or lines(printed) == lines(shown)
