"""The parameters of one simulated organisation. Each is drawn from a wide range, so no two seeds are alike."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from molehunt.core.arrays import Floats, Ints
from molehunt.simulation.resources.tree import Layout, ResourceTree, draw_log_uniform, draw_tree

REGULAR_FRACTION = 0.3  # of organisations, whose users seldom leave their routine


@dataclass(frozen=True)
class Project:
    """From `first_day` until `end_day`, `members` spend `fraction` of their tasks in `areas`."""

    first_day: int
    end_day: int
    areas: Ints
    members: Ints
    fraction: float


@dataclass(frozen=True)
class Interests:
    """A user's log preference for an area: popularity + focus * (team field + personal field) + a drifting field."""

    popularity: Floats
    team_fields: Floats
    personal_fields: Floats
    focus: Floats
    drift_scale: float
    creation_days: Ints  # of each area
    exploration_rates: Floats  # the fraction of a user's tasks in areas that others use
    repeat_probability: float  # that a task returns to an area of the last days


@dataclass(frozen=True)
class Workload:
    """How much each user does. A sweep is a legitimate pass over many files, such as a migration or a review."""

    task_rates: Floats
    daily_std: float
    autocorrelation: float
    files_per_task: float
    file_skew: float  # 1 is uniform over a directory's files; higher values favour a few
    creation_rate: float  # the fraction of accesses that go to a new file or ticket
    ticket_lifetime_days: int
    sweep_rates: Floats
    sweep_sizes: Floats
    sweep_std: float


@dataclass(frozen=True)
class Schedule:
    """When each user works."""

    presence_rates: Floats
    weekend_factors: Floats
    join_days: Ints
    leave_days: Ints
    midday_hours: Floats
    hour_stds: Floats
    daily_shift_std: float
    late_session_rates: Floats


@dataclass(frozen=True)
class Organisation:
    day_count: int
    tree: ResourceTree
    teams: Ints
    interests: Interests
    workload: Workload
    schedule: Schedule
    projects: list[Project]


def draw_organisation(user_count: int, day_count: int, layout: Layout, rng: Generator) -> Organisation:
    tree = draw_tree(layout, rng)
    team_count = max(2, int(user_count / draw_log_uniform(rng, 3, 20)))
    teams = rng.integers(team_count, size=user_count)
    schedule = _draw_schedule(user_count, day_count, rng)
    project_count = rng.poisson(team_count * day_count / draw_log_uniform(rng, 40, 200))
    organisation = Organisation(
        day_count=day_count,
        tree=tree,
        teams=teams,
        interests=_draw_interests(tree, user_count, team_count, day_count, rng),
        workload=_draw_workload(layout, schedule.presence_rates, rng),
        schedule=schedule,
        projects=[_draw_project(tree, teams, day_count, rng) for _ in range(project_count)],
    )
    return (
        _regularise_work(organisation, min(rng.uniform(0.3, 1.4), 1))
        if rng.random() < REGULAR_FRACTION
        else organisation
    )


def _regularise_work(organisation: Organisation, strength: float) -> Organisation:
    """Make teams keep to their own areas and hours: with `strength` 1, exceptions are a fiftieth as frequent."""
    factor = 0.02**strength
    interests, workload, schedule = organisation.interests, organisation.workload, organisation.schedule
    return replace(
        organisation,
        interests=replace(
            interests,
            team_fields=interests.team_fields * (1 + 5 * strength),
            drift_scale=interests.drift_scale * (1 - strength),
            creation_days=interests.creation_days * (np.linspace(0, 1, len(interests.creation_days)) < factor),
            exploration_rates=interests.exploration_rates * factor,
        ),
        workload=replace(
            workload, daily_std=workload.daily_std * (1 - 0.7 * strength), sweep_rates=workload.sweep_rates * factor
        ),
        schedule=replace(
            schedule,
            presence_rates=schedule.presence_rates ** (1 - 0.9 * strength),
            daily_shift_std=schedule.daily_shift_std * (1 - 0.7 * strength),
            late_session_rates=schedule.late_session_rates * factor,
        ),
        projects=organisation.projects[: round(len(organisation.projects) * np.sqrt(factor))],
    )


