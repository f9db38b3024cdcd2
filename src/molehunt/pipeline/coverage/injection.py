"""Attacks as events, and a view that adds them to stored events without writing anything."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta

import polars as pl
from numpy.random import Generator
from polars import col

from molehunt.core.event_schema import EVENT_KINDS, RESOLVED_EVENT_SCHEMA, EventKind
from molehunt.detectors.context.channels import Channel
from molehunt.events.view import EventView
from molehunt.features.enrichment.mail_domains import InternalMailDomains
from molehunt.formats.field_values import parse_hosts
from molehunt.simulation.resources.attacks import (
    HISTORY_PERIOD,
    MIN_ACTIVE_DAYS,
    AttackKind,
    AttackPlan,
    Victim,
    build_attack,
    index_background,
)

MAX_SAMPLED_USERS = 500  # bounds the accesses in memory. Victims and their resources come from these users
MAX_ATTEMPTS = 8  # victims tried for one attack
# An attack's events have the victim's most frequent values of these, so that only resources and hours are unusual.
USUAL_COLUMNS = ("account", "zone", "action", "outcome", "machine", "address", "country", "application", "sender")
RESOURCE_COLUMNS = {"recipient": "to", "host": "machine", "application": "application"}  # otherwise `target`


@dataclass(frozen=True)
class Injection:
    """One attack on `days` of `victim`. `users` are all whose events change; `is_removed` selects events of `kind`."""

    victim: str
    users: frozenset[str]
    days: list[date]
    kind: EventKind
    events: pl.DataFrame
    is_removed: pl.Expr | None = None


class InjectedView(EventView):
    """The user activity of `base` before `end_day`, with `injections` applied."""

    def __init__(self, base: EventView, end_day: date, injections: Sequence[Injection] = ()) -> None:
        vars(self).update(vars(base))
        self._base = base
        self._end_day = end_day
        self._injections = {kind: [item for item in injections if item.kind == kind] for kind in EVENT_KINDS}

    def scan_events(self, kind: EventKind, weeks: Sequence[date] | None = None) -> pl.LazyFrame:
        events = self._base.scan_events(kind, weeks).filter(col("day") < self._end_day)
        injections = self._injections[kind]
        if not injections:
            return events
        if removals := [item.is_removed for item in injections if item.is_removed is not None]:
            events = events.remove(pl.any_horizontal(removals))
        added = pl.concat(item.events for item in injections)
        if weeks is not None:
            added = added.filter(
                col("time").dt.date().dt.truncate("1w").is_in(pl.Series(weeks, dtype=pl.Date).implode())
            )
        return pl.concat([events, added.lazy()])


class ChannelInjector:
    """Builds attacks from the accesses of one channel, on days from `first_day` on."""

    def __init__(
        self, channel: Channel, view: EventView, domains: InternalMailDomains, first_day: date, rng: Generator
    ) -> None:
        self.channel = channel
        self._rng = rng
        accesses = channel.list_accesses(view.scan_days(channel.kind, first_day - HISTORY_PERIOD), domains)
        users = accesses.select(col("user").unique().sort()).collect().to_series()
        users = users.gather(rng.permutation(len(users))[:MAX_SAMPLED_USERS])
        accesses = accesses.filter(col("user").is_in(users.implode()))
        distinct = accesses.select("user", "day", "hour", "resource", "action").unique().sort(pl.all())
        self._background = index_background(distinct.collect())
        self._has_downloads = channel.kind == "cloud" and "download" in self._background["action"]
        self._usual_values = _find_usual_values(accesses.filter(col("day") < first_day))
        is_earlier = col("day") < first_day
        active_days = self._background.select("user", "day").unique(maintain_order=True).group_by("user")
        candidates = active_days.agg(col("day").filter(~is_earlier), history_length=is_earlier.sum())
        candidates = candidates.filter(col("history_length") >= MIN_ACTIVE_DAYS).sort("user")
        self._attack_days: dict[str, list[date]] = dict(candidates.select("user", "day").rows())

    @property
    def has_accesses(self) -> bool:
        return not self._background.is_empty()

    def list_victims(self, plan: AttackPlan) -> list[str]:
        """Return the users with enough active days before the attack period, and enough in it for `plan`."""
        day_count = 1 if plan.kind is AttackKind.TAKEOVER else plan.day_count
        return [
            user
            for user, days in self._attack_days.items()
            if len(days) >= day_count and self._list_start_days(user, plan)
        ]

    def build_injection(self, plan: AttackPlan, victims: Sequence[str], busy_users: set[str]) -> Injection | None:
        """Attack a random one of `victims` and change nothing of `busy_users`, or return None if no attempt fits."""
        for index in self._rng.permutation(len(victims))[:MAX_ATTEMPTS]:
            user = victims[int(index)]
            start_days = self._list_start_days(user, plan)
            victim = Victim(self._background, user, start_days[self._rng.integers(len(start_days))])
            attack = build_attack(victim, plan, self._rng)
            if attack is None:
                continue
            moved = self._background[attack.removed_rows]
            if not busy_users.isdisjoint(moved["user"].unique()):
                continue
            days = attack.accesses["day"].unique().sort().to_list()
            accesses = attack.accesses
            is_removed = None
            if moved.height:
                accesses = accesses.with_columns(moved["action"])
                is_access = col("action").is_in(self.channel.actions) & self.channel.resource.is_not_null()
                if self.channel.is_intranet:
                    is_access &= col("site").is_in(parse_hosts(moved["resource"]).unique().implode())
                is_removed = (col("user") == moved["user"][0]) & col("day").is_in(days) & is_access
            else:
                if self.channel.name not in RESOURCE_COLUMNS:
                    accesses = _rename_repeated_files(accesses)
                if self._has_downloads and plan.kind is not AttackKind.SNOOPING:
                    accesses = accesses.with_columns(action=pl.lit("download"))
            users = frozenset([user, *moved["user"].unique()])
            return Injection(user, users, days, self.channel.kind, self._convert_to_events(accesses), is_removed)
        return None

    def _list_start_days(self, user: str, plan: AttackPlan) -> list[date]:
        """Return the user's active days from which the whole attack fits into the logs."""
        days = self._attack_days[user]
        if plan.kind is AttackKind.TAKEOVER:
            return [day for day in days if day + timedelta(days=plan.day_count - 1) <= days[-1]]
        return days[: len(days) - plan.day_count + 1]

    def _convert_to_events(self, accesses: pl.DataFrame) -> pl.DataFrame:
        usual_values = self._usual_values.drop("action") if "action" in accesses else self._usual_values
        events = accesses.join(usual_values, on="user", maintain_order="left").with_columns(
            col("resource").alias(RESOURCE_COLUMNS.get(self.channel.name, "target")),
            second=pl.Series(self._rng.integers(3600, size=accesses.height)),
        )
        if self.channel.kind == "web":
            events = events.with_columns(site=parse_hosts(events["resource"]))
        local = col("day").cast(pl.Datetime("us")) + pl.duration(hours=col("hour").cast(pl.Int64), seconds="second")
        events = events.with_columns(
            kind=pl.lit(self.channel.kind),
            local=local,
            time=(local - col("utc_offset")).dt.replace_time_zone("UTC"),
            source=pl.lit("injected"),
            line=pl.int_range(pl.len(), dtype=pl.UInt32),
        )
        return events.match_to_schema(RESOLVED_EVENT_SCHEMA, missing_columns="insert", extra_columns="ignore")


def _find_usual_values(accesses: pl.LazyFrame) -> pl.DataFrame:
    """Return, for each user, the most frequent combination of USUAL_COLUMNS and `utc_offset`."""
    utc_offset = col("local") - col("time").dt.replace_time_zone(None)
    counts = accesses.group_by("user", *USUAL_COLUMNS, utc_offset=utc_offset).len()
    return counts.sort("len", *USUAL_COLUMNS, "utc_offset").unique("user", keep="last").drop("len").collect()


def _rename_repeated_files(accesses: pl.DataFrame) -> pl.DataFrame:
    """Replace each repeat of a path by a new file in its directory, because features count distinct files."""
    new_name = pl.format("{}-{}-{}", "resource", "day", pl.int_range(pl.len()))
    return accesses.with_columns(pl.when(col("resource").is_first_distinct()).then("resource").otherwise(new_name))
