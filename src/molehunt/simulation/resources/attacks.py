"""Attacks built from the values of any table of accesses, simulated or real."""

from dataclasses import dataclass
from datetime import date, timedelta
from enum import StrEnum
from functools import cached_property

import numpy as np
import polars as pl
from numpy.random import Generator
from polars import col

from molehunt.simulation.resources.tree import draw_log_uniform

HISTORY_PERIOD = timedelta(days=90)
MIN_ACTIVE_DAYS = 5
MIN_POOL_SIZE = 10  # resources that an attack must be able to choose from
MIN_DONOR_ACCESSES = 10
# Some attacks exceed the largest benign sweep, or a model would learn that only benign days are very large.
OVERSIZED_FRACTION, MAX_OVERSIZED_COUNT = 0.12, 6000
# What follows the last directory. A drive is a directory, and a URL's host is none.
FILE_NAME_PATTERN = r"([^/:]/[^/]+|^[^/:]+|^[A-Za-z]:(?:/[^/]+)?)/[^/]*$"


class AttackKind(StrEnum):
    BULK_FOREIGN = "bulk-foreign"  # many resources at once, from areas that only others use
    BULK_OWN = "bulk-own"  # many resources at once, from the user's own areas
    SNOOPING = "snooping"  # an ordinary number from others' areas, on a few days
    LOW_AND_SLOW = "low-and-slow"  # a few from others' areas, on many days
    OFF_HOURS = "off-hours"  # the user's own areas at an hour when they never work
    TAKEOVER = "takeover"  # a colleague's work, done under the user's account


OWN_AREA_KINDS = (AttackKind.BULK_OWN, AttackKind.OFF_HOURS)


class Selection(StrEnum):
    WALK = "walk"  # directory by directory
    SEARCH = "search"  # uniformly at random, as from search results
    POPULAR = "popular"  # preferring what others use most


@dataclass(frozen=True)
class AttackPlan:
    """`daily_count` resources on each of `day_count` active days. A takeover lasts `day_count` calendar days.

    `unseen_fraction` of the files are ones that the logs never showed, as most files on a real server are. With
    `is_archive`, the logs never showed their directories either.
    """

    kind: AttackKind
    day_count: int
    daily_count: int
    selection: Selection = Selection.WALK
    unseen_fraction: float = 0.0
    is_archive: bool = False


@dataclass(frozen=True)
class Attack:
    """`accesses` are to be added, and the background's rows `removed_rows` dropped."""

    accesses: pl.DataFrame
    removed_rows: pl.Series


def index_background(accesses: pl.DataFrame) -> pl.DataFrame:
    """Add `row` and `area`, the directory, to accesses (user, day, hour, resource)."""
    return accesses.with_row_index("row").with_columns(area=col("resource").str.replace(FILE_NAME_PATTERN, "$1"))


@dataclass(frozen=True)
class Victim:
    """The user whose account attacks from `first_day` on, in a `background` from `index_background`."""

    background: pl.DataFrame
    user: str
    first_day: date

    @cached_property
    def history(self) -> pl.DataFrame:
        return self.background.filter(col("day").is_between(self.first_day - HISTORY_PERIOD, self.first_day, "left"))

    @cached_property
    def own_history(self) -> pl.DataFrame:
        return self.history.filter(user=self.user)

    @cached_property
    def daily_counts(self) -> pl.Series:
        return self.own_history.group_by("day").agg(col("resource").n_unique())["resource"]

    @property
    def is_own_area(self) -> pl.Expr:
        return col("area").is_in(self.own_history["area"].unique().implode())


def draw_plan(victim: Victim, kind: AttackKind, rng: Generator) -> AttackPlan:
    """Draw an attack's size from a wide range around the victim's median or 95th-percentile day."""
    median_count, busy_count = np.quantile(victim.daily_counts.to_numpy(), [0.5, 0.95])
    # The range of days, the range of the least daily count, and the range of multiples of a day's usual count.
    day_range, count_range, factor_range, usual_count = {
        AttackKind.BULK_FOREIGN: ((1, 2.5), (60, 500), (2, 10), busy_count),
        AttackKind.BULK_OWN: ((1, 2.5), (100, 600), (3, 12), busy_count),
        AttackKind.SNOOPING: ((1, 6), (6, 30), (0.5, 2), median_count),
        AttackKind.LOW_AND_SLOW: ((6, 20), (3, 10), (0.25, 1), median_count),
        AttackKind.OFF_HOURS: ((1, 4), (10, 50), (0.4, 2), busy_count),
        AttackKind.TAKEOVER: ((2, 10), (1, 1), (1, 1), 0),
    }[kind]
    daily_count = max(draw_log_uniform(rng, *count_range), usual_count * draw_log_uniform(rng, *factor_range))
    if kind in (AttackKind.BULK_FOREIGN, AttackKind.BULK_OWN) and rng.random() < OVERSIZED_FRACTION:
        daily_count = min(daily_count * draw_log_uniform(rng, 2, 15), max(daily_count, MAX_OVERSIZED_COUNT))
    return AttackPlan(
        kind=kind,
        day_count=int(rng.uniform(*day_range)),
        daily_count=int(daily_count),
        selection=list(Selection)[rng.choice(len(Selection), p=[0.6, 0.3, 0.1])],
        unseen_fraction=min(rng.uniform(0.2, 1.3), 1) if rng.random() < 0.3 else 0,
        is_archive=kind not in OWN_AREA_KINDS and rng.random() < 0.22,
    )


