"""However a text file is laid out, it gives the same table."""

import bz2
import csv
import gzip
import io
import lzma

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from pyfairml import FairModelWarning, InputError, read_table

TABLE = pd.DataFrame(
    {
        "city": ["Zürich", "New York", "Bern", "Bern", "Zürich", "Bern"],
        "y": [1.5, -2.25, 0.1, 1200.75, 3.0, 8.5],
        "age": [31, 45, 28, 60, 52, 19],
        "sex": ["F", "M", "F", "M", "F", "F"],
    }
)
CLEAN = TABLE.to_csv(index=False, lineterminator="\n")
NAMES, *ROWS = CLEAN.splitlines(keepends=True)
BODY = "".join(ROWS)


def saved(**options):
    return TABLE.to_csv(**{"index": False, "lineterminator": "\n", **options})


QUOTED = saved(quoting=csv.QUOTE_NONNUMERIC)
R_TABLE = '"city" "y" "age" "sex"\n' + "".join(
    f'"{i + 1}" "{city}" {y} {age} "{sex}"\n' for i, (city, y, age, sex) in enumerate(TABLE.values)
)
SAME = {
    "clean": CLEAN,
    **{f"sep {sep!r}": saved(sep=sep) for sep in ";\t| "},
    **{f"decimal comma, sep {sep!r}": saved(sep=sep, decimal=",") for sep in ";\t, "},
    "sep line": "sep=:\n" + saved(sep=":"),
    "all quoted": saved(quoting=csv.QUOTE_ALL),
    "single quotes": QUOTED.replace('"', "'"),
    "padded": CLEAN.replace(",", " ,\u00a0 "),
    "padded quotes": QUOTED.replace(",", " , "),
    "aligned": " " + saved(sep=" ").replace(" ", "   ").replace("New   York", "New York"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "crcrlf": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "dos end": CLEAN + "\x1a",
    "blank rows": "\n,,,\n" + NAMES + "\n" + "  \n".join(ROWS) + ",,,\n\n",
    "blank columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "rows end in a separator": NAMES + BODY.replace("\n", ",\n"),
    "names end in a separator": NAMES.replace("\n", ",\n") + BODY,
    "comments": "# made by, a, b, c\n# a script\n" + CLEAN,
    "pandas index": saved(index=True),
    "R write.csv": '"",'
    + R_TABLE.replace('" ', '",')
    .replace(' "', ',"')
    .replace(" ", ",")
    .replace("New,York", "New York"),
    "R write.table": R_TABLE,
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-32")},
    **{module.__name__: module.compress(CLEAN.encode()) for module in (gzip, bz2, lzma)},
}
SKIPPED = {
    "title": "Loans in 2024\n" + CLEAN,
    "padded title": "Loans,,,\n,,,\n" + CLEAN,
    "title with commas": "Loans, by city, 2024\n" + CLEAN,
    "title as wide as the table": "Loans, by city, sex, and age\n\n" + CLEAN,
    "keys and values": "Report,Loans\nYear,2024\n\n" + CLEAN,
    "title over semicolons": "Loans, 2024\n" + saved(sep=";", decimal=","),
    "group names": ",Outcome,Person,\n" + CLEAN,
    "units": NAMES + ",CHF,years,\n" + BODY,
    "dashes for units": NAMES + "-,-,-,-\n" + BODY,
    "rule": NAMES + "----,---,---,---\n" + BODY,
    "note": CLEAN + "Provisional figures\n",
    "source": CLEAN + "Source: the bank, 2024\n",
    "notes after a gap": CLEAN + ",,,\nConfidential,,,\nPrinted,2024-01-05,,\n",
    "long note": CLEAN + "\nNote: a, b, c, d, e, f\n",
    "row count": CLEAN + "(6 rows)\n",
    "totals": CLEAN + "Total,1211.6,235,\n",
    "totals and a note": CLEAN + "Grand total:,1211.6,235,\n\nSource: the bank\n",
    "repeated header": NAMES + "".join(ROWS[:3]) + "\ufeff" + NAMES + "".join(ROWS[3:]),
    "totals with no label": CLEAN + ",1211.6,235,\n",
}


@pytest.mark.parametrize("form", SAME)
def test_every_way_of_saving_gives_the_same_table(read, form):
    assert_frame_equal(read(SAME[form], "TABLE.XLS"), TABLE, check_exact=True)


@pytest.mark.parametrize("form", SKIPPED)
def test_what_is_not_data_is_skipped_and_reported(read, form):
    with pytest.warns(FairModelWarning, match="Skipped") as caught:
        assert_frame_equal(read(SKIPPED[form]), TABLE, check_exact=True)
    assert caught[0].filename.endswith("conftest.py")


@pytest.mark.parametrize(
    "last", ["Bern,,,", "Basel,,,", "New York,,,", "\nBern,1,,", ",,7,", "#17,2,3,"]
)
def test_a_last_row_of_data_is_kept(read, last):
    assert len(read(CLEAN + last + "\n", used=["y"])) == len(TABLE) + 1


def test_subtotals_are_reported(read):
    with pytest.warns(FairModelWarning, match="Line 4 .* total"):
        read(NAMES + "".join(ROWS[:2]) + "Subtotal,-0.75,76,\n" + "".join(ROWS[2:]))


def test_a_firm_called_total_is_kept(read):
    with pytest.warns(FairModelWarning, match="read as data"):
        assert read(CLEAN + "Total,5,40,M\n").city.iloc[-1] == "Total"


def test_one_column(read):
    assert read("x\n1,5\n2,25\n").x.tolist() == [1.5, 2.25]
    assert read("full name\nAda King\nAl Bo\n")["full name"].tolist() == ["Ada King", "Al Bo"]


def test_one_row(read):
    assert read("a,b,c\nx,,\n").a.tolist() == ["x"]
    assert read("a;b\n1,5;x").to_dict("list") == {"a": [1.5], "b": ["x"]}


def test_a_table_of_words(read):
    with pytest.warns(FairModelWarning, match="title"):
        assert read("Survey\na,b\nx,y\nz,w\n").to_dict("list") == {"a": ["x", "z"], "b": ["y", "w"]}


def test_commas_in_names_and_cells_do_not_beat_the_separator(read):
    frame = read("pay, net;age, years;z\n1,5;2,5;7\n2,5;3,5;8\n")
    assert frame.to_dict("list") == {"pay, net": [1.5, 2.5], "age, years": [2.5, 3.5], "z": [7, 8]}


def test_a_longer_separator(read):
    assert_frame_equal(read(QUOTED.replace(",", "::"), sep="::"), TABLE)


def test_a_wrong_separator_names_the_right_one(read):
    with pytest.raises(InputError, match="sep=';'"):
        read(saved(sep=";"), sep=",")


def test_a_missing_header_is_not_guessed(read):
    with pytest.raises(InputError, match=r"header=False \(--header none\)"):
        read(BODY)
    assert_frame_equal(read(BODY, header=False), TABLE.set_axis(["V1", "V2", "V3", "V4"], axis=1))


def test_header_counts_lines_from_one(read):
    assert_frame_equal(read("a,b,c,d\n\n" + CLEAN, header=3), TABLE)
    assert list(read("id,2023,2024\na,1,2\n", header="1")) == ["id", "2023", "2024"]
    for header, message in [(0, "counted from 1"), (99, "empty line")]:
        with pytest.raises(InputError, match=message):
            read(CLEAN, header=header)


def test_unquoted_times_from_write_table_are_refused(read):
    with pytest.raises(InputError, match="line 2"):
        read('"x" "t"\n"1" 1.5 2024-01-05 10:00:00\n"2" 2.5 NA\n"3" 3.5 2024-01-05 11:00:00\n')


def test_row_names_become_the_index(read):
    assert read(",x,y\nFiat,1,2\nFord,3,4\n").index.tolist() == ["Fiat", "Ford"]
    with pytest.warns(FairModelWarning, match="one name fewer"):
        assert read("x\ty\n7\t1\t2\n9\t3\t4\n").x.to_dict() == {7: 1, 9: 3}


def test_a_nameless_column_of_data_is_kept(read):
    with pytest.warns(FairModelWarning, match="'V1'"):
        assert read(",x,y\n0.5,1,2\n0.7,3,4\n").V1.tolist() == [0.5, 0.7]


def test_duplicate_names(read):
    with pytest.raises(InputError, match="two columns named 'a'"):
        read("a,b,a\n1,2,3\n")
    assert list(read("a,b,a,a.1\n1,2,3,4\n", used=["b"])) == ["a", "b", "a.3", "a.1"]
    with pytest.warns(FairModelWarning, match="twice"):
        assert list(read("a,b,a\n1,2,1\n")) == ["a", "b"]


def test_short_rows_keep_their_place(read):
    with pytest.warns(FairModelWarning, match="2 row.* line 3"):
        frame = read("a,b,c\n1,2,3\n4,5\n6,7,8\n9,10\n11,12,13\n")
    assert frame.b.tolist() == [2, 5, 7, 10, 12]
    np.testing.assert_array_equal(frame.c, [3, np.nan, 8, np.nan, 13])


def test_a_long_row_names_its_line_past_cells_of_several_lines(read):
    with pytest.raises(InputError, match=r"Line 6 .* 3 cells"):
        read('a,b\n1,"x\ny"\n\n2,z\n3,Paris, TX\n4,w\n')


def test_a_file_that_stops_in_a_row(read):
    with pytest.raises(InputError, match=r"cut short.* line 7"):
        read(CLEAN[:-6])


@pytest.mark.parametrize("text", ['a,b\n1,"x\n2,y\n3,z\n', 'a,b\n1,"x\n2,"y"\n3,z\n', 'a,b\n1,"x'])
def test_an_open_quote_swallows_nothing(read, text):
    with pytest.raises(InputError, match="quote that opens on line 2"):
        read(text)


def test_two_stray_quotes_are_reported(read):
    with pytest.warns(FairModelWarning, match="line 2"):
        read('a,b,c\n1,2,"\n3,4,x\n5,6,"\n7,8,y\n')


def test_quotes_inside_cells(read):
    assert read('a,b\n1,5" pipe\n2,x\n').b.tolist() == ['5" pipe', "x"]
    escaped = '"a","b"\n1,"say \\"hi\\", ok"\n2,"c:\\dir"\n'
    assert read(escaped).b.tolist() == ['say "hi", ok', "c:\\dir"]
    assert read('a,b\n1,"c:\\dir\\"\n2,"x"\n').b.tolist() == ["c:\\dir\\", "x"]


def test_other_encodings_are_reported_and_can_be_named(read):
    data = "a,b\n1,Москва\n".encode("cp1251")
    with pytest.warns(FairModelWarning, match="--encoding"):
        read(data)
    assert read(data, encoding="cp1251").b[0] == "Москва"
    with pytest.raises(InputError, match="utf-8"):
        read(data, encoding="utf-8")


def test_windows_1252_is_a_guess_and_says_so(read):
    with pytest.warns(FairModelWarning, match="read as Windows-1252"):
        assert_frame_equal(read(CLEAN.encode("cp1252")), TABLE)


@given(st.text("é€£°µ±½—’ßÃ¼Łж北😀%#<>", min_size=1, max_size=6), st.sampled_from([1, 300]))
def test_valid_utf8_is_never_taken_for_another_encoding(tmp_path, word, rows):
    (tmp_path / "t.csv").write_bytes((f"{word},n\n" + f"{word}z,1\n" * rows).encode())
    assert read_table(tmp_path / "t.csv", header=1)[word].tolist() == [f"{word}z"] * rows


def test_odd_rows_keep_their_order_across_arrows_blocks(read):
    filler = "x" * 2000
    rows = (f"{i},{filler}{',' * (i % 7 == 0)}\n" + "\n" * (i % 11 == 0) for i in range(10_000))
    assert read("a,b\n" + "".join(rows)).a.tolist() == list(range(10_000))


@given(
    st.lists(st.text("ab ,;\t|\"'\n\\é", max_size=8).map("k{}z".format), min_size=1, max_size=9),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_text_survives(tmp_path, cells, sep, quoting):
    stream = io.StringIO()
    csv.writer(stream, delimiter=sep, quoting=quoting).writerows([("n", "s"), *enumerate(cells)])
    (tmp_path / "t.csv").write_bytes(stream.getvalue().encode())
    assert read_table(tmp_path / "t.csv").s.tolist() == cells
