"""The users of a simulated organization and their activity rates. Names are random syllables."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from molehunt.core.arrays import Floats, Ints

DOMAIN = "corp.example"
TEAM_SIZE = 10
UNREACHED_DAY = 10**6  # later than any simulated day
ROLES = ("Engineer", "Salesman", "Analyst", "Technician")
SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]


@dataclass(frozen=True)
class Staff:
    """Each array has shape (user_count,). `supervisor` holds user indices, and `daily_rates` is keyed by log."""

    user: pl.Series
    name: pl.Series
    email: pl.Series
    role: list[str]
    supervisor: Ints
    start_hour: Floats
    daily_rates: dict[str, Floats]
    join_day: Ints
    leave_day: Ints
    role_change_day: Ints

    def __len__(self) -> int:
        return len(self.user)

    def build_user_directory(self, day: int) -> pl.DataFrame:
        """Return the users employed on `day`, in the columns of a CERT directory file."""
        teams = np.arange(len(self)) // TEAM_SIZE
        users = pl.DataFrame(
            {
                "employee_name": self.name,
                "user_id": self.user,
                "email": self.email,
                "role": np.where(self.role_change_day <= day, "Salesman", self.role),
                "business_unit": "1",
                "functional_unit": [f"Unit {team // 25 + 1}" for team in teams],
                "department": [f"Department {team // 5 + 1}" for team in teams],
                "team": [f"Team {team + 1}" for team in teams],
                "supervisor": self.name.gather(self.supervisor),
            }
        )
        return users.filter((self.join_day <= day) & (day < self.leave_day))


def generate_staff(user_count: int, rng: np.random.Generator) -> Staff:
    """Generate teams of TEAM_SIZE users, each with one manager. One user in 20 is an administrator."""
    user_indices = np.arange(user_count)
    names = _draw_names(user_count, rng)
    team_roles = np.take(ROLES, user_indices // TEAM_SIZE % len(ROLES))
    roles = np.where(user_indices % 20 == 1, "ITAdmin", team_roles)
    is_manager = user_indices % TEAM_SIZE == 0
    return Staff(
        user=pl.Series([f"{first[0]}{last[:2]}{index:04}".upper() for index, (first, last) in enumerate(names)]),
        name=pl.Series([f"{first} {last}" for first, last in names]),
        email=pl.Series([f"{first}.{last}@{DOMAIN}" for first, last in names]),
        role=np.where(is_manager, "Manager", roles).tolist(),
        supervisor=np.where(is_manager, 0, user_indices - user_indices % TEAM_SIZE),
        start_hour=rng.uniform(7.5, 9.5, user_count),
        daily_rates={
            "email": draw_daily_rates(user_count, rng, 6),
            "http": draw_daily_rates(user_count, rng, 25),
            "file": draw_daily_rates(user_count, rng, 4),
            "device": draw_daily_rates(user_count, rng, 1.2, active_fraction=0.25),
        },
        join_day=np.zeros(user_count, np.int64),
        leave_day=np.full(user_count, UNREACHED_DAY),
        role_change_day=np.full(user_count, UNREACHED_DAY),
    )


def draw_daily_rates(
    user_count: int, rng: np.random.Generator, median: float, active_fraction: float = 1.0, sigma: float = 0.5
) -> Floats:
    """Draw a log-normal rate for `active_fraction` of the users, and 0 for the others."""
    return median * rng.lognormal(0, sigma, user_count) * (rng.random(user_count) < active_fraction)


def _draw_names(user_count: int, rng: np.random.Generator) -> list[tuple[str, str]]:
    """Draw distinct first and last names. Each is a three-digit number whose digits index SYLLABLES."""
    base = len(SYLLABLES)
    digits = rng.choice(base**3, (2, user_count), replace=False)[..., None] // base ** np.arange(3) % base
    first_names, last_names = (["".join(SYLLABLES[digit] for digit in name).title() for name in row] for row in digits)
    return list(zip(first_names, last_names, strict=True))
