"""The manual's Python examples run as written, and print what it says that they print."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = ["README.md", "docs/index.md", "docs/models.md", "docs/definitions.md"]
EXAMPLE = re.compile(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.DOTALL)


def lines(text):
    return [line.rstrip() for line in text.strip("\n").splitlines()]


@pytest.mark.parametrize("page", PAGES)
def test_examples(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    examples, scope = EXAMPLE.findall((ROOT / page).read_text(encoding="utf-8")), {}
    assert examples
    for code, shown in examples:
        exec(code, scope)
        printed = capsys.readouterr().out
        assert not shown or lines(printed) == lines(shown)
