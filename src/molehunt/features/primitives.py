"""The primitives of deep feature synthesis. Names and meanings are those of featuretools' defaults."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl
from polars import Expr, col

from molehunt.core.event_schema import EventKind

TABLES: dict[EventKind, str] = {
    "logon": "logons",
    "device": "devices",
    "web": "https",
    "email": "emails",
    "file": "files",
    "cloud": "clouds",
}

# The columns of an event that count as categories and as numbers, by their names in a profile.
CATEGORIES = {
    "activity": "action",
    "pc": "machine",
    "from": "sender",
    "bcc": "bcc",
    "outcome": "outcome",
    "address": "address",
    "country": "country",
    "application": "application",
}
TARGETS: dict[EventKind, str] = {"web": "url", "file": "filename", "cloud": "target"}
NUMBERS = {"attachments": "attachments", "size": "size"}

# Transforms, with the column that each is applied to. The parts of a date are categories, and Monday is 0.
CALENDAR: dict[str, Expr] = {
    "DAY": col("local").dt.day(),
    "HOUR": col("local").dt.hour(),
    "MONTH": col("local").dt.month(),
    "WEEKDAY": col("local").dt.weekday() - 1,
    "YEAR": col("local").dt.year(),
}
LENGTHS = {"NUM_CHARACTERS": "text_characters", "NUM_WORDS": "text_words"}

THRESHOLD = 10
LOWER, UPPER = 0, 1


class Primitive(NamedTuple):
    """`default` is the value for a user with no such event."""

    apply: Callable[[Expr], Expr]
    default: int | None = None


def _compute_longest_run(condition: Expr) -> Expr:
    count = condition.cum_sum()
    return (count - (count * ~condition).cum_max()).max()


def _diff_nonzero(directions: Expr) -> Expr:
    return directions.filter(directions != 0).diff()


def _is_outside_std(x: Expr) -> Expr:
    return (x - x.mean()).abs() > x.std(ddof=0)


# Aggregates of a user's non-null numbers, sorted by time.
NUMERIC_PRIMITIVES = {
    "AUTO_CORRELATION": Primitive(lambda x: pl.corr(x, x.shift()), 0),
    "COUNT_ABOVE_MEAN": Primitive(lambda x: (x > x.mean()).sum()),
    "COUNT_BELOW_MEAN": Primitive(lambda x: (x < x.mean()).sum()),
    "COUNT_GREATER_THAN": Primitive(lambda x: (x > THRESHOLD).sum(), 0),
    "COUNT_LESS_THAN": Primitive(lambda x: (x < THRESHOLD).sum(), 0),
    "COUNT_INSIDE_NTH_STD": Primitive(lambda x: (~_is_outside_std(x)).sum(), 0),
    "COUNT_OUTSIDE_NTH_STD": Primitive(lambda x: _is_outside_std(x).sum(), 0),
    "COUNT_INSIDE_RANGE": Primitive(lambda x: x.is_between(LOWER, UPPER).sum(), 0),
    "COUNT_OUTSIDE_RANGE": Primitive(lambda x: (~x.is_between(LOWER, UPPER)).sum(), 0),
    "FIRST": Primitive(Expr.first),
    "LAST": Primitive(Expr.last),
    "KURTOSIS": Primitive(Expr.kurtosis, 0),
    "MAX": Primitive(Expr.max),
    "MAX_CONSECUTIVE_NEGATIVES": Primitive(lambda x: _compute_longest_run(x < 0), 0),
    "MAX_CONSECUTIVE_POSITIVES": Primitive(lambda x: _compute_longest_run(x > 0), 0),
    "MAX_CONSECUTIVE_ZEROS": Primitive(lambda x: _compute_longest_run(x == 0), 0),
    "MEAN": Primitive(Expr.mean),
    "MEDIAN": Primitive(Expr.median),
    "MIN": Primitive(Expr.min),
    "MIN_COUNT": Primitive(lambda x: (x == x.min()).sum()),
    "NUM_CONSECUTIVE_GREATER_MEAN": Primitive(lambda x: _compute_longest_run(x > x.mean()), 0),
    "NUM_CONSECUTIVE_LESS_MEAN": Primitive(lambda x: _compute_longest_run(x < x.mean()), 0),
    "NUM_PEAKS": Primitive(lambda x: (_diff_nonzero(x.diff().sign()) < 0).sum(), 0),
    "NUM_ZERO_CROSSINGS": Primitive(lambda x: (_diff_nonzero(x.sign()) != 0).sum()),
    "SKEW": Primitive(lambda x: pl.when(x.len() > 2).then(x.skew(bias=False).fill_nan(0))),
    "STD": Primitive(Expr.std),
    "SUM": Primitive(Expr.sum, 0),
    "VARIANCE": Primitive(Expr.var),
}

# Aggregates of the `count` of each `value` of a category, null included, sorted by descending count and then by value.
COUNT = col("count")
IS_NOT_NULL = col("value").is_not_null()
CATEGORICAL_PRIMITIVES = {
    "AVERAGE_COUNT_PER_UNIQUE({})": Primitive(lambda _: COUNT.filter(IS_NOT_NULL).mean(), 0),
    "ENTROPY({})": Primitive(lambda _: COUNT.cast(pl.Float64).entropy().abs()),
    "NUM_UNIQUE({})": Primitive(Expr.count),
    "PERCENT_UNIQUE({})": Primitive(lambda value: value.count() / COUNT.sum(), 0),
}
# These return a value, so they apply only to the parts of a date: a profile holds no name of a machine, file or site.
CALENDAR_PRIMITIVES = {
    "MODE({})": Primitive(Expr.first),
    "N_MOST_COMMON({})[0]": Primitive(Expr.first),
    "N_MOST_COMMON({})[1]": Primitive(lambda value: value.slice(1, 1).first()),
    "N_MOST_COMMON({})[2]": Primitive(lambda value: value.slice(2, 1).first()),
}
ENDPOINT_PRIMITIVES = {"FIRST": Primitive(Expr.first), "LAST": Primitive(Expr.last)}
