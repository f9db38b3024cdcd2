"""Parses time zones in the notations that user directories use."""

import re
from collections import defaultdict
from datetime import datetime, timedelta
from functools import cache
from importlib.resources import files
from zoneinfo import ZoneInfo

from tzlocal.windows_tz import win_tz

UTC = "UTC"
OFFSET = re.compile(r"(?:^|utc|gmt)\s*([+-])(0?\d|1[0-4])(?::?([0-5]\d))?(?!\d)")
FIXED_ZONE = re.compile(r"UTC([+-])(\d\d):(\d\d)")
WINTER_AND_SUMMER = (datetime(2025, 1, 15), datetime(2025, 7, 15))


@cache
def parse_zone_name(text: str) -> str | None:
    """Return the IANA zone whose name, Windows name or city `text` contains, or else a fixed zone (UTC+05:30)."""
    text = text.strip().lower()
    zones_by_name = _load_zones_by_name()
    for name in (text, *re.findall(r"[a-z_]+(?:/[a-z_+\d-]+)+", text)):
        if name in zones_by_name and not OFFSET.fullmatch(name):
            return zones_by_name[name]
    city_zones = (_load_zones_by_city().get(part.strip()) for part in re.split(r"[(),/]", text))
    if zone := next(filter(None, city_zones), None):
        return zone
    if offset := OFFSET.search(text):
        return f"UTC{offset[1]}{offset[2]:0>2}:{offset[3] or '00'}"
    return None


@cache
def infer_zone(city: str | None, country_code: str | None) -> str | None:
    """Return the zone of a country whose zones all have equal offsets, or else the zone named after `city`."""
    zones = _load_zones_by_country().get(country_code or "", [])
    if len({tuple(ZoneInfo(zone).utcoffset(day) for day in WINTER_AND_SUMMER) for zone in zones}) == 1:
        return zones[0]
    city_zone = _load_zones_by_city().get((city or "").strip().lower())
    return city_zone if city_zone in zones or not country_code else None


def parse_fixed_offset(zone: str) -> timedelta | None:
    """Return the offset of a fixed zone such as UTC+05:30, and None for an IANA zone."""
    if match := FIXED_ZONE.fullmatch(zone):
        return timedelta(hours=int(match[1] + match[2]), minutes=int(match[1] + match[3]))
    return None


@cache
def _load_zones_by_name() -> dict[str, str]:
    iana_zones = files("tzdata").joinpath("zones").read_text("utf-8").split()
    windows_zones = {name.lower(): zone for name, zone in win_tz.items()}
    return windows_zones | {zone.lower(): zone for zone in iana_zones if zone != "Factory"}


@cache
def _load_zones_by_city() -> dict[str, str]:
    zones = (zone for zones in _load_zones_by_country().values() for zone in zones)
    return {zone.rpartition("/")[2].replace("_", " ").lower(): zone for zone in zones}


@cache
def _load_zones_by_country() -> dict[str, list[str]]:
    zones = defaultdict(list)
    for line in files("tzdata").joinpath("zoneinfo", "zone.tab").read_text("utf-8").splitlines():
        if not line.startswith("#"):
            country_code, _, zone, *_ = line.split("\t")
            zones[country_code].append(zone)
    return dict(zones)
