"""Parsing of dates and times in the formats that programs and spreadsheets write."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import polars as pl

from molehunt.core.errors import MolehuntError
from molehunt.core.settings import DateOrder

TIME = pl.Datetime("us", "UTC")
MIN_TIMESTAMP = datetime(1970, 1, 2, tzinfo=UTC)
MAX_TIMESTAMP = datetime(2200, 1, 1, tzinfo=UTC)
CERT_FORMAT = "%m/%d/%Y %H:%M:%S"
UNAMBIGUOUS_FORMATS = (
    "%Y-%m-%dT%H:%M:%S",
    "%Y-%m-%dT%H:%M:%SZ",
    "%Y-%m-%d %H:%M:%S",
    "%Y %b %d %H:%M:%S",
    "%d/%b/%Y %H:%M:%S %z",
    *(f"%Y-%m-%d{separator}%H:%M:%S%.f{zone}" for separator in "T " for zone in ("Z", "", "%#z")),
)
MIN_ORDER_EVIDENCE_ROWS = 20  # so that one mistyped date does not decide the date order of a whole file

MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
NUMERIC_DATE = r"^(?:[A-Za-z]+,?\s+)?(?<date>(?<a>\d\d?)[-/.\s]+(?<b>\d\d?)[-/.\s]+\d+)"
# The groups a, b and c are the three date components in their written order.
TIMESTAMP_PATTERN = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?"
    r"(?<a>\d{1,4}|[a-z]{3,9})[-/.\s]\s*(?<b>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/.,\s]+(?<c>\d{1,4})"
    r"(?:[t,\s]+(?<hour>\d{1,2}):(?<minute>\d\d)(?::(?<second>\d\d)(?:[.,](?<fraction>\d{1,6})\d*)?)?"
    r"\s*(?<meridiem>am|pm)?\s*(?<utc>z|utc|gmt)?\s*(?:(?<sign>[+-])(?<zone_hour>\d\d):?(?<zone_minute>\d\d)?)?)?$"
)


@dataclass(frozen=True)
class DateFormat:
    """How a file's dates are parsed. `assumption` is a message for the user, set if no row proved `order`."""

    order: DateOrder
    assumption: str | None = None
    fast_format: str | None = None
    zone: str = "UTC"
    is_configured: bool = False  # whether `order` comes from the date_order setting
    is_proven: bool = False  # whether a row allows only this order

    def parse_timestamps(self, texts: pl.Series) -> pl.Series:
        """Return UTC timestamps, null where invalid. Naive times are in `zone`. Formats may be mixed."""
        if self.fast_format is None:
            return _parse_any_format(texts, self.order, self.zone)
        times = texts.to_frame().select(_parse_fixed_format(pl.first(), self.fast_format)).to_series()
        if self.zone != "UTC" and not self.fast_format.endswith(("Z", "z")):
            times = times.to_frame().select(convert_to_utc(pl.first(), self.zone)).to_series()
        if not times.is_between(MIN_TIMESTAMP, MAX_TIMESTAMP).all():
            times = times.to_frame().select(mask_implausible_times(pl.first())).to_series()
        if times.has_nulls():
            unparsed = times.is_null().arg_true()
            times = times.scatter(unparsed, _parse_any_format(texts.gather(unparsed), self.order, self.zone))
        return times

    def parse_dates(self, texts: pl.Series) -> pl.Series:
        """Return the dates as written, ignoring any time of day and UTC offset."""
        return _parse_any_format(texts, self.order, None).dt.date()

    def parse_datetimes(self, texts: pl.Series) -> pl.Series:
        """Return timestamps, midnight where there is no time of day. Any year is valid, as in dates of birth."""
        times = _parse_any_format(texts, self.order, self.zone, allow_any_year=True)
        return times.fill_null(_parse_any_format(texts, self.order, None, allow_any_year=True))


def infer_date_format(batches: Iterable[pl.DataFrame], file: str, default_order: DateOrder | None) -> DateFormat:
    """Infer the day and month order from batches of (line, text), consuming only as many as needed.

    `default_order` applies if no row proves an order.
    """
    batches = iter(batches)
    first_batch = next(batches, None)
    if first_batch is None:
        return DateFormat("month-first")
    date_format = _infer_order(itertools.chain([first_batch], batches), file, default_order)
    return replace(date_format, fast_format=find_fast_format(first_batch.to_series(1), date_format.order))


