"""Assigns each row to a partition by a hash of its own cells, so that no other row can move it."""

import hashlib
import json
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from molehunt.core.arrays import Ints
from molehunt.core.errors import MolehuntError
from molehunt.formats.frames import format_as_text

DEFAULT_PARTITION_COUNT = 25
MAX_PARTITION_COUNT = 1000
MIN_MEAN_PARTITION_ROWS = 10


def hash_cells(cells: pl.DataFrame, columns: Sequence[str], seed: int) -> NDArray[np.uint64]:
    """Hash each row of unparsed `cells`. Column order, and a number's spelling and dtype, have no effect."""
    texts = []
    for name in sorted(columns):
        column = cells.get_column(name).alias("cell")
        text = format_as_text(pl.col("cell"), column.dtype).str.strip_chars()
        number = text.cast(pl.Float64, strict=False).cast(pl.String)
        texts.append(column.to_frame().select(pl.coalesce(number, text, pl.lit("")).replace("NaN", "")).to_series())
    return hash_rows((json.dumps(row).encode() for row in zip(*map(pl.Series.to_list, texts), strict=True)), seed)


def hash_rows(rows: Iterable[bytes], seed: int) -> NDArray[np.uint64]:
    prefix = f"{seed}:".encode()
    return np.frombuffer(b"".join(hashlib.blake2b(prefix + row, digest_size=8).digest() for row in rows), "<u8")


def split_by_hash(hashes: NDArray[np.uint64], partition_count: int) -> list[Ints]:
    """Return the row indices of each partition, in ascending order."""
    partitions = hashes % np.uint64(partition_count)
    return [np.flatnonzero(partitions == partition) for partition in range(partition_count)]


def check_partition_count(partition_count: int, row_count: int) -> None:
    if not 3 <= partition_count <= MAX_PARTITION_COUNT:
        raise MolehuntError(f"partitions must be from 3 to {MAX_PARTITION_COUNT:,}, not {partition_count}.")
    if row_count < MIN_MEAN_PARTITION_ROWS * partition_count:
        raise MolehuntError(
            f"{row_count:,} rows are too few for {partition_count} partitions. "
            f"Give --partitions {row_count // MIN_MEAN_PARTITION_ROWS} or fewer."
        )
