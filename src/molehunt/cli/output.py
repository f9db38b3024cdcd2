"""All terminal output. Each string is one line: control characters in it, newlines included, are escaped."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, TextIO

from molehunt.core.control_characters import escape_control_characters

if TYPE_CHECKING:
    import polars as pl

MAX_CELL_LENGTH = 80


def print_lines(*lines: str) -> None:
    _write_lines(sys.stdout, lines)


def print_error(*lines: str) -> None:
    _write_lines(sys.stderr, lines)


def print_table(table: pl.DataFrame) -> None:
    import polars as pl

    escaped_text = pl.col(pl.String).map_elements(escape_control_characters, return_dtype=pl.String)
    with pl.Config(
        tbl_formatting="NOTHING",
        tbl_hide_column_data_types=True,
        tbl_hide_dataframe_shape=True,
        tbl_cell_numeric_alignment="RIGHT",
        fmt_str_lengths=MAX_CELL_LENGTH,
        tbl_rows=-1,
        tbl_cols=-1,
        tbl_width_chars=-1,
    ):
        print_lines(*str(table.with_columns(escaped_text).rename(escape_control_characters)).split("\n"))


def _write_lines(stream: TextIO, lines: Iterable[str]) -> None:
    encoding = stream.encoding or "utf-8"
    for line in lines:
        print(escape_control_characters(line).encode(encoding, "replace").decode(encoding), file=stream)
    stream.flush()
