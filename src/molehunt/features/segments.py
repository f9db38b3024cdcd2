"""Isolated early records, such as one from a device whose clock had reset to 1970.

Such a record would end the warm-up period of its user and become the first baseline of all others.
"""

from datetime import date, timedelta

from polars import col

from molehunt.core.detector_config import FeatureConfig
from molehunt.events.view import EventView


def find_segment_starts(view: EventView, config: FeatureConfig) -> list[date]:
    """Return the days on which all history restarts: the first is `date.min`, and the last starts the main period.

    History restarts after a gap if the events of the next few days far outnumber all earlier ones.
    """
    days = view.store.count_daily_events().group_by("day").agg(col("events").cast(int).sum()).sort("day")
    earlier_count = col("events").cum_sum() - col("events")
    following_count = col("events").sum().rolling("day", period=config.isolation_window, offset="0d", closed="left")
    restarts = days.filter(
        col("day").diff() > config.min_isolation_interval, following_count >= config.min_isolation_ratio * earlier_count
    )
    # These days are in UTC, and the same event can fall on the previous local day.
    return [date.min, *(day - timedelta(days=1) for day in restarts["day"])]
