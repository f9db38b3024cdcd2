"""The interface of all log formats: a parser requests named fields and receives columns of text."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import polars as pl

from molehunt.formats.blocks import LINE, PARSE_ERROR, RECORD, Batch
from molehunt.formats.cells import normalize_field_name, strip_cells
from molehunt.formats.text_table import TextTable

type KeyPath = tuple[str, ...]  # the keys that lead to a value in a nested record


@dataclass(frozen=True)
class ListField:
    """A field that holds a list of objects, of which only the keys in `item` are read."""

    path: str
    item: pl.Struct


# Output column to the dotted paths that may hold it, in order of preference. A path matches nested keys, a key that
# contains dots, or a column, ignoring case and word separators. A path that contains a space is read only if the
# file's first records have it. A nested value is returned as JSON-like text.
type Fields = Mapping[str, Sequence[str] | ListField]


class RecordReader(Protocol):
    def iter_batches(self, fields: Fields) -> Iterator[Batch]:
        """Yield one row per record: `fields` (null where empty or missing), LINE and PARSE_ERROR."""


def coalesce_non_empty(columns: Sequence[pl.Expr]) -> pl.Expr:
    return pl.coalesce(pl.when(column != "").then(column) for column in columns) if columns else pl.lit(None, pl.String)


def select_flat_fields(fields: Fields, columns: Collection[str], values: Mapping[str, pl.Expr]) -> dict[str, pl.Expr]:
    """Map `fields` to expressions over a flat table. `values` has the expression of each normalised column name."""
    columns_by_letters = {column.replace("_", ""): column for column in columns}  # Target User Name is TargetUserName
    expressions = {}
    for field_name, paths in fields.items():
        if field_name == RECORD:
            expressions[RECORD] = pl.struct(value.alias(name) for name, value in values.items())
            continue
        if isinstance(paths, ListField):
            expressions[field_name] = pl.lit(None, pl.List(paths.item))
            continue
        names = map(normalize_field_name, paths)
        matches = (name if name in columns else columns_by_letters.get(name.replace("_", "")) for name in names)
        candidates = [values[column] for column in matches if column]
        expressions[field_name] = pl.coalesce(candidates) if candidates else pl.lit(None, pl.String)
    return expressions


@dataclass(frozen=True)
class TableRecords:
    """The rows of a delimited file or a data frame."""

    table: TextTable

    def iter_batches(self, fields: Fields) -> Iterator[Batch]:
        columns = self.table.columns
        expressions = select_flat_fields(fields, columns, {column: pl.col(column) for column in columns})
        for batch in self.table.iter_batches():
            yield Batch(partial(self._select_fields, batch, expressions), batch.stored_bytes)

    def _select_fields(self, batch: Batch, expressions: dict[str, pl.Expr]) -> pl.DataFrame:
        rows = self.table.drop_filler_rows(batch.parse_rows())
        if rows[PARSE_ERROR].count() < rows.height:
            used_columns = {column for expression in expressions.values() for column in expression.meta.root_names()}
            rows = rows.with_columns(_clean_cells(rows[column]) for column in used_columns)
        return rows.select(LINE, PARSE_ERROR, **expressions)


def _clean_cells(texts: pl.Series) -> pl.Series:
    """Strip whitespace and a trailing ".0": pandas writes the code 2 as 2.0 in a column with missing values."""
    texts = strip_cells(texts)
    return texts.str.replace(r"^(\d+)\.0$", "${1}") if texts.str.ends_with(".0").any() else texts
