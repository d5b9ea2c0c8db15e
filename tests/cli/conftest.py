import json
import shlex
from dataclasses import dataclass

import pytest

from pyfairml.cli import main
from tests.simulate import simulate


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    def json(self):
        def refuse(token):
            raise AssertionError(f"{token} is not JSON")

        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=refuse)

    def error(self):
        """The message, having checked that it is all that was printed."""
        assert (self.status, self.out) == (2, "")
        (line,) = self.err.splitlines()
        assert line.startswith("pyfairml: error: ")
        return line


@pytest.fixture
def table(tmp_path, monkeypatch):
    """Simulated rows, saved as data.csv in an empty working folder."""
    monkeypatch.chdir(tmp_path)
    rows = simulate(150).assign(w=[1, 2, 3] * 50, team=list(range(30)) * 5)
    rows.to_csv("data.csv", index=False)
    return rows


@pytest.fixture
def run(table, capsys):
    def run(line):
        return Outcome(main(shlex.split(line)), *capsys.readouterr())

    return run
