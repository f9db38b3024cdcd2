"""HOGPNN's time-window features: when each user is active, inside and outside office hours."""

import polars as pl
from polars import Expr, col

from molehunt.core.event_schema import EVENT_KINDS
from molehunt.events.view import EventView
from molehunt.features.aggregation import require_activity
from molehunt.identity.user_directory import join_directory_column

OFFICE_HOURS = col("hour").is_between(8, 18, closed="left")
SIDES = {"inside": OFFICE_HOURS, "outside": ~OFFICE_HOURS}
PERIODS = {"week": "1w", "month": "1mo", "year": "1y"}
# Each counts the active units of its first part within the period of its second.
SPANS = ("hr_week", "hr_month", "hr_year", "day_week", "day_month", "week_month", "week_year", "month_year")


def build_window_table(view: EventView, *, to_date: bool = True) -> pl.DataFrame:
    """Return one row per user and day with an event. Totals cover each period up to that day if `to_date`."""
    hour = col("local").dt.hour().alias("hour")
    hours = pl.concat(view.scan_events(kind).group_by("user", "day", hour, "kind").len() for kind in EVENT_KINDS)
    counts = {f"hr_day_{side}": col("hour").filter(hour_filter).n_unique() for side, hour_filter in SIDES.items()}
    for kind in EVENT_KINDS:
        for side, hour_filter in SIDES.items():
            events = col("len").filter(hour_filter, kind=kind).sum()
            counts[f"{kind}_events_{side}"] = events if kind in view.kinds else pl.lit(None)
    days = require_activity(hours.group_by("user", "day").agg(**counts).sort("day", "user").collect(), view)
    days = days.with_columns(
        **{f"{span}_{side}": _build_period_total(span, side, to_date) for span in SPANS for side in SIDES}
    )
    days = join_directory_column(
        days.with_columns(pl.exclude("user", "day").cast(pl.Int64)), view.user_directory, "role"
    )
    return days.select("user", "day", "role", pl.exclude("user", "day", "role"))


def _build_period_total(span: str, side: str, to_date: bool) -> Expr:
    unit, period = span.split("_")
    partition = [col("user"), col("day").dt.truncate(PERIODS[period]).alias("period")]
    hours = col(f"hr_day_{side}")
    amount = hours if unit == "hr" else hours > 0
    if unit in PERIODS:  # a week or a month counts on its first active day in the period
        amount &= (amount.cum_sum() == 1).over(*partition, col("day").dt.truncate(PERIODS[unit]))
    return (amount.cum_sum() if to_date else amount.sum()).over(partition)