def find_fast_format(texts: pl.Series, order: DateOrder) -> str | None:
    """Return a strptime format that matches one of the first `texts`, or None."""
    numeric = CERT_FORMAT if order == "month-first" else "%d/%m/%Y %H:%M:%S"
    sample = texts.head(MIN_ORDER_EVIDENCE_ROWS)
    candidates = (numeric, *UNAMBIGUOUS_FORMATS, numeric.replace("%H", "%I") + " %p")
    return next(
        (candidate for candidate in candidates if sample.str.to_datetime(candidate, strict=False).count()), None
    )


def convert_to_utc(wall_clock: pl.Expr, zone: str) -> pl.Expr:
    """Convert local times in `zone`. Ambiguous and non-existent times use the offset before the transition."""
    hour = pl.duration(hours=1)
    converted, converted_hour_before = (
        time.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null").dt.convert_time_zone("UTC")
        for time in (wall_clock, wall_clock - hour)
    )
    return pl.coalesce(converted, converted_hour_before + hour)


def mask_implausible_times(time: pl.Expr) -> pl.Expr:
    return pl.when(time.is_between(MIN_TIMESTAMP, MAX_TIMESTAMP)).then(time)


def _infer_order(batches: Iterable[pl.DataFrame], file: str, default_order: DateOrder | None) -> DateFormat:
    """Take a majority vote among the rows in which a component over 12 can only be the day."""
    month_first_margin = 0
    samples = []
    first, second = (pl.col(name).cast(pl.Int64) for name in "ab")
    is_month_first = second.is_between(13, 31) & (first <= 12)
    is_day_first = first.is_between(13, 31) & (second <= 12)
    vote = is_month_first.cast(pl.Int64) - is_day_first.cast(pl.Int64)
    for batch in batches:
        line, text = (pl.col(name) for name in batch.columns)
        groups = batch.group_by(prefix=text.str.head(len("Wed, 31/12")))
        dates = groups.agg(row_count=pl.len(), line=line.min(), text=text.first().str.strip_chars())
        dates = dates.with_columns(pl.col("text").str.extract_groups(NUMERIC_DATE).struct.unnest()).drop_nulls("date")
        if dates.is_empty() and batch.to_series(1).count() >= MIN_ORDER_EVIDENCE_ROWS:
            break
        month_first_margin += dates.select((vote * pl.col("row_count")).sum()).item()
        samples.append(dates.select("date", "line", "text").drop_nulls())
        if abs(month_first_margin) >= MIN_ORDER_EVIDENCE_ROWS:
            break
    if month_first_margin:
        return DateFormat("day-first" if month_first_margin < 0 else "month-first", is_proven=True)
    if default_order or not samples:
        return DateFormat(default_order or "month-first", is_configured=any(len(dates) for dates in samples))
    dates = pl.concat(samples)
    month_first, day_first = (DateFormat(order).parse_dates(dates["date"]) for order in ("month-first", "day-first"))
    return _assume_order(dates.with_columns(month_first=month_first, day_first=day_first).drop_nulls(), file)


def _assume_order(dates: pl.DataFrame, file: str) -> DateFormat:
    """Accept the conventional order of CERT's or the dotted format, unless the other order gives a shorter range."""
    ambiguous = dates.filter(pl.col("month_first") != pl.col("day_first")).sort("line")
    if ambiguous.is_empty():
        return DateFormat("month-first")
    row = ambiguous.row(0, named=True)
    ranges = dates.select(pl.col(name).max() - pl.col(name).min() for name in ("month_first", "day_first"))
    month_first_range, day_first_range = ranges.row(0)
    is_cert_format = ambiguous["text"].str.contains(r"^\d\d/\d\d/\d{4} \d\d:\d\d:\d\d$").all()
    if is_cert_format and month_first_range <= day_first_range:
        return DateFormat("month-first", f"{row['date']} is taken as month first, as CERT writes it")
    if ambiguous["text"].str.contains(r"^\d\d?\.\d\d?\.").all() and day_first_range <= month_first_range:
        return DateFormat("day-first", f"{row['date']} is taken as day first")
    day_first = row["day_first"]
    month_first = row["month_first"]
    raise MolehuntError(
        f"{row['date']} may be {day_first.day} {day_first:%B} or {month_first:%B} {month_first.day}, and no row "
        'settles it. Set date_order to "day-first" or "month-first" in molehunt.toml.',
        file,
        row["line"],
    )


