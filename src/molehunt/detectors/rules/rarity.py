"""Weighs a rule's matches by how rare they are for the user and in the organisation."""

from datetime import timedelta

import polars as pl
from polars import col

from molehunt.core.detector_config import RuleConfig
from molehunt.identity.administrators import has_administrator_title


def remove_routine_days(days: pl.DataFrame, config: RuleConfig) -> pl.DataFrame:
    """Remove the `days` (user, day, role, value) of an administrative rule on which an administrator did routine work.

    A user is an administrator by their job title, or by earlier matches, of which the first have alerted.
    """
    earlier_day_count = _count_earlier_days(config.user_window, "user")
    is_administrator = has_administrator_title(col("role")) | (earlier_day_count >= config.min_administrator_day_count)
    return days.sort("day", "user").remove(is_administrator, col("value") <= config.max_routine_match_count)


def add_rarity(days: pl.DataFrame, active_user_counts: pl.DataFrame, config: RuleConfig) -> pl.DataFrame:
    """Add `deviation` and `is_rare` to one rule's `days` (user, day, value, observed).

    `observed` identifies the day's observables. `active_user_counts` has each `day` and its `user_count`.
    """
    active_user_counts = active_user_counts.sort("day").with_row_index("history_day_count")
    previous_maximum = col("value").rolling_max_by("day", config.user_window, closed="left").over("user")
    days = days.sort("day", "user").join(active_user_counts, on="day", maintain_order="left")
    days = days.with_columns(
        user_day_count=_count_earlier_days(config.user_window, "user"),
        is_new=_count_earlier_days(config.user_window, "user", "observed") == 0,
        organisation_day_count=_count_days(config.organisation_window) - pl.len().over("day"),
        growth=(col("value").log1p() - previous_maximum.fill_null(0).log1p()).clip(0),
    )
    novelty = (1 - col("user_day_count") / config.habitual_day_count).clip(0)
    return days.with_columns(
        deviation=config.first_match_deviation * novelty + col("growth"), is_rare=_flag_rare_days(config)
    )


def _flag_rare_days(config: RuleConfig) -> pl.Expr:
    """Only earlier days make a rule common, so that one attack on many users in a day cannot make itself routine."""
    new_user_count = col("is_new").sum().over("day")
    max_day_count = (config.max_rare_user_fraction * col("user_count")).clip(config.max_rare_day_count)
    is_uncommon = col("organisation_day_count") < pl.max_horizontal(max_day_count, new_user_count)
    max_user_count = (
        pl.when(new_user_count > config.max_campaign_user_count)
        .then(1)
        .when(col("history_day_count") >= config.min_campaign_history_days)
        .then(config.max_campaign_user_count)
        .otherwise(config.max_rare_day_count)
    )
    rank = col("value").rank("ordinal", descending=True).over("day", "is_new")
    return col("is_new") & is_uncommon & (rank <= max_user_count)


def _count_days(window: timedelta) -> pl.Expr:
    return col("day").is_not_null().cast(pl.Int64).rolling_sum_by("day", window)


def _count_earlier_days(window: timedelta, *keys: str) -> pl.Expr:
    return _count_days(window).over(keys) - 1
