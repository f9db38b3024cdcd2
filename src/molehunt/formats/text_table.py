"""The interface of a table of text cells whose header is known, and its implementation for data frames."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl
import polars.selectors as cs

from molehunt.core.errors import MolehuntError
from molehunt.formats.blocks import LINE, NO_PARSE_ERROR, PARSE_ERROR, Batch
from molehunt.formats.cells import strip_cell
from molehunt.formats.frames import format_as_text
from molehunt.formats.source import Source

MAX_NAME_LENGTH = 200
FRAME_BATCH_ROWS = 125_000


@dataclass(frozen=True)
class TextTable(ABC):
    """`columns` are normalised names. `has_multiline_values` enables a fast path for quoted line breaks."""

    source: Source
    separator: str
    columns: tuple[str, ...]
    header_line: int
    has_multiline_values: bool = False

    @abstractmethod
    def iter_batches(self, projections: Sequence[pl.Expr] = ()) -> Iterator[Batch]:
        """Yield all rows as written, with LINE and PARSE_ERROR. See `strip_cell` and `is_filler_row`.

        `projections` replace columns during parsing, so that long text that is only measured is not retained.
        """

    @abstractmethod
    def read_sample(self, size: int) -> pl.DataFrame:
        """Return the rows in about the first `size` bytes."""

    def sample_column(self, column: str) -> Iterator[pl.DataFrame]:
        """Yield LINE and `column` in batches, for a consumer that may stop early."""
        for batch in self.iter_batches():
            yield batch.parse_rows().select(LINE, column)

    @property
    def is_filler_row(self) -> pl.Expr:
        """Whether a row is empty or repeats the header, as in concatenated files."""
        text = (cs.by_name(self.columns) & cs.string()).as_expr()
        is_empty = pl.all_horizontal(text.str.strip_chars().fill_null("") == "") & pl.col(PARSE_ERROR).is_null()
        first_cell = pl.col(self.columns[0]).str.to_lowercase().str.replace_all(r"[\W_]+", "_").str.strip_chars("_")
        return is_empty | first_cell.eq_missing(self.columns[0])

    def drop_filler_rows(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Evaluate `is_filler_row` only where the first cell is blank or resembles the first column's name."""
        first_cells = rows[self.columns[0]].str.head(MAX_NAME_LENGTH)
        letters = re.sub(r"[\W_]", "", self.columns[0])
        is_candidate = first_cells.str.contains(rf"(?i)^[\W_]*(?:{'[^a-z0-9]*'.join(letters)}|$)")
        is_candidate = is_candidate.fill_null(True)
        if rows[PARSE_ERROR].count():  # an unparsable row is filler only if it repeats the header
            is_candidate &= rows[PARSE_ERROR].is_null() | (first_cells.str.len_chars() >= len(letters)).fill_null(False)
        if not is_candidate.any():
            return rows
        is_filler = rows.filter(is_candidate).select(self.is_filler_row).to_series()
        return rows.remove(is_candidate.scatter(is_candidate.arg_true(), is_filler))

    def read_records(self) -> pl.DataFrame:
        """Return all records of a small table, stripped and in NFC. Raise at the first unparsable one."""
        parts = [self.read_sample(1).clear()]
        for batch in self.iter_batches():
            parts.append(batch.parse_rows().remove(self.is_filler_row))
            raise_first_parse_error(parts[-1], self.source.name)
        return pl.concat(parts).with_columns(strip_cell(name).str.normalize("NFC") for name in self.columns)


@dataclass(frozen=True)
class FrameTable(TextTable):
    """The rows of a data frame, cast to text. As in a CSV file, its column names count as line 1."""

    def iter_batches(self, projections: Sequence[pl.Expr] = ()) -> Iterator[Batch]:
        for offset in range(self.header_line - 1, self._frame.height, FRAME_BATCH_ROWS):
            stored_bytes = self._frame.slice(offset, FRAME_BATCH_ROWS).estimated_size()
            yield Batch(partial(self._slice_as_text, offset, FRAME_BATCH_ROWS, projections), stored_bytes)

    def read_sample(self, size: int) -> pl.DataFrame:
        return self._slice_as_text(self.header_line - 1, 1 + size * self._frame.height // max(self.source.size, 1))

    @property
    def _frame(self) -> pl.DataFrame:
        assert isinstance(self.source.content, pl.DataFrame)
        return self.source.content

    def _slice_as_text(self, offset: int, row_count: int, projections: Sequence[pl.Expr] = ()) -> pl.DataFrame:
        rows = self._frame.slice(offset, row_count)
        rows = pl.DataFrame([column.alias(name) for name, column in zip(self.columns, rows, strict=False)])
        texts = {name: pl.lit(None, pl.String) for name in self.columns}
        texts |= {name: format_as_text(pl.col(name), dtype) for name, dtype in rows.schema.items()}
        return rows.with_columns(**texts).with_columns(*projections, NO_PARSE_ERROR).with_row_index(LINE, offset + 2)


def raise_first_parse_error(rows: pl.DataFrame, file: str) -> None:
    for line, error in rows.select(LINE, PARSE_ERROR).drop_nulls().head(1).rows():
        raise MolehuntError(f"{error}.", file, line)
