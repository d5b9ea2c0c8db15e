"""Files in each format that was ever released still load, and give the numbers that they gave."""

import json

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyfairml as pf
from tests.storage.write_saved import SAVED, figures, table

FILES = sorted(SAVED.glob("*/*.pfm"))


def label(file):
    return f"{file.parent.name}-{file.stem}"


def expected(folder):
    return json.loads((folder / "expected.json").read_text())


@pytest.mark.parametrize("file", FILES, ids=label)
def test_a_released_file_gives_its_numbers(file):
    known = expected(file.parent)
    found = figures(pf.load(file), pd.DataFrame(known["rows"]))
    assert found.keys() == known["models"][file.stem].keys()
    for name, values in known["models"][file.stem].items():
        assert_allclose(found[name], values, rtol=1e-8, atol=1e-10, err_msg=name)


@pytest.mark.filterwarnings("ignore::pyfairml.FairModelWarning")
@pytest.mark.parametrize("file", FILES, ids=label)
def test_a_released_file_does_all_that_a_loaded_model_can(file, tmp_path):
    res, rows = pf.load(file), table(80)
    bounded = rows[rows.rare == "no"] if file.stem == "separated" else rows
    assert res.unfairness(bounded).value == pytest.approx(res.fairness.value, abs=2e-3)
    assert not res.audit(rows, permutations=0).groups.empty
    res.save(tmp_path / "again.pfm")
    again = pf.load(tmp_path / "again.pfm")
    assert str(again.summary()) == str(res.summary())
    assert figures(again, rows[:4]).keys() == figures(res, rows[:4]).keys()
    assert_allclose(again.get_prediction(rows).se, res.get_prediction(rows).se, rtol=1e-12)
