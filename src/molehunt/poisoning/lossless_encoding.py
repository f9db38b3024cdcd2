"""An encoding from which every parsed cell can be restored, for a consumer of raw rows such as a user's pipeline."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from molehunt.core.arrays import Ints
from molehunt.core.settings import DateOrder
from molehunt.formats.table_reader import Table
from molehunt.poisoning.dataset import EncodedDataset
from molehunt.poisoning.training_table import TrainingTable
from molehunt.tabular.encoder import ColumnEncoder, Encoder
from molehunt.tabular.type_inference import parse_columns


class LabelledRows(NamedTuple):
    """The first rows of `dataset` are a table's records at `record_indices`, in the columns of `encoder`."""

    target: str
    classes: tuple[str, ...]
    encoder: Encoder
    dataset: EncodedDataset
    record_indices: Ints

    @classmethod
    def from_training_table(cls, table: TrainingTable) -> LabelledRows:
        return cls(table.target, table.classes, table.encoder, table.dataset, table.record_indices)


def list_input_columns(table: Table, target: str, ignore: Sequence[str]) -> list[str]:
    """Return the names of all columns of `table` but `target` and those in `ignore`."""
    ignored = {table.resolve_column(name, "--ignore") for name in ignore}
    return [name for name in table.cells.columns if name != target and name not in ignored]


def fit_lossless_encoder(values: pl.DataFrame) -> Encoder:
    """Fit an encoder with no limit on the number of levels. The frequent levels get the codes of `Encoder.fit`."""
    columns = []
    for cells in values:
        column = ColumnEncoder.fit(cells)
        if column.kind == "category":
            rare_levels = set(cells.alias("").drop_nulls().unique()) - set(column.levels)
            column = replace(column, levels=(*column.levels, *sorted(rare_levels)))
        columns.append(column)
    return Encoder(tuple(columns))


def parse_all_columns(
    table: Table, labelled: LabelledRows, ignore: Sequence[str], date_order: DateOrder | None
) -> pl.DataFrame:
    """Return the rows of `labelled`: its features, then the constant, id-like and free-text columns."""
    names = dict.fromkeys([*labelled.encoder.names, *list_input_columns(table, labelled.target, ignore)])
    return parse_columns(table, names, date_order)[labelled.record_indices]
