"""Benign background activity: sessions at machines, and the events within them.

Each log is a frame with the columns `user_index`, `second` and `machine`, followed by its own CERT columns.
"""

import numpy as np
import polars as pl
from numpy.random import Generator
from polars import col

from molehunt.core.arrays import Floats, Ints
from molehunt.simulation.benign_scenarios import BenignAssignment
from molehunt.simulation.calendar import SECONDS_PER_DAY, SECONDS_PER_HOUR, is_workday
from molehunt.simulation.staff import DOMAIN, TEAM_SIZE, Staff

SHIFT_HOURS = 8.5
SITE_COUNT = 20_000
CONTACT_COUNT = 50_000
CC_PROBABILITIES = (0.5, 0.2, 0.05, 0.02)  # of each further colleague on a mail
KEY_COLUMNS = ("user_index", "machine", "second")


def generate_background_events(
    staff: Staff, benign: BenignAssignment, days: range, rng: Generator
) -> dict[str, pl.DataFrame]:
    """Return the five logs for the sessions that start on `days`."""
    rates = staff.daily_rates
    sessions = generate_sessions(staff, benign, days, rng)
    connections = sample_events(sessions, rates["device"] + 0.001, rng)  # any user may need a USB drive once
    durations = rng.exponential(1800, connections.height).astype(int) + 60
    durations = np.minimum(durations, connections["end"] - connections["second"])
    connections = connections.with_columns(start="second", end=col("second") + durations, activity_ratio=1.0)
    usb_copies = _build_file_events(sample_events(connections, np.full(len(staff), 2.0), rng), rng)
    return {
        "logon": _build_boundary_events(sessions, "Logon", "Logoff"),
        "device": _build_boundary_events(connections, "Connect", "Disconnect"),
        "file": pl.concat(
            [
                _build_file_events(sample_events(sessions, rates["file"], rng), rng),
                usb_copies.with_columns(activity=pl.lit("File Copy"), to_removable_media=True),
            ]
        ),
        "email": _build_mail_events(sample_events(sessions, rates["email"], rng), staff, rng),
        "http": _build_web_events(sample_events(sessions, rates["http"], rng), rng),
    }


def generate_sessions(staff: Staff, benign: BenignAssignment, days: range, rng: Generator) -> pl.DataFrame:
    """Return the shifts, evening sessions and visits to other machines, each from `start` to `end`.

    `activity_ratio` is the session's expected event count relative to a usual day. `profile` selects the user's
    contacts and sites, and changes with their role.
    """
    shifts = _generate_shifts(staff, benign, days, rng)
    user_indices = shifts["user_index"].to_numpy()
    evenings = shifts.filter(rng.random(shifts.height) < np.where(user_indices % 8 == 3, 0.25, 0.01))
    evenings = evenings.with_columns(start=col("end") + rng.uniform(1, 4, evenings.height) * SECONDS_PER_HOUR)
    visit_rates = np.where(np.isin(user_indices, benign.users_by_scenario["administrator"]), 2.5, 0.02)
    visits = shifts[np.repeat(np.arange(shifts.height), rng.poisson(visit_rates))]
    visits = visits.with_columns(
        machine=rng.integers(0, len(staff), visits.height),
        start=col("start") + rng.uniform(0.5, SHIFT_HOURS + 2, visits.height) * SECONDS_PER_HOUR,
    ).filter(col("machine") != col("user_index"))
    short_sessions = [
        sessions.with_columns(
            end=col("start") + hours * SECONDS_PER_HOUR, activity_ratio=col("activity_ratio") * hours / SHIFT_HOURS
        )
        for sessions, hours in ((evenings, 1.0), (visits, 0.3))
    ]
    return pl.concat([shifts, *short_sessions]).with_columns(col("start", "end").cast(pl.Int64))


