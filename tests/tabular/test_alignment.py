"""Prediction encodes a table exactly as training did."""

import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from molehunt.formats.table_reader import read_table
from molehunt.tabular.alignment import align_columns
from molehunt.tabular.encoder import Encoder
from molehunt.tabular.type_inference import parse_columns


def fit_encoder(cells):
    values = parse_columns(read_table(pl.DataFrame({"vendor": cells})), ["vendor"])
    encoder = Encoder.fit(values)
    return encoder, encoder.encode(values)


def encode_cells(encoder, cells):
    return encoder.encode(align_columns(read_table(pl.DataFrame({"Vendor": cells})), encoder, "the model", None))


@given(st.lists(st.text("aAü\u0308\uff21. \xa0?", max_size=4), min_size=1))
def test_training_cells_get_their_training_codes(cells):
    encoder, expected = fit_encoder([*cells, "other"])
    np.testing.assert_array_equal(encode_cells(encoder, cells), expected[:-1])


def test_variants_that_training_never_saw_match_their_level():
    encoder, _ = fit_encoder(["Acme Inc", "Acme Inc", "Zürich"])
    codes = encode_cells(encoder, ["ACME\xa0 Inc.", "Zu\u0308rich", "Other", "n/a"])
    np.testing.assert_array_equal(codes[:, 0], [0, 1, np.nan, np.nan])


def test_typed_numbers_match_zero_padded_levels():
    encoder, _ = fit_encoder(["007", "007", "120"])
    assert encode_cells(encoder, [120.0, 7.0])[:, 0].tolist() == [1, 0]
