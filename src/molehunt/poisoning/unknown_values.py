"""Warnings of cells that a model cannot use: categories that its training lacked, and empty columns."""

import warnings
from collections.abc import Sequence

from molehunt.formats.table_reader import Table
from molehunt.tabular.alignment import align_columns
from molehunt.tabular.encoder import ColumnEncoder, Encoder

MIN_EMPTY_COLUMN_ROWS = 10  # in fewer rows, a column may be empty by chance


def warn_of_unknown_values(table: Table, names: Sequence[str], encoders: Sequence[Encoder]) -> None:
    """Check the columns `names` of `table`. `encoders` holds one encoder for each member of the model."""
    row_count = table.cells.height
    for name in names:
        columns = [column for encoder in encoders for column in encoder.columns if column.name == name]
        level_sets = [column.levels for column in columns if column.kind == "category" and column.levels]
        cells = table.cells.get_column(table.resolve_column(name, "the model"))
        if row_count >= MIN_EMPTY_COLUMN_ROWS and not cells.count():
            warnings.warn(f"The column {name} is empty in all {row_count:,} rows.", stacklevel=3)
        elif 2 * len(level_sets) > len(columns):
            levels = tuple(dict.fromkeys(level for level_set in level_sets for level in level_set))
            encoder = Encoder((ColumnEncoder(name, "category", levels),))
            values = align_columns(table, encoder, "the model", None).to_series().drop_nulls()
            if len(unknown := values.filter(~values.is_in(levels))):
                message = (
                    f"The column {name} has a category that the model does not know, such as {unknown[0][:40]!r}, "
                    f"in {len(unknown):,} of {row_count:,} rows."
                )
                warnings.warn(message, stacklevel=3)
