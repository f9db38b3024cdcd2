"""Distances between countries, from the coordinates of the cities in the IANA time zone database."""

import math
from collections import defaultdict
from functools import cache
from importlib.resources import files
from itertools import product
from re import findall

EARTH_RADIUS_KM = 6371

type Coordinates = tuple[float, float]  # latitude and longitude, in radians


@cache
def compute_country_distance(first_country: str, second_country: str) -> float:
    """Return the kilometres between the nearest listed cities of two ISO 3166 codes, or 0 for an unknown code."""
    cities = _load_cities()
    pairs = product(cities.get(first_country, ()), cities.get(second_country, ()))
    return min((_compute_haversine_distance(*pair) for pair in pairs), default=0)


def _compute_haversine_distance(first: Coordinates, second: Coordinates) -> float:
    latitude_term, longitude_term = (math.sin((end - start) / 2) ** 2 for start, end in zip(first, second, strict=True))
    haversine = latitude_term + math.cos(first[0]) * math.cos(second[0]) * longitude_term
    return 2 * EARTH_RADIUS_KM * math.asin(math.sqrt(min(haversine, 1)))


@cache
def _load_cities() -> dict[str, list[Coordinates]]:
    """Parse zone.tab, whose coordinates are ±DDMM±DDDMM with optional seconds. Whole degrees are precise enough."""
    table = files("tzdata").joinpath("zoneinfo", "zone.tab").read_text(encoding="utf-8")
    cities = defaultdict(list)
    for country, latitude, longitude in findall(r"(?m)^([A-Z]{2})\t([+-]\d\d)\d+([+-]\d{3})", table):
        cities[country].append((math.radians(int(latitude)), math.radians(int(longitude))))
    return dict(cities)
