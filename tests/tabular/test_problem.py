"""From a user's file to the encoder's matrix, and back."""

import gzip
import io
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from molehunt import MolehuntError
from molehunt.formats.table_reader import read_table
from molehunt.tabular.encoder import Encoder
from molehunt.tabular.problem import build_problem

CLEAN = "amount,city,seen,fraud\n1200.5,Oslo,2024-03-25,no\n,Rome,2024-03-04,yes\n-3,Oslo,,no\n"
EXPECTED = pl.DataFrame(
    {
        "amount": [1200.5, None, -3],
        "city": ["Oslo", "Rome", "Oslo"],
        "seen": [datetime(2024, 3, 25), datetime(2024, 3, 4), None],
    }
).with_columns(pl.col("seen").dt.replace_time_zone("UTC"))


def load_problem(source, target="fraud", **options):
    return build_problem(read_table(source, target), target, **options)


def save_table(tmp_path, content):
    (path := tmp_path / "table").write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def build_workbook():
    with xlsxwriter.Workbook(stream := io.BytesIO()) as book:
        book.add_worksheet("About").write(0, 0, "Claims of March")
        sheet, day = book.add_worksheet("Claims"), book.add_format({"num_format": "dd/mm/yyyy"})
        sheet.write(0, 0, "Exported today")
        sheet.write_row(2, 0, [*EXPECTED.columns, "fraud"])
        for row_index, (row, fraud) in enumerate(zip(EXPECTED.rows(), ["no", "yes", "no"], strict=True), start=3):
            sheet.write_row(row_index, 0, [*row[:2], None, fraud])
            sheet.write(row_index, 2, row[2] and row[2].date(), day)
    return stream.getvalue()


def build_parquet():
    EXPECTED.with_columns(fraud=pl.Series(["no", "yes", "no"])).write_parquet(stream := io.BytesIO())
    return stream.getvalue()


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "gzip": gzip.compress(CLEAN.encode()),
    "title and empty rows": "Claims, March\n\n" + CLEAN.replace("\n,Rome", "\n,,,\n\n,Rome"),
    "european": "amount;city;seen;Fraud\n1.200,5 €;Oslo;25.03.2024;no\nn/a;Rome;04.03.2024;yes\n-3;OSLO ;;No\n",
    "american": 'amount,city,seen,fraud\n"$1,200.50",Oslo,3/25/2024,no\nNA,Rome,3/4/2024,yes\n($3),Oslo,,no\n',
    "full-width digits": CLEAN.replace("1200.5", "\uff11\uff12\uff10\uff10\uff0e\uff15"),
    "total row": CLEAN + "Total,,,\n",
    "excel": build_workbook(),
    "parquet": build_parquet(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_problem(tmp_path, form):
    problem = load_problem(save_table(tmp_path, FORMS[form]))
    assert_frame_equal(problem.features, EXPECTED, check_dtypes=False)
    assert (problem.classes, problem.target.tolist(), problem.record_indices.tolist()) == (
        ("no", "yes"),
        [0, 1, 0],
        [0, 1, 2],
    )


def test_data_frames_are_read_as_their_files_are():
    import pandas

    for frame in (pl.read_csv(CLEAN.encode()), pandas.read_csv(io.StringIO(CLEAN))):
        assert_frame_equal(load_problem(frame).features, EXPECTED, check_dtypes=False)


def test_ids_constants_and_rows_without_a_target_are_left_out_with_a_note():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "row": range(60),
            "customerId": rng.integers(40, size=60),
            "reference": [f"R-{number}" for number in range(60)],
            "country": "NO",
            "salary": rng.choice(90_000, 60, replace=False),
            "fraud": [None] + [0, 1] * 29 + [0],
        }
    )
    problem = load_problem(frame)
    assert problem.features.columns == ["salary"]
    assert problem.record_indices.tolist() == list(range(1, 60))
    assert problem.notes == (
        "Rows left out for having no fraud: 1.",
        "Left out as constant: country.",
        "Left out as id-like: row, customerId, reference.",
    )


