"""Strict conversion of bytes to text. No encoding is guessed, and invalid bytes never become characters."""

import codecs
from collections.abc import Iterator, Sequence

import polars as pl

DEFAULT_ENCODING = "utf-8"
MAX_RECORD_BYTES = 16 << 20

# Placeholders for lost content. Both are invalid UTF-8, so no parser accepts a record that contains one.
TRUNCATION_MARKER = b"\xff<truncated>"
OVERSIZE_MARKER = b"\xff<oversize>"

INVALID_TEXT_ERROR = (
    'the text is not UTF-8, or not in the configured encoding. Set encoding in molehunt.toml, as in encoding = "cp1252"'
)
TRUNCATED_RECORD_ERROR = "the line is cut"
OVERSIZE_RECORD_ERROR = f"the record is longer than the limit of {MAX_RECORD_BYTES >> 20} MiB"

# A lone surrogate keeps undecodable input invalid after transcoding, so that only its own record is rejected.
KEEP_INVALID = "molehunt.keep-invalid"
codecs.register_error(KEEP_INVALID, lambda error: ("\udcff", error.end))


def select_encoding(head: bytes, configured_encoding: str) -> str:
    """Return the canonical codec name for text that starts with `head`. A byte-order mark overrides the setting."""
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and not head.startswith(codecs.BOM_UTF32_LE):
        return "utf-16"
    return DEFAULT_ENCODING if head.startswith(codecs.BOM_UTF8) else codecs.lookup(configured_encoding).name


def transcode_to_utf8(chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    return (text.encode(errors="surrogatepass") for text in codecs.iterdecode(chunks, encoding, KEEP_INVALID))


def try_decode(content: bytes) -> str | None:
    """Decode UTF-8 strictly. Return None if `content` has invalid bytes."""
    try:
        return content.decode()
    except UnicodeDecodeError:
        return None


def decode_records(records: Sequence[bytes]) -> pl.Series:
    """Apply `try_decode` to each distinct record."""
    texts = {record: try_decode(record) for record in set(records)}
    return pl.Series(list(map(texts.__getitem__, records)), dtype=pl.String)


def is_valid_text(content: bytes) -> bool:
    return content.isascii() or try_decode(content) is not None


def describe_undecodable(record: pl.Expr) -> pl.Expr:
    """Return the error message for a Binary `record` that `decode_records` rejected."""
    return (
        pl.when(record.bin.contains(OVERSIZE_MARKER))
        .then(pl.lit(OVERSIZE_RECORD_ERROR))
        .when(record.bin.contains(TRUNCATION_MARKER))
        .then(pl.lit(TRUNCATED_RECORD_ERROR))
        .otherwise(pl.lit(INVALID_TEXT_ERROR))
    )
