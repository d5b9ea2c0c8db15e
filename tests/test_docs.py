"""The manual's Python examples run as written, and print what it says that they print."""

import re
from pathlib import Path

import pytest

from tests.figures import close_figures  # noqa: F401

ROOT = Path(__file__).resolve().parents[1]
NAMES = """index models definitions facil results inference selection plots audit report saving
    scikit-learn"""
PAGES = ["README.md", *(f"docs/{name}.md" for name in NAMES.split())]
EXAMPLE = re.compile(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.DOTALL)


def lines(text):
    return [line.rstrip() for line in text.strip("\n").splitlines()]


@pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")
@pytest.mark.parametrize("page", PAGES)
def test_examples(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    examples, scope = EXAMPLE.findall((ROOT / page).read_text(encoding="utf-8")), {}
    assert examples
    for code, shown in examples:
        exec(code, scope)
        printed = capsys.readouterr().out
        assert not shown or lines(printed) == lines(shown)
