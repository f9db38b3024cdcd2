"""Downloads that one application makes in many users' names, as a backup service or Office's indexer does."""

import polars as pl
from polars import col

FETCH_KEYS = ["user", "day", "client_application"]
FETCH_SCHEMA = pl.Schema({"user": pl.String, "day": pl.Date, "client_application": pl.String, "file_count": pl.UInt32})
IS_FETCH = col("action").is_in(["download", "open"]) & col("client_application").is_not_null()
MIN_FILE_COUNT = 20
MIN_USER_COUNT = 5
# Browsers and desktop applications also serve many users, but most of those fetch few files.
MIN_BULK_USER_FRACTION = 0.5
# A user who fetches far more than the application's other users cannot hide among them.
MAX_MEDIAN_RATIO = 10


def list_fetched_files(events: pl.LazyFrame) -> pl.LazyFrame:
    """Return FETCH_KEYS and `target_hash` of each fetch. A hash takes less memory than a URL."""
    return events.filter(IS_FETCH).select(*FETCH_KEYS, target_hash=col("target").hash())


def find_application_fetches(fetched_files: pl.LazyFrame) -> pl.DataFrame:
    """Return FETCH_KEYS and `file_count` for each day on which a `client_application` bulk-fetched for many users.

    `fetched_files` is a result of `list_fetched_files`, with or without its duplicates.
    """
    counts = fetched_files.group_by(FETCH_KEYS).agg(file_count=col("target_hash").n_unique())
    file_count = col("file_count")
    is_bulk = file_count >= MIN_FILE_COUNT
    is_service = (is_bulk.sum() >= MIN_USER_COUNT) & (is_bulk.mean() >= MIN_BULK_USER_FRACTION)
    is_typical = file_count <= MAX_MEDIAN_RATIO * file_count.median()
    return counts.filter((is_service & is_typical).over("day", "client_application")).collect()


def remove_application_fetches(events: pl.LazyFrame, fetches: pl.DataFrame) -> pl.LazyFrame:
    """Return `events` without those that `fetches`, a result of `find_application_fetches`, stands for."""
    keys = fetches.lazy().select(*FETCH_KEYS, is_application_fetch=True)
    events = events.join(keys, on=FETCH_KEYS, how="left", maintain_order="left")
    return events.remove(IS_FETCH & col("is_application_fetch")).drop("is_application_fetch")
