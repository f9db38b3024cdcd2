"""Deep partition aggregation (Levine and Feizi, 2021): the vote of models that share no training row.

One added, removed or relabelled row changes one model, so it moves a lead by at most two votes.
"""

import numpy as np

from molehunt.core.arrays import Floats, Ints


def count_votes(votes: Ints, class_count: int) -> Ints:
    """Return (rows, `class_count`) counts for `votes`, of shape (models, rows)."""
    return np.column_stack([(votes == code).sum(axis=0) for code in range(class_count)])


def certify_votes(counts: Ints, precedence: Ints) -> tuple[Ints, Ints]:
    """Return each row's winning class, and the largest number of models that cannot change it.

    `counts` has shape (rows, classes). A tie goes to the class of the lowest `precedence`.
    """
    order = np.argsort(precedence)
    winners = order[counts[:, order].argmax(axis=1)]
    rows = np.arange(len(counts))
    rivals = counts + (precedence < precedence[winners][:, None])
    rivals[rows, winners] = 0
    # An attacker can also introduce a new class, which has no vote yet and wins ties.
    leads = counts[rows, winners] - np.maximum(rivals.max(axis=1), 1)
    return winners, leads // 2


def compute_lower_median(outputs: Floats) -> Floats:
    """Return the median over the first axis, and of two middle values the lower. NaN is an abstention."""
    indices = (np.count_nonzero(~np.isnan(outputs), axis=0, keepdims=True) - 1) // 2
    return np.take_along_axis(np.sort(outputs, axis=0), indices, axis=0).squeeze(axis=0)


def certify_median(outputs: Floats, tolerance: float | Floats) -> Ints:
    """Return the largest number of models that cannot move each row's lower median by more than `tolerance`.

    `outputs` has shape (models, rows). The median is a vote on whether the output exceeds each bound.
    """
    median = compute_lower_median(outputs)
    voter_counts = np.count_nonzero(~np.isnan(outputs), axis=0)
    upper_lead = 2 * (outputs <= median + tolerance).sum(axis=0) - voter_counts
    lower_lead = 2 * (outputs >= median - tolerance).sum(axis=0) - voter_counts - 1
    return np.minimum(upper_lead, lower_lead) // 2
