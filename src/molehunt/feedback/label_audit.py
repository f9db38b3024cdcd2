"""The label audit. Whoever can edit labels can train the model to ignore a behaviour, so labels are scanned first."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from molehunt.core.arrays import Floats, Ints
from molehunt.core.detector_config import FeedbackConfig
from molehunt.feedback.model_inputs import SCORE_COLUMN_INDEX
from molehunt.learners import make_learner
from molehunt.poisoning.dataset import AttackObjective, EncodedDataset
from molehunt.poisoning.provenance import Provenance
from molehunt.poisoning.scan import TableScan
from molehunt.poisoning.triggers import format_pattern
from molehunt.scoring.result import ScoringResult
from molehunt.tabular.encoder import ColumnEncoder, Encoder

FOLD_COUNT = 3
TREE_COUNT = 30


@dataclass(frozen=True)
class LabelExclusion:
    """Benign-labelled `rows` that training excludes. They share a `pattern` or, if that is None, a user."""

    rows: Ints
    user_days: pl.DataFrame
    pattern: str | None

    def format_note(self, format_user: Callable[[str], str]) -> str:
        users, days = self.user_days.sort("day")
        owner = format_user(users[0]) if users.n_unique() == 1 else f"{users.n_unique()} users"
        cause = f"share {self.pattern}, as planted labels would" if self.pattern else "look like the labelled attacks"
        return (
            f"The scan of the labels left out {len(days)} days of {owner}, from {days[0]} to {days[-1]}: they count "
            f"as benign, but {cause}. Review them, and who can edit the labels."
        )


def scan_labels(
    inputs: Floats, rows: Ints, malicious_count: int, scoring: ScoringResult, seed: int, config: FeedbackConfig
) -> list[LabelExclusion]:
    """`inputs` are the model inputs for `rows` of the day table, of which the first `malicious_count` are malicious."""
    benign_order = np.argsort(-inputs[malicious_count:, SCORE_COLUMN_INDEX], kind="stable")
    audited = np.r_[np.arange(malicious_count), malicious_count + benign_order[: config.max_audited_benign_days]]
    inputs = inputs[audited]
    rows = rows[audited]
    labels = (audited < malicious_count).astype(np.int64)
    encoder = Encoder(tuple(ColumnEncoder(signal_id, "number") for signal_id in sorted(scoring.signal_set.ids)))
    dataset = EncodedDataset(inputs[:, : len(scoring.signal_set.ids)], labels, encoder.kinds, "classification")
    scan = TableScan(dataset, Provenance(np.zeros(len(dataset), bool)), seed)
    # A dense region of high signals with benign labels is what honest verdicts on a recurring false alert look like.
    findings: list[tuple[Ints, str | None]] = [
        (rows[backdoor.rows], format_pattern(backdoor.trigger.to_pattern(encoder)))
        for backdoor in scan.search_backdoors([AttackObjective(0)], include_regions=False)
    ]
    user_days = scoring.signals.user_days.select("user", "day")
    users = user_days["user"].gather(rows).rank("dense").to_numpy().astype(np.int64)
    findings += [(rows[indices], None) for indices in _find_mislabelled_users(inputs, labels, users, seed, config)]
    return [LabelExclusion(excluded, user_days[excluded], pattern) for excluded, pattern in findings if len(excluded)]


def _find_mislabelled_users(inputs: Floats, labels: Ints, users: Ints, seed: int, config: FeedbackConfig) -> list[Ints]:
    """Return the doubtful benign rows of each user whose out-of-fold log loss is far above that of other users.

    The backdoor scan cannot find these: it counts one user's days, which are near duplicates, as one row.
    """
    probabilities = _predict_out_of_fold(inputs, labels, users, seed) * (labels == 0)
    row_losses = np.minimum(-np.log1p(-probabilities.clip(max=0.999)), config.max_audit_loss_per_day)
    user_losses = np.bincount(users, row_losses)
    reference_loss = np.sort(user_losses)[-min(config.audit_reference_rank, len(user_losses))]
    suspects = np.flatnonzero(user_losses >= max(config.min_audit_loss, config.min_audit_loss_ratio * reference_loss))
    return [np.flatnonzero((users == user) & (probabilities >= config.min_excluded_probability)) for user in suspects]


def _predict_out_of_fold(inputs: Floats, labels: Ints, users: Ints, seed: int) -> Floats:
    """Return each row's probability of being malicious, from a model that was fitted without its user."""
    probabilities = np.zeros(len(labels))
    # Users go to folds in rotation by their number of malicious days, so that each model sees most kinds of attack.
    folds = np.argsort(np.argsort(-np.bincount(users, labels), kind="stable"))[users] % FOLD_COUNT
    for is_test in (folds == fold for fold in range(FOLD_COUNT)):
        if is_test.any() and 0 < labels[~is_test].sum() < (~is_test).sum():
            model = make_learner(
                "lightgbm",
                trees=TREE_COUNT,
                start_column=SCORE_COLUMN_INDEX,
                options={"num_leaves": 8},
                random_state=seed,
            )
            probabilities[is_test] = model.fit(inputs[~is_test], labels[~is_test]).predict_proba(inputs[is_test])[:, 1]
    return probabilities
