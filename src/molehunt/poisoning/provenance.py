"""Where each row came from: the trusted history, an author, a time."""

import math
from dataclasses import dataclass

import numpy as np

from molehunt.core.arrays import Bools, Floats, Ints
from molehunt.poisoning.likelihood_ratio import compute_binomial_llr

WINDOW_FRACTIONS = (1, 0.9, 0.7, 0.5)  # of a group's rows, for the densest time window


@dataclass(frozen=True)
class Provenance:
    """Each array has shape (rows,). `authors` holds category codes and `times` numbers, with NaN if unknown."""

    is_trusted: Bools
    authors: Floats | None = None
    times: Floats | None = None

    def __getitem__(self, rows: Bools | Ints) -> Provenance:
        authors, times = (None if values is None else values[rows] for values in (self.authors, self.times))
        return Provenance(self.is_trusted[rows], authors, times)

    def list_columns(self) -> list[tuple[Floats, bool]]:
        """Return the author and time columns that are present, each with whether it is categorical."""
        columns = ((self.authors, True), (self.times, False))
        return [(values, is_category) for values, is_category in columns if values is not None]

    def compute_concentration_llr(self, rows: Ints) -> float:
        """Return the largest LLR for the concentration of `rows` in untrusted rows, one author or one time window.

        Each LLR is reduced by the log of its number of choices.
        """
        is_untrusted = ~self.is_trusted
        llrs = [float(compute_binomial_llr(is_untrusted[rows].sum(), len(rows), is_untrusted.mean() * len(rows)))]
        for values, is_category in self.list_columns():
            group_values = values[rows][~np.isnan(values[rows])]
            if len(group_values):
                compute_llr = _compute_author_llr if is_category else _compute_window_llr
                llrs.append(compute_llr(group_values, values[~np.isnan(values)]))
        return max(llrs)


def _compute_author_llr(group_authors: Floats, all_authors: Floats) -> float:
    frequencies = np.bincount(all_authors.astype(np.int64)) / len(all_authors)
    counts = np.bincount(group_authors.astype(np.int64), minlength=len(frequencies))
    llrs = compute_binomial_llr(counts, len(group_authors), frequencies * len(group_authors))
    return float(llrs.max()) - math.log(np.count_nonzero(frequencies))


def _compute_window_llr(group_times: Floats, all_times: Floats) -> float:
    all_times = np.sort(all_times)
    starts, ends = (np.searchsorted(all_times, np.sort(group_times), side) for side in ("left", "right"))
    llrs = []
    for fraction in WINDOW_FRACTIONS:
        count = math.ceil(fraction * len(group_times))
        frequency = (ends[count - 1 :] - starts[: len(starts) - count + 1]).min() / len(all_times)
        llr = float(compute_binomial_llr(count, len(group_times), frequency * len(group_times)))
        llrs.append(llr - math.log(len(WINDOW_FRACTIONS) * len(group_times) / frequency))
    return max(llrs)
