"""Detects missing and damaged files in a run directory."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from molehunt.core.errors import MolehuntError
from molehunt.events.store import EventStore

PARQUET_MAGIC = b"PAR1"
POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
REBUILD_REMEDY = "Run molehunt detect on the run's exports to rebuild it."
RESTORE_REMEDY = "It cannot be rebuilt. Restore it from a backup, or start a new run."


class DamagedRunError(MolehuntError):
    """A file of a run is missing or unreadable."""


def create_damage_error(path: Path, content: str, remedy: str = REBUILD_REMEDY) -> DamagedRunError:
    return DamagedRunError(f"is missing or damaged. It held {content}. {remedy}", path)


@contextmanager
def report_damage(path: Path, content: str, remedy: str = REBUILD_REMEDY) -> Iterator[None]:
    """Raise DamagedRunError if the block cannot read or validate `path`. A file that is only inaccessible is intact."""
    try:
        yield
    except PermissionError:
        raise
    except (OSError, ValueError, *POLARS_ERRORS) as error:
        raise create_damage_error(path, content, remedy) from error


def find_damaged_parts(store: EventStore, *, decode: bool = False) -> pl.DataFrame:
    """Return the index rows of the parts that are missing or truncated or, with `decode`, that cannot be decoded."""
    is_intact = _can_decode if decode else _has_footer
    flags = [not is_intact(store.directory / path) for path in store.part_index["path"]]
    return store.part_index.filter(pl.Series(flags, dtype=pl.Boolean))


def describe_parts(index_rows: pl.DataFrame) -> str:
    """Describe the events of some parts, as in "120 logon events from 2024-01-15 to 2024-01-19"."""
    days = index_rows["days"].explode().struct.unnest()
    kinds = ", ".join(index_rows["kind"].unique().sort())
    return f"{days['events'].cast(pl.Int64).sum():,} {kinds} events from {days['day'].min()!s} to {days['day'].max()!s}"


def check_parts(store: EventStore, *, decode: bool = False) -> None:
    """Raise DamagedRunError for the first damaged part."""
    damaged_rows = find_damaged_parts(store, decode=decode)
    if damaged_rows.height:
        others = f" ({damaged_rows.height - 1:,} other event files are damaged too)" if damaged_rows.height > 1 else ""
        remedy = f"Delete it. {REBUILD_REMEDY}" if decode else REBUILD_REMEDY
        path = store.directory / damaged_rows["path"][0]
        raise create_damage_error(path, describe_parts(damaged_rows.head(1)) + others, remedy)


def _has_footer(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - len(PARQUET_MAGIC)))
            return size > 2 * len(PARQUET_MAGIC) and file.read() == PARQUET_MAGIC
    except FileNotFoundError:
        return False


def _can_decode(path: Path) -> bool:
    try:
        pl.read_parquet(path, glob=False)
    except (OSError, *POLARS_ERRORS):
        return False
    return True
