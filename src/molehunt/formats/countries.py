"""Normalises country names and codes."""

from functools import cache

import polars as pl

# Names in use that ISO 3166 does not list.
INFORMAL_NAMES = {
    "russia": "RU", "turkey": "TR", "uk": "GB", "the netherlands": "NL", "ivory coast": "CI", "brunei": "BN",
    "republic of korea": "KR", "macau": "MO", "palestine": "PS", "cape verde": "CV", "swaziland": "SZ", "kosovo": "XK",
    "xk": "XK", "macedonia": "MK", "dr congo": "CD", "democratic republic of the congo": "CD", "vatican city": "VA",
}  # fmt: skip
NAME_ATTRIBUTES = ("alpha_2", "alpha_3", "name", "official_name", "common_name")


def parse_country_codes(texts: pl.Series) -> pl.Series:
    """Return the ISO 3166 alpha-2 code for each code or English name, and null for anything else."""
    distinct_texts = texts.drop_nulls().unique()
    codes = pl.Series([_load_country_codes().get(text.strip().lower()) for text in distinct_texts], dtype=pl.String)
    return texts if codes.equals(distinct_texts) else texts.replace(distinct_texts, codes)


@cache
def _load_country_codes() -> dict[str, str]:
    import pycountry

    countries = [dict(country) for country in pycountry.countries]
    codes = {
        country[key].lower(): country["alpha_2"] for country in countries for key in NAME_ATTRIBUTES if key in country
    }
    return codes | INFORMAL_NAMES
