import csv
import os

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from pyfairml import InputError
from pyfairml.files import atomic_write, check_output, read_table, write_table

FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", "\r=1", " =1", "-1+1"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs links and permission bits")


@pytest.mark.parametrize(
    "name",
    ["t.csv", "T.TSV", "t.csv.gz", "t.csv.bz2", "t.tsv.xz", "t.csv.zip", "t.parquet", "t.xlsx"],
)
def test_a_table_comes_back_exactly(tmp_path, name):
    frame = pd.DataFrame(
        {
            "x": [0.1 + 0.2, -1e-300, np.nan, np.inf],
            "n": [-1, 2, 3, 2**62 + 1],
            "g": ["é", 'a,"b"', "two\nlines", "None"],
            "code": ["ab_x0041_c", "_x005F_", "a\x07b", "_x0041__x0042_"],
            "ok": [True, False, True, True],
        }
    )
    write_table(frame, tmp_path / name)
    assert_frame_equal(read_table(tmp_path / name), frame, check_exact=True)
    assert os.listdir(tmp_path) == [name]


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_a_missing_score_keeps_its_row(tmp_path, name):
    write_table(pd.DataFrame({"score": [1.5, np.nan, 2.5]}), tmp_path / name)
    np.testing.assert_array_equal(read_table(tmp_path / name).score, [1.5, np.nan, 2.5])


@pytest.mark.parametrize("dtype", [object, "category", "string"])
def test_text_in_a_csv_is_no_formula(tmp_path, dtype):
    frame = pd.DataFrame({"=name": pd.Series([*FORMULAS, "-2.5", "a"], dtype=dtype), "x": -1.5})
    before = frame.copy()
    write_table(frame, tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(newline="") as stream:
        names, *rows = csv.reader(stream)
    assert names == ["'=name", "x"]
    assert rows == [[cell, "-1.5"] for cell in [*(f"'{text}" for text in FORMULAS), "-2.5", "a"]]
    assert_frame_equal(frame, before)


def test_text_in_a_sheet_is_no_formula(tmp_path):
    write_table(pd.DataFrame({"=name": ["=1+1", "#N/A"], "x": -1.5}), tmp_path / "t.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "t.xlsx").active
    assert [(c.value, c.data_type) for c in sheet["A"]] == [
        (t, "s") for t in ("=name", "=1+1", "#N/A")
    ]
    assert sheet["B2"].value == -1.5


@pytest.mark.parametrize(
    ("frame", "name", "message"),
    [
        (pd.DataFrame({"a": [1]}), "t.xls", r"\.csv"),
        (pd.DataFrame({"a": [1]}), "absent/t.csv", "folder .* does not exist"),
        (pd.DataFrame({"a": np.zeros(2**20)}), "t.xlsx", "does not fit"),
        (pd.DataFrame({"a": ["x" * 40_000]}), "t.xlsx", "32,767"),
        (pd.DataFrame({"a": [1, "x"]}), "t.parquet", "Parquet"),
    ],
)
def test_a_refusal_leaves_nothing(tmp_path, frame, name, message):
    with pytest.raises(InputError, match=message):
        write_table(frame, tmp_path / name)
    assert not os.listdir(tmp_path)


def test_an_interrupted_write_keeps_the_old_file(tmp_path):
    (path := tmp_path / "t.html").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as temporary:
        assert (temporary.parent, temporary.suffix) == (tmp_path.resolve(), ".html")
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert os.listdir(tmp_path) == ["t.html"]


@posix
def test_permissions_and_links_are_kept(tmp_path):
    (plain := tmp_path / "plain").touch()
    with atomic_write(path := tmp_path / "new") as temporary:
        temporary.write_text("a")
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o600)
    (link := tmp_path / "link").symlink_to(path)
    with atomic_write(link) as temporary:
        temporary.write_text("b")
    assert (link.is_symlink(), path.read_text(), path.stat().st_mode & 0o777) == (True, "b", 0o600)


@posix
def test_an_input_is_never_an_output(tmp_path):
    (data := tmp_path / "data.csv").touch()
    (tmp_path / "soft").symlink_to(data)
    (tmp_path / "hard").hardlink_to(data)
    (tmp_path / "here").symlink_to(tmp_path)
    for name in ("data.csv", "soft", "hard", "here/data.csv"):
        with pytest.raises(InputError, match="overwrite"):
            check_output(tmp_path / name, [None, data])
    with pytest.raises(InputError, match="inside the input"):
        check_output(tmp_path / "scores.parquet", [tmp_path])
    with pytest.raises(InputError, match="is a folder"):
        check_output(tmp_path, [data])
    assert check_output(tmp_path / "scores.csv", [data]) == tmp_path / "scores.csv"
