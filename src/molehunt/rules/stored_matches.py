"""The text of an event's `matches` column: for each matched rule, its key and the raw values that signals need.

Values are stored verbatim between spaces, unlike in JSON, so that erasure finds a name in them as in any other text.
"""

import re
from collections.abc import Mapping
from functools import cache

import polars as pl

from molehunt.rules.rule import compute_key

MATCHES = "matches"
RULE_SEPARATOR = "\x1e"
FIELD_SEPARATOR = "\x1f"
VALUE_SEPARATOR = ", "
KEY_LENGTH = len(compute_key(""))
MAX_VALUE_LENGTH = 1000
CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f]+")


def encode_match(rule_key: str, values: Mapping[str, str]) -> str:
    fields = (f"{_get_field_prefix(path)}{_clean_value(value)} " for path, value in values.items() if value)
    return "".join([RULE_SEPARATOR, rule_key, *fields])


def split_matches(matches: pl.Expr) -> pl.Expr:
    """Return the list of one event's matches. Each starts with the key of its rule."""
    return matches.str.strip_prefix(RULE_SEPARATOR).str.split(RULE_SEPARATOR)


def extract_value(match: pl.Expr, path: str) -> pl.Expr:
    return match.str.extract(f"{_get_field_prefix(path)}([^{FIELD_SEPARATOR}]*) ")


@cache
def _get_field_prefix(path: str) -> str:
    return f"{FIELD_SEPARATOR}{compute_key(path)}= "


def _clean_value(value: str) -> str:
    """A long value is cut between words, because part of a name would be neither erased nor pseudonymised."""
    value = CONTROL_CHARACTERS.sub(" ", value)
    if len(value) <= MAX_VALUE_LENGTH:
        return value
    return value[: max(0, *(value.rfind(delimiter, 0, MAX_VALUE_LENGTH) for delimiter in ' ,;"'))] + " …"
