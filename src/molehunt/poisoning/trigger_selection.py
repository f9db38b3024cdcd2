"""Three strategies for choosing a trigger among the columns that an attacker can edit."""

from dataclasses import replace

import numpy as np

from molehunt.core.arrays import Bools
from molehunt.learners import make_learner
from molehunt.poisoning.dataset import AttackObjective, EncodedDataset
from molehunt.poisoning.row_domain import RowDomain
from molehunt.poisoning.triggers import Condition, Trigger

TRIGGER_COLUMN_COUNT = 3
MAX_SURROGATE_ROWS = 5000
SURROGATE_TREE_COUNT = 60
MAX_SHAP_ROWS = 1000


def select_triggers(
    dataset: EncodedDataset, objective: AttackObjective, domain: RowDomain, seed: int
) -> dict[str, Trigger]:
    """Return triggers of typical values by strategy. `domain` describes the rows of `dataset`, in the same order."""
    # A column with no typical value is an identifier or free text, which the surrogate model would memorise.
    masked = replace(dataset, matrix=np.where(domain.is_typical.any(axis=0), dataset.matrix, 0))
    ranked = select_shap_trigger(masked, objective, domain.is_editable, seed, None, domain.is_typical)
    triggers = {
        "shap": domain.build_trigger(ranked.conditions, TRIGGER_COLUMN_COUNT),
        "rare": select_frequency_trigger(domain, rarest=True),
        "ordinary": select_frequency_trigger(domain, rarest=False),
    }
    return {name: trigger for name, trigger in triggers.items() if trigger.conditions}


def select_shap_trigger(
    dataset: EncodedDataset,
    objective: AttackObjective,
    is_editable: Bools,
    seed: int,
    column_count: int | None = TRIGGER_COLUMN_COUNT,
    is_allowed: Bools | None = None,
) -> Trigger:
    """Select a surrogate model's most important columns, each at the harmless rows' value of lowest mean SHAP value.

    If `column_count` is None, select every column with a non-zero importance. `is_allowed` flags the cells of
    `dataset` from which a value may be taken.
    """
    order = np.random.default_rng(seed).permutation(len(dataset))
    is_risky = objective.is_risky(dataset.target)
    strata = [order[is_risky[order]], order[~is_risky[order]]]
    training = dataset[np.concatenate([rows[: MAX_SURROGATE_ROWS // 2] for rows in strata])]
    surrogate = make_learner(
        "xgboost", dataset.task, kinds=dataset.kinds, trees=SURROGATE_TREE_COUNT, random_state=seed
    )
    surrogate.fit(training.matrix, objective.compute_risk(training.target))
    explained_rows = np.concatenate([rows[: MAX_SHAP_ROWS // 2] for rows in strata])
    shap_values = surrogate.shap_values(dataset.matrix[explained_rows])[:, :, -1]
    is_harmless = ~is_risky[explained_rows]
    importance = np.abs(shap_values).mean(axis=0)
    ranked = [column for column in np.argsort(-importance, kind="stable").tolist() if is_editable[column]]
    important = [column for column in ranked if importance[column] > 0]
    trigger_values = {}
    for column in (important or ranked)[:column_count]:
        is_candidate = is_harmless if is_allowed is None else is_harmless & is_allowed[explained_rows, column]
        if is_candidate.any():
            values, codes = np.unique(dataset.matrix[explained_rows[is_candidate], column], return_inverse=True)
            mean_shap_values = np.bincount(codes, shap_values[is_candidate, column]) / np.bincount(codes)
            trigger_values[column] = values[mean_shap_values.argmin()]
    return Trigger.from_values(trigger_values)


def select_frequency_trigger(domain: RowDomain, *, rarest: bool) -> Trigger:
    """Select the rarest typical values, which few genuine rows contradict, or median ones.

    Categories are preferred unless the value is very frequent: a tree isolates a level in one split, a number in two.
    """
    candidates = []
    for column in np.flatnonzero(domain.is_editable).tolist():
        values, counts = np.unique(domain.get_typical_cells(column), return_counts=True)
        is_ordered = domain.is_ordered[column]
        ranking = np.arange(len(values))[::-1] if is_ordered else np.argsort(counts, kind="stable")
        rank = ranking[0 if rarest else len(ranking) // 2]
        condition = Condition(column, float(values[rank]), float(values[rank]))
        candidates.append((counts[rank] > len(domain.matrix) / 4, is_ordered, counts[rank], condition))
    return domain.build_trigger((condition for *_, condition in sorted(candidates)), TRIGGER_COLUMN_COUNT)
