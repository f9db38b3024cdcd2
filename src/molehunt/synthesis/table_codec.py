"""Encodes a table to a synthesizer's matrix, and decodes sampled rows to a table of the same columns and types."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from molehunt.core.arrays import Bools, Floats
from molehunt.core.errors import MolehuntError
from molehunt.core.settings import DateOrder
from molehunt.formats.dates import TIME, TIMESTAMP_PATTERN
from molehunt.formats.table_reader import Table
from molehunt.synthesis.identifiers import generate_ids, is_repeating_identifier
from molehunt.tabular.alignment import align_columns
from molehunt.tabular.encoder import MAX_CATEGORY_LEVELS, Encoder, diagnose_unusable_column
from molehunt.tabular.resolution import find_grid, round_to_grid
from molehunt.tabular.type_inference import parse_columns

MIN_ROWS = 20
TIME_RESOLUTIONS = ("1d", "1h", "1m", "1s")


@dataclass(frozen=True)
class TableCodec:
    """`values` has every column of `table`. `matrix` has the modelled ones: no id, constant or target column."""

    table: Table
    values: pl.DataFrame
    id_columns: tuple[str, ...]
    encoder: Encoder
    matrix: Floats

    @classmethod
    def from_table(cls, table: Table, date_order: DateOrder | None, target: str | None = None) -> TableCodec:
        values = parse_columns(table, table.cells.columns, date_order)
        if values.height < MIN_ROWS:
            raise MolehuntError(f"has {values.height} rows, and at least {MIN_ROWS} are needed.", table.name)
        reasons = {column.name: find_exclusion_reason(column) for column in values if column.name != target}
        features = pl.DataFrame([values.get_column(name) for name, reason in reasons.items() if not reason])
        if not features.width:
            raise MolehuntError("has only ids and constant columns, so there is nothing to learn.", table.name)
        encoder = Encoder.fit(features)
        id_columns = tuple(name for name, reason in reasons.items() if reason == "id-like")
        return cls(table, values, id_columns, encoder, _encode_with_pooled_levels(encoder, features))

    def encode_table(self, other: Table, date_order: DateOrder | None) -> Floats:
        """Encode `other`, which has the same columns in any order. Id and constant columns may be missing."""
        names = {name: other.resolve_column(name, f"comparing with {self.table.name}") for name in self.encoder.names}
        for name in set(other.cells.columns) - set(names.values()):
            self.table.resolve_column(name, f"comparing with {other.name}")
        values = align_columns(other, self.encoder, f"comparing with {self.table.name}", date_order)
        return _encode_with_pooled_levels(self.encoder, values)

    def round_rows(self, rows: Floats) -> Floats:
        """Round each column of `rows` to the decimals or time resolution of the real column."""
        rows = rows.copy()
        for column_index, column in enumerate(self.encoder.columns):
            if column.kind != "number":
                continue
            if column.is_time:
                if resolution := _find_time_resolution(self.values.get_column(column.name).alias("")):
                    times = column.decode(rows[:, column_index]).alias("").dt.round(resolution)
                    rows[:, column_index] = column.encode(times).to_numpy()
            else:
                rows[:, column_index] = round_to_grid(rows[:, column_index], find_grid(self.matrix[:, column_index]))
        return rows

    def flag_copies(self, rows: Floats) -> Bools:
        """Flag those of `rows` that equal a real row which occurs only once."""
        real_hashes = _hash_rows(self.matrix)
        return _hash_rows(rows).is_in(real_hashes.filter(real_hashes.is_unique()).implode()).to_numpy()

    def decode_rows(self, rows: Floats, fixed_columns: dict[str, pl.Series], rng: np.random.Generator) -> pl.DataFrame:
        """Decode `rows`, and add `fixed_columns`, new ids and the constant columns."""
        decoded = {column.name: column for column in self.encoder.decode(rows)} | fixed_columns
        columns = []
        for name in self.values.columns:
            real = self.values.get_column(name).alias("")
            if name in self.id_columns:
                values = generate_ids(real, len(rows), rng)
            elif name in decoded:
                values = _restore_rare_levels(decoded[name].alias(""), real, rng)
            else:
                values = real.new_from_index(0, len(rows))
            columns.append(_restore_dtype(values, real, self.table.cells.get_column(name).alias("")).alias(name))
        return pl.DataFrame(columns)


def find_exclusion_reason(values: pl.Series) -> str | None:
    """Apply a learner's exclusions, and also exclude repeating identifiers and text that is unique in every row."""
    is_unique_text = values.dtype == pl.String and values.drop_nulls().n_unique() == values.count() > 0
    return "id-like" if is_unique_text or is_repeating_identifier(values) else diagnose_unusable_column(values)


def _encode_with_pooled_levels(encoder: Encoder, values: pl.DataFrame) -> Floats:
    """Encode `values`, mapping an unknown category to the rarest level and not to a missing value."""
    matrix = encoder.encode(values)
    for column_index, column in enumerate(encoder.columns):
        is_filled = values.get_column(column.name).alias("").is_not_null().to_numpy()
        matrix[np.isnan(matrix[:, column_index]) & is_filled, column_index] = len(column.levels) - 1
    return matrix


def _find_time_resolution(times: pl.Series) -> str | None:
    return next((resolution for resolution in TIME_RESOLUTIONS if (times.dt.truncate(resolution) == times).all()), None)


def _has_time_zone(cells: pl.Series) -> bool:
    groups = cells.cast(pl.String).str.strip_chars().str.to_lowercase().str.extract_groups(TIMESTAMP_PATTERN)
    return bool(groups.struct.field("utc").count() or groups.struct.field("sign").count())


def _hash_rows(matrix: Floats) -> pl.Series:
    return pl.DataFrame(matrix, orient="row").hash_rows()


def _restore_rare_levels(values: pl.Series, real: pl.Series, rng: np.random.Generator) -> pl.Series:
    """Replace the pooled level of a high-cardinality column by random draws from the levels that it pools."""
    if real.dtype != pl.String or real.n_unique() <= MAX_CATEGORY_LEVELS:
        return values
    frequent_levels = Encoder.fit(real.to_frame()).columns[0].levels[:-1]
    rare_values = real.filter(~real.is_in(frequent_levels))
    pooled_rows = (~values.is_in(frequent_levels)).arg_true()
    return values.scatter(pooled_rows, rare_values.gather(rng.integers(len(rare_values), size=len(pooled_rows))))


def _restore_dtype(values: pl.Series, real: pl.Series, source: pl.Series) -> pl.Series:
    """Cast `values` to the type of the `source` cells or, if that is text, to the narrowest type that holds `real`."""
    source_dtype = source.dtype
    if source_dtype == pl.Boolean:
        return values.cast(pl.String) == "true"
    if source_dtype.is_integer() or source_dtype in (pl.Time, pl.Duration):
        integers = values.cast(pl.Float64).round().cast(pl.Int64, strict=False)
        narrowed = integers.cast(source_dtype, strict=False)
        return narrowed if narrowed.null_count() == integers.null_count() else integers  # new ids may overflow
    if source_dtype.is_numeric() or source_dtype.is_temporal():
        return values.cast(source_dtype)
    if real.dtype == TIME:
        if (real.dt.truncate("1d") == real).all():
            return values.cast(pl.Date)
        return values if _has_time_zone(source) else values.dt.replace_time_zone(None)
    is_integer = real.dtype.is_numeric() and ((real == real.round()) & (real.abs() < 2**63)).all()
    return values.cast(pl.Int64) if is_integer else values