def build_attack(victim: Victim, plan: AttackPlan, rng: Generator) -> Attack | None:
    """Return None where the background lacks the history, the resources or the colleague that `plan` needs."""
    if len(victim.daily_counts) < MIN_ACTIVE_DAYS:
        return None
    if plan.kind is AttackKind.TAKEOVER:
        return _build_takeover(victim, plan, rng)
    takes_own = plan.kind in OWN_AREA_KINDS
    pool = victim.history.filter(victim.is_own_area == takes_own).group_by("resource", "area").len().sort("resource")
    upcoming = victim.background.filter(col("day") >= victim.first_day, user=victim.user)
    sessions = upcoming.group_by("day").agg(col("hour").sort()).sort("day").head(plan.day_count)
    if pool.height < MIN_POOL_SIZE or sessions.is_empty():
        return None
    start_hours = [
        _draw_quiet_hour(victim, rng) if plan.kind is AttackKind.OFF_HOURS else rng.choice(hours)
        for hours in sessions["hour"].to_list()
    ]
    counts = np.maximum(plan.daily_count * rng.lognormal(0, 0.25, sessions.height), 2).astype(np.int64)
    elapsed_hours = rng.random() + rng.uniform(0, 3) * rng.random(counts.sum())
    accesses = pl.DataFrame(
        {
            "user": victim.user,
            "day": sessions["day"].gather(np.repeat(np.arange(sessions.height), counts)),
            "hour": ((np.repeat(start_hours, counts) + elapsed_hours) % 24).astype(np.int8),
            "resource": _select_resources(pool, int(counts.sum()), plan, rng),
        }
    )
    return Attack(accesses, victim.background["row"].clear())


def _select_resources(pool: pl.DataFrame, count: int, plan: AttackPlan, rng: Generator) -> pl.Series:
    if plan.selection is Selection.WALK:
        rows = (rng.integers(pool.height) + np.arange(count)) % pool.height
    else:
        weights = pool["len"].to_numpy() ** (0.7 if plan.selection is Selection.POPULAR else 0.0)
        rows = rng.choice(pool.height, count, p=weights / weights.sum())
    is_unseen = pl.Series(rng.random(count) < plan.unseen_fraction) & (col("area") != col("resource"))
    unseen_names = pl.format("{}/unseen-{}", "area", pl.Series(rng.integers(10**9, size=count)))
    resources = pool[rows].select(pl.when(is_unseen).then(unseen_names).otherwise("resource")).to_series()
    if plan.is_archive:
        # Rename either the top directory or the one that holds the file.
        directory_pattern = r"^((?:\w+://[^/]*/)?[^/]+)(/.*)" if rng.random() < 0.5 else r"^(.*[^/])(/[^/]*)$"
        return resources.str.replace(directory_pattern, f"${{1}}-archive-{rng.integers(10**9)}${{2}}")
    return resources


def _draw_quiet_hour(victim: Victim, rng: Generator) -> int:
    distances = np.abs(np.arange(24)[:, None] - victim.own_history["hour"].to_numpy())
    densities = np.exp(-np.minimum(distances, 24 - distances) / 1.5).sum(axis=1)
    return int(rng.choice(np.argsort(densities, kind="stable")[:5]))


def _build_takeover(victim: Victim, plan: AttackPlan, rng: Generator) -> Attack | None:
    """Move the accesses of a colleague whose areas differ from the victim's to the victim's account."""
    last_day = victim.first_day + timedelta(days=plan.day_count - 1)
    period = victim.background.filter(col("day").is_between(victim.first_day, last_day), col("user") != victim.user)
    active_users = period.group_by("user").len().filter(col("len") >= MIN_DONOR_ACCESSES)
    overlaps = victim.history.group_by("user").agg(overlap=victim.is_own_area.mean())
    candidates = overlaps.join(active_users, on="user").filter(col("overlap") <= col("overlap").quantile(0.6))
    if candidates.is_empty():
        return None
    moved = period.filter(user=candidates["user"].sort()[int(rng.integers(candidates.height))])
    return Attack(moved.select(pl.lit(victim.user).alias("user"), "day", "hour", "resource"), moved["row"])


def inject_attacks(
    accesses: pl.DataFrame, kinds: list[AttackKind], rng: Generator
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Give each of `kinds` to another user, on a random one of their active days.

    Return the accesses with the attacks, and the malicious days (user, day, kind). An attack that fits no remaining
    user is left out.
    """
    background = index_background(accesses)
    active_days = accesses.group_by("user").agg(col("day").unique().sort().slice(MIN_ACTIVE_DAYS + 3)).sort("user")
    candidates = active_days.filter(col("day").list.len() > 0)
    pending_kinds, attacks = list(kinds), []
    for user, days in candidates[rng.permutation(candidates.height)].iter_rows():
        if not pending_kinds:
            break
        victim = Victim(background, user, days[rng.integers(len(days))])
        if victim.daily_counts.is_empty():
            continue
        attack = build_attack(victim, draw_plan(victim, pending_kinds[-1], rng), rng)
        if attack is not None:
            attacks.append((pending_kinds.pop(), attack))
    removed_rows = pl.concat([background["row"].clear(), *(attack.removed_rows for _, attack in attacks)])
    added = pl.concat(
        [
            accesses.clear().with_columns(kind=pl.lit("")),
            *(attack.accesses.with_columns(kind=pl.lit(kind.value)) for kind, attack in attacks),
        ]
    )
    remaining = background.remove(col("row").is_in(removed_rows.implode())).select(accesses.columns)
    return pl.concat([remaining, added.drop("kind")]), added.select("user", "day", "kind").unique().sort("user", "day")
