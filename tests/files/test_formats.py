"""Workbooks, statistical formats, archives, and paths that are not tables."""

import datetime
import decimal
import gzip
import io
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import rdata
from pandas.testing import assert_frame_equal

from pyfairml.core.errors import FairModelWarning, InputError
from pyfairml.files import read_table

TABLE = pd.DataFrame({"y": [1.5, np.nan, -0.125, 7.0], "g": ["a", "b", "None", "a"]})
WRITERS = {
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "dta": lambda frame, path: frame.to_stata(path, write_index=False),
    "118.dta": lambda frame, path: frame.to_stata(path, write_index=False, version=118),
    "sav": pyreadstat.write_sav,
    "xpt": pyreadstat.write_xport,
    "rds": lambda frame, path: rdata.write_rds(path, frame),
    "rda": lambda frame, path: rdata.write_rda(path, {"loans": frame}),
    "csv.zip": lambda frame, path: frame.to_csv(path, index=False),
    "csv.gz": lambda frame, path: frame.to_csv(path, index=False),
    "csv.bz2": lambda frame, path: frame.to_csv(path, index=False),
    "csv.xz": lambda frame, path: frame.to_csv(path, index=False),
}


def written(tmp_path, kind, frame=TABLE):
    WRITERS[kind](frame, str(tmp_path / f"t.{kind}"))
    return (tmp_path / f"t.{kind}").read_bytes()


