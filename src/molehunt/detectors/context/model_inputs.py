"""From one day's features to the network's inputs: each beside the user's history, the organisation's, and its trend.

Counts are heavy-tailed, so every feature is taken as log(1 + value) before its mean and variance are tracked.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from molehunt.core.arrays import Floats, Ints


class FeatureGroup(StrEnum):
    """What a feature measures. A score is explained by the contribution of each group but HISTORY."""

    AREAS = "areas"
    VOLUME = "volume"
    HOURS = "hours"
    LOOKALIKE = "lookalike"
    HISTORY = "history"


# For each group: the features whose trend over days is an input too, then the others.
_FEATURES = {
    FeatureGroup.AREAS: (
        "new_areas new_area_resources unfamiliar_areas unfamiliar_area_resources non_peer_resources "
        "idle_area_resources mismatched_areas mismatched_resources excess_surprisal mismatch "
        "unfamiliar_known_resources unfamiliar_dormant_resources unused_area_resources",
        "improbable_resources unused_branch_resources",
    ),
    FeatureGroup.VOLUME: ("resources dormant_resources unused_resources", "areas directories new_resources match"),
    FeatureGroup.HOURS: (
        "active_hours hour_rarity hour_surprisal unusual_hour_resources",
        "rare_hour_resources distant_hour_resources weekday_surprisal",
    ),
    FeatureGroup.LOOKALIKE: ("lookalike_score repeated_lookalike_score lookalike_hours", ""),
    FeatureGroup.HISTORY: ("", "active_days tenure_days"),
}
_TREND_GROUPS = {name: group for group, names in _FEATURES.items() for name in names[0].split()}
_GROUPS = _TREND_GROUPS | {name: group for group, names in _FEATURES.items() for name in names[1].split()}
FEATURE_NAMES = tuple(_GROUPS)
TREND_COUNT = len(_TREND_GROUPS)
INPUT_GROUPS = np.array(
    [*[*_GROUPS.values()] * 2, *[*_TREND_GROUPS.values()] * 3, *[FeatureGroup.HISTORY] * (3 + TREND_COUNT)]
)

USER_DECAY = 0.985  # for each active day
ORGANISATION_DECAY = 0.98  # for each day with activity
MEAN_PRIOR_DAYS = 3.0  # the weight of the organisation's mean in a user's
VARIANCE_PRIOR_DAYS = 5.0
MIN_VARIANCE = 0.04
MIN_TAIL_SCALE = 0.2
NEWCOMER_DAYS, NEWCOMER_WEIGHT = 5, 0.05  # all is unfamiliar to a new user, so they hardly count as the norm
TREND_RATES = np.array([0.4, 0.13])[:, None]  # exponential moving averages over about 3 and 8 active days
TREND_GRACE_DAYS, TREND_DECAY_DAYS = 3, 20.0  # a trend fades during an absence longer than a weekend


@dataclass
class UserMoments:
    """Each user's decayed sums (user_count, features), trends (user_count, 2, TREND_COUNT) and last active day."""

    weights: Floats
    sums: Floats
    squared_errors: Floats
    trends: Floats
    last_days: Ints

    @classmethod
    def create_empty(cls, user_count: int) -> UserMoments:
        sums, squared_errors = np.zeros((2, user_count, len(FEATURE_NAMES)))
        trends = np.zeros((user_count, len(TREND_RATES), TREND_COUNT))
        return cls(np.zeros((user_count, 1)), sums, squared_errors, trends, np.zeros(user_count, np.int64))


def create_organisation_moments() -> Floats:
    """Return decayed sums over all users, with shape (4, features): of weights, values, squared values, and the fourth
    powers of excesses over the mean, which measure how heavy the upper tail is."""
    return np.zeros((4, len(FEATURE_NAMES)))


def advance_moments(
    features: dict[str, Floats], users: Ints, day: int, moments: UserMoments, organisation: Floats
) -> tuple[Floats, Callable[[Ints], Floats]]:
    """Add one day to `moments`.

    Return the network's inputs, with shape (len(users), len(INPUT_GROUPS)), and a function from some of their rows to
    the inputs that a typical day of the same users would give.
    """
    values = np.log1p(np.column_stack([features[name] for name in FEATURE_NAMES]))
    weights, sums, squared_errors = moments.weights[users], moments.sums[users], moments.squared_errors[users]
    total_weight = organisation[0, 0]
    overall_mean = organisation[1] / total_weight if total_weight else values.mean(axis=0)
    overall_variance = np.maximum(organisation[2] / max(total_weight, 1e-9) - overall_mean**2, 0) + MIN_VARIANCE
    means = (sums + MEAN_PRIOR_DAYS * overall_mean) / (weights + MEAN_PRIOR_DAYS)
    variances = (squared_errors + VARIANCE_PRIOR_DAYS * overall_variance) / (weights + VARIANCE_PRIOR_DAYS)
    errors = values - means

    absence_days = np.where(weights[:, 0] > 0, day - moments.last_days[users], 1)
    retention = np.exp(-np.maximum(absence_days - TREND_GRACE_DAYS, 0) / TREND_DECAY_DAYS)[:, None, None]
    trends = (1 - TREND_RATES) * retention * moments.trends[users]
    trends += TREND_RATES * np.clip(errors[:, None, :TREND_COUNT], -1, 2)

    def standardise_overall(levels: Floats) -> Floats:
        return np.arcsinh((levels - overall_mean)[:, :TREND_COUNT] / np.sqrt(overall_variance[:TREND_COUNT]))

    tail_scales = (organisation[3, :TREND_COUNT] / max(total_weight, 1e-9)) ** 0.25
    overall_inputs = np.tile([np.log1p(total_weight), *np.log(tail_scales + MIN_TAIL_SCALE)], (len(users), 1))
    history = np.column_stack([np.log(absence_days), np.log1p(weights), overall_inputs])
    flat_trends = trends.reshape(len(users), -1)
    inputs = np.hstack(
        [values, np.arcsinh(errors / np.sqrt(variances)), standardise_overall(values), flat_trends, history]
    )

    def build_typical_inputs(rows: Ints) -> Floats:
        levels = means[rows]
        return np.hstack([levels, 0 * levels, standardise_overall(levels), 0 * flat_trends[rows], history[rows]])

    moments.weights[users] = USER_DECAY * weights + 1
    moments.sums[users] = USER_DECAY * sums + values
    moments.squared_errors[users] = USER_DECAY * squared_errors + errors**2
    moments.trends[users] = trends
    moments.last_days[users] = day
    return inputs, build_typical_inputs


def weigh_users(users: Ints, moments: UserMoments) -> Floats:
    """Return how much each user's day counts towards the organisation's moments."""
    return np.where(moments.weights[users, 0] >= NEWCOMER_DAYS, 1, NEWCOMER_WEIGHT)


def advance_organisation(organisation: Floats, inputs: Floats, user_weights: Floats) -> None:
    """Add one day's `inputs` to `organisation` in place."""
    values = inputs[:, : len(FEATURE_NAMES)]
    organisation *= ORGANISATION_DECAY
    organisation[0] += user_weights.sum()
    organisation[1] += user_weights @ values
    organisation[2] += user_weights @ np.square(values)
    excesses = np.maximum(values - organisation[1] / np.maximum(organisation[0], 1e-9), 0)
    organisation[3] += user_weights @ np.square(np.square(excesses))
