"""When each user works: circular kernel density estimates over the hours, smoothed towards the organisation's."""

from dataclasses import dataclass

import numpy as np

from molehunt.core.arrays import Floats, Ints
from molehunt.detectors.context.day_accesses import HOURS_PER_DAY
from molehunt.detectors.context.lookalike import Lookalikes

DAYS_PER_WEEK = 7
PRIOR_HOURS = 2.0  # the weight of the organisation's profile in a user's
PRIOR_DAYS = 3.0
LAG_HALF_LIFE_DAYS = 7.0  # activity enters the profile gradually, so one night's work does not excuse the next
UNUSUAL_SURPRISAL = 1.5  # an hour with under a quarter of the density that uniform hours would have


def _build_kernel(bandwidth_hours: float) -> Floats:
    distances = np.abs(np.arange(HOURS_PER_DAY)[:, None] - np.arange(HOURS_PER_DAY))
    weights = np.exp(-np.minimum(distances, HOURS_PER_DAY - distances) / bandwidth_hours)
    return weights / weights.sum(axis=1, keepdims=True)


WIDE_KERNEL = _build_kernel(1.6)
NARROW_KERNEL = 0.9 * _build_kernel(0.6) + 0.1 * WIDE_KERNEL


@dataclass
class TimeProfiles:
    """Decayed activity of each user: `hours` and `pending_hours` (user_count, 24), `weekdays` (user_count, 7)."""

    hours: Floats
    pending_hours: Floats
    weekdays: Floats

    @classmethod
    def create_empty(cls, user_count: int) -> TimeProfiles:
        return cls(*(np.zeros((user_count, width)) for width in (HOURS_PER_DAY, HOURS_PER_DAY, DAYS_PER_WEEK)))

    def advance_days(self, day_count: int, half_life_days: float) -> None:
        released = self.pending_hours * (1 - 0.5 ** (day_count / LAG_HALF_LIFE_DAYS))
        factor = 0.5 ** (day_count / half_life_days)
        self.hours = (self.hours + released) * factor
        self.pending_hours = (self.pending_hours - released) * factor
        self.weekdays *= factor

    def record_day(self, users: Ints, day: int, hourly_counts: Floats) -> None:
        is_active = hourly_counts > 0
        self.pending_hours[users] += is_active / np.sqrt(is_active.sum(axis=1, keepdims=True))
        self.weekdays[users, day % DAYS_PER_WEEK] += 1

    def compute_hour_surprisals(self, users: Ints, kernel: Floats = NARROW_KERNEL) -> Floats:
        """Return -log(density / uniform density), with shape (len(users), 24)."""
        overall = (self.hours.sum(axis=0) + 1) @ NARROW_KERNEL
        densities = self.hours[users] @ kernel + PRIOR_HOURS * overall / overall.sum()
        return -np.log(HOURS_PER_DAY * densities / densities.sum(axis=1, keepdims=True))

    def compute_weekday_surprisals(self, users: Ints, day: int) -> Floats:
        overall = self.weekdays.sum(axis=0) + 1
        weights = self.weekdays[users] + PRIOR_DAYS * overall / overall.sum()
        return -np.log(DAYS_PER_WEEK * weights[:, day % DAYS_PER_WEEK] / weights.sum(axis=1))


def compute_time_features(
    profiles: TimeProfiles, users: Ints, day: int, hourly_counts: Floats, surprisals: Floats, lookalikes: Lookalikes
) -> dict[str, Floats]:
    """Return one value a feature and active user. `hourly_counts` and `surprisals` have shape (len(users), 24)."""
    is_active = hourly_counts > 0
    positive_surprisals = np.maximum(surprisals, 0) * is_active
    wide_surprisals = profiles.compute_hour_surprisals(users, WIDE_KERNEL)
    lookalike_gains = np.maximum(surprisals - profiles.compute_hour_surprisals(lookalikes.users), 0) * is_active
    return {
        "active_hours": is_active.sum(axis=1),
        "hour_rarity": np.expm1(positive_surprisals.max(axis=1) / 2),
        "hour_surprisal": positive_surprisals.sum(axis=1),
        "unusual_hour_resources": (hourly_counts * np.clip(surprisals - UNUSUAL_SURPRISAL, 0, 1)).sum(axis=1),
        "rare_hour_resources": (hourly_counts * np.clip(surprisals - 2 * UNUSUAL_SURPRISAL, 0, 1)).sum(axis=1),
        "distant_hour_resources": (hourly_counts * np.clip(wide_surprisals - 1, 0, 1)).sum(axis=1),
        "weekday_surprisal": np.maximum(profiles.compute_weekday_surprisals(users, day), 0),
        "lookalike_hours": lookalike_gains.sum(axis=1) * -np.expm1(-lookalikes.scores),
    }
