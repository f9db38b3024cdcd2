"""Attributes events that name only a machine or an address to the user who was logged on there."""

from datetime import timedelta

import polars as pl
from polars import col

from molehunt.core.event_schema import FAILED
from molehunt.formats.dates import TIME

# `location` is a machine or an address, as `by` says. From `since` until its next row, `occupant` alone was logged on
# there; it is null for no user and for several. Runs store these column names.
OCCUPANCY_SCHEMA = pl.Schema({"by": pl.String(), "location": pl.String(), "since": TIME, "occupant": pl.String()})

# How long a session lasts if no logoff is seen. Addresses are reassigned sooner than machines.
SESSION_TIMEOUTS = {"machine": timedelta(days=7), "address": timedelta(hours=12)}
MIN_PREEMPTION_AGE = timedelta(hours=16)  # after this, another user's logon shows that a logoff was missed
LOOPBACK_ADDRESS = r"^(127\.|0\.0\.0\.0$|::1?$)"


def build_occupancy(logons: pl.LazyFrame) -> pl.DataFrame:
    """Return an OCCUPANCY_SCHEMA table from logon and logoff events whose `user` is already resolved."""
    records = logons.filter(col("user").is_not_null(), ~FAILED).select(
        "user", "time", "action", "machine", "address", is_interactive=col("background").ne_missing(True)
    )
    # Within one second, "logoff" sorts before "logon", so the old session ends before the next one starts.
    records = records.filter(col("is_interactive") | (col("action") == "logon")).unique().sort("time", "action", "user")
    next_logoff = pl.when(col("action") == "logoff").then("time").backward_fill().over("user", "machine")
    sessions = records.with_columns(logoff=pl.when("is_interactive").then(next_logoff)).filter(action="logon").collect()
    # A network logon shows the address that a user works from, but not that they sit at the destination machine.
    sessions_by_column = {
        "machine": sessions.filter("is_interactive").drop_nulls("machine"),
        "address": sessions.filter(~col("address").str.contains(LOOPBACK_ADDRESS)),
    }
    tables = [
        _find_sole_occupants(_merge_sessions(table.select("user", "time", "logoff", location=column), column), column)
        for column, table in sessions_by_column.items()
    ]
    return pl.concat(tables).sort("since", "by", "location")


def attribute_events(events: pl.LazyFrame, occupancy: pl.DataFrame) -> pl.LazyFrame:
    """Set `user` and `attributed` for `events`, which have no account. The machine takes precedence."""
    events = events.sort("time", maintain_order=True)
    for column in SESSION_TIMEOUTS:
        occupants = occupancy.lazy().filter(by=column)
        occupants = occupants.select(col("location").alias(column), col("occupant").alias(f"{column}_user"), "since")
        events = events.join_asof(occupants, left_on="time", right_on="since", by=column, check_sortedness=False)
        events = events.drop("since")
    users = {column: col(f"{column}_user") for column in SESSION_TIMEOUTS}
    return events.with_columns(
        user=pl.coalesce(users.values()),
        attributed=pl.coalesce(pl.when(user.is_not_null()).then(pl.lit(column)) for column, user in users.items()),
    ).drop(f"{column}_user" for column in SESSION_TIMEOUTS)


def _merge_sessions(sessions: pl.DataFrame, column: str) -> pl.DataFrame:
    """Merge each user's overlapping `sessions`, sorted by time, into intervals from `time` to `end`."""
    start = col("time")
    other_logon = pl.when(col("user") != col("user").shift()).then(start).shift(-1).backward_fill().over("location")
    preemption = pl.when(other_logon.is_not_null()).then(pl.max_horizontal(other_logon, start + MIN_PREEMPTION_AGE))
    sessions = sessions.with_columns(end=pl.min_horizontal("logoff", start + SESSION_TIMEOUTS[column], preemption))
    interval_index = (start > col("end").cum_max().shift()).fill_null(True).cum_sum().over("location", "user")
    return sessions.group_by("location", "user", interval_index=interval_index).agg(start.min(), col("end").max())


def _find_sole_occupants(intervals: pl.DataFrame, column: str) -> pl.DataFrame:
    """Sweep over the interval boundaries, keeping the count of open intervals and the sum of their user indices."""
    users = intervals["user"].unique().sort()
    intervals = intervals.with_columns(user_index=col("user").rank("dense").cast(pl.Int64) - 1)
    boundaries = pl.concat(
        intervals.select("location", since=time, user_count=pl.lit(step, pl.Int64), user_index=step * col("user_index"))
        for time, step in (("time", 1), ("end", -1))
    )
    boundaries = boundaries.group_by("location", "since").sum().sort("since")
    boundaries = boundaries.with_columns(col("user_count", "user_index").cum_sum().over("location"))
    # With one open interval, the sum of the indices is the index of its user.
    boundaries = boundaries.with_columns(occupant=pl.lit(users).gather(pl.when(user_count=1).then("user_index")))
    changes = boundaries.filter(col("occupant").ne_missing(col("occupant").shift()).over("location"))
    return changes.select(pl.lit(column).alias("by"), "location", "since", "occupant").cast(OCCUPANCY_SCHEMA)