def _parse_fixed_format(text: pl.Expr, time_format: str) -> pl.Expr:
    """Parse fractional seconds separately, because Polars parses fixed-width formats five times as fast."""
    seconds_format, fraction_format, suffix = time_format.partition("%.f")
    if not fraction_format or suffix not in ("", "Z"):
        return text.str.to_datetime(time_format, time_unit="us", time_zone="UTC", strict=False, cache=False)
    width = len("2024-01-31 23:59:59")
    tail = pl.when(text.str.ends_with(suffix)).then(text.str.slice(width).str.strip_suffix(suffix))
    fraction = pl.when(tail == "").then(0.0).when(tail.str.starts_with(".")).then(tail.cast(pl.Float64, strict=False))
    microseconds = (fraction * 1e6 + 1e-4).cast(pl.Int64, strict=False).cast(pl.Duration("us"))
    return _parse_fixed_format(text.str.head(width), seconds_format) + microseconds


def _parse_any_format(
    texts: pl.Series, order: DateOrder, zone: str | None, *, allow_any_year: bool = False
) -> pl.Series:
    """Parse TIMESTAMP_PATTERN. If `zone` is None, the time of day is optional and a UTC offset is ignored."""
    hour = _parse_group("hour") if zone else _parse_group("hour").fill_null(0)
    meridiem = pl.col("meridiem")
    hour = pl.when(meridiem.is_null()).then(hour).when(hour <= 12).then(hour % 12 + 12 * (meridiem == "pm"))
    minute, second, fraction = (pl.col(name).fill_null("00") for name in ("minute", "second", "fraction"))
    iso_text = pl.format("{} {}:{}:{}.{}", _build_iso_date(order), hour, minute, second, fraction)
    time = iso_text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
    if zone:
        offset = 60 * _parse_group("zone_hour").fill_null(0) + _parse_group("zone_minute").fill_null(0)
        time -= pl.duration(minutes=pl.when(pl.col("sign") == "-").then(-offset).otherwise(offset))
    if zone and zone != "UTC":
        time = pl.when(pl.coalesce("utc", "sign").is_null()).then(convert_to_utc(time, zone)).otherwise(time.cast(TIME))
    groups = texts.str.strip_chars().str.to_lowercase().str.extract_groups(TIMESTAMP_PATTERN).struct.unnest()
    return groups.select(time.cast(TIME) if allow_any_year else mask_implausible_times(time.cast(TIME))).to_series()


def _build_iso_date(order: DateOrder) -> pl.Expr:
    """Reorder the groups a, b and c of TIMESTAMP_PATTERN as year-month-day."""
    first, second, third = (_parse_group(name) for name in "abc")
    first_month, second_month = (
        pl.col(name).str.head(3).replace_strict(MONTHS, range(1, 13), default=None, return_dtype=pl.Int64)
        for name in "ab"
    )
    is_year_first = (pl.col("a").str.len_chars() == 4) & first.is_not_null()
    is_month_first = first_month.is_not_null() | (second_month.is_null() & (order == "month-first"))
    year = pl.when(is_year_first).then(first).otherwise(third)
    year = pl.when(year < 70).then(year + 2000).when(year < 100).then(year + 1900).otherwise(year)
    month = pl.when(is_month_first & ~is_year_first).then(pl.coalesce(first_month, first))
    day = pl.when(is_year_first).then(third).when(is_month_first).then(second).otherwise(first)
    return pl.format("{}-{}-{}", year, month.otherwise(pl.coalesce(second_month, second)), day)


def _parse_group(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Int64, strict=False)
