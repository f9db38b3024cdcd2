"""Benign accesses of a simulated organisation, one day at a time."""

from datetime import date

import numpy as np
import polars as pl
from numpy.random import Generator
from polars import col

from molehunt.core.arrays import Floats, Ints
from molehunt.simulation.resources.organisation import Organisation
from molehunt.simulation.resources.tree import Layout

FIRST_DAY = date(2024, 1, 1)  # a Monday
SESSIONS_PER_DAY = 6
RECENT_AREA_COUNT = 8
MAX_SWEEP_SIZE = 3000
WEEKLY_TEAM_CHANGE_RATE, WEEKLY_TRAVEL_RATE, DAILY_ABSENCE_RATE = 0.003, 0.01, 0.008


def simulate_accesses(organisation: Organisation, rng: Generator) -> pl.DataFrame:
    """Return one row an access: user, day, hour, resource."""
    simulator = _ActivitySimulator(organisation, rng)
    rows = np.concatenate([simulator.simulate_day(day) for day in range(organisation.day_count)])
    table = pl.DataFrame(rows, schema=["user", "day", "hour", "area", "file"], orient="row")
    area_paths = organisation.tree.paths.gather(table["area"])
    is_flat = organisation.tree.layout is Layout.FLAT
    return table.select(
        user=pl.format("user{}", col("user").cast(pl.String).str.zfill(5)),
        day=FIRST_DAY + pl.duration(days="day"),
        hour=col("hour").cast(pl.Int8),
        resource=area_paths if is_flat else pl.format("{}/f{}", area_paths, "file"),
    )