def workbook(merge=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        if merge:
            sheet.merge_cells(merge)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def archive(members):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in members.items():
            file.writestr(name, content)
    return stream.getvalue()


@pytest.mark.parametrize("kind", WRITERS)
def test_content_decides_the_format(tmp_path, read, kind):
    data = written(tmp_path, kind)
    for content in (data, gzip.compress(data)):
        assert_frame_equal(read(content, "WRONG.CSV"), TABLE, check_dtype=False, check_exact=True)


@pytest.mark.parametrize("kind", WRITERS)
def test_a_truncated_file_is_refused(tmp_path, read, kind):
    data = written(tmp_path, kind, pd.concat([TABLE] * 200, ignore_index=True))
    with pytest.raises(InputError, match="cut short"):
        read(data[: len(data) * 2 // 3 + 1])


@pytest.mark.parametrize("kind", WRITERS)
def test_memory_is_checked_first(tmp_path, read, monkeypatch, kind):
    data = written(tmp_path, kind, pd.concat([TABLE] * 200, ignore_index=True))
    monkeypatch.setenv("PYFAIRML_MEMORY_GIB", "1e-5")
    with pytest.raises(InputError, match="PYFAIRML_MEMORY_GIB"):
        read(data)


@pytest.mark.parametrize("kind", ["parquet", "xlsx", "dta", "rds"])
def test_options_hold_in_typed_formats(tmp_path, read, kind):
    frame = pd.DataFrame({"a": [1.0, 2.0], "b": ["1.5", "NA"], "c": [-9.0, 3.0]})
    found = read(written(tmp_path, kind, frame), text=["a"], numeric=["b"], na_values=[-9])
    expected = pd.DataFrame({"a": ["1", "2"], "b": [1.5, np.nan], "c": [np.nan, 3]})
    assert_frame_equal(found, expected, check_dtype=False)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"\n \n,,\n", "empty"),
        (b"\xef\xbb\xbf", "empty"),
        (gzip.compress(b"", mtime=0), "empty"),
        (b"a,b\n", "no rows"),
        (b"a,b", "no rows"),
        (bytes(range(256)) * 9, "binary"),
        (b"a,b\n" + b"1,2\n" * 99 + b"\0\0", "Line 101 .* zero byte"),
        (b"%PDF-1.7\n", "PDF"),
        (b"<!DOCTYPE html><table>", "HTML"),
        (b'[{"a": 1, "b": 2}]', "JSON"),
        (b'"a,b"\n"1,2"\n', "quoted as a whole"),
    ],
)
def test_what_is_not_a_table(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_paths_that_are_not_files(tmp_path):
    (tmp_path / "loans.csv").write_text("a\n1\n")
    for path, message in [
        (tmp_path / "Loan.csv", "Did you mean 'loans.csv'"),
        (tmp_path, "folder"),
        ((tmp_path / "loans.csv").as_uri(), "URL"),
        (TABLE, "DataFrame"),
        ("", "not the path"),
    ]:
        with pytest.raises(InputError, match=message):
            read_table(path)


def test_an_archive_must_hold_one_table(read):
    assert (
        read(archive({"d/t.csv": "a\n1\n", "__MACOSX/._t.csv": "x", "README.txt": "x"})).a[0] == 1
    )
    with pytest.raises(InputError, match=r"'a\.csv', 'b\.csv'"):
        read(archive({"a.csv": "a\n1\n", "b.csv": "a\n2\n"}))


def test_a_messy_sheet(read):
    day = datetime.datetime(2024, 1, 5)
    rows = [
        [],
        [None, "Loans"],
        [],
        [None, " y ", None, "g", "ok", "day"],
        [None, 1.234, None, "a ", True, day],
        [],
        [None, "2,5", None, None, False, None],
        [None, "NA", None, 1, True, day],
        [None, 4, None, "b", True, day],
        [None, "Source: the bank"],
    ]
    with pytest.warns(FairModelWarning, match="Skipped"):
        frame = read(workbook(data=rows))
    np.testing.assert_array_equal(frame.y, [1.234, 2.5, np.nan, 4])
    assert frame.g.fillna("").tolist() == ["a", "", "1", "b"]
    assert frame.ok.tolist() == [True, False, True, True]
    assert frame.day.tolist() == [day, pd.NaT, day, day]
    assert list(read(workbook(data=rows[:-1]), header=4)) == ["y", "g", "ok", "day"]


def test_stored_numbers_ignore_the_decimal_mark(read):
    data = workbook(data=[["a", "b"], [1.234, "1,234"], [950, 2.5]])
    with pytest.raises(InputError, match=r"'1,234' on line 2 .*sheet 'data'"):
        read(data)
    assert read(data, decimal=",").to_dict("list") == {"a": [1.234, 950], "b": [1.234, 2.5]}


def test_negatives_typed_in_brackets_among_stored_numbers(read):
    assert read(workbook(data=[["a"], [1.5], ["(2.5)"]])).a.tolist() == [1.5, -2.5]


def test_a_merged_cell_fills_its_rows(read):
    data = workbook("A2:A3", data=[["g", "x"], ["a", 1], [None, 2], ["b", 3]])
    assert read(data).g.tolist() == ["a", "a", "b"]


def test_choosing_a_sheet(read):
    first, second = [["a", "b"], [1, 2]], [["a", "c"], [3, 4]]
    assert read(workbook(cover=[["Loans"]], blank=[], data=first)).a[0] == 1
    data = workbook(train=first, test=second)
    with pytest.warns(FairModelWarning, match="also has 'test'"):
        assert read(data).a[0] == 1
    with pytest.warns(FairModelWarning, match="also has 'train'"):
        assert read(data, used=["a", "c"]).a[0] == 3
    assert [read(data, sheet=sheet).a[0] for sheet in ("test", "TEST", 2, "2")] == [3] * 4
    for sheet in ("tset", 0):
        with pytest.raises(InputError, match="'train', 'test'"):
            read(data, sheet=sheet)


def test_a_far_off_cell_is_refused_before_it_is_allocated(read):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "a", 1
    book.save(stream := io.BytesIO())
    with pytest.raises(InputError, match="GiB"):
        read(stream.getvalue())


def test_opendocument(read):
    cell = '<table:table-cell office:value-type="{}" office:value="{}"><text:p>{}</text:p></table:table-cell>'  # noqa: E501
    rows = [
        cell.format("string", "", "x").replace(' office:value=""', ""),
        cell.format("float", 1.5, 2),
    ]
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    members = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:manifest/>",
        "content.xml": f'<office:spreadsheet><table:table table:name="s">{body}</table:table>'
        "</office:spreadsheet>",
    }
    assert read(archive(members)).x.tolist() == [1.5]


