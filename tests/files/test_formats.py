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

from pyfairml import FairModelWarning, InputError, read_table

TABLE = pd.DataFrame({"y": [1.5, np.nan, -0.125, 7.0], "g": ["a", "b", "None", "a"]})
WRITERS = {
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "dta": lambda frame, path: frame.to_stata(path, write_index=False),
    "118.dta": lambda frame, path: frame.to_stata(path, write_index=False, version=118),
    "sav": pyreadstat.write_sav,
    "xpt": pyreadstat.write_xport,
    "rds": lambda frame, path: rdata.write_rds(path, for_r(frame)),
    "rda": lambda frame, path: rdata.write_rda(path, {"loans": for_r(frame)}),
    "csv.zip": lambda frame, path: frame.to_csv(path, index=False),
    "csv.gz": lambda frame, path: frame.to_csv(path, index=False),
    "csv.bz2": lambda frame, path: frame.to_csv(path, index=False),
    "csv.xz": lambda frame, path: frame.to_csv(path, index=False),
}


def for_r(frame):
    """rdata cannot write the strings of pandas 3."""
    texts = dict.fromkeys(frame.select_dtypes(exclude="number"), "string[python]")
    return frame.astype(texts).set_axis(frame.columns.astype(object), axis=1)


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
        (b"a,b\n" + b"1,2\n" * 99 + b"\0\0", "binary"),
        ("a,b\n1,2\n".encode("utf-16-le"), "utf-16-le"),
        (b"**COMPRESSED** **COMPRESSED**", "CPORT"),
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
    rdata.write_rda(
        path := tmp_path / "t.rda", {"a": for_r(TABLE), "b": for_r(TABLE[:2]), "k": np.ones(2)}
    )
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


@pytest.mark.parametrize("writer", ["pandas", "polars"])
def test_a_partition_key_has_the_type_that_it_had(tmp_path, writer):
    import polars as pl

    keys = {"race": ["01", "1", None], "year": [2020, 2021, 2022], "ok": [True, False, True]}
    frame = pd.DataFrame({"x": [0.5, 1.5, 2.5], **keys, "_day": pd.Timestamp("2024-01-05")})
    if writer == "pandas":
        frame.to_parquet(tmp_path / "t", partition_cols=[*keys, "_day"])
    else:
        pl.from_pandas(frame).write_parquet(tmp_path / "t", partition_by=[*keys, "_day"])
    found = read_table(tmp_path / "t").sort_values("x", ignore_index=True)
    assert_frame_equal(found, frame.astype({"_day": found["_day"].dtype}))


def test_a_key_of_no_recorded_type_is_no_amount(tmp_path):
    for race in (1, 2):
        (tmp_path / f"race={race}").mkdir()
        pq.write_table(pa.table({"x": [0.5]}), tmp_path / f"race={race}" / "part.snappy")
    with pytest.warns(FairModelWarning, match="--numeric race"):
        assert read_table(tmp_path).race.tolist() == ["1", "2"]
    assert read_table(tmp_path, numeric=["race"]).race.tolist() == [1, 2]
    pq.write_table(pa.table({"x": [0.5]}), tmp_path / "no-race.parquet")
    with pytest.raises(InputError, match="different columns"):
        read_table(tmp_path)


def test_every_subfolder_is_read(tmp_path):
    for folder in ("", "2024", "2024/01", "_temporary"):
        (tmp_path / folder).mkdir(exist_ok=True)
        TABLE.to_parquet(tmp_path / folder / "a.parquet")
    assert len(read_table(tmp_path)) == 3 * len(TABLE)


@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/0.json", "Delta"),
        (".hoodie/x", "Hudi"),
        ("metadata/1.metadata.json", "Iceberg"),
    ],
)
def test_a_folder_that_keeps_deleted_rows_is_refused(tmp_path, log, kind):
    TABLE.to_parquet(folder := tmp_path / "t", partition_cols=["g"])
    (folder / log).parent.mkdir()
    (folder / log).touch()
    for path in (folder, folder / "g=a", tmp_path):
        with pytest.raises(InputError, match=kind):
            read_table(path)


FAR = [datetime.datetime(1600, 1, 5), datetime.datetime(9999, 12, 31)]


