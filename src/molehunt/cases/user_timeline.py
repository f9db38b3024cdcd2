"""One user's events across all logs: reading, filtering, and formatting for display."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial

import polars as pl
from polars import col

from molehunt.core.event_schema import ADDRESS_SEPARATOR, EVENT_KINDS, EventKind
from molehunt.events.application_fetches import FETCH_KEYS, IS_FETCH
from molehunt.events.view import EventView
from molehunt.privacy.pseudonyms import NameFormatter

type ColumnFormatters = Mapping[str, Callable[[str], str]]

ANY_CHANNEL = "any"
MAX_TEXT_LENGTH = 1000
MAX_MASKED_LENGTH = 2 * MAX_TEXT_LENGTH  # bounds the cost of masking a very long value
RESOURCE_COLUMNS = ("target", "site", "application", "sensitivity_label")
RECIPIENT_COLUMNS = ("sender", "to", "cc", "bcc")
_DETAIL_COLUMNS = ("outcome", "background", "removable", "attachments", "size", "machine", "address", "country")
_STORED_COLUMNS = ("kind", "action", *RESOURCE_COLUMNS, *RECIPIENT_COLUMNS, *_DETAIL_COLUMNS, "attributed")
TIMELINE_COLUMNS = ("time", "local", "zone", "channel", *_STORED_COLUMNS, "source", "line")
# Text that masking writes, and that the stored value therefore lacks.
MASK_FRAGMENT = re.compile(r"person-|address-|ip-|[\[\]…]")


@dataclass(frozen=True)
class Period:
    """The local days from `first_day` to `last_day`, inclusive."""

    first_day: date
    last_day: date

    def __str__(self) -> str:
        return f"{self.first_day} to {self.last_day}"

    @property
    def day_filter(self) -> pl.Expr:
        return col("day").is_between(self.first_day, self.last_day)


@dataclass(frozen=True)
class TimelineFilter:
    """An empty field matches every event. `channel` is a transfer channel's name or ANY_CHANNEL."""

    kind: str = ""
    channel: str = ""
    text: str = ""

    def filter_events(self, events: pl.DataFrame, formatters: ColumnFormatters) -> pl.DataFrame:
        """`text` matches only what `formatters` display. Otherwise it could test guesses at a masked name."""
        if self.kind:
            events = events.filter(kind=self.kind)
        if self.channel:
            is_any = self.channel == ANY_CHANNEL
            events = events.filter(col("channel").is_not_null() if is_any else col("channel") == self.channel)
        text = self.text.strip().lower()
        if not text:
            return events
        conditions = [col("action").str.contains(text, literal=True)]
        for column in formatters.keys() - {"source"}:
            values = events[column].drop_nulls().unique()
            if column in RESOURCE_COLUMNS and not MASK_FRAGMENT.search(text):
                values = values.filter(values.str.to_lowercase().str.contains(text, literal=True))
            if matches := [value for value in values if text in formatters[column](value).lower()]:
                conditions.append(col(column).is_in(matches))
        return events.filter(pl.any_horizontal(conditions))


def scan_timeline_events(view: EventView, kind: EventKind, weeks: Sequence[date]) -> pl.LazyFrame:
    """Scan all events, even suppressed ones. `background` is never null, and also marks an application's fetches."""
    events = view.scan_kind(kind, weeks).with_columns(col("background").fill_null(False))
    if kind != "cloud" or view.application_fetches.is_empty():
        return events
    events = events.join(view.application_fetches.lazy(), on=FETCH_KEYS, how="left")
    return events.with_columns(col("background") | (IS_FETCH & col("file_count").is_not_null())).drop("file_count")


def select_weeks(view: EventView, period: Period) -> list[date]:
    """Return the stored UTC weeks that may hold events of `period`. A local day is within one day of the UTC day."""
    return [
        week
        for week in view.weeks
        if week + timedelta(weeks=1) >= period.first_day and week - timedelta(days=1) <= period.last_day
    ]


def load_user_events(view: EventView, user: str, period: Period) -> pl.DataFrame:
    """Return the events of `user` in `period`, in time order, with their row number as `index`."""
    weeks = select_weeks(view, period)
    columns = ("user", "day", *(name for name in TIMELINE_COLUMNS if name != "channel"))
    scans = (scan_timeline_events(view, kind, weeks).filter(user=user).select(columns) for kind in EVENT_KINDS)
    events = pl.concat(scans).collect().rechunk()
    return events.filter(period.day_filter).sort("time", "source", "line").with_row_index()


def create_column_formatters(formatter: NameFormatter, source_names: Mapping[str, str]) -> ColumnFormatters:
    """Return a function for each event column that can identify someone. `source_names` shortens log file paths."""
    return {
        **dict.fromkeys(RESOURCE_COLUMNS, partial(_format_resource, formatter)),
        **dict.fromkeys(RECIPIENT_COLUMNS, lambda text: ADDRESS_SEPARATOR.join(formatter.format_addresses(text))),
        "machine": formatter.format_machine,
        "address": formatter.format_ip_address,
        "country": str,
        "source": lambda path: formatter.format_resource(source_names.get(path, path)),
    }


def format_events(events: pl.DataFrame, formatters: ColumnFormatters) -> pl.DataFrame:
    """Return the TIMELINE_COLUMNS of `events` as they are displayed. Each distinct value is formatted once."""
    replacements = {
        column: {value: format_value(value) for value in events[column].drop_nulls().unique()}
        for column, format_value in formatters.items()
    }
    formatted = (col(column).replace(mapping) for column, mapping in replacements.items() if mapping)
    return events.with_columns(formatted).select(TIMELINE_COLUMNS)


def _format_resource(formatter: NameFormatter, resource: str) -> str:
    text = formatter.format_resource(resource[:MAX_MASKED_LENGTH])
    is_truncated = len(text) > MAX_TEXT_LENGTH or len(resource) > MAX_MASKED_LENGTH
    return f"{text[:MAX_TEXT_LENGTH]}…" if is_truncated else text
