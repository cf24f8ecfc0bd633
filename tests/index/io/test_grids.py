"""Reading whole tables as spreadsheets save them."""

import csv
import io
import random
from datetime import date, datetime, timedelta

import numpy as np
import pytest

from regionmatch.index.errors import UsageError
from regionmatch.index.io.cells import parse_value
from regionmatch.index.io.grids import parse_grid
from regionmatch.index.io.inference import typed_columns
from regionmatch.index.io.tables import parse_table

PLAIN = "id,name,price\na,Hat é,1.5\nb,Top,20\nc,Tie,\n"
COLUMNS = {"id": ["a", "b", "c"], "name": ["Hat é", "Top", "Tie"], "price": [1.5, 20, None]}


def read(data, known=("id",)):
    grid = parse_grid("t.csv", io.BytesIO(data if isinstance(data, bytes) else data.encode()), known)
    places = {name: place for place, name in enumerate(grid.header) if name}
    columns, notes = typed_columns(grid, places, np.zeros(len(grid.lines), bool))
    return {name: it.take(np.arange(len(grid.lines))).tolist() for name, it in columns.items()}, grid.notes + notes


def column(*cells):
    columns, notes = read("id;x\n" + "".join(f"r;{cell}\n" for cell in cells))
    return columns["x"], notes


@pytest.mark.parametrize("known", [["id"], []])
@pytest.mark.parametrize(
    "data",
    [
        PLAIN.replace(",", ";").replace(".", ","),
        PLAIN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        PLAIN.replace(",", " | ").replace("\n", "\r").encode("utf-8-sig"),
        PLAIN.replace("\n", ",,\n") + ",,,,\n \n",
        PLAIN.replace("é", "e\u0301").replace("Tie,", "Tie").replace(" ", "\u00a0"),
        "sep=:\n" + PLAIN.replace(",", ":"),
        "Spring,,\n,,\nExported,2024,\n" + PLAIN,
        "Hats, tops and ties\n\n" + PLAIN.replace(",", ";").replace(".", ","),
        PLAIN.replace("b,", "\ufeffid,name,price\nb,"),
        ",id,name,price\n0,a,Hat é,1.5\n1,b,Top,20.0\n2,c,Tie,NaN\n",
    ],
    ids=range(10),
)
def test_a_table_is_the_same_however_it_is_laid_out(data, known):
    assert read(data, known)[0] == COLUMNS


def test_a_list_may_be_utf_16():
    assert list(parse_table("t", "url\né.jpg\n".encode("utf-16"), {"url": ["url"]})) == [(2, {"url": "é.jpg"})]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "1,000", "12,34,567"], [1234.5, 1000, 1234567]),
        (["1.234,5", "1.000", "−2"], [1234.5, 1000, -2]),
        (["1\u202f234", "1'000", "(5)", "5-", "１２"], [1234, 1000, -5, -5, 12]),
        (["0,250", "1,250"], [0.25, 1.25]),
        (["$19.99", "-$5", "N/A", "1.5E+03"], [19.99, -5, None, 1500]),
        (["15.00 NZD", "9.50NZD", "NZD 1,200.00"], [15, 9.5, 1200]),
        (["Rs. 499", "Rs.1,299.50"], [499, 1299.5]),
        (["12 PCS", "6 PCS"], ["12 PCS", "6 PCS"]),
        (["CAD-1", "CAD-2"], ["CAD-1", "CAD-2"]),
        (["1-PEN", "2-PEN"], ["1-PEN", "2-PEN"]),
        (["kr.49", "kr.5"], [49, 5]),
        (["7%", "12,5 %"], [0.07, 0.125]),
        (["007", "12"], ["007", "12"]),
        (["'007", '="0012"', "'=1+1"], ["007", "0012", "=1+1"]),
        (["4006381333931", "12345678901234567890123"], ["4006381333931", "12345678901234567890123"]),
        (["38", "XL", "NA", "NULL"], ["38", "XL", "NA", None]),
        (["TRUE", "False", "WAHR", ""], [True, False, True, None]),
        (["Faux"], ["Faux"]),
        (["1.2.10", "10-12-14"], ["1.2.10", "10-12-14"]),
        (["31/03/2024", "1/2/24"], [date(2024, 3, 31), date(2024, 2, 1)]),
        (["03/31/2024 0:00", "1/2/2024 12:00 AM"], [date(2024, 3, 31), date(2024, 1, 2)]),
        (["01.02.2024", "2024/2/1", "1-Feb-24", "February 1, 2024", "2024年2月1日"], [date(2024, 2, 1)] * 5),
        (["2024-02-01T13:30:00.5+01:00", "1 Feb 2024 12:30 PM"], [datetime(2024, 2, 1, 12, 30)] * 2),
    ],
)
def test_a_column_has_the_kind_that_fits_all_its_cells(cells, values):
    found = column(*cells)[0]
    assert (found, [isinstance(it, bool) for it in found]) == (values, [isinstance(it, bool) for it in values])


