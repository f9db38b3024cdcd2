"""The completeness of a run's input: its sources' volumes, skipped rows, and users without a baseline."""

from dataclasses import dataclass
from datetime import date, timedelta

import polars as pl
from polars import col

from molehunt.core.detector_config import DEFAULT_CONFIG
from molehunt.events.source_health import (
    count_missed_workdays,
    drop_outlying_days,
    find_missing_periods,
    find_silent_sources,
)
from molehunt.ingest.ingest_summary import IngestSummary, format_item_list
from molehunt.ingest.state import IngestState
from molehunt.pipeline.coverage.visibility import find_blind_spots
from molehunt.storage.run_store import LastDetection, RunStore

ACTIVE_USER_WINDOW = timedelta(days=28)
MAX_LISTED_PERIODS = 5
MAX_MISSED_WORKDAYS = 1  # a public holiday, or an export that is a day late


@dataclass(frozen=True)
class RunHealth:
    """`volumes` has each source's `events` on each UTC `day` up to `last_day`, without outlying dates.

    `skipped_rows` has the number of `rows` and the first `line` for each `file` and `cause`. `new_users` has the number
    of active `days`, `since` the first, of each recently active `user` who has no baseline yet. `blind_spots` has
    the exports or fields that would reveal each threat that the logs cannot show. `warnings` hold for `today`, in UTC.
    """

    volumes: dict[str, pl.DataFrame]
    last_day: date | None
    warnings: list[str]
    skipped_rows: pl.DataFrame
    active_user_count: int
    new_users: pl.DataFrame
    blind_spots: dict[str, str]
    last_detection: LastDetection | None
    today: date


def compute_run_health(run: RunStore, state: IngestState, today: date) -> RunHealth:
    all_volumes = state.compute_source_volumes()
    volumes = drop_outlying_days(all_volumes).sort("source", "day")
    first_day, last_day = volumes.select(first=col("day").min(), last=col("day").max()).row(0)
    skipped_rows = state.bad_rows.group_by("file", "cause").agg(col("line").min(), rows=pl.len())
    user_days = run.load_user_days(["user", "day"])
    if last_day:  # a local day may differ from the UTC day by one
        user_days = user_days.filter(col("day").is_between(first_day - timedelta(days=1), last_day + timedelta(days=1)))
    users = user_days.group_by("user").agg(days=pl.len(), since=col("day").min(), last=col("day").max())
    active_users = users.filter(col("last") > col("last").max() - ACTIVE_USER_WINDOW).drop("last")
    new_users = active_users.filter(col("days") < DEFAULT_CONFIG.baseline.min_lagged_history_days)
    volumes_by_source = volumes.partition_by("source", as_dict=True, include_key=False)
    warnings = _build_volume_warnings(all_volumes)
    # Silent sources are found by comparison with the others, so only the clock shows that all have stopped.
    if not run.is_demo and count_missed_workdays(all_volumes, today) > MAX_MISSED_WORKDAYS:
        warnings.insert(
            0,
            f"All sources have stopped: the last event was on {last_day}, {(today - last_day).days:,} days ago. "
            "Check the exports and the job that runs molehunt detect.",
        )
    return RunHealth(
        volumes={source: table for (source,), table in volumes_by_source.items()},
        last_day=last_day,
        warnings=warnings,
        skipped_rows=skipped_rows.sort("rows", "file", "line", descending=[True, False, False]),
        active_user_count=active_users.height,
        new_users=new_users.sort("days", "since", "user"),
        blind_spots=find_blind_spots(state),
        last_detection=run.load_last_detection(),
        today=today,
    )


def build_source_notes(volumes: pl.DataFrame, summary: IngestSummary) -> list[str]:
    """Return the warnings about `volumes`, and a note if the ingestion of `summary` added no event."""
    notes = _build_volume_warnings(volumes)
    if volumes.height and summary.files and not any(file.rows and not file.earlier for file in summary.files):
        notes.append(f"No new events. The last was on {drop_outlying_days(volumes)['day'].max()!s}.")
    return notes


def _build_volume_warnings(volumes: pl.DataFrame) -> list[str]:
    warnings = [
        f"{source} has fallen silent: its last event was on {day}." for source, day in find_silent_sources(volumes)
    ]
    periods = find_missing_periods(volumes)
    warnings += [
        f"Events are missing from {period.first_day} to {period.last_day} in {format_item_list(period.sources)}."
        for period in periods[-MAX_LISTED_PERIODS:]
    ]
    if len(periods) > MAX_LISTED_PERIODS:
        warnings.append(f"Earlier periods with missing events: {len(periods) - MAX_LISTED_PERIODS:,}.")
    outliers = volumes.join(drop_outlying_days(volumes), on="day", how="anti")
    if outliers.height:
        days = format_item_list([str(day) for day in outliers["day"].unique().sort()])
        sources = format_item_list(outliers["source"].unique().sort().to_list())
        warnings.append(
            f"Events dated far from all others: {outliers['events'].sum():,}, on {days}, in {sources}. "
            "Check the clock of their source."
        )
    return warnings