def test_far_dates(tmp_path, read):
    table, path = pa.table({"day": FAR}), str(tmp_path / "t")
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read_table(path).day.tolist() == read_table(tmp_path).day.tolist() == FAR
    assert read(workbook(data=[["day"], FAR[1:]])).day.tolist() == FAR[1:]
    for write, form, origin, unit in [
        (pyreadstat.write_sav, "EDATE10", (1582, 10, 14), 1),
        (pyreadstat.write_dta, "%td", (1960, 1, 1), 86400),
        (pyreadstat.write_dta, "%tc", (1960, 1, 1), 0.001),
        (pyreadstat.write_xport, "YYMMDD10.", (1960, 1, 1), 86400),
        (pyreadstat.write_xport, "DATETIME20.", (1960, 1, 1), 1),
    ]:
        counts = [(day - datetime.datetime(*origin)).total_seconds() / unit for day in FAR]
        frame = pd.DataFrame({"day": [*counts, np.nan, 1e30], "n": 1.0})
        write(frame, path, variable_format={"day": form})
        assert read_table(path).day.tolist() == [*FAR, pd.NaT, pd.NaT]


@pytest.mark.parametrize("write", [pyreadstat.write_sav, pyreadstat.write_xport])
def test_a_duration_may_pass_a_day(tmp_path, write):
    frame = pd.DataFrame({"stay": [3600.5, 90000.0, -60.0]})
    write(frame, path := str(tmp_path / "t"), variable_format={"stay": "TIME8"})
    assert read_table(path).stay.dt.total_seconds().tolist() == frame.stay.tolist()


@pytest.mark.parametrize("version", [5, 8])
def test_a_transport_file_of_two_tables(tmp_path, read, version):
    parts = []
    for name, rows in {"A": TABLE, "B": TABLE[2:]}.items():
        path = tmp_path / name
        pyreadstat.write_xport(rows, str(path), file_format_version=version, table_name=name)
        parts.append(path.read_bytes())
    both = parts[0] + parts[1][240:]
    with pytest.raises(InputError, match=r"'A', 'B'.*--sheet"):
        read(both)
    assert [read(both, sheet=name).g.tolist() for name in "AB"] == [list(TABLE.g), ["None", "a"]]


def test_a_workbook_may_overstate_its_size(read):
    with zipfile.ZipFile(io.BytesIO(workbook(data=[["a", "b"], [1, 2]]))) as old:
        members = {n: old.read(n).replace(b'"A1:B2"', b'"A1:XFD1048576"') for n in old.namelist()}
    assert read(archive(members)).to_dict("list") == {"a": [1], "b": [2]}


def test_rs_compact_and_classed_vectors():
    """columns.rds holds this frame, saved by R with compress = "xz".

    d <- data.frame(down = 3:1, text = as.character(c(1L, NA, 3L)))
    d$sum <- as.character(c(0.1 + 0.2, NA, 1e5))
    d$series <- ts(c(0.5, 1, 1.5), start = 2001)
    d$level <- addNA(factor(c("a", NA, "a")))
    d$named <- I(c(a = TRUE, b = NA, c = FALSE))
    d$day <- as.Date(c("1600-01-05", NA, "9999-12-31"))
    d$sex <- haven::labelled_spss(c(1, 9, -2), c(m = 1, no = 9), 9, c(-5, -1))
    d$pair <- matrix(letters[1:6], 3)
    d$many <- list(1, sum, y ~ x)
    attr(d, "made_by") <- function() 1
    """
    with pytest.warns(FairModelWarning, match="'many' .* left out"):
        frame = read_table(Path(__file__).with_name("columns.rds"))
    assert frame.astype(object).where(frame.notna(), None).to_dict("list") == {
        "down": [3, 2, 1],
        "text": ["1", None, "3"],
        "sum": ["0.3", None, "1e+05"],
        "series": [0.5, 1, 1.5],
        "level": ["a", "<NA>", "a"],
        "named": [True, None, False],
        "day": [FAR[0], None, FAR[1]],
        "sex": ["m", None, None],
        "pair.1": ["a", "b", "c"],
        "pair.2": ["d", "e", "f"],
    }


@pytest.mark.parametrize("kind", ["dta", "parquet"])
def test_four_byte_floats_are_not_widened(tmp_path, read, kind):
    frame = pd.DataFrame({"x": np.float32([0.43, -99.9])})
    assert_frame_equal(read(written(tmp_path, kind, frame)), frame, check_exact=True)
    assert read(written(tmp_path, kind, frame), na_values=[-99.9]).x.count() == 1
