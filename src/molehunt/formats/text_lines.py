"""Line-oriented logs, and Zeek's tab-separated logs, which name their columns in a #fields line."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import polars as pl
from polars import col

from molehunt.formats.blocks import BLOCK_BYTES, LINE, PARSE_ERROR, TEXT, Batch, Block, count_byte, iter_line_blocks
from molehunt.formats.cells import normalize_header
from molehunt.formats.decoding import is_valid_text, try_decode
from molehunt.formats.header import HEADER_BYTES
from molehunt.formats.records import Fields, select_flat_fields
from molehunt.formats.source import Source

FIELDS_LINE = re.compile(rb"^#fields([\x00-\x7f])([^\r\n]*)", re.MULTILINE)
ZEEK_NULL_VALUES = ("-", "(empty)")
MIN_LINE_BYTES = 10  # the length of the shortest timestamp
SHORT_LINE_ERROR = "the line is too short to be a record"
SHORT_ROW_ERROR = "the row has fewer fields than its #fields line"


@dataclass(frozen=True)
class LineRecords:
    """Each non-blank line, as the column `text`."""

    source: Source

    def iter_batches(self, fields: Fields) -> Iterator[Batch]:
        for block in iter_line_blocks(self.source, BLOCK_BYTES):
            yield Batch(partial(_parse_lines, block), block.stored_bytes)


def _parse_lines(block: Block) -> pl.DataFrame:
    lines = replace(block, text=block.text.replace(b"\0", b"") or b"\n").decode_lines()  # a crash leaves NUL bytes
    # Only text that is empty or starts with whitespace sorts before "!", so only that is stripped.
    lines = lines.remove(pl.when(col(TEXT) < "!").then(TEXT).str.strip_chars() == "")
    error = pl.when(col(TEXT).str.len_bytes() < MIN_LINE_BYTES).then(pl.lit(SHORT_LINE_ERROR))
    return lines.with_columns(pl.coalesce(PARSE_ERROR, error))


class ZeekHeader(NamedTuple):
    separator: str
    columns: tuple[str, ...]

    @classmethod
    def from_match(cls, match: re.Match[bytes]) -> ZeekHeader:
        separator = match[1].decode()
        return cls(separator, normalize_header((try_decode(match[2]) or "").split(separator)))


def parse_zeek_columns(head: bytes) -> tuple[str, ...] | None:
    match = FIELDS_LINE.search(head) if head.startswith(b"#") else None
    return ZeekHeader.from_match(match).columns if match else None


@dataclass(frozen=True)
class ZeekRecords:
    """In concatenated logs, each #fields line sets the columns of the rows below it."""

    source: Source
    _headers: set[ZeekHeader] = field(default_factory=set)

    @property
    def has_uniform_columns(self) -> bool:
        """Whether all #fields lines that have been read equal the file's first."""
        return self._headers <= {self._read_first_header()}

    def _read_first_header(self) -> ZeekHeader | None:
        match = FIELDS_LINE.search(self.source.read_head(HEADER_BYTES))
        return ZeekHeader.from_match(match) if match else None

    def iter_batches(self, fields: Fields) -> Iterator[Batch]:
        header = self._read_first_header() if self.source.appended else None
        for block in iter_line_blocks(self.source, BLOCK_BYTES):
            text = block.text
            line = block.first_line
            start = 0
            while start < len(text):
                if match := FIELDS_LINE.match(text, start):
                    header = ZeekHeader.from_match(match)
                    self._headers.add(header)
                end = _find_next_header(text, start)
                section = text[start:end]
                line_count = block.line_count if len(section) == len(text) else count_byte(section, b"\n")
                if header:
                    parse_rows = partial(_parse_zeek_rows, Block(section, line, line_count), header, fields)
                    yield Batch(parse_rows, block.stored_bytes * len(section) / len(text))
                start = end
                line += line_count


def _find_next_header(text: bytes, start: int) -> int:
    """Return the offset of the next #fields line after `start`. A one-byte search comes first, as it is far faster."""
    offset = text.find(b"#", start)
    return len(text) if offset < 0 else text.find(b"\n#fields", max(offset - 1, start)) + 1 or len(text)


def _parse_zeek_rows(block: Block, header: ZeekHeader, fields: Fields) -> pl.DataFrame:
    separator, columns = header
    text = block.text
    undecodable_rows = []
    if not is_valid_text(text):
        lines = block.decode_lines()
        undecodable_rows.append(lines.select(LINE, PARSE_ERROR).drop_nulls())
        text = lines[TEXT].fill_null("#").str.join("\n").item().encode()
    table = pl.scan_csv(
        text,
        has_header=False,
        separator=separator,
        quote_char=None,
        schema=dict.fromkeys(columns, pl.String),
        truncate_ragged_lines=True,
        missing_columns="insert",
        extra_columns="ignore",
    )
    first_field = col(columns[0]).fill_null("")
    is_short = col(columns[-1]).is_null()
    is_blank = is_short & (first_field.str.strip_chars() == "")
    rows = table.with_row_index(LINE, block.first_line).remove(is_blank | first_field.str.starts_with("#"))
    error = pl.when(is_short).then(pl.lit(SHORT_ROW_ERROR)).alias(PARSE_ERROR)
    values = {
        name: pl.when(pl.all_horizontal(col(name) != null_value for null_value in ZEEK_NULL_VALUES)).then(name)
        for name in columns
    }
    records = rows.select(LINE, error, **select_flat_fields(fields, columns, values)).collect()
    return pl.concat([records, *undecodable_rows], how="diagonal")
