"""One round of the scan for exact values and narrow ranges: search for patterns, refine them and test them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from molehunt.core.arrays import Bools
from molehunt.poisoning.backdoor import Backdoor, Statistic, convert_to_trigger
from molehunt.poisoning.beam_search import search_candidates
from molehunt.poisoning.dataset import AttackObjective
from molehunt.poisoning.exact_duplicates import find_excess_duplicates
from molehunt.poisoning.near_duplicates import find_near_duplicate_candidates
from molehunt.poisoning.poisoned_rows import select_poisoned_rows
from molehunt.poisoning.provenance import Provenance
from molehunt.poisoning.reference_model import ReferenceModel
from molehunt.poisoning.refinement import refine_pattern
from molehunt.poisoning.significance import PatternEvidence, compute_log_pattern_count, evaluate_pattern
from molehunt.poisoning.value_index import RankPattern, ValueIndex

MIN_TRUSTED_MATCHES = 3
MAX_NEAR_MISSES = 2


class ValueScan:
    """The tested patterns of one table and objective, the most significant first."""

    def __init__(
        self, index: ValueIndex, target: NDArray[Any], objective: AttackObjective, provenance: Provenance, seed: int
    ) -> None:
        self._objective = objective
        self._provenance = provenance
        self._reference = ReferenceModel.fit(
            index, objective.compute_risk(target), objective.target_label is None, seed
        )
        self._results = _evaluate_candidates(self._reference, provenance)

    def select_near_misses(self) -> dict[RankPattern, float]:
        """Return the best insignificant patterns, each with the log of the number of patterns of its shape."""
        scores = {
            evidence.pattern: sum(evidence.test_statistics.values()) - evidence.log_search_size
            for evidence in self._results
            if not evidence.is_significant and Statistic.EXACT_DUPLICATES not in evidence.test_statistics
        }
        patterns = sorted(scores, key=lambda pattern: -scores[pattern])[:MAX_NEAR_MISSES]
        index = self._reference.index
        return {pattern: compute_log_pattern_count(index, pattern) for pattern in patterns if scores[pattern] > 0}

    def iter_backdoors(self, is_listed: Bools) -> Iterator[Backdoor]:
        """Yield backdoors whose rows are not flagged in `is_listed`, and flag them."""
        reference = self._reference
        is_trusted = self._provenance.is_trusted
        for evidence in (evidence for evidence in self._results if evidence.is_significant):
            # An overlapping group may owe its evidence to the shared rows. If not, the next round finds it.
            if is_listed[evidence.rows].any() or _is_frequent_in_trusted_rows(evidence, is_trusted):
                continue
            pattern, rows = select_poisoned_rows(reference, evidence)
            rows = rows[~is_trusted[rows] & ~is_listed[rows]]
            if not len(rows):
                continue
            is_listed[rows] = True
            rows = rows[np.argsort(reference.tail_probability[rows], kind="stable")]
            statistics = evidence.test_statistics | {
                Statistic.SOURCE: self._provenance.compute_concentration_llr(evidence.rows)
            }
            yield Backdoor(
                convert_to_trigger(reference.index, pattern), self._objective, rows, statistics, evidence.log_p
            )


def _evaluate_candidates(reference: ReferenceModel, provenance: Provenance) -> list[PatternEvidence]:
    refined = [refine_pattern(reference, candidate) for candidate in search_candidates(reference)]
    candidates = dict.fromkeys([*refined, *find_near_duplicate_candidates(reference)])
    results = [
        *find_excess_duplicates(reference),
        *(evaluate_pattern(reference, candidate, provenance) for candidate in candidates),
    ]
    return sorted(filter(None, results), key=lambda evidence: evidence.log_p)


def _is_frequent_in_trusted_rows(evidence: PatternEvidence, is_trusted: Bools) -> bool:
    expected_count = is_trusted.mean() * len(evidence.rows)
    return bool(is_trusted[evidence.rows].sum() >= max(MIN_TRUSTED_MATCHES, expected_count / 2))
