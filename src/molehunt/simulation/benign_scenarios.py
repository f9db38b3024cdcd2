"""Benign users whose behaviour resembles an attack: night shifts, role changes, new joiners, administrators."""

from dataclasses import dataclass

import numpy as np

from molehunt.simulation.staff import TEAM_SIZE, Staff

EXCLUSIVE_SCENARIOS = ("night shift", "change of role", "new joiner")


@dataclass(frozen=True)
class BenignAssignment:
    """The user indices of each benign scenario, and the first day of each team's deadline week, if it has one."""

    users_by_scenario: dict[str, list[int]]
    deadline_by_team: dict[int, int]

    @property
    def reserved_users(self) -> set[int]:
        """The users of EXCLUSIVE_SCENARIOS, who are assigned no attack and no other scripted scenario."""
        return {user_index for name in EXCLUSIVE_SCENARIOS for user_index in self.users_by_scenario[name]}


def assign_benign_scenarios(staff: Staff, day_count: int, rng: np.random.Generator) -> BenignAssignment:
    """Assign 2% of the users to each of EXCLUSIVE_SCENARIOS, and update their entries of `staff` in place."""
    group_size = max(1, len(staff) // 50)
    candidates = rng.permutation([index for index, role in enumerate(staff.role) if role not in ("Manager", "ITAdmin")])
    night_workers, role_changers, joiners = candidates[: 3 * group_size].reshape(3, group_size)
    staff.start_hour[night_workers] = rng.uniform(21.5, 22.5, group_size)
    staff.role_change_day[role_changers] = rng.integers(day_count // 3, day_count, group_size)
    staff.join_day[joiners] = rng.integers(day_count // 3, day_count * 5 // 6, group_size)
    deadline_teams = rng.choice(len(staff) // TEAM_SIZE, max(1, group_size // 2), replace=False)
    users_by_scenario = {
        "night shift": night_workers.tolist(),
        "change of role": role_changers.tolist(),
        "new joiner": joiners.tolist(),
        "administrator": [index for index, role in enumerate(staff.role) if role == "ITAdmin"],
        "deadline week": [index for index in range(len(staff)) if index // TEAM_SIZE in deadline_teams],
    }
    deadline_by_team = {int(team): int(rng.integers(day_count // 3, day_count)) // 7 * 7 for team in deadline_teams}
    return BenignAssignment(users_by_scenario, deadline_by_team)
