"""The command as a process: help, streams, signals and faults."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import pyfairml as pf
from pyfairml.cli import parser
from pyfairml.cli.messages import in_flags

FIT = "fit data.csv --formula y~x1 --sensitive sex --r 0.1"
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX pipes and signals")


@pytest.mark.parametrize("command", ["", *parser.COMMANDS])
def test_help_has_examples_that_parse(run, command):
    outcome = run(f"{command} --help")
    assert outcome.status == 0
    examples = outcome.out.partition("examples:\n")[2].partition("\n\n")[0].replace("\\\n", "")
    assert examples
    for line in examples.splitlines():
        parser.parse(shlex.split(line)[1:])


def test_version(run):
    assert run("--version").out == f"pyfairml {pf.__version__}\n"


@posix
def test_a_closed_pipe_is_no_error_and_the_model_is_still_saved(table, pytestconfig):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [sys.executable, "-m", "pyfairml", *FIT.split(), "--save", "model.pfm", "--quiet"],
        stdout=writer,
        stderr=subprocess.PIPE,
        env={**os.environ, "PYTHONPATH": str(pytestconfig.rootpath), "PYTHONUNBUFFERED": ""},
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
    assert pf.load("model.pfm").nobs == len(table)


@posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_write_leaves_the_old_file(run, monkeypatch, number):
    def interrupted(frame, stream, **_):
        stream.write(b"half")
        signal.raise_signal(number)

    run(f"{FIT} --save model.pfm")
    Path("scores.csv").write_text("old")
    monkeypatch.setattr("pandas.DataFrame.to_csv", interrupted)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    try:
        status = run("predict model.pfm data.csv --output scores.csv").status
    except SystemExit as stop:
        status = stop.code
    finally:
        signal.signal(signal.SIGINT, before)
    assert status == 128 + number
    assert Path("scores.csv").read_text() == "old"
    assert sorted(os.listdir()) == ["data.csv", "model.pfm", "scores.csv"]


def test_a_fault_is_one_line_unless_a_traceback_is_wanted(run, monkeypatch):
    monkeypatch.setattr(pf.Results, "summary", lambda self: 1 / 0)
    outcome = run(FIT)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (1, "", 1)
    with pytest.raises(ZeroDivisionError):
        run(f"{FIT} --traceback")


def test_progress(run, monkeypatch):
    assert run(FIT).err == ""
    assert "pyfairml: Fitting...\n" in run(f"{FIT} --progress").err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "\rFitting...\r\r          \r" in run(FIT).err
    assert run(f"{FIT} --quiet").err == ""


def test_help_imports_no_heavy_library():
    code = "import sys, pyfairml.cli as c; c.main(['--help']); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_text_from_a_file_cannot_steer_the_terminal(run, table):
    table.replace({"west": "w\x1b[2Jest"}).to_parquet("data.parquet")
    outcome = run("fit data.parquet --formula y~region --sensitive sex --r 0.1")
    assert outcome.status == 0
    assert "\x1b" not in outcome.out


@pytest.mark.parametrize(
    ("python", "expected"),
    [
        ("Set lambda_ above 0 (try lambda_=0.1).", "Set --lambda above 0 (try --lambda 0.1)."),
        ('Use family="cox", gp=True.', "Use --family cox, --gp."),
        ("Pass decimal=',' (--decimal ',').", "Pass --decimal ','."),
        ("Pass text=['zip'] (--text zip) or sep= (--sep).", "Pass --text zip or --sep."),
        ("As in by=['sex', 'I(a > 1)'].", 'As in --by sex --by "I(a > 1)".'),
        ("As in reference={'race': 'White'}.", "As in --reference race=White."),
        ("Write bs(x, df=4).", "Write bs(x, df=4)."),
        ("Add the column, or pass offset=.", "Add the column, or pass --offset."),
        ("Column 'r=1' and \"y ~ bs(x, r=2)\"", "Column 'r=1' and \"y ~ bs(x, r=2)\""),
    ],
)
def test_messages_name_options_as_they_are_typed(python, expected):
    keywords = {"lambda_", "family", "gp", "offset", "r", "by", "reference"}
    assert in_flags(python, keywords) == expected


def test_a_range_includes_its_end_and_has_no_rounding_noise():
    assert parser.parse([*FIT.split()[:-1], "0:0.3:0.1,0.3,1"]).r == [0, 0.1, 0.2, 0.3, 1]