@pytest.mark.parametrize("write", [pyreadstat.write_dta, pyreadstat.write_sav])
def test_value_labels(tmp_path, write):
    frame = pd.DataFrame({"sex": [2, 1, np.nan, 2] * 5, "age": [99.0, *range(20, 39)]})
    labels = {"sex": {1: "male", 2: "female", 3: "unused"}, "age": {99: "refused"}}
    write(frame, path := str(tmp_path / "t"), variable_value_labels=labels)
    with pytest.warns(FairModelWarning, match="99 = refused"):
        found = read_table(path)
    assert list(found.sex.cat.categories) == ["male", "female"]
    assert found.sex.cat.codes[:4].tolist() == [1, 0, -1, 1]
    assert found.age.tolist() == frame.age.tolist()
    found = read_table(path, na_values=["refused"], numeric=["sex"])
    assert found.age.isna().tolist() == [True] + [False] * 19
    assert found.sex[0] == 2


@pytest.mark.parametrize("code", [-9, -9.0, "-9"])
def test_a_labelled_code_may_mean_missing(tmp_path, code):
    frame, labels = pd.DataFrame({"x": [1, -9]}), {"x": {1: "yes", -9: "refused"}}
    pyreadstat.write_dta(frame, path := str(tmp_path / "t.dta"), variable_value_labels=labels)
    assert read_table(path, na_values=[code]).x.isna().tolist() == [False, True]


def test_spss_missing_codes(tmp_path):
    frame = pd.DataFrame({"x": [1.0, -9.0]})
    pyreadstat.write_sav(frame, path := str(tmp_path / "t.sav"), missing_ranges={"x": [-9]})
    assert read_table(path).x.isna().tolist() == [False, True]


def test_choosing_an_r_object(tmp_path):
    rdata.write_rda(path := tmp_path / "t.rda", {"a": TABLE, "b": TABLE[:2], "k": np.ones(2)})
    with pytest.raises(InputError, match=r"'a', 'b'.*--sheet"):
        read_table(path)
    assert len(read_table(path, sheet="b")) == 2


def test_r_classes_in_a_workspace():
    """The file holds a function, an lm fit, and these, saved by R with compress = "xz".

    d <- data.frame(day = as.Date(c("2024-01-05", NA)), f = factor(c("b", NA)), n = c(1L, NA))
    d$z <- scale(c(1, 3), scale = FALSE)
    d$y <- survival::Surv(c(5, 7), c(1, 0))
    d$sex <- structure(c(2, 1), labels = c(m = 1, f = 2), class = "haven_labelled")
    twice <- data.frame(a = 1, a = 2, check.names = FALSE)
    """
    path = Path(__file__).with_name("workspace.RData")
    frame = read_table(path, sheet="d")
    assert frame.iloc[0].to_dict() == {
        "day": pd.Timestamp("2024-01-05"),
        "f": "b",
        "n": 1,
        "z": -1,
        "y.time": 5,
        "y.status": 1,
        "sex": "f",
    }
    assert frame.iloc[1].isna().tolist() == [True] * 3 + [False] * 4
    with pytest.raises(InputError, match="more than one column named 'a'"):
        read_table(path, sheet="twice")


def test_a_file_saved_by_r(shared):
    frame = read_table(shared / "data" / "german.credit.rda")
    assert frame.shape == (1000, 21)
    assert frame.Credit_risk.value_counts().to_dict() == {"GOOD": 700, "BAD": 300}


def test_a_parquet_folder_keeps_the_order_of_its_parts(tmp_path):
    for part in range(12):
        pd.DataFrame({"x": [part if part < 11 else 11.5]}).to_parquet(
            tmp_path / f"p.{part}.parquet"
        )
    (tmp_path / "_SUCCESS").touch()
    assert read_table(tmp_path).x.tolist() == [*range(11), 11.5]
    TABLE.to_parquet(tmp_path / "other.parquet")
    with pytest.raises(InputError, match="different columns"):
        read_table(tmp_path)


def test_parquet_partitions_become_columns(tmp_path):
    TABLE.to_parquet(tmp_path / "t", partition_cols=["g"])
    found = read_table(tmp_path / "t").sort_values("y", ignore_index=True)
    assert_frame_equal(found, TABLE.sort_values("y", ignore_index=True), check_dtype=False)


def test_parquet_decimals_and_a_named_index(tmp_path):
    pq.write_table(pa.table({"x": [decimal.Decimal("0.30")]}), path := tmp_path / "t.parquet")
    assert read_table(path).x.tolist() == [0.3]
    TABLE.set_index("g").to_parquet(path)
    assert read_table(path).g.tolist() == TABLE.g.tolist()