def test_other_columns_settle_an_ambiguous_one():
    columns, _ = read("id;a;b;c;d\nr;1.234;2,5;1/2/2024;13/2/2024\n")
    assert (columns["a"], columns["c"]) == ([1234], [date(2024, 2, 1)])
    assert read("id,a\nr,1.234\n")[0]["a"] == [1.234]


@pytest.mark.parametrize(
    ("cells", "note"),
    [
        (["1", "2", "3", "4", "ask"], "x is text, since 'ask' on line 6 is not a number"),
        (["1,5", "2.5", "3.5"], "x is text, since '1,5' on line 2"),
        (["$1", "2 €"], "several currencies"),
        (["44610", "44611", "45000", "43000", "44000"], "if it should be a date"),
        (["1", "#DIV/0!"], "x has #DIV/0! on line 3"),
    ],
)
def test_what_may_surprise_is_noted(cells, note):
    assert note in column(*cells)[1][0]


def test_a_title_with_unquoted_commas_in_the_last_column_is_joined_again():
    columns, [note] = read("id,use,title\na,Casual,Blue top\nb,Casual,Red top, belt,and hat\n")
    assert columns["title"] == ["Blue top", "Red top, belt,and hat"]
    assert note.startswith("line 3 has more cells")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("id;x\na;1\nb;1.234\n", "line 3, column x: 1.234 is ambiguous, 1.234 with a decimal point or 1234 with"),
        ("id,x\na,01/02/2024\n", "line 2, column x: 01/02/2024 is ambiguous, 2024-02-01 .* or 2024-01-02"),
        ("id,x\na,4.00638E+12\n", "line 2, column x: a spreadsheet has put"),
        ("id,x\na,1\nb,2\nc,19,99\n", "line 4: more cells"),
        ("id,name,title\na,Hat,Blue top\nb,Hat, red,Red top\n", "line 3: more cells"),
        ('id,x\na,"b\nc,d\n', "line 2: .*quotation marks"),
        ("\n,,\n", "is empty"),
        (b"\xff\xd8\xff\xe0\0\x10JFIF\0\x01", "not UTF-8 text"),
        (b"PK\x03\x04", "workbook"),
    ],
)
def test_an_ambiguous_or_broken_table_is_refused_with_its_cause(data, message):
    with pytest.raises(UsageError, match=message):
        read(data)


@pytest.mark.parametrize("seed", range(12))
def test_random_tables_come_back_from_any_locale(seed):
    rng = random.Random(seed)
    separator, marks, dates = rng.choice([(",", ",.", "%m/%d/%Y"), (";", ".,", "%d.%m.%y"), ("\t", " ,", "%d/%m/%Y")])
    columns = {
        "id": [f"0{rng.randrange(10**6)}" for _ in range(40)],
        "text": ["a" + "".join(rng.choices(',;\t"\n é', k=5)) + "z" for _ in range(40)],
        "number": [rng.randrange(-(10**9), 10**9) / 100 for _ in range(40)],
        "day": [date(2001, 1, 1) + timedelta(rng.randrange(9000)) for _ in range(40)],
    }
    writer = csv.writer(text := io.StringIO(), delimiter=separator)
    writer.writerow(columns)
    for name, words, number, day in zip(*columns.values(), strict=True):
        writer.writerow([name, words, f"{number:,.2f}".translate(str.maketrans(",.", marks)), day.strftime(dates)])
    assert read(text.getvalue()) == (columns, [])


def test_a_conditions_value_is_read_as_its_columns_kind():
    given = [(7, "text"), ("19.99", "number"), ("No", "truth"), ("2024-03-31T18:30Z", "date")]
    assert [parse_value(*pair) for pair in given] == ["7", 19.99, False, np.datetime64("2024-03-31T18:30:00")]
    assert [str(parse_value(text, "date") + 1) for text in ("2024", "2024-12")] == ["2025", "2025-01"]
    for pair in ("nan", "number"), ("1,5", "number"), (True, "number"), ("2024-02-30", "date"), ("maybe", "truth"):
        with pytest.raises(UsageError, match="is not"):
            parse_value(*pair)
