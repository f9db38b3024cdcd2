"""Assignment of simulated users to attack scenarios and benign scenarios, independent of the log format."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from molehunt.core.errors import MolehuntError
from molehunt.simulation.benign_scenarios import BenignAssignment, assign_benign_scenarios
from molehunt.simulation.scenarios import Scenario, ScenarioRun, plan_attacks
from molehunt.simulation.staff import Staff, generate_staff

MAX_USER_COUNT = 100_000
MIN_DAY_COUNT = 7
MAX_DAY_COUNT = 3660


class GroundTruth(NamedTuple):
    """The event count, the insiders (user, scenario) and the users of benign scenarios (user, part)."""

    event_count: int
    insiders: pl.DataFrame
    lookalikes: pl.DataFrame


@dataclass(frozen=True)
class SimulationPlan:
    staff: Staff
    benign: BenignAssignment
    attacks: list[ScenarioRun]
    rng: np.random.Generator

    def build_ground_truth(self, event_count: int, user_ids: pl.Series) -> GroundTruth:
        """`user_ids` holds, for each user index, the id under which `detect` reports that user."""
        insiders = [(user_ids[attack.user_index], attack.scenario_number) for attack in self.attacks]
        insider_indices = {attack.user_index for attack in self.attacks}
        lookalikes = [
            (user_ids[user_index], scenario_name)
            for scenario_name, user_indices in self.benign.users_by_scenario.items()
            for user_index in user_indices
            if user_index not in insider_indices
        ]
        return GroundTruth(
            event_count,
            pl.DataFrame(insiders, schema={"user": pl.String, "scenario": pl.Int64}, orient="row"),
            pl.DataFrame(lookalikes, schema=["user", "part"], orient="row"),
        )


def plan_simulation(
    user_count: int,
    day_count: int,
    attacks_per_scenario: int | None,
    seed: int,
    scenarios: dict[int, Scenario],
    min_user_count: int,
) -> SimulationPlan:
    """Generate the staff and assign the scenarios."""
    attack_count = resolve_attack_count(user_count, day_count, attacks_per_scenario, min_user_count, MAX_USER_COUNT)
    rng = np.random.default_rng(seed)
    staff = generate_staff(user_count, rng)
    benign = assign_benign_scenarios(staff, day_count, rng)
    attacks = plan_attacks(staff, day_count, scenarios, attack_count, benign.reserved_users, rng)
    return SimulationPlan(staff, benign, attacks, rng)


def resolve_attack_count(
    user_count: int, day_count: int, attacks_per_scenario: int | None, min_user_count: int, max_user_count: int
) -> int:
    """Validate a simulation's size, and return `attacks_per_scenario`, which defaults to one for each 500 users."""
    _require_range("users", user_count, min_user_count, max_user_count)
    _require_range("days", day_count, MIN_DAY_COUNT, MAX_DAY_COUNT)
    if attacks_per_scenario is None:
        attacks_per_scenario = max(1, user_count // 500)
    max_attack_count = max(1, user_count // 20)
    if not 0 <= attacks_per_scenario <= max_attack_count:
        raise MolehuntError(
            f"{user_count:,} users allow 0 to {max_attack_count:,} attacks of each scenario, "
            f"not {attacks_per_scenario:,}."
        )
    return attacks_per_scenario


def _require_range(name: str, value: int, minimum: int, maximum: int) -> None:
    if not minimum <= value <= maximum:
        raise MolehuntError(f"The number of {name} must be from {minimum} to {maximum:,}, not {value:,}.")
