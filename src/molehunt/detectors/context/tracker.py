"""The state of one channel, which takes its days in order and sees nothing later than the current one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from datetime import date, timedelta

import numpy as np
import polars as pl

from molehunt.core.arrays import Bools, Floats, Ints
from molehunt.core.detector_config import ContextConfig
from molehunt.core.errors import MolehuntError
from molehunt.detectors.context.day_accesses import DayAccesses, split_days
from molehunt.detectors.context.familiarity import (
    NodeUsage,
    compute_area_features,
    compute_resource_features,
    look_up_nodes,
    look_up_peer_counts,
    look_up_resources,
)
from molehunt.detectors.context.lookalike import LookalikeHistory, Lookalikes, find_lookalikes
from molehunt.detectors.context.model_inputs import (
    UserMoments,
    advance_moments,
    advance_organisation,
    create_organisation_moments,
    weigh_users,
)
from molehunt.detectors.context.peers import Peers, find_peers
from molehunt.detectors.context.resource_tree import ROOT_KEY
from molehunt.detectors.context.time_profile import TimeProfiles, compute_time_features
from molehunt.detectors.context.usage_table import FILE_BIT, MAX_USER_COUNT, Keys, UsageTable, get_users

EPOCH = date(1970, 1, 1)

# From users and a day to the number of each user's team on that day, or -1.
type TeamLookup = Callable[[pl.Series, date], Ints]


@dataclass(frozen=True)
class DayObservation:
    """What a tracker found on one day. Arrays with one row a user follow `accesses.users`, which index `user_names`."""

    day: date
    user_names: pl.Series
    history_days: int
    accesses: DayAccesses
    nodes: NodeUsage
    lookalikes: Lookalikes
    is_new_resource: Bools  # for each entry of `accesses`: whether its user had not accessed it
    hour_surprisals: Floats
    inputs: Floats
    build_typical_inputs: Callable[[Ints], Floats]  # from rows of `inputs` to those of their users' typical days
    user_weights: Floats  # in the organisation's moments; the consumer may lower them before it takes the next day


@dataclass
class ChannelTracker:
    """Users are indexed in the order of their first day and then their name, so later days change no index."""

    user_names: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.String))
    known_user_count: int = 0  # those who have been active up to `last_day`
    first_day: int = 0
    last_day: int = 0
    next_refresh_day: int = 0
    usage: UsageTable = field(default_factory=UsageTable)
    peers: Peers = field(default_factory=Peers)
    lookalikes: LookalikeHistory = field(default_factory=lambda: LookalikeHistory.create_empty(0))
    time_profiles: TimeProfiles = field(default_factory=lambda: TimeProfiles.create_empty(0))
    moments: UserMoments = field(default_factory=lambda: UserMoments.create_empty(0))
    organisation_moments: Floats = field(default_factory=create_organisation_moments)

    def observe_days(
        self, accesses: pl.DataFrame, config: ContextConfig, find_teams: TeamLookup | None = None
    ) -> Iterator[DayObservation]:
        """Observe `accesses` (user, day, hour, resource), which are all later than those of earlier calls.

        While an observation is current, the usage table still holds only the days before it.
        """
        if accesses.is_empty():
            return
        for day_accesses in split_days(self._index_users(accesses)):
            self._advance_to(day_accesses, config, find_teams)
            observation, resource_keys = self._observe_day(day_accesses, config)
            yield observation
            advance_organisation(self.organisation_moments, observation.inputs, observation.user_weights)
            file_keys = resource_keys[resource_keys >= FILE_BIT]
            self.usage.record_day(np.concatenate([observation.nodes.keys, file_keys]), day_accesses.day)

    def count_peers(self, node_key: Keys) -> tuple[int, int]:
        """For a key of shape (1,), return how many peers its user has, and how many of them use its node."""
        is_peer = self.peers.weights[get_users(node_key)] > 0
        uses_node = look_up_peer_counts(node_key, self.usage, self.peers) > 0
        return int(is_peer.sum()), int((is_peer & uses_node).sum())

    def _index_users(self, accesses: pl.DataFrame) -> pl.DataFrame:
        first_days = accesses.group_by("user").agg(pl.min("day"))
        new_users = first_days.remove(pl.col("user").is_in(self.user_names.implode())).sort("day", "user")["user"]
        self.user_names = pl.concat([self.user_names, new_users], rechunk=True)
        if len(self.user_names) >= MAX_USER_COUNT:
            raise MolehuntError(f"The logs name {len(self.user_names):,} users. The limit is {MAX_USER_COUNT - 1:,}.")
        return accesses.join(self.user_names.to_frame("user").with_row_index("user_index"), on="user")

    def _advance_to(self, accesses: DayAccesses, config: ContextConfig, find_teams: TeamLookup | None) -> None:
        day = accesses.day
        if self.known_user_count == 0:
            self.first_day = self.last_day = self.next_refresh_day = day
        self._add_users(int(accesses.users[-1]) + 1)
        elapsed_days = day - self.last_day
        self.last_day = day
        self.time_profiles.advance_days(elapsed_days, config.hour_half_life_days)
        self.usage.decay_counts(
            0.5 ** (elapsed_days / config.usage_half_life_days), 0.5 ** (elapsed_days / config.recent_half_life_days)
        )
        if day >= self.next_refresh_day:
            self.usage.remove_expired(0.5 ** (config.usage_retention_days / config.usage_half_life_days))
            names = self.user_names.head(self.known_user_count)
            teams = find_teams(names, EPOCH + timedelta(day)) if find_teams else np.full(len(names), -1)
            self.peers = find_peers(self.usage, teams)
            self.next_refresh_day = day + min(max((day - self.first_day) // 3, 1), config.peer_refresh_days)

    def _add_users(self, user_count: int) -> None:
        if user_count <= self.known_user_count:
            return
        for state in (self.peers, self.lookalikes, self.time_profiles, self.moments):
            for array_field in fields(state):
                array = getattr(state, array_field.name)
                new_rows = np.zeros((user_count - len(array), *array.shape[1:]), array.dtype)
                setattr(state, array_field.name, np.concatenate([array, new_rows]))
        self.known_user_count = user_count

    def _observe_day(self, accesses: DayAccesses, config: ContextConfig) -> tuple[DayObservation, Keys]:
        day, users = accesses.day, accesses.users
        root_rows = self.usage.find_rows(ROOT_KEY | np.arange(self.known_user_count, dtype=np.uint64))
        active_day_counts = self.usage.counts[root_rows].astype(np.float64)
        tenure_days = np.where(root_rows > 0, day - self.usage.first_days[root_rows], 0)[users].astype(np.int64)

        nodes = look_up_nodes(accesses, self.usage, tenure_days, config)
        resources = look_up_resources(accesses, self.usage)
        lookalikes = find_lookalikes(accesses, nodes, resources, self.usage, active_day_counts, self.lookalikes)
        hourly_counts = accesses.count_hourly_resources()
        hour_surprisals = self.time_profiles.compute_hour_surprisals(users)
        unfamiliarity = nodes.unfamiliarity[nodes.areas][nodes.resource_areas]
        features: dict[str, Floats] = {
            **compute_area_features(accesses, nodes, self.usage, self.peers),
            **compute_resource_features(accesses, resources, self.usage, unfamiliarity),
            **compute_time_features(self.time_profiles, users, day, hourly_counts, hour_surprisals, lookalikes),
            "lookalike_score": lookalikes.scores,
            "repeated_lookalike_score": lookalikes.repeated_scores,
            "active_days": active_day_counts[users],
            "tenure_days": np.minimum(tenure_days, config.usage_retention_days).astype(np.float64),
        }
        user_weights = weigh_users(users, self.moments)
        inputs, build_typical_inputs = advance_moments(features, users, day, self.moments, self.organisation_moments)
        self.lookalikes.record_day(users, lookalikes)
        self.time_profiles.record_day(users, day, hourly_counts)
        observation = DayObservation(
            day=EPOCH + timedelta(day),
            user_names=self.user_names,
            history_days=day - self.first_day,
            accesses=accesses,
            nodes=nodes,
            lookalikes=lookalikes,
            is_new_resource=resources.own_rows == 0,
            hour_surprisals=hour_surprisals,
            inputs=inputs,
            build_typical_inputs=build_typical_inputs,
            user_weights=user_weights,
        )
        return observation, resources.keys
