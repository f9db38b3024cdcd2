"""Evaluates Sigma correlations over sliding windows, in time linear in the number of matches."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import timedelta

import polars as pl
from polars import col

from molehunt.rules.rule import Correlation

MICROSECONDS_PER_SECOND = 1_000_000


def select_correlated_matches(matches: pl.DataFrame, correlation: Correlation) -> pl.DataFrame:
    """Return the `matches` that lie in a window which meets the condition, with that window's `value`.

    `matches` has `time`, `user`, `day`, `group`, `rule_index` and `operand`. A window ends at a match, and counts on
    that match's day, which is returned as `signal_day`. Other users' matches of earlier days get no signal.
    """
    if correlation.type in ("event_count", "value_count", "temporal"):
        matches = matches.filter(pl.len().over("group") >= correlation.min_value)
    matches = matches.sort("group", "time", "rule_index", "user", "operand")
    span = correlation.timespan_seconds * MICROSECONDS_PER_SECOND
    groups = matches.group_by("group", maintain_order=True).agg(col("time").to_physical(), "rule_index", "operand")
    values: list[float] = []
    for _, times, rule_indices, operands in groups.iter_rows():
        if correlation.type == "temporal_ordered":
            values += _iter_ordered_counts(times, rule_indices, span, len(correlation.rule_names))
        else:
            operands = rule_indices if correlation.type == "temporal" else operands
            values += _iter_window_values(times, operands, span, correlation.type)
    windows = matches.select("group", end="time", signal_day="day", last_user="user")
    windows = windows.with_columns(value=pl.Series(values, dtype=pl.Float64))
    windows = windows.filter(col("value").is_between(correlation.min_value, correlation.max_value))
    windows = windows.sort("end", "value", descending=[False, True], maintain_order=True)
    joined = matches.sort("time", maintain_order=True).join_asof(
        windows.unique(["group", "end"], keep="first", maintain_order=True),
        left_on="time",
        right_on="end",
        by="group",
        strategy="forward",
        tolerance=timedelta(seconds=correlation.timespan_seconds),
        check_sortedness=False,
    )
    return joined.filter((col("day") == col("signal_day")) | (col("user") == col("last_user")))


def _iter_window_values(times: Sequence[int], operands: Sequence[object], span: int, kind: str) -> Iterator[float]:
    """Yield, for each match, the aggregate of the window of length `span` that ends with it."""
    is_numeric = kind in ("value_sum", "value_avg")
    numbers = [_parse_number(operand) if is_numeric else 0.0 for operand in operands]
    counts = Counter[object]()
    total = 0.0
    start = 0
    for end, time in enumerate(times):
        counts[operands[end]] += 1
        total += numbers[end]
        while times[start] < time - span:
            counts[operands[start]] -= 1
            if not counts[operands[start]]:
                del counts[operands[start]]
            total -= numbers[start]
            start += 1
        size = end - start + 1
        if is_numeric:
            yield total if kind == "value_sum" else total / size
        else:
            yield size if kind == "event_count" else len(counts)


def _iter_ordered_counts(times: Sequence[int], rule_indices: Sequence[int], span: int, count: int) -> Iterator[float]:
    """Yield, for each match, how many of the `count` rules have matched in order within `span`, ending with it."""
    latest_starts = [-math.inf] * count
    for time, rule_index in zip(times, rule_indices, strict=True):
        latest_starts[rule_index] = latest_starts[rule_index - 1] if rule_index else time
        yield rule_index + 1 if latest_starts[rule_index] >= time - span else 0


def _parse_number(text: object) -> float:
    try:
        number = float(str(text))
    except ValueError:
        return 0.0
    return number if math.isfinite(number) else 0.0
