"""Resolves each user's time zone and converts event times to local time."""

from collections.abc import Sequence
from datetime import date, timedelta

import polars as pl
from polars import col

from molehunt.core.errors import MolehuntError
from molehunt.core.settings import Settings
from molehunt.formats.countries import parse_country_codes
from molehunt.formats.dates import TIME
from molehunt.identity.resolver import IdentityResolver
from molehunt.identity.time_zones import UTC, infer_zone, parse_fixed_offset, parse_zone_name
from molehunt.identity.user_directory import EARLIEST_DATE

# A user's zone from the UTC day `since` until their next row. The row with a null user holds the default zone.
USER_ZONE_SCHEMA = pl.Schema({"user": pl.String, "since": pl.Date, "zone": pl.String})

OFFSET_RESOLUTION = timedelta(minutes=30)  # UTC offsets change only on the hour or the half hour of UTC
NAIVE_TIME = pl.Datetime("us")
LOCATION_COLUMNS = ("zone", "office", "city", "country")


def resolve_user_zones(resolver: IdentityResolver, settings: Settings) -> pl.DataFrame:
    """Return a USER_ZONE_SCHEMA table that omits the users who are always in the default zone.

    A user's zone is the first known of: their entry in `settings.zones`, their zone in the user directory, the entry
    for their office, city or country, the zone of that city or country, and the default.
    """
    configured_zones = {key.strip().upper(): _require_zone(zone) for key, zone in settings.zones.items()}
    source_zones = {source.zone for source in settings.sources if source.zone}
    default_zone = _require_zone(settings.office_zone or (source_zones.pop() if len(source_zones) == 1 else UTC))
    active_users = set(resolver.accounts["user"])
    user_zones = {
        user: zone
        for name, zone in configured_zones.items()
        if (user := resolver.resolve_user(name)) and user in active_users
    }
    rows = [(user, EARLIEST_DATE, zone) for user, zone in [(None, default_zone), *user_zones.items()]]
    directory_zones = _read_directory_zones(resolver.user_directory, configured_zones)
    directory_zones = directory_zones.remove(col("user").is_in(list(user_zones)))
    zones = pl.concat([pl.DataFrame(rows, USER_ZONE_SCHEMA, orient="row"), directory_zones])
    return zones.filter(col("user").is_null() | (col("zone") != default_zone).any().over("user")).sort("user", "since")


def find_unknown_zones(user_directory: pl.DataFrame) -> list[str]:
    return sorted(zone for zone in user_directory["zone"].drop_nulls().unique() if parse_zone_name(zone) is None)


def add_local_time(events: pl.LazyFrame, zones: pl.DataFrame, weeks: Sequence[date]) -> pl.LazyFrame:
    """Add `zone`, `local` and `day` to `events`, which lie in the UTC weeks that start on `weeks`."""
    default_zone = zones["zone"][0]
    user_zones = zones.drop_nulls("user")
    if user_zones.is_empty():
        events = events.with_columns(zone=pl.lit(default_zone), local=_convert_to_local(col("time"), default_zone))
        return events.with_columns(day=col("local").dt.date())
    change_days = user_zones["since"].unique().sort()
    grid = user_zones.select(col("user").unique()).join(change_days.to_frame(), how="cross").sort("since")
    grid = grid.join_asof(user_zones.sort("since"), on="since", by="user", check_sortedness=False)
    since = pl.lit(change_days).gather(pl.sum_horizontal(col("time").dt.date() >= day for day in change_days) - 1)
    events = events.with_columns(since=since).join(grid.lazy(), on=["user", "since"], how="left", maintain_order="left")
    events = events.with_columns(col("zone").fill_null(default_zone), step=col("time").dt.truncate(OFFSET_RESOLUTION))
    offsets = _build_offset_table(zones["zone"].unique(), weeks)
    events = events.join(offsets, on=["zone", "step"], how="left", maintain_order="left")
    local = _convert_to_local(col("time"), UTC) + col("offset")
    return events.with_columns(local=local, day=local.dt.date()).drop("since", "step", "offset")


def _read_directory_zones(user_directory: pl.DataFrame, configured_zones: dict[str, str]) -> pl.DataFrame:
    """Return a USER_ZONE_SCHEMA table with one row for each change of a user's zone."""

    def choose_zone(
        zone: str | None, office: str | None, city: str | None, country: str | None, country_code: str | None
    ) -> str | None:
        location_zones = (configured_zones.get(name.upper()) for name in (office, city, country, country_code) if name)
        return (
            (zone and parse_zone_name(zone))
            or next(filter(None, location_zones), None)
            or infer_zone(city or office, country_code)
        )

    entries = user_directory.filter(pl.any_horizontal(col(LOCATION_COLUMNS).is_not_null()))
    locations = entries.select(*LOCATION_COLUMNS, country_code=parse_country_codes(entries["country"]))
    zone_names = pl.Series([choose_zone(*row) for row in locations.rows()], dtype=pl.String)
    zones = entries.select("user", "since", zone=zone_names).drop_nulls().sort(pl.all())
    zones = zones.unique(["user", "since"], keep="last", maintain_order=True)
    zones = zones.filter(col("zone").ne_missing(col("zone").shift()).over("user"))
    # A user's first known zone also holds for earlier days: a directory is usually exported after the logs.
    return zones.with_columns(since=pl.when(col("user").is_first_distinct()).then(EARLIEST_DATE).otherwise("since"))


def _build_offset_table(zones: pl.Series, weeks: Sequence[date]) -> pl.LazyFrame:
    """Return the UTC offset of each zone at each half hour (`step`) of `weeks`."""
    monday = pl.lit(pl.Series(weeks, dtype=pl.Date)).cast(TIME)
    ranges = pl.datetime_ranges(monday, monday + timedelta(weeks=1), OFFSET_RESOLUTION, closed="left")
    steps = pl.select(step=ranges).explode("step").lazy()
    step = col("step")
    return pl.concat(
        steps.with_columns(zone=pl.lit(zone), offset=_convert_to_local(step, zone) - _convert_to_local(step, UTC))
        for zone in zones
    )


def _convert_to_local(time: pl.Expr, zone: str) -> pl.Expr:
    if zone == UTC:
        return time.to_physical().cast(NAIVE_TIME)
    if (offset := parse_fixed_offset(zone)) is not None:
        return _convert_to_local(time, UTC) + offset
    return time.dt.convert_time_zone(zone).dt.replace_time_zone(None)


def _require_zone(text: str) -> str:
    if (zone := parse_zone_name(text)) is None:
        raise MolehuntError(f'{text!r} in the settings is no time zone. Use an IANA name such as "Europe/Berlin".')
    return zone
