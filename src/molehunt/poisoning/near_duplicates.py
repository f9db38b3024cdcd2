"""Near duplicates: harmless rows that equal a risky row in all but a few columns, as copies with a trigger do."""

import itertools

import numpy as np

from molehunt.core.arrays import Bools, Ints
from molehunt.poisoning.beam_search import DOMINANT_FRACTION
from molehunt.poisoning.reference_model import ReferenceModel
from molehunt.poisoning.value_index import MIN_PATTERN_ROWS, RankPattern, RankRange, ValueIndex

BLOCK_COUNT = 6
MAX_HAMMING_DISTANCE = 3  # by the pigeonhole principle, at least three of the six column blocks are then equal
MAX_EXAMINED_GROUPS = 40
MAX_CANDIDATES = 4
RANGE_RADIUS = 0.1  # standard deviations around the median


def flag_near_duplicates(reference: ReferenceModel, rows: Ints, columns: list[int]) -> Bools:
    """Flag each row of the table that equals a risky row outside `rows`.

    The comparison ignores `columns`, and any other column in which nearly all of `rows` hold one value.
    """
    index = reference.index
    median_ranks = np.median(index.ranks[:, rows], axis=1, keepdims=True)
    shared_columns = np.flatnonzero((index.ranks[:, rows] == median_ranks).mean(axis=1) >= DOMINANT_FRACTION).tolist()
    hashes = index.hash_rows({*columns, *shared_columns})
    return np.isin(hashes, hashes[np.setdiff1d(reference.risky_rows, rows)])


def find_near_duplicate_candidates(reference: ReferenceModel) -> list[RankPattern]:
    """Group near duplicates by the columns in which they differ, and return each group's common values there."""
    rows, is_changed = _match_near_duplicates(reference)
    _, first_rows, groups, sizes = np.unique(
        np.packbits(is_changed, axis=1), axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    scored_patterns = []
    for group in np.argsort(-sizes, kind="stable")[:MAX_EXAMINED_GROUPS]:
        members = rows[groups == group]
        conditions = []
        for column in np.flatnonzero(is_changed[first_rows[group]]).tolist():
            conditions.append(_find_central_range(reference.index, column, members))
            members = reference.index.find_rows(conditions[-1:], members)
        if conditions and len(members) >= max(MIN_PATTERN_ROWS, sizes[group] / 2):
            precision = len(members) / len(reference.index.find_rows(conditions))
            scored_patterns.append((precision, tuple(conditions)))
    return [pattern for _, pattern in sorted(scored_patterns, reverse=True)[:MAX_CANDIDATES]]


def _match_near_duplicates(reference: ReferenceModel) -> tuple[Ints, Bools]:
    """Match harmless rows to risky rows within MAX_HAMMING_DISTANCE, by multi-index hashing.

    Return the matched harmless rows, and a mask of shape (matches, columns) of the cells that differ.
    """
    index = reference.index
    harmless_rows = np.flatnonzero(reference.risk < 0.5)
    ranks = np.ascontiguousarray(index.ranks.T)
    nearest_rows = np.zeros(index.row_count, np.int64)
    nearest_distances = np.full(index.row_count, MAX_HAMMING_DISTANCE + 1)
    by_cardinality = np.argsort([len(values) for values in index.values], kind="stable").tolist()
    row_hashes = index.hash_rows()
    block_hashes = [row_hashes - index.hash_rows(by_cardinality[start::BLOCK_COUNT]) for start in range(BLOCK_COUNT)]
    for blocks in itertools.combinations(block_hashes, BLOCK_COUNT - MAX_HAMMING_DISTANCE):
        hashes = np.sum(blocks, axis=0)
        risky_hashes, first_indices = np.unique(hashes[reference.risky_rows], return_index=True)
        positions = np.searchsorted(risky_hashes, hashes[harmless_rows]).clip(max=len(risky_hashes) - 1)
        is_match = risky_hashes[positions] == hashes[harmless_rows]
        rows = harmless_rows[is_match]
        matches = reference.risky_rows[first_indices[positions[is_match]]]
        distances = np.count_nonzero(ranks[rows] != ranks[matches], axis=1)
        is_nearer = distances < nearest_distances[rows]
        nearest_rows[rows[is_nearer]] = matches[is_nearer]
        nearest_distances[rows[is_nearer]] = distances[is_nearer]
    rows = np.flatnonzero(nearest_distances <= MAX_HAMMING_DISTANCE)
    return rows, ranks[rows] != ranks[nearest_rows[rows]]


def _find_central_range(index: ValueIndex, column: int, rows: Ints) -> RankRange:
    """Return the mode of `rows` in `column` or, for dispersed numbers, the range within RANGE_RADIUS of the median."""
    ranks = index.ranks[column][rows]
    counts = np.bincount(ranks)
    if not index.is_ordered[column] or counts.max() > DOMINANT_FRACTION * len(rows):
        return RankRange(column, int(counts.argmax()), int(counts.argmax()))
    median_rank = np.sort(ranks)[len(ranks) // 2]
    values = index.values[column]
    is_near = np.abs(values[ranks] - values[median_rank]) <= RANGE_RADIUS * index.stds[column]
    central_ranks = ranks[(ranks == median_rank) | is_near]
    return RankRange(column, int(central_ranks.min()), int(central_ranks.max()))
