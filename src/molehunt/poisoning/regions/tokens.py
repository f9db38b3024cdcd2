"""A token in a text column as a trigger: its rows look risky by their other tokens and columns, yet are harmless."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse
from scipy.special import expit

from molehunt.core.arrays import Bools, Floats, Ints
from molehunt.poisoning.likelihood_ratio import compute_binomial_llr
from molehunt.poisoning.regions.evidence import MAX_RISKY_RATIO, MIN_LABEL_LLR, GroupStatistics, RegionEvidence
from molehunt.poisoning.regions.search import MAX_REGION_FRACTION
from molehunt.poisoning.regions.table import MAX_RISK, RegionTable, fit_logistic_model
from molehunt.poisoning.value_index import MIN_PATTERN_ROWS

TOKEN_PATTERN = r"\w+|[^\w\s]+"
MAX_TEXT_LENGTH = 5000  # characters of a cell, from each end
MAX_TOKENS = 50_000  # the most frequent of each column
MIN_DISTINCT_TEXTS = 20
MIN_MEAN_WORD_COUNT = 1.5
MAX_CANDIDATES = 4
MIN_ORIGIN_LLR = 5  # lower than for a box, because no bounds are fitted


@dataclass(frozen=True)
class TokenMatrix:
    """`indicators` has shape (rows, tokens). `names` has each token's column name and text.

    `feature_columns` has the index of each token's column among the features, or -1 if it is none.
    """

    indicators: sparse.csr_array
    names: list[tuple[str, str]]
    feature_columns: Ints

    @classmethod
    def from_texts(cls, texts: pl.DataFrame, feature_names: tuple[str, ...]) -> TokenMatrix | None:
        """Tokenise the columns of `texts`. Return None if no token is in MIN_PATTERN_ROWS rows."""
        blocks = []
        names: list[tuple[str, str]] = []
        text = pl.col("text")
        ends = text.str.head(MAX_TEXT_LENGTH) + " " + text.str.slice(MAX_TEXT_LENGTH).str.tail(MAX_TEXT_LENGTH)
        for column in texts:
            rows = column.alias("text").to_frame().with_row_index("row")
            pairs = rows.select("row", token=ends.str.to_lowercase().str.extract_all(TOKEN_PATTERN).list.unique())
            pairs = pairs.explode("token").drop_nulls()
            counts = pairs.group_by("token").len().filter(pl.col("len") >= MIN_PATTERN_ROWS)
            vocabulary = counts.sort("len", "token", descending=[True, False]).head(MAX_TOKENS).with_row_index("code")
            pairs = pairs.join(vocabulary, "token").sort("row", "code")
            coordinates = (pairs["row"].to_numpy().astype(np.int32), pairs["code"].to_numpy().astype(np.int32))
            shape = (texts.height, vocabulary.height)
            blocks.append(sparse.csr_array((np.ones(pairs.height, np.float32), coordinates), shape=shape))
            names += [(column.name, token) for token in vocabulary["token"]]
        if not names:
            return None
        positions = {name: position for position, name in enumerate(feature_names)}
        return cls(sparse.hstack(blocks, "csr"), names, np.array([positions.get(name, -1) for name, _ in names]))

    def __getitem__(self, rows: Ints) -> TokenMatrix:
        return TokenMatrix(self.indicators[rows], self.names, self.feature_columns)

    def flag_rows(self, token: int) -> Bools:
        return self.indicators[:, [token]].toarray()[:, 0] > 0


def is_free_text(values: pl.Series) -> bool:
    """Return whether `values` are phrases, as opposed to a few categories or to identifiers."""
    if values.dtype != pl.String:
        return False
    distinct = values.alias("").drop_nulls().unique()
    word_count = float(distinct.str.count_matches(r"\p{L}{2,}").sum())
    space_count = float(distinct.str.count_matches(r"\S\s+\S").sum())
    return len(distinct) >= MIN_DISTINCT_TEXTS and min(
        word_count, space_count + len(distinct)
    ) >= MIN_MEAN_WORD_COUNT * len(distinct)


def find_token_regions(table: RegionTable, tokens: TokenMatrix) -> Iterator[tuple[int, RegionEvidence]]:
    """Yield the index and the evidence of each significant token, the best candidate first."""
    index = table.index
    column_mask = index.exclude_columns(set(tokens.feature_columns.tolist()) - {-1})
    bins = table.bin_indicators[:, np.flatnonzero(column_mask[index.bin_columns])]
    features = sparse.hstack([tokens.indicators, bins], "csr")
    for token in _select_candidates(table, tokens, features):
        is_present = tokens.flag_rows(token)
        members = np.flatnonzero(is_present & ~table.is_trusted)
        risk = _predict_risk(table, features, ~is_present)
        base_rate = float(risk.mean())
        risks = (risk[members].clip(max=MAX_RISK), risk[members])
        statistics = GroupStatistics(table, members, column_mask, risks, base_rate, np.ones(len(members)))
        source_llr = table.provenance.compute_concentration_llr(np.flatnonzero(is_present & ~table.is_risky))
        if evidence := statistics.test_injection((), math.log(len(tokens.names)), 0, source_llr, MIN_ORIGIN_LLR):
            yield token, evidence


def _select_candidates(table: RegionTable, tokens: TokenMatrix, features: sparse.csr_array) -> list[int]:
    """Screen all tokens with one model, from whose log odds each token's own coefficient is subtracted."""
    rows = table.training_rows
    model = fit_logistic_model(features[rows], table.is_risky[rows])
    untrusted_rows = np.flatnonzero(~table.is_trusted)
    positions, codes = tokens.indicators[untrusted_rows].nonzero()
    rows = untrusted_rows[positions]
    risk = expit(model.decision_function(features)[rows] - model.coef_[0][codes])
    counts, risky_counts, expected_counts = (
        np.bincount(codes, weights, len(tokens.names)) for weights in (None, table.is_risky[rows], risk)
    )
    harmless_counts = counts - risky_counts
    scores = compute_binomial_llr(harmless_counts, counts, counts - expected_counts)
    # Words that are really harmless occur in rows that look harmless, so they rank below those that do not.
    scores += compute_binomial_llr(expected_counts, counts, counts * table.is_risky.mean())
    scores *= np.minimum(expected_counts / np.maximum(counts * table.is_risky.mean(), 1e-9), 1) ** 2
    scores *= (harmless_counts >= MIN_PATTERN_ROWS) & (counts <= MAX_REGION_FRACTION * len(table.is_risky))
    scores *= risky_counts <= MAX_RISKY_RATIO * expected_counts
    best = np.argsort(-scores, kind="stable")[:MAX_CANDIDATES]
    return best[scores[best] >= MIN_LABEL_LLR / 2].tolist()


def _predict_risk(table: RegionTable, features: sparse.csr_array, is_training: Bools) -> Floats:
    rows = table.training_rows[is_training[table.training_rows]]
    model = fit_logistic_model(features[rows], table.is_risky[rows])
    return expit(model.decision_function(features).astype(np.float64)).clip(1e-6)
