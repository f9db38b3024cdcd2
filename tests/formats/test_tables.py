"""Summary rows, line numbers, workbooks and data frames on input, and formula escaping on output."""

import csv
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas
import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

import molehunt
from molehunt.formats.table_reader import read_table
from molehunt.formats.table_writer import write_table

HEADER = "region,age,cost\n"
# The ages sum to 435 and the costs to 550.
BODY = "".join(f"{'North' if index < 5 else 'South'},{39 + index},{10 * (index + 1)}\n" for index in range(10))


def read_text(text):
    Path("table.csv").write_text(text, "utf-8")
    return read_table("table.csv", "cost")


@pytest.mark.parametrize(
    "summary",
    [
        "Total,435,550",
        "TOTAL:,,550",
        'Grand Total,,"$550.00"',
        "Summe,435,550",
        "Total,,9000",
        "Total,550",
        ",435,550",
        ",Total,550",
        "Average,43.5,55",
        "Total,435,550\nMean,43.5,55\nMax,48,100",
        "\nTotal,435,550\n\n(10 rows)\nGenerated on 5 March,,",
    ],
)
def test_summary_rows_are_left_out_with_a_note(summary):
    table = read_text(f"{HEADER}{BODY}{summary}\n")
    assert_frame_equal(table.cells, read_text(HEADER + BODY).cells)
    assert "left out as totals" in table.notes[0]


def test_subtotals_are_left_out_and_rows_keep_their_lines():
    body = BODY.replace("South,44", "North total,205,150\nSouth,44")
    table = read_text(f"Costs\n\n{HEADER}{body}South total,230,400\nTotal,435,550\n")
    assert table.lines.to_list() == [4, 5, 6, 7, 8, 10, 11, 12, 13, 14]
    assert table.notes == ("Rows left out as totals or footers: 3 (line 9, 15, 16).",)


@pytest.mark.parametrize(
    "rows",
    ["Total,41,60", "Total Loss,41,900", "Average,41,60", "Total,41,60\nTotal,42,700", ",41,900", "Source: web,41,60"],
)
def test_a_category_that_resembles_a_summary_label_is_data(rows):
    table = read_text(f"{HEADER}{BODY}{rows}\n")
    assert (table.cells.height, table.notes) == (10 + len(rows.split("\n")), ())


def test_a_total_row_does_not_change_a_comparison():
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"branch": rng.choice(["a", "b"], 120), "age": rng.integers(20, 60, 120)})
    table = table.with_columns(cost=pl.col("age") * 3 + pl.Series(rng.integers(30, size=120)))
    Path("clean.csv").write_text(table.write_csv())
    Path("total.csv").write_text(f"{table.write_csv()}Total,,{table['cost'].sum()}\n")
    results = [
        molehunt.compare(f"{name}.csv", name, target="cost", learners="lightgbm").results.drop("seconds")
        for name in ("clean", "total")
    ]
    assert_frame_equal(*results)


def test_a_workbook_keeps_small_numbers_and_row_numbers():
    with xlsxwriter.Workbook("table.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write(1, 1, "Rates")
        for index, row in enumerate([["name", "count", "cost"], ["a\nb", 1, 1.5e-12], [], ["c", 2, 1.234]], start=3):
            sheet.write_row(index, 1, row)
    table = read_table("table.xlsx", "cost")
    assert table.cells.to_dict(as_series=False) == {"name": ["a\nb", "c"], "count": [1, 2], "cost": [1.5e-12, 1.234]}
    assert table.lines.to_list() == [5, 7]


def test_a_pandas_frame_may_have_any_names_and_mixed_columns():
    frame = pandas.DataFrame([[1.5, "a", True], [np.nan, 2, None]], columns=[0, "x", "x"])
    assert read_table(frame).cells.to_dict(as_series=False) == {
        "0": [1.5, None],
        "x": ["a", "2"],
        "x 3": ["True", None],
    }


@pytest.mark.parametrize("make_frame", [pl.DataFrame, pandas.DataFrame])
def test_a_typed_frame_is_read_as_a_log(make_frame, tmp_path):
    time = datetime(2024, 3, 5, 9, 15, tzinfo=UTC)
    columns = {
        "TimeCreated": [time] * 2,
        "EventID": [4624] * 2,
        "TargetUserName": ["ann", 'b,"\nb'],
        "LogonType": [2, 2],
    }
    events = molehunt.events(make_frame(columns)).table
    assert events["time", "action", "line"].rows() == [(time, "logon", 2), (time, "logon", 3)]


def test_a_quoted_separator_in_a_log_header_does_not_shift_its_columns():
    Path("logon.csv").write_text('"note, free",date,user,pc,activity\nx,01/15/2024 08:00:00,ANN,PC,Logon\n')
    assert molehunt.events("logon.csv").table["user", "machine"].rows() == [("ANN", "PC")]


def test_column_names_and_categories_are_escaped_like_text_cells():
    table = pl.DataFrame({"=2+2": ["@a"], "-x": pl.Series(["+b"], dtype=pl.Categorical), "*": [-1], "'=2+2": ["c"]})
    write_table([table, table], Path("out.csv"))
    assert list(csv.reader(Path("out.csv").read_text().splitlines())) == [
        ["'=2+2", "'-x", "*", "''=2+2"],
        *[["'@a", "'+b", "-1", "c"]] * 2,
    ]
