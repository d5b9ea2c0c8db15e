"""What cells of text become."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from pyfairml import FairModelWarning, InputError


def column(*cells, sep=","):
    return f"i{sep}x\n" + "".join(f'{i}{sep}"{cell}"\n' for i, cell in enumerate(cells))


@pytest.mark.parametrize("decimal", ".,")
def test_floats_come_back_exactly(read, decimal):
    values = np.random.default_rng(0).integers(0, 2**64, 5000, np.uint64).view(float)
    values = np.append(values[np.isfinite(values)], [5e-324, 0.1 + 0.2, np.inf, -np.inf])
    assert_array_equal(read(column(*(str(v).replace(".", decimal) for v in values))).x, values)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "12"], [1234.5, 12]),
        (["1.234,5", "12"], [1234.5, 12]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["1 234,5", "2\u202f000"], [1234.5, 2000]),
        (["1'234.5", "3"], [1234.5, 3]),
        (["12,34,567", "3"], [1234567, 3]),
        (["$1,200.50", "-$3", "($4.00)"], [1200.5, -3, -4]),
        (["1.200,50 €", "3 €"], [1200.5, 3]),
        (["−1.5", "+2", "3.50-", ".5", "1E3"], [-1.5, 2, -3.5, 0.5, 1000]),
    ],
)
def test_spellings_of_numbers(read, cells, values):
    assert read(column(*cells)).x.tolist() == values


def test_percentages_are_shares(read):
    with pytest.warns(FairModelWarning, match="percent"):
        assert read(column("5%", "12.3 %")).x.tolist() == [0.05, 0.123]


@pytest.mark.parametrize(("mark", "sep"), [(",", ","), (",", ";"), (",", "\t"), (".", ";")])
def test_an_ambiguous_number_stops_until_an_option_settles_it(read, mark, sep):
    text = column("12", f"1{mark}234", sep=sep)
    with pytest.raises(
        InputError, match=rf"'x' has '1\{mark}234' on line 3.*--decimal.*--thousands"
    ):
        read(text)
    assert read(text, decimal=mark).x.tolist() == [12, 1.234]
    assert read(text, thousands="").x.tolist() == [12, 1.234]
    assert read(text, thousands=mark).x.tolist() == [12, 1234]
    assert read(text, used=["i"]).x.tolist() == ["12", f"1{mark}234"]


def test_points_that_look_like_thousands_stop_too(read):
    with pytest.raises(InputError, match=r"could be 1\.200 or 1200"):
        read(column("950", "1.200", sep="\t"))


def test_other_columns_settle_the_mark(read):
    assert read("a;b\n1,5;1,234\n").b[0] == 1.234
    for text in ("a;b\n1,5;1.234\n", 'a,b\n1.5,"1,234"\n'):
        with pytest.warns(FairModelWarning, match="read as 1234"):
            assert read(text).b[0] == 1234


def test_two_decimal_marks_in_a_column_stop(read):
    with pytest.raises(InputError, match="'2,5' on line 3"):
        read(column("1.5", "2,5", "3.5"))
    with pytest.raises(InputError, match="decimal mark is ','"):
        read(column("1.5", "2.5"), decimal=",")


@pytest.mark.parametrize("marker", ["", "NA", "N/A", "na", ".", "?", "NULL", "NaN", "#DIV/0!"])
def test_markers_are_missing_among_numbers(read, marker):
    assert_array_equal(read(column(marker, "1.5", marker)).x, [np.nan, 1.5, np.nan])
    assert_array_equal(read(column(marker, "1,5")).x, [np.nan, 1.5])


def test_markers_in_text(read):
    assert read(column("None", "", "NA", "Some")).x.isna().tolist() == [False, True, True, False]
    for text in (column("Private", "?"), column("Private", "N/A"), column("EU", "NA")):
        with pytest.warns(FairModelWarning, match=r"na_values=\[''\]"):
            assert read(text).x.isna().tolist() == [False, True]
        assert read(text, na_values=[""]).x.notna().all()


def test_the_users_own_markers(read):
    assert_array_equal(
        read(column("1", "-999.0", "-"), na_values=[-999, "-"]).x, [1, np.nan, np.nan]
    )
    assert read(column("a", "unknown"), na_values="unknown").x.isna().tolist() == [False, True]


@pytest.mark.parametrize("word", ["unknown", "-", "4O", "<5", "0x1F", "5%"])
def test_a_word_does_not_turn_a_measurement_into_a_factor(read, word):
    text = column(*range(1000), word)
    with pytest.raises(InputError, match=f"'{word}' on line 1,002.*--na.*--text"):
        read(text)
    assert read(text, used=["i"]).x.iloc[-1] == read(text, text=["x"]).x.iloc[-1] == word


def test_many_different_slips_stop_too(read):
    with pytest.raises(InputError, match="'0 yrs'"):
        read(column(*range(200), *(f"{age} yrs" for age in range(9))))


def test_levels_that_are_mostly_numbers_are_text(read):
    with pytest.warns(FairModelWarning, match="read as text"):
        assert read(column("0", "1", "2", "3+")).x.tolist() == ["0", "1", "2", "3+"]


def test_known_types(read):
    frame = read(
        "a,b,c\n01,007,TRUE\n2,NA,FALSE\n", text=["a", "c", "absent"], numeric=["b", "gone"]
    )
    assert frame.a.tolist() == ["01", "2"]
    assert frame.c.tolist() == ["TRUE", "FALSE"]
    assert_array_equal(frame.b, [7, np.nan])
    with pytest.raises(InputError, match=r"'ten' on line 2.*number is needed"):
        read(column("ten"), numeric=["x"])


def test_identifiers_keep_their_digits(read):
    with pytest.warns(FairModelWarning, match="leading zero"):
        assert read(column("02134", "10001")).x.tolist() == ["02134", "10001"]
    assert read(column(2**62 + 1, "")).x.tolist() == [2**62 + 1, pd.NA]
    with pytest.warns(FairModelWarning, match="too long"):
        assert read(column(10**25 + 1, 2)).x.tolist() == [str(10**25 + 1), "2"]


def test_truth_values(read):
    assert read(column("TRUE", "false")).x.dtype == bool
    assert read(column("True", "NA", "False")).x.tolist() == [True, pd.NA, False]
    assert read(column("F", "F")).x.tolist() == ["F", "F"]


def test_dates_and_versions_are_not_numbers(read):
    for cells in (["01.02.2024", "11.12.2024"], ["2024-01-02", "2024-03-04"], ["1.2.3", "1.2.4"]):
        assert read(column(*cells)).x.tolist() == cells


def test_an_empty_column_is_missing(read):
    assert read(column("", "NA")).x.isna().all()


@pytest.mark.parametrize(
    "options",
    [
        {"sep": ""},
        {"decimal": ";"},
        {"thousands": "x"},
        {"decimal": ",", "thousands": ","},
        {"encoding": "klingon"},
        {"encoding": "hex"},
        {"header": -1},
        {"na_values": {"x": [1]}},
        {"text": ["x"], "numeric": ["x"]},
    ],
)
def test_a_bad_option_is_named(read, options):
    with pytest.raises(InputError, match=next(iter(options))):
        read(column(1, 2), **options)
