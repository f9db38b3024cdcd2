"""The test for one row that is duplicated far more often than similarly rare rows are."""

import math

import numpy as np

from molehunt.poisoning.backdoor import Statistic
from molehunt.poisoning.reference_model import ReferenceModel
from molehunt.poisoning.significance import PatternEvidence
from molehunt.poisoning.value_index import MIN_PATTERN_ROWS, RankRange

BASELINE_RANK = 6  # the natural duplicate count is the sixth largest, so that other poisoned rows do not inflate it
MIN_EXCESS_RATIO = 4
PARETO_TAIL_INDEX = 3  # twice the natural count is taken to be an eighth as likely
LOG_SEARCH_SIZE = 2  # nats, for testing the few largest counts
SURPRISAL_MARGIN = 3  # nats
MAX_EXAMINED_ROWS = 50


def find_excess_duplicates(reference: ReferenceModel) -> list[PatternEvidence]:
    """Test the most duplicated rows. The effective sample size of each is its count divided by the natural count."""
    index = reference.index
    rows = np.flatnonzero(reference.is_regression | reference.is_low)
    hashes = index.hash_rows()
    _, first_indices, counts = np.unique(hashes[rows], return_index=True, return_counts=True)
    distinct_rows = rows[first_indices]
    # Rows of frequent values repeat by chance, so a row is compared with those of a similar or higher surprisal.
    log_frequencies = [
        np.log(frequencies)[ranks[distinct_rows]]
        for frequencies, ranks in zip(index.frequencies, index.ranks, strict=True)
    ]
    surprisals = -np.sum(log_frequencies, axis=0)
    evidence = []
    for position in np.argsort(-counts, kind="stable")[:MAX_EXAMINED_ROWS]:
        row = distinct_rows[position]
        peer_counts = counts[surprisals >= min(surprisals[position], np.quantile(surprisals, 0.9)) - SURPRISAL_MARGIN]
        expected_count = len(rows) * math.exp(-surprisals[position])
        natural_count = max(np.sort(peer_counts)[-min(BASELINE_RANK, len(peer_counts))], expected_count)
        excess_ratio = counts[position] / natural_count
        is_mostly_missing = np.isnan(index.matrix[row]).mean() > 0.5
        if counts[position] < MIN_PATTERN_ROWS or excess_ratio < MIN_EXCESS_RATIO or is_mostly_missing:
            continue
        members = rows[hashes[rows] == hashes[row]]
        label_llr = -math.log(max(np.median(reference.refit_without(members).tail_probability[members]), 1e-9))
        if reference.is_regression:  # under the null hypothesis, -log(tail probability) is exponential with mean 1
            if label_llr <= 1:
                continue
            label_llr -= 1 + math.log(label_llr)
        pattern = tuple(RankRange(column, rank, rank) for column, rank in enumerate(index.ranks[:, row].tolist()))
        statistics = {
            Statistic.EXACT_DUPLICATES: PARETO_TAIL_INDEX * math.log(excess_ratio),
            Statistic.LABELS: excess_ratio * label_llr,
        }
        evidence.append(PatternEvidence(pattern, members, statistics, LOG_SEARCH_SIZE))
    return evidence
