"""Error-tolerant splitting of CSV lines into records, for blocks that the Polars parser cannot validate."""

import csv
from collections.abc import Sequence

import polars as pl

from molehunt.formats.blocks import LINE, MAX_RECORD_LINES, PARSE_ERROR, TEXT, Block
from molehunt.formats.decoding import INVALID_TEXT_ERROR, MAX_RECORD_BYTES

QUOTING_ERROR = "a quote is not closed, or a line break stands outside quotes"
# After this many errors in a block, a line with too few separators is no longer tried as a multi-line record.
MAX_RECOVERY_ATTEMPTS = 500

csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))


def split_record(lines: Sequence[str | None], start: int, separator: str) -> tuple[list[str] | None, int]:
    """Return the fields and the line count of the record at `lines[start]`, or (None, 1) if its quoting is invalid."""
    indices = range(start, min(start + MAX_RECORD_LINES, len(lines)))
    texts = ((lines[index] or "").rstrip("\r") + "\n" for index in indices)
    reader = csv.reader(texts, delimiter=separator, strict=True, skipinitialspace=True)
    try:
        return next(reader), reader.line_num
    except csv.Error:
        return None, 1


def parse_block_with_recovery(block: Block, separator: str, columns: Sequence[str]) -> pl.DataFrame:
    """Return LINE, `columns` and PARSE_ERROR for each non-blank record. An invalid record has only its first field.

    Only lines with quotes go through the csv module; the others are split by Polars expressions.
    """
    lines = block.decode_lines()
    quoted_rows, consumed_lines = _parse_quoted_records(lines, separator, columns)
    lines = lines.remove(pl.col(LINE).is_in(consumed_lines)) if consumed_lines else lines
    text = pl.col(TEXT)
    lines = lines.remove(text.str.strip_chars_start(f"{separator} \t\r") == "")
    lines = lines.with_columns(field_count=text.str.count_matches(separator, literal=True) + 1)
    is_valid = (pl.col("field_count") >= len(columns)).fill_null(False)
    if (lines["field_count"] > len(columns)).any():  # extra fields are allowed if they are empty
        trimmed_count = text.str.strip_chars_end(f"{separator} \t").str.count_matches(separator, literal=True) + 1
        is_valid &= trimmed_count <= len(columns)
    fields = text.str.split_exact(separator, len(columns) - 1).struct.rename_fields(columns).struct.unnest()
    valid_rows = lines.filter(is_valid).select(LINE, fields, PARSE_ERROR)
    messages = {count: _format_width_error(count, len(columns)) for count in lines["field_count"].drop_nulls().unique()}
    width_error = pl.col("field_count").replace_strict(messages, default=None, return_dtype=pl.String)
    first_field = text.str.split_exact(separator, 0).struct[0].alias(columns[0])
    invalid_rows = lines.remove(is_valid).select(LINE, first_field, pl.coalesce(PARSE_ERROR, width_error))
    valid_rows = valid_rows.with_columns(pl.col(columns).replace("", None))
    rows = pl.concat([quoted_rows, valid_rows, invalid_rows], how="diagonal")
    return rows if rows[LINE].is_sorted() else rows.sort(LINE)


def _parse_quoted_records(
    lines: pl.DataFrame, separator: str, columns: Sequence[str]
) -> tuple[pl.DataFrame, list[int]]:
    """Return the records that start on a line with a quote, and the numbers of the lines that they span."""
    texts = lines[TEXT]
    width = len(columns)
    starts = texts.str.contains('"', literal=True).arg_true()
    if len(starts) > MAX_RECOVERY_ATTEMPTS and width > 1 and not texts.str.contains(separator, literal=True).any():
        starts = starts.clear()  # without a separator, no quoting can give a valid record
    line_texts: list[str | None] = texts.to_list() if len(starts) else []
    rows = []
    consumed_lines: list[int] = []
    next_start = 0
    error_count = 0
    pending_starts = starts.reverse().to_list()
    first_line = lines[LINE][0] if lines.height else 0
    while pending_starts:
        if (start := pending_starts.pop()) < next_start:
            continue
        fields, line_count = split_record(line_texts, start, separator)
        error = _validate_fields(fields, width)
        if error:
            line_count = 1  # a stray quote swallows the following lines, so those are parsed again
            fields = (fields or [line_texts[start] or ""])[:1]
            error_count += 1
            if error_count == MAX_RECOVERY_ATTEMPTS:
                is_wide = texts.gather(starts).str.count_matches(separator, literal=True) >= width - 1
                pending_starts = starts.filter(is_wide).reverse().to_list()
        elif None in line_texts[start : start + line_count]:
            error = INVALID_TEXT_ERROR
        values = [field or None for field in (fields or [])[:width]]
        if any(values) or error == QUOTING_ERROR or (error and (line_texts[start] or "").strip(f'"{separator} ')):
            rows.append((first_line + start, *values, *[None] * (width - len(values)), error))
        next_start = start + line_count
        consumed_lines += range(first_line + start, first_line + next_start)
    schema = {LINE: pl.UInt32, **dict.fromkeys(columns, pl.String), PARSE_ERROR: pl.String}
    return pl.DataFrame(rows, schema=schema, orient="row"), consumed_lines


def _validate_fields(fields: list[str] | None, width: int) -> str | None:
    if fields is None:
        return QUOTING_ERROR
    if len(fields) < width or "".join(fields[width:]).strip():
        return _format_width_error(len(fields), width)
    return None


def _format_width_error(field_count: int, width: int) -> str:
    return f"the row has {field_count} fields and the header {width}"
