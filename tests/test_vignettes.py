"""Every vignette runs from top to bottom, if its data is at hand. Nothing is downloaded."""

import ast
import os
import runpy
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import pyfairml as pf
from tests.figures import close_figures  # noqa: F401

VIGNETTES = sorted((Path(__file__).parents[1] / "vignettes").glob("*.py"))
each_vignette = pytest.mark.parametrize("vignette", VIGNETTES, ids=lambda path: path.stem)


def data_sets(vignette):
    """The names in a vignette's calls of ``datasets.load``, which must be written out."""
    return [
        ast.literal_eval(node.args[0]).replace("_", ".")
        for node in ast.walk(ast.parse(vignette.read_text("utf-8")))
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("datasets.load")
    ]


@each_vignette
def test_it_starts_with_a_title_and_names_known_data(vignette):
    assert vignette.read_text("utf-8").startswith("# %% [markdown]\n# # ")
    assert set(data_sets(vignette)) <= set(pf.datasets.names())


@each_vignette
def test_it_runs(vignette, request, tmp_path, monkeypatch, capsys):
    folder = tmp_path
    if needed := data_sets(vignette):
        given = os.environ.get("PYFAIRML_DATA")
        folder = Path(given).expanduser() if given else request.getfixturevalue("shared") / "data"
        if absent := [name for name in needed if not any(folder.glob(f"{name}.*"))]:
            pytest.skip(f"{folder} does not hold the data set {', '.join(absent)}")
    # With the variable set, a data set that is not in the folder is an error and not a download.
    monkeypatch.setenv("PYFAIRML_DATA", str(folder.resolve()))
    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings():
        for category in (UserWarning, RuntimeWarning):
            warnings.simplefilter("error", category)
        warnings.simplefilter("default", pf.FairModelWarning)
        runpy.run_path(str(vignette), run_name="__main__")
        for number in plt.get_fignums():
            plt.figure(number).draw_without_rendering()
    assert capsys.readouterr().out.strip()
    assert not list(tmp_path.iterdir())