def _draw_interests(tree: ResourceTree, user_count: int, team_count: int, day_count: int, rng: Generator) -> Interests:
    if tree.layout is Layout.FLAT:
        popularity = -rng.uniform(0.4, 1.1 if len(tree) < 300 else 2) * np.log1p(rng.permutation(len(tree)))
    else:
        popularity = tree.draw_fields(1, rng)[0] * rng.uniform(0.3, 1.5)
        popularity += rng.normal(0, rng.uniform(0.3, 1.2), len(tree)) + np.log(tree.file_counts) * rng.uniform(0.3, 1)
    is_created_later = rng.random(len(tree)) < rng.uniform(0, 0.4)
    return Interests(
        popularity=popularity - popularity.max(),
        team_fields=rng.uniform(0.7, 3) * tree.draw_fields(team_count, rng),
        personal_fields=rng.uniform(0.5, 2) * tree.draw_fields(user_count, rng),
        focus=rng.lognormal(0, rng.uniform(0.1, 0.45), user_count),
        drift_scale=rng.uniform(0.1, 1.2),
        creation_days=is_created_later * rng.integers(day_count, size=len(tree)),
        exploration_rates=(draw_log_uniform(rng, 0.001, 0.08) * rng.lognormal(0, 0.9, user_count)).clip(0, 0.6),
        repeat_probability=rng.uniform(0, 0.5),
    )


def _draw_workload(layout: Layout, presence_rates: Floats, rng: Generator) -> Workload:
    user_count = len(presence_rates)
    relative_rates = rng.lognormal(0, rng.uniform(0.3, 1), user_count) * (0.5 + presence_rates)
    return Workload(
        task_rates=draw_log_uniform(rng, 1, 12) * relative_rates,
        daily_std=rng.uniform(0.3, 1),
        autocorrelation=rng.uniform(0, 0.7),
        files_per_task=0 if layout is Layout.FLAT else draw_log_uniform(rng, 0.2, 3),
        file_skew=rng.uniform(1, 3),
        creation_rate=rng.uniform(0.1, 0.7) if layout is Layout.TICKETS else draw_log_uniform(rng, 0.01, 0.8),
        ticket_lifetime_days=int(draw_log_uniform(rng, 1, 10)),
        sweep_rates=draw_log_uniform(rng, 0.001, 0.04) * rng.lognormal(-0.7, 1.2, user_count),
        sweep_sizes=draw_log_uniform(rng, 8, 60) * np.sqrt(relative_rates / relative_rates.mean()),
        sweep_std=rng.uniform(0.8, 1.8),
    )


def _draw_schedule(user_count: int, day_count: int, rng: Generator) -> Schedule:
    def draw_days(fraction: float, default_day: int) -> Ints:
        return np.where(rng.random(user_count) < fraction, rng.integers(day_count, size=user_count), default_day)

    is_remote = rng.random(user_count) < rng.uniform(0, 0.3)
    hour_offsets = rng.normal(0, draw_log_uniform(rng, 0.3, 3), user_count) + is_remote * rng.uniform(0, 24, user_count)
    return Schedule(
        presence_rates=rng.beta(draw_log_uniform(rng, 0.6, 6), draw_log_uniform(rng, 0.5, 2), user_count),
        weekend_factors=rng.beta(0.4, draw_log_uniform(rng, 0.5, 8), user_count),
        join_days=draw_days(rng.uniform(0.05, 0.4), 0),
        leave_days=draw_days(0.15, day_count),
        midday_hours=13 + hour_offsets,
        hour_stds=draw_log_uniform(rng, 1.8, 3.5) * rng.lognormal(0, 0.25, user_count),
        daily_shift_std=draw_log_uniform(rng, 0.3, 2.5),
        late_session_rates=(draw_log_uniform(rng, 0.002, 0.08) * rng.lognormal(0, 1, user_count)).clip(0, 0.5),
    )


def _draw_project(tree: ResourceTree, teams: Ints, day_count: int, rng: Generator) -> Project:
    if tree.layout is Layout.FLAT:
        areas = rng.integers(len(tree), size=rng.integers(1, 8))
    else:
        areas = tree.draw_subtree(int(rng.integers(len(tree))), rng)
    if rng.random() < 0.6:
        members = np.flatnonzero((teams == rng.choice(teams)) & (rng.random(len(teams)) < rng.uniform(0.3, 1)))
    else:
        members = rng.integers(len(teams), size=rng.integers(1, 5))
    first_day = int(rng.integers(day_count))
    return Project(first_day, first_day + int(draw_log_uniform(rng, 3, 60)), areas, members, rng.uniform(0.1, 0.7))
