"""Detects the columns that identify people or things, and replaces their values."""

import numpy as np
import polars as pl

from molehunt.tabular.encoder import MIN_DISTINCT_IDS, convert_to_snake_case

ID_NAME_PATTERN = r"(?:^|_)(?:id|no|nr|num|number|key|card|pan|account|acct|iban|ssn|passport|phone|mobile)$"
PERSON_NAME_PATTERN = r"(?:^|_)(?:first|last|full|sur|customer|client|employee|patient|holder)_?name$"
ID_TEXT_PATTERN = r"^[^@\s]+@[^@\s]+\.\w+$|^(?:[^\d\s]*\s?\d){9,}\S*$"  # an email address, or a code of nine digits
RANGE_PATTERN = r"^\D?[\d,.]+\s?[-\u2013]\s?\D?[\d,.]+\D?$"  # a band such as 20000-29999 is a category
MIN_ID_DIGITS = 5  # in a column with the name of an identifier, so that week_number is none
MIN_CARD_NUMBER = 10**11
MAX_EXACT_INTEGER = 2**53
MIN_MATCH_FRACTION = 0.8  # of distinct values


def is_repeating_identifier(values: pl.Series) -> bool:
    """Return whether `values` are card, account or phone numbers, addresses or names, however often each occurs."""
    name = pl.Series([convert_to_snake_case(values.name)])
    distinct = values.alias("").drop_nulls().unique()
    has_id_name = name.str.contains(ID_NAME_PATTERN).item()
    if distinct.dtype == pl.String:
        if name.str.contains(PERSON_NAME_PATTERN).item() and len(distinct) >= MIN_DISTINCT_IDS:
            return True
        is_match = distinct.str.contains(ID_TEXT_PATTERN) & ~distinct.str.contains(RANGE_PATTERN)
        if has_id_name:
            is_match |= distinct.str.count_matches(r"\d") >= MIN_ID_DIGITS
    elif distinct.dtype.is_numeric() and (distinct == distinct.round()).all():
        is_match = distinct >= 10 ** (MIN_ID_DIGITS - 1) if has_id_name else _flag_card_numbers(distinct)
    else:
        return False
    return int(is_match.sum()) > MIN_MATCH_FRACTION * len(distinct)


def generate_ids(real: pl.Series, count: int, rng: np.random.Generator) -> pl.Series:
    """Return `count` ids that are not in `real`, which repeat and are missing as often as its values."""
    group_sizes = real.drop_nulls().unique_counts().to_numpy().astype(np.int64)
    drawn_sizes = rng.choice(group_sizes, count)
    indices = drawn_sizes.cumsum().searchsorted(np.arange(count), "right")
    if group_sizes.max() > 1:
        indices = rng.permutation(indices)
    if real.dtype == pl.String:
        max_id = real.str.extract(r"(?i)^synthetic-(\d{1,15})$").cast(pl.Int64).fill_null(0).to_numpy().max()
        ids = "synthetic-" + pl.Series(indices + max_id + 1).cast(pl.String)
    else:
        max_id = int(real.drop_nulls().to_numpy().max())
        # Past a card number lie other people's, and a float64 above 2**53 is inexact.
        is_long = real.drop_nulls().to_numpy().min() >= MIN_CARD_NUMBER or max_id >= MAX_EXACT_INTEGER // 2
        ids = pl.Series(indices + 1 + (0 if is_long else max_id))
    return ids.scatter(rng.permutation(count)[: round(count * real.null_count() / len(real))], None)


def _flag_card_numbers(numbers: pl.Series) -> pl.Series:
    """Flag the long `numbers` with a valid Luhn check digit."""
    values = numbers.to_numpy()
    is_exact = (values >= MIN_CARD_NUMBER) & (values < MAX_EXACT_INTEGER)
    digits = values[is_exact].astype(np.int64)[:, None] // 10 ** np.arange(16) % 10
    digits[:, 1::2] = digits[:, 1::2] * 2 // 10 + digits[:, 1::2] * 2 % 10
    is_card = is_exact.copy()
    is_card[is_exact] = digits.sum(axis=1) % 10 == 0
    return pl.Series(is_card)
