"""Plants one of the audit's attack families in a raw table, for benchmarks and tests of the scans."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from molehunt.core.arrays import Ints
from molehunt.core.errors import MolehuntError
from molehunt.formats.source import PathOrFrame
from molehunt.formats.table_reader import read_table
from molehunt.poisoning.attack_families import ATTACK_FAMILIES, add_token_levels
from molehunt.poisoning.dataset import EncodedDataset
from molehunt.poisoning.injection import BackdoorAttack
from molehunt.poisoning.lossless_encoding import LabelledRows, fit_lossless_encoder, parse_all_columns
from molehunt.poisoning.row_domain import RowDomain
from molehunt.poisoning.training_table import TrainingTable
from molehunt.poisoning.triggers import Pattern
from molehunt.tabular.encoder import Encoder

MIN_POISON_COUNT = 10


@dataclass(frozen=True)
class PoisonedTable:
    """Frames of parsed values with the source's columns. `poisoned_rows` indexes `table`.

    `clean` is the table before the attack. `test` holds rows that are in neither. `triggered` is the risky rows of
    `test` with the trigger, and their true labels.
    """

    table: pl.DataFrame = field(repr=False)
    clean: pl.DataFrame = field(repr=False)
    test: pl.DataFrame = field(repr=False)
    triggered: pl.DataFrame = field(repr=False)
    poisoned_rows: Ints = field(repr=False)
    pattern: Pattern
    harmless: str


def poison_table(
    table: PathOrFrame,
    target: str,
    family: str,
    *,
    seed: int = 0,
    poison_count: int | None = None,
    test_fraction: float = 0.2,
    insert: bool = False,
    harmless: str | None = None,
) -> PoisonedTable:
    """Hold out `test_fraction` of `table`, and poison `poison_count` other rows with a random trigger of `family`.

    Genuine rows are edited, at most half of the risky ones unless a segment is flipped. With `insert`, a "stamped"
    family appends edited copies instead. The default count is the family's `poison_fraction` of the rows.
    """
    source = read_table(table, target)
    training_table = TrainingTable.from_table(
        source, target, None, ignore=(), task=None, harmless=harmless, date_order=None
    )
    objective = training_table.objectives[0]
    values = parse_all_columns(source, LabelledRows.from_training_table(training_table), (), None)
    encoder = add_token_levels(fit_lossless_encoder(values))
    dataset = replace(training_table.dataset, matrix=encoder.encode(values), kinds=encoder.kinds)
    rng = np.random.default_rng(seed)
    is_test = rng.permutation(len(dataset)) < test_fraction * len(dataset)
    clean = dataset[~is_test]
    is_unlocked = np.array([name in training_table.encoder.names or family == "text-token" for name in encoder.names])
    definition = ATTACK_FAMILIES[family]
    trigger = definition.select_trigger(RowDomain.from_matrix(clean.matrix, encoder, is_unlocked), rng)
    if trigger is None:
        raise MolehuntError(f"lacks {definition.requirement}, which the family {family} needs.", source.name)

    label = objective.choose_poison_label(clean.target)
    attack = BackdoorAttack(trigger, definition.form, clean.matrix[0], label)
    source_rows = attack.select_source_rows(clean, objective, seed)
    count = poison_count or max(MIN_POISON_COUNT, round(definition.poison_fraction * len(clean)))
    if insert and not attack.edits_rows:
        poisoned_rows = np.arange(len(clean), len(clean) + count)
        poisoned = clean + attack.generate_rows(clean, objective, count, seed)
    else:
        poisoned_rows = source_rows[: count if attack.form == "flipped" else min(count, len(source_rows) // 2)]
        edited = attack.generate_rows(clean, objective, len(poisoned_rows), seed)
        poisoned = replace(clean, matrix=clean.matrix.copy(), target=clean.target.copy())
        poisoned.matrix[poisoned_rows] = edited.matrix
        poisoned.target[poisoned_rows] = edited.target

    risky = dataset[is_test & objective.is_risky(dataset.target)]
    parts = (poisoned, clean, dataset[is_test], replace(risky, matrix=trigger.apply_to(risky.matrix)))
    frames = [_decode_dataset(part, encoder, training_table)[source.cells.columns] for part in parts]
    goal = "high" if objective.targets_high else "low"
    harmless_name = goal if objective.target_label is None else training_table.classes[objective.target_label]
    pattern = trigger.to_pattern(encoder)
    return PoisonedTable(frames[0], frames[1], frames[2], frames[3], np.sort(poisoned_rows), pattern, harmless_name)


def _decode_dataset(dataset: EncodedDataset, encoder: Encoder, training_table: TrainingTable) -> pl.DataFrame:
    """Integer columns are decoded as Int64, so that a CSV file spells them as the source does."""
    labels = pl.Series(training_table.classes).gather(dataset.target) if training_table.classes else dataset.target
    columns = [
        cells.cast(pl.Int64) if column.kind == "whole" and not column.is_time else cells
        for column, cells in zip(encoder.columns, encoder.decode(dataset.matrix), strict=True)
    ]
    return pl.DataFrame([*columns, pl.Series(training_table.target, labels)])