class _ActivitySimulator:
    def __init__(self, organisation: Organisation, rng: Generator) -> None:
        self._organisation = organisation
        self._rng = rng
        self._user_count = len(organisation.teams)
        self._teams = organisation.teams.copy()
        self._drift = organisation.tree.draw_fields(self._user_count, rng)
        self._busyness = np.zeros(self._user_count)
        self._absence_days = np.zeros(self._user_count, np.int64)
        self._recent_areas = np.full((self._user_count, RECENT_AREA_COUNT), -1)
        self._ticket_counts = [np.zeros(len(organisation.tree), np.int64)]
        self._start_week(0)

    def simulate_day(self, day: int) -> Ints:
        """Return rows of user, day, hour, area and file."""
        rng, workload = self._rng, self._organisation.workload
        if day > 0 and day % 7 == 0:
            self._start_week(day)
        present_users = self._draw_present_users(day)
        task_users = np.repeat(present_users, self._draw_task_counts()[present_users])
        task_areas = self._draw_task_areas(task_users, day)
        task_hours = self._draw_task_hours(task_users)
        file_counts = 1 + rng.poisson(workload.files_per_task * rng.lognormal(-0.5, 1, len(task_users)))
        tasks = np.repeat(np.column_stack([task_users, task_areas, task_hours]), file_counts, axis=0)
        parts = [np.column_stack([tasks, rng.random(len(tasks)) ** workload.file_skew])]
        for user in present_users[rng.random(len(present_users)) < workload.sweep_rates[present_users]]:
            task = rng.choice(np.flatnonzero(task_users == user))
            parts.append(self._draw_sweep(user, task_areas[task], task_hours[task], day))
        users, areas, hours, file_quantiles = np.concatenate(parts).T
        files = self._draw_files(areas.astype(np.int64), file_quantiles)
        return np.column_stack([users, np.full(len(users), day), np.floor(hours) % 24, areas, files]).astype(np.int64)

    def _start_week(self, day: int) -> None:
        rng, interests = self._rng, self._organisation.interests
        self._drift = 0.8 * self._drift + 0.6 * self._organisation.tree.draw_fields(self._user_count, rng)
        changes_team = rng.random(self._user_count) < WEEKLY_TEAM_CHANGE_RATE
        self._teams[changes_team] = rng.integers(len(interests.team_fields), size=changes_team.sum())
        affinities = interests.focus[:, None] * (interests.team_fields[self._teams] + interests.personal_fields)
        weights = np.exp(interests.popularity + affinities + interests.drift_scale * self._drift)
        self._preferences = _normalise_weights(weights * (interests.creation_days <= day))
        self._cumulative_preferences = (self._preferences.cumsum(axis=1) + np.arange(self._user_count)[:, None]).ravel()
        self._overall_preferences = _normalise_weights(self._preferences.mean(axis=0) ** rng.uniform(0.5, 1))
        is_travelling = rng.random(self._user_count) < WEEKLY_TRAVEL_RATE
        self._travel_hours = is_travelling * rng.normal(0, 5, self._user_count)

    def _draw_present_users(self, day: int) -> Ints:
        rng, schedule = self._rng, self._organisation.schedule
        starts_absence = rng.random(self._user_count) < DAILY_ABSENCE_RATE
        self._absence_days = np.where(starts_absence, rng.integers(3, 21, self._user_count), self._absence_days - 1)
        rates = schedule.presence_rates * (schedule.weekend_factors if day % 7 >= 5 else 1)
        is_employed = (schedule.join_days <= day) & (day < schedule.leave_days)
        return np.flatnonzero((rng.random(self._user_count) < rates) & is_employed & (self._absence_days <= 0))

    def _draw_task_counts(self) -> Ints:
        """A Poisson count whose log rate is a heavy-tailed autoregressive process."""
        rng, workload = self._rng, self._organisation.workload
        shocks = np.sqrt(1 - workload.autocorrelation**2) * rng.standard_t(6, self._user_count).clip(-4, 4)
        self._busyness = workload.autocorrelation * self._busyness + shocks
        log_factors = workload.daily_std * (self._busyness - workload.daily_std / 2) + rng.normal(0, 0.15)
        return 1 + rng.poisson(workload.task_rates * np.exp(log_factors))

    def _draw_task_areas(self, users: Ints, day: int) -> Ints:
        rng, interests, area_count = self._rng, self._organisation.interests, len(self._organisation.tree)
        cells = np.searchsorted(self._cumulative_preferences, users + rng.random(len(users)))
        areas = np.clip(cells - users * area_count, 0, area_count - 1)
        exploration_rates = interests.exploration_rates * rng.lognormal(-0.5, 1, self._user_count)
        explores = rng.random(len(users)) < exploration_rates[users]
        areas[explores] = rng.choice(area_count, explores.sum(), p=self._overall_preferences)
        for project in self._organisation.projects:
            if project.first_day <= day < project.end_day:
                is_project_task = np.isin(users, project.members) & (rng.random(len(users)) < project.fraction)
                weights = _normalise_weights(np.exp(interests.popularity[project.areas]))
                areas[is_project_task] = rng.choice(project.areas, is_project_task.sum(), p=weights)
        recent_areas = self._recent_areas[users, rng.integers(RECENT_AREA_COUNT, size=len(users))]
        repeats = (rng.random(len(users)) < interests.repeat_probability) & (recent_areas >= 0)
        areas[repeats] = recent_areas[repeats]
        self._recent_areas[users, rng.integers(RECENT_AREA_COUNT, size=len(users))] = areas
        return areas

    def _draw_task_hours(self, users: Ints) -> Floats:
        rng, schedule, user_count = self._rng, self._organisation.schedule, self._user_count
        midday_hours = schedule.midday_hours + self._travel_hours + rng.normal(0, schedule.daily_shift_std, user_count)
        offsets = schedule.hour_stds[:, None] * rng.uniform(-1.7, 1.7, (user_count, SESSIONS_PER_DAY))
        works_late = rng.random(user_count) < schedule.late_session_rates
        offsets[works_late, 0] = (rng.choice([-1, 1, 1], user_count) * np.abs(rng.normal(5, 3, user_count)))[works_late]
        works_only_late = works_late & (rng.random(user_count) < 0.3)
        sessions = np.where(works_only_late[users], 0, rng.integers(SESSIONS_PER_DAY, size=len(users)))
        return midday_hours[users] + offsets[users, sessions] + rng.normal(0, 0.4, len(users))

    def _draw_sweep(self, user: int, area: int, hour: float, day: int) -> Floats:
        """Return rows of user, area, hour and file quantile: over a subtree, the user's areas, or everyone's."""
        rng, tree, workload = self._rng, self._organisation.tree, self._organisation.workload
        size = 1 + int(min(workload.sweep_sizes[user] * rng.lognormal(0, workload.sweep_std), MAX_SWEEP_SIZE))
        scope = rng.random()
        if scope < 0.35 and tree.layout is not Layout.FLAT:
            subtree = tree.draw_subtree(area, rng)
            exists = self._organisation.interests.creation_days[subtree] <= day
            weights = np.zeros(len(tree))
            weights[subtree] = tree.file_counts[subtree] ** rng.uniform(0.5, 1) * exists + 1e-9
        else:
            weights = self._preferences[user] ** rng.uniform(0.4, 1) if scope < 0.75 else self._overall_preferences
        areas = rng.choice(len(tree), size, p=_normalise_weights(weights))
        hours = hour + rng.random(size) * rng.choice([0, 1, 4])
        return np.column_stack([np.full(size, user), areas, hours, rng.random(size)])

    def _draw_files(self, areas: Ints, quantiles: Floats) -> Ints:
        rng, tree, workload = self._rng, self._organisation.tree, self._organisation.workload
        is_created = rng.random(len(areas)) < workload.creation_rate
        if tree.layout is not Layout.TICKETS:
            existing_files = (tree.file_counts[areas] * quantiles).astype(np.int64)
            return np.where(is_created, rng.integers(10**4, 10**8, len(areas)), existing_files)
        earlier_counts = self._ticket_counts[-1]
        self._ticket_counts.append(earlier_counts + np.bincount(areas[is_created], minlength=len(tree)))
        first_open = self._ticket_counts[max(0, len(self._ticket_counts) - 2 - workload.ticket_lifetime_days)][areas]
        is_archive_lookup = rng.random(len(areas)) < 0.05
        first_tickets = np.where(is_created, earlier_counts[areas], first_open * ~is_archive_lookup)
        return rng.integers(first_tickets, np.maximum(self._ticket_counts[-1][areas], first_tickets + 1))


def _normalise_weights(weights: Floats) -> Floats:
    return weights / weights.sum(axis=-1, keepdims=True)
