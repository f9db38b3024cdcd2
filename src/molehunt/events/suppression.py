"""The events that a [[suppressions]] table covers."""

from collections.abc import Callable

import polars as pl
from polars import col

from molehunt.core.event_schema import ADDRESS_SEPARATOR, RECIPIENTS
from molehunt.core.settings import Suppression

type UserResolver = Callable[[str], str | None]


def build_suppression_filter(
    suppression: Suppression,
    resolve_user: UserResolver,
    *,
    application: pl.Expr | None = None,
    destinations: pl.Expr | None = None,
) -> pl.Expr:
    """Return whether a resolved event meets every condition of `suppression` other than `rule`.

    `application` and `destinations` take precedence over the event's own application, and site or recipients.
    """
    conditions = [col("day") <= suppression.expires]
    if suppression.user:
        name = suppression.user.upper()
        conditions.append(col("user") == (resolve_user(name) or name))
    if suppression.application:
        pattern = _convert_wildcards(suppression.application) + "$"
        values = [col("application")] if application is None else [col("application"), application]
        conditions.append(pl.any_horizontal(value.str.contains(pattern) for value in values))
    if suppression.domain:
        # Every destination must be in the domain, or one copy to it would hide a mail to anyone else.
        destination = rf"(?:[^{ADDRESS_SEPARATOR}]*[@.])?{pl.escape_regex(suppression.domain)}"
        own_destinations = pl.coalesce(RECIPIENTS.replace("", None), "site")
        value = own_destinations if destinations is None else pl.coalesce(destinations, own_destinations)
        conditions.append(value.str.contains(rf"(?i)^{destination}(?:{ADDRESS_SEPARATOR}{destination})*$"))
    if suppression.path:
        # A path is matched with or without the scheme and host of a URL, and covers all that is below it.
        pattern = _convert_wildcards(suppression.path.rstrip("/\\"), r"(?:\w+://[^/]*)?") + r"(?:[/\\]|$)"
        conditions.append(col("target").str.contains(pattern))
    return pl.all_horizontal(conditions).fill_null(False)


def _convert_wildcards(text: str, prefix: str = "") -> str:
    return f"(?is)^{prefix}" + ".*".join(map(pl.escape_regex, text.split("*")))