def test_spellings_that_differ_only_in_case_or_spaces_are_one_category():
    frame = pl.DataFrame({"city": ["New York", "new\xa0york", "New  York ", "York"], "fraud": [0, 1, 0, 1]})
    assert load_problem(frame).features["city"].to_list() == ["New York"] * 3 + ["York"]


def test_unicode_forms_and_a_final_full_stop_make_no_new_category():
    cities = ["Z\xfcrich", "Zu\u0308rich", "\uff3a\xfcrich", "Z\xfcrich.", "Zurich"]
    problem = load_problem(pl.DataFrame({"city": cities, "fraud": ["no", "yes", "no", "yes.", "no"]}))
    assert (problem.features["city"].to_list(), problem.classes) == (["Z\xfcrich"] * 4 + ["Zurich"], ("no", "yes"))


def test_any_name_will_do_for_a_column(tmp_path):
    problem = load_problem(save_table(tmp_path, "*,^a$,,a,a,^.*$\n1,x,3,4,5,no\n2,y,4,5,6,yes\n"), "^.*$")
    assert problem.features.columns == ["*", "^a$", "column 3", "a", "a 5"]
    assert Encoder.fit(problem.features).encode(problem.features).tolist() == [[1, 0, 3, 4, 5], [2, 1, 4, 5, 6]]


def test_many_numbers_are_a_regression_target_unless_the_task_says_otherwise():
    frame = pl.DataFrame({"x": np.arange(30) / 7, "y": np.arange(30) % 15})
    assert load_problem(frame, "y").task == "regression"
    assert len(load_problem(frame, "y", task="classification").classes) == 15


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("a,fraud\n", "no rows"),
        ("a,b\n1,2\n", "no column 'fraud' for the target. Its columns are a, b"),
        ("a,fraud\n1,no\n2,NO\n", "only one class, no"),
        ("a,fraud\n1,no\n1,yes\n", "no column from which to learn"),
        ("a,fraud\n1,no\n2,yes,3\n3,no\n", "line 3"),
        ("a,fraud\n01/02/2020,no\n03/04/2021,yes\n", "date_order"),
        ("a\tfraud\n1,200\tno\n3,400\tyes\n", "line 2: '1,200' in a may have decimals or thousands"),
        ("a,fraud\n" + "".join(f"{n}.5,{n % 2}\n" for n in range(40)) + "1O,1\n", "line 42: '1O' in a is not a number"),
        (CLEAN.encode("utf-16-le"), "not UTF-8"),
        (b"PAR1 cut", "cannot be read as Parquet"),
        (b"PK\x03\x04 cut", "cannot be read as an Excel workbook"),
    ],
)
def test_a_table_that_cannot_be_learnt_from_is_refused_with_the_cause(tmp_path, content, cause):
    with pytest.raises(MolehuntError, match=cause):
        load_problem(save_table(tmp_path, content))


def test_a_category_that_training_lacked_is_encoded_as_missing():
    encoder = Encoder.fit(EXPECTED)
    assert encoder.kinds == ("number", "category", "whole")
    rows = encoder.encode(EXPECTED.with_columns(city=pl.Series(["Rome", "Lima", "Oslo"])))
    np.testing.assert_array_equal(rows, [[1200.5, 1, 19807], [np.nan, np.nan, 19786], [-3, 0, np.nan]])


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.none() | st.floats(allow_nan=False, allow_infinity=False),
            st.none() | st.text(max_size=3),
            st.none()
            | st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1)).map(
                lambda t: t.replace(microsecond=0, tzinfo=UTC)
            ),
        ),
        min_size=1,
    )
)
def test_decoding_undoes_encoding(rows):
    values = pl.DataFrame(
        rows, schema={"^a$": pl.Float64, "*": pl.String, "c,d": pl.Datetime("us", "UTC")}, orient="row"
    )
    encoder = Encoder.fit(values)
    assert encoder.decode(encoder.encode(values)).rows() == rows
