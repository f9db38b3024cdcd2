"""The geometry of the alert and source charts. Templates draw it as inline SVG, so that pages need no script."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date, timedelta

import polars as pl

from molehunt.cases.alerts import Alert
from molehunt.cases.reasons import Reason
from molehunt.detectors.contract import SignalDefinition
from molehunt.features.enrichment.work_patterns import HOURS_PER_DAY
from molehunt.rules.rule import SIGNAL_PREFIX

HISTORY_DAYS = 91
SLOTS_PER_HOUR = 12
MIN_BAR_HEIGHT = 0.025  # distinguishes an active day whose value is 0 from a day with no activity


@dataclass(frozen=True)
class BarChart:
    """One bar a day, as SVG paths by CSS class, in a view box that is `width` wide and 1 high.

    `nonzero_bars` has the day and value of each bar above 0. With fewer than two, a template shows a sentence instead,
    which covers the days from `first_recorded_day`: that of the first bar of any height.
    """

    first_day: date
    last_day: date
    max_value: int
    mean_y: float | None
    paths: dict[str, str]
    nonzero_bars: list[tuple[date, int]]
    first_recorded_day: date
    width: int = HISTORY_DAYS


@dataclass(frozen=True)
class TimelineChart:
    """One tick an event, as SVG paths by event kind and CSS class, in a view box that is 24 wide and 1 high."""

    usual_hours: list[int]
    paths_by_kind: dict[str, dict[str, str]]


def format_signal_title(signal_id: str, definitions: Mapping[str, SignalDefinition]) -> str:
    """A signal with no title, such as that of a rule which has since been removed, is titled by the words of its id."""
    definition = definitions.get(signal_id)
    if definition and definition.title:
        return definition.title
    return re.sub(r"[_-]+", " ", signal_id.removeprefix(SIGNAL_PREFIX)).capitalize()


def build_history_chart(reason: Reason, last_day: date) -> BarChart:
    return _build_bar_chart(reason.history.iter_rows(), last_day, reason.day, reason.usual)


def build_volume_chart(volumes: pl.DataFrame, last_day: date) -> BarChart:
    """`volumes` has the columns `day` and `events`."""
    rows = ((day, event_count, False) for day, event_count in volumes["day", "events"].rows())
    return _build_bar_chart(rows, last_day, None, None)


def build_timeline_chart(alert: Alert) -> TimelineChart:
    events = alert.events.filter(day=alert.event_date)
    kinds = events["kind"].to_list()
    minutes = events["local"].to_numpy().astype("datetime64[m]").astype(int)
    slots = minutes * SLOTS_PER_HOUR // 60 % (HOURS_PER_DAY * SLOTS_PER_HOUR)
    ticks = zip(kinds, slots.tolist(), events["reasons"].list.len() > 0, strict=True)
    paths = {kind: {"plain": "", "highlight": ""} for kind in sorted(set(kinds))}
    for kind, slot, supports_reason in dict.fromkeys(ticks):
        paths[kind]["highlight" if supports_reason else "plain"] += f"M{(slot + 0.5) / SLOTS_PER_HOUR:.2f} .15v.7"
    return TimelineChart([hour for hour in range(HOURS_PER_DAY) if (alert.usual_hours or 0) >> hour & 1], paths)


def _build_bar_chart(
    rows: Iterable[tuple[date, int, bool]], last_day: date, highlighted_day: date | None, mean: float | None
) -> BarChart:
    """Each of `rows` is (day, value, is_unusual)."""
    first_day = last_day - timedelta(days=HISTORY_DAYS - 1)
    visible_rows = [(day, value, is_unusual) for day, value, is_unusual in rows if day >= first_day]
    max_value = max([1, *(value for _, value, _ in visible_rows)])
    paths = dict.fromkeys(("plain", "unusual", "highlight"), "")
    for day, value, is_unusual in visible_rows:
        css_class = "highlight" if day == highlighted_day else "unusual" if is_unusual else "plain"
        paths[css_class] += f"M{(day - first_day).days + 0.5} 1v-{max(value / max_value, MIN_BAR_HEIGHT):.3f}"
    mean_y = 1 - mean / max_value if mean and mean <= max_value else None
    nonzero_bars = [(day, value) for day, value, _ in visible_rows if value]
    first_recorded_day = min((day for day, _, _ in visible_rows), default=first_day)
    return BarChart(first_day, last_day, max_value, mean_y, paths, nonzero_bars, first_recorded_day)
