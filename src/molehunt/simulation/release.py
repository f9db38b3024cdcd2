"""Write a simulated organization in the layout of CERT's release 6."""

from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import polars as pl
from polars import col

from molehunt.core.progress import track_items
from molehunt.formats.dates import CERT_FORMAT
from molehunt.simulation.background import generate_background_events
from molehunt.simulation.calendar import SECONDS_PER_DAY, START_TIME, to_date
from molehunt.simulation.role_assignment import GroundTruth, plan_simulation
from molehunt.simulation.scenarios import SCENARIOS, ScenarioRun
from molehunt.simulation.staff import Staff

MIN_USER_COUNT = 10
DATASET = "sim1"
COLUMNS_BY_LOG = {
    "logon": ["activity"],
    "device": ["file_tree", "activity"],
    "file": ["filename", "activity", "to_removable_media", "from_removable_media", "content"],
    "email": ["to", "cc", "bcc", "from", "activity", "size", "attachments", "content"],
    "http": ["url", "activity", "content"],
}


def write_release(
    output_directory: Path, user_count: int, day_count: int, attacks_per_scenario: int | None, seed: int
) -> GroundTruth:
    """Write the five logs, LDAP/ and answers/ into `output_directory`."""
    plan = plan_simulation(user_count, day_count, attacks_per_scenario, seed, SCENARIOS, MIN_USER_COUNT)
    pending_events = _collect_attack_events(plan.attacks)
    row_counts = dict.fromkeys(COLUMNS_BY_LOG, 0)
    answer_rows = []
    with ExitStack() as stack:
        files = {log: stack.enter_context((output_directory / f"{log}.csv").open("wb")) for log in COLUMNS_BY_LOG}
        for monday in track_items(range(0, day_count, 7), "Simulating"):
            week = range(monday, min(monday + 7, day_count))
            for log, background in generate_background_events(plan.staff, plan.benign, week, plan.rng).items():
                events = pl.concat([background, pending_events[log]], how="diagonal_relaxed")
                events = events.sort("second", maintain_order=True)
                is_due = events["second"] < week.stop * SECONDS_PER_DAY  # a night shift can end in the next week
                pending_events[log] = events.remove(is_due)
                rows = _to_cert_rows(events.filter(is_due), log, plan.staff, row_counts[log])
                rows.drop("attack").write_csv(files[log], include_header=monday == 0)
                row_counts[log] += rows.height
                answer_rows += [(log, *row) for row in rows.drop_nulls("attack").rows()]
    _write_user_directory(output_directory / "LDAP", plan.staff, day_count)
    _write_answers(output_directory / "answers", plan.attacks, answer_rows)
    return plan.build_ground_truth(sum(row_counts.values()), plan.staff.user)


def _collect_attack_events(attacks: list[ScenarioRun]) -> dict[str, pl.DataFrame]:
    """Return the events of `attacks` by log. The column `attack` is an index into `attacks`."""
    events = [(log, {**row, "attack": index}) for index, attack in enumerate(attacks) for log, row in attack.events]
    if not events:
        return dict.fromkeys(COLUMNS_BY_LOG, pl.DataFrame(schema={"attack": pl.Int64}))
    return {log: pl.DataFrame([row for name, row in events if name == log]) for log in COLUMNS_BY_LOG}


def _to_cert_rows(events: pl.DataFrame, log: str, staff: Staff, first_id: int) -> pl.DataFrame:
    if log == "email":
        attachments = pl.lit("report.pdf(48213)").repeat_by("attachment_count").list.join(";").replace("", None)
        events = events.with_columns(activity=pl.lit("Send"), attachments=attachments)
    timestamp = pl.lit(START_TIME) + pl.duration(seconds="second")
    log_columns = [*COLUMNS_BY_LOG[log], "attack"]
    return events.select(
        pl.format("{{{}-{}}}", pl.lit(log.upper()), pl.int_range(first_id, first_id + pl.len())).alias("id"),
        timestamp.dt.strftime(CERT_FORMAT).alias("date"),
        pl.lit(staff.user.gather(events["user_index"])).alias("user"),
        pl.format("PC-{}", col("machine").cast(pl.String).str.zfill(4)).alias("pc"),
        *(name if name in events else pl.lit(None, pl.String).alias(name) for name in log_columns),
    )


def _write_user_directory(output_directory: Path, staff: Staff, day_count: int) -> None:
    """As in CERT, each file lists the staff at the end of its month, starting with the month before the logs."""
    output_directory.mkdir()
    last_day_by_month = {f"{to_date(day):%Y-%m}": max(day, 0) for day in range(-1, day_count)}
    for month, day in last_day_by_month.items():
        staff.build_user_directory(day).write_csv(output_directory / f"{month}.csv")


def _write_answers(output_directory: Path, attacks: list[ScenarioRun], answer_rows: list[tuple[object, ...]]) -> None:
    """Each of `answer_rows` is a log's name, that log's cells, and an index into `attacks`."""
    for scenario_number in SCENARIOS:
        (output_directory / f"{DATASET}-{scenario_number}").mkdir(parents=True)
    index_lines = ["dataset,scenario,details,user,start,end"]
    for index, attack in enumerate(attacks):
        rows = [["" if cell is None else str(cell) for cell in row[:-1]] for row in answer_rows if row[-1] == index]
        rows.sort(key=lambda row: datetime.strptime(row[2], CERT_FORMAT))
        user = attack.staff.user[attack.user_index]
        group = f"{DATASET}-{attack.scenario_number}"
        file_name = f"{group}-{user}.csv"
        (output_directory / group / file_name).write_text("".join(",".join(row) + "\n" for row in rows))
        index_lines.append(f"{DATASET},{attack.scenario_number},{file_name},{user},{rows[0][2]},{rows[-1][2]}")
    (output_directory / "insiders.csv").write_text("\n".join(index_lines) + "\n")
