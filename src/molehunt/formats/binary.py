"""Records in Parquet files and in Windows event logs (.evtx)."""

import io
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from molehunt.core.errors import MolehuntError
from molehunt.formats.blocks import LINE, NO_PARSE_ERROR, PARSE_ERROR, Batch
from molehunt.formats.cells import normalize_field_name
from molehunt.formats.frames import format_as_text
from molehunt.formats.json_fields import JsonFieldParser, JsonLayout, format_key_path
from molehunt.formats.json_records import parse_record_texts
from molehunt.formats.json_split import RecordTexts
from molehunt.formats.records import Fields, KeyPath, coalesce_non_empty, select_flat_fields
from molehunt.formats.source import Source

type DataType = pl.DataType | pl.datatypes.DataTypeClass

EVTX_WRAPPER = b'{"Event":'
EVTX_HEADER_BYTES = 4 << 10
EVTX_CHUNK_BYTES = 64 << 10
EVTX_CHUNK_COUNT_FIELD = slice(42, 44)
EVTX_BATCH_RECORDS = 20_000
PARQUET_BATCH_ROWS = 125_000


def _open_seekable(source: Source) -> Path | io.BytesIO:
    """Both formats need random access, so a gzip-compressed file is decompressed into memory."""
    with source.open(as_text=False) as (stream, raw):
        if stream is raw and isinstance(source.content, Path):
            return source.content.absolute()
        return io.BytesIO(stream.read())


class ParquetRecords:
    """A record's line is its 1-based row number. The field `time` keeps its dtype."""

    def __init__(self, source: Source) -> None:
        self._source = source
        try:
            self._scan = pl.scan_parquet(_open_seekable(source), glob=False, hive_partitioning=False)
            schema = self._scan.collect_schema()
        except pl.exceptions.PolarsError as error:
            raise self._build_error(error) from error
        self.columns = dict(
            column for name, dtype in schema.items() for column in _flatten_column((name,), pl.col(name), dtype)
        )

    def iter_batches(self, fields: Fields) -> Iterator[Batch]:
        texts = {
            name: coalesce_non_empty([value]) if dtype == pl.String else format_as_text(value, dtype)
            for name, (value, dtype) in self.columns.items()
        }
        columns = select_flat_fields(fields, texts, texts)
        time_paths = fields["time"] if isinstance(fields["time"], list) else []
        for value, dtype in [self.columns[name] for name in map(normalize_field_name, time_paths) if name in texts][:1]:
            if dtype.is_numeric() or isinstance(dtype, pl.Datetime):
                columns["time"] = value
        try:
            bytes_per_row = self._source.size / max(self._scan.select(pl.len()).collect().item(), 1)
            rows = self._scan.with_row_index(LINE, 1).with_columns(NO_PARSE_ERROR).select(LINE, PARSE_ERROR, **columns)
            for batch in rows.collect_batches(chunk_size=PARQUET_BATCH_ROWS):
                yield Batch(batch.clone, batch.height * bytes_per_row)
        except pl.exceptions.PolarsError as error:
            raise self._build_error(error) from error

    def _build_error(self, error: Exception) -> MolehuntError:
        return MolehuntError(f"the Parquet data is cut or damaged ({str(error).splitlines()[0]}).", self._source.name)


def _flatten_column(keys: KeyPath, value: pl.Expr, dtype: DataType) -> Iterator[tuple[str, tuple[pl.Expr, DataType]]]:
    for field in dtype.fields if isinstance(dtype, pl.Struct) else ():
        yield from _flatten_column((*keys, field.name), value.struct.field(field.name), field.dtype)
    yield format_key_path(keys), (value, dtype)


@dataclass(frozen=True)
class EvtxRecords:
    """A record's line is its 1-based position in the file."""

    source: Source

    def iter_batches(self, fields: Fields) -> Iterator[Batch]:
        parser = JsonFieldParser(fields, JsonLayout(frozenset()))
        line = 1
        for records in itertools.batched(self._iter_json_texts(), EVTX_BATCH_RECORDS, strict=False):
            texts = RecordTexts(list(records), list(range(line, line + len(records))))
            yield Batch(partial(parse_record_texts, parser, texts), 0)
            line += len(records)
        yield Batch(partial(parse_record_texts, parser, RecordTexts([], [])), self.source.size)
        self._check_complete()

    def _check_complete(self) -> None:
        """The evtx library stops silently at the end of a truncated file."""
        with self.source.open(as_text=False) as (stream, raw):
            chunk_count = int.from_bytes(stream.read(EVTX_HEADER_BYTES)[EVTX_CHUNK_COUNT_FIELD], "little")
            if stream is raw and self.source.size < EVTX_HEADER_BYTES + chunk_count * EVTX_CHUNK_BYTES:
                raise MolehuntError("the .evtx file is cut. Export it again.", self.source.name)

    def _iter_json_texts(self) -> Iterator[bytes]:
        from evtx import PyEvtxParser

        file = _open_seekable(self.source)
        try:
            records = PyEvtxParser(str(file) if isinstance(file, Path) else file, indent=False).records_json()
        except (RuntimeError, OSError) as error:
            raise MolehuntError("the .evtx header is cut or damaged.", self.source.name) from error
        while True:
            try:
                for record in filter(None, records):
                    text = record["data"].encode()
                    # Removing the wrapper saves Polars one level of nesting.
                    yield text[len(EVTX_WRAPPER) : -1] if text.startswith(EVTX_WRAPPER) else text
                return
            except RuntimeError:  # a corrupt record; the iterator resumes with the next one
                yield b"{"