def _generate_shifts(staff: Staff, benign: BenignAssignment, days: range, rng: Generator) -> pl.DataFrame:
    user, day = (grid.ravel() for grid in np.meshgrid(np.arange(len(staff)), np.array(days)))
    deadlines = np.array([benign.deadline_by_team.get(team, -99) for team in range(len(staff) // TEAM_SIZE + 1)])
    has_deadline = np.isin(day - deadlines[user // TEAM_SIZE], range(6))
    is_expected = np.array(list(map(is_workday, days)))[day - days[0]] | has_deadline
    is_employed = (staff.join_day[user] <= day) & (day < staff.leave_day[user])
    is_present = (rng.random(len(day)) < np.where(is_expected, 0.95, 0.015)) & is_employed
    user = user[is_present]
    day = day[is_present]
    has_deadline = has_deadline[is_present]
    shift_count = len(day)
    has_new_role = staff.role_change_day[user] <= day
    start = day * SECONDS_PER_DAY + (staff.start_hour[user] + rng.normal(0, 0.3, shift_count)) * SECONDS_PER_HOUR
    return pl.DataFrame(
        {
            "user_index": user,
            "profile": user + has_new_role * len(staff),
            "machine": user + has_new_role * len(staff),
            "start": start,
            "end": start + (SHIFT_HOURS + rng.normal(0, 0.5, shift_count) + 4 * has_deadline) * SECONDS_PER_HOUR,
            # The product of a weekly and a daily log-normal factor gives the volumes a heavy tail.
            "activity_ratio": rng.lognormal(0, 0.25, len(staff))[user]
            * rng.lognormal(0, 0.4, shift_count)
            * (1 + has_deadline + has_new_role / 2),
        }
    )


def sample_events(intervals: pl.DataFrame, daily_rates: Floats, rng: Generator) -> pl.DataFrame:
    """Draw a Poisson number of events for each of `intervals`, each with a uniform `second` from `start` to `end`."""
    expected_counts = daily_rates[intervals["user_index"]] * intervals["activity_ratio"].to_numpy()
    expected_counts *= rng.lognormal(0, 0.3, intervals.height)
    events = intervals[np.repeat(np.arange(intervals.height), rng.poisson(expected_counts))]
    elapsed = (col("end") - col("start")) * rng.random(events.height)
    return events.with_columns(second=col("start") + elapsed.cast(pl.Int64))


def _build_boundary_events(intervals: pl.DataFrame, start_activity: str, end_activity: str) -> pl.DataFrame:
    return pl.concat(
        intervals.select("user_index", "machine", second=boundary, activity=pl.lit(activity))
        for boundary, activity in (("start", start_activity), ("end", end_activity))
    )


def draw_item_ids(
    events: pl.DataFrame, preferred_count: int, item_count: int, random_fraction: float, rng: Generator
) -> Ints:
    """Draw an id below `item_count` for each event, usually one of the user's `preferred_count` items.

    `random_fraction` of the ids are random, and as many again are among three items that change each month.
    """
    event_count = events.height
    profiles = events["profile"].to_numpy()
    months = (events["second"].to_numpy() // SECONDS_PER_DAY + profiles) // 30
    selector = rng.random(event_count)
    monthly_ranks = preferred_count + months * 3 + rng.integers(0, 3, event_count)
    ranks = np.where(selector < 2 * random_fraction, monthly_ranks, rng.zipf(1.3, event_count) % preferred_count)
    profiles = np.where(ranks % 2, events["user_index"], profiles)  # half of the items survive a role change
    hashed_quantiles = (np.sin(profiles * 12.9898 + ranks * 78.233) * 43758.5453) % 1
    quantiles = np.where(selector < random_fraction, rng.random(event_count), hashed_quantiles)
    return (item_count * quantiles**4).astype(np.int64)  # low ids are popular with all users


def draw_categories(probabilities: dict[str, float], count: int, rng: Generator) -> pl.Series:
    return pl.Series(list(probabilities)).gather(rng.choice(len(probabilities), count, p=list(probabilities.values())))


def draw_internal_addresses(events: pl.DataFrame, staff: Staff, rng: Generator) -> pl.Expr:
    """Draw a colleague's address for each event, usually from the user's own team."""
    offsets = rng.zipf(1.5, events.height) % (len(staff) - 1) + 1
    return pl.lit(staff.email.gather((events["user_index"].to_numpy() + offsets) % len(staff)))


def draw_external_addresses(events: pl.DataFrame, rng: Generator) -> pl.Expr:
    contact_id = pl.lit(pl.Series(draw_item_ids(events, 12, CONTACT_COUNT, 0.05, rng)))
    return pl.format("contact{}@firm{}.example", contact_id, contact_id % 400)


def _build_file_events(events: pl.DataFrame, rng: Generator) -> pl.DataFrame:
    extensions = draw_categories({"docx": 0.4, "xlsx": 0.25, "pdf": 0.25, "zip": 0.09, "exe": 0.01}, events.height, rng)
    file_ids = pl.Series(rng.integers(0, 10_000, events.height))
    return events.select(
        *KEY_COLUMNS,
        filename=pl.format(r"C:\Work\item-{}.{}", pl.lit(file_ids), pl.lit(extensions)),
        activity=draw_categories({"File Open": 0.7, "File Write": 0.25, "File Delete": 0.05}, events.height, rng),
        to_removable_media=False,
        from_removable_media=False,
    )


def _build_mail_events(events: pl.DataFrame, staff: Staff, rng: Generator) -> pl.DataFrame:
    mail_count = events.height

    def keep_randomly(probability: float, value: pl.Expr) -> pl.Expr:
        return pl.when(pl.lit(pl.Series(rng.random(mail_count) < probability))).then(value)

    external_address = draw_external_addresses(events, rng)
    cc_addresses = [
        keep_randomly(probability, draw_internal_addresses(events, staff, rng)) for probability in CC_PROBABILITIES
    ]
    return events.select(
        *KEY_COLUMNS,
        pl.lit(staff.email.gather(events["user_index"])).alias("from"),
        to=pl.coalesce(
            keep_randomly(0.15, external_address),
            keep_randomly(0.001, pl.lit(f"everyone@{DOMAIN}")),
            draw_internal_addresses(events, staff, rng),
        ),
        cc=pl.concat_str(cc_addresses, separator=";", ignore_nulls=True).replace("", None),
        size=rng.lognormal(10, 0.8, mail_count).astype(np.int64),
        attachment_count=(rng.random(mail_count) < 0.2) * rng.geometric(0.6, mail_count),
    )


def _build_web_events(events: pl.DataFrame, rng: Generator) -> pl.DataFrame:
    site_ids = pl.Series(draw_item_ids(events, 25, SITE_COUNT, 0.01, rng))
    page_ids = pl.Series(rng.integers(0, 100, events.height))
    return events.select(
        *KEY_COLUMNS,
        url=pl.format("https://site{}.example/page{}", pl.lit(site_ids), pl.lit(page_ids)),
        activity=draw_categories({"WWW Visit": 0.975, "WWW Download": 0.02, "WWW Upload": 0.005}, events.height, rng),
    )
