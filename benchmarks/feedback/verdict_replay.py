"""Replay directories in the layout of a CERT release week by week, giving each new alert the answer key's verdict.

usage: python -m benchmarks.feedback.verdict_replay RELEASE... [--since DAY] [--keep DIRECTORY]

Each week's logs are added to one run by `detect`, with one alert a day. Without verdicts, weekly runs give the alerts
of a single one, so that is the comparison. Figures are arguments for the whole period, and from --since on.
"""

import argparse
import shutil
import tempfile
from datetime import date, timedelta
from pathlib import Path

import polars as pl
from polars import col

import molehunt
from molehunt.evaluation.labels import expand_attack_windows, read_labels

LOGS = ("logon", "device", "file", "email", "http")


def replay_verdicts(release: Path, work_directory: Path, attacks: set[tuple[str, date]]) -> int:
    """Return the number of alerts raised for a day of an earlier week."""
    monday = col("date").str.head(10).str.to_date("%m/%d/%Y").dt.truncate("1w").alias("monday")
    weeks: dict[date, dict[str, pl.DataFrame]] = {}
    for path in (path for name in LOGS if (path := release / f"{name}.csv").exists()):
        for (week,), rows in pl.read_csv(path, infer_schema=False).group_by(monday):
            weeks.setdefault(week, {})[path.stem] = rows
    logs, backdated_count = work_directory / "logs", 0
    logs.mkdir()
    for week in sorted(weeks):
        for name, rows in weeks[week].items():
            rows.write_csv(logs / f"{name}-{week}.csv")
        for path in (release / "LDAP").iterdir():
            if path.stem < f"{week + timedelta(days=6):%Y-%m}" and not (logs / path.name).exists():
                shutil.copy(path, logs)
        for user, day in (
            molehunt.detect(logs, work_directory / "run", budget=1).new_alerts.select("user", "day").rows()
        ):
            molehunt.judge(work_directory / "run", user, day, "malicious" if (user, day) in attacks else "harmless")
            backdated_count += day < week
    return backdated_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("releases", type=Path, nargs="+")
    parser.add_argument("--since", help="the first day to judge")
    parser.add_argument("--keep", type=Path, help="a directory in which to keep the runs")
    arguments = parser.parse_args()
    print("| Set | From | Verdicts | Attacks caught | False alerts | Median delay, days | Mean delay | Avg precision |")
    for release in arguments.releases:
        with tempfile.TemporaryDirectory(dir=arguments.keep) as temporary_directory:
            work_directory = Path(temporary_directory)
            baseline = molehunt.detect(release, work_directory / "plain", budget=1)
            windows = expand_attack_windows(read_labels(release / "answers", baseline.scores, None), col("lead"))
            backdated_count = replay_verdicts(release, work_directory, set(windows.select("user", "day").rows()))
            for since in dict.fromkeys([arguments.since, None]):
                for run, verdicts in (("plain", "no"), ("run", "yes")):
                    quality = molehunt.evaluate(work_directory / run, release / "answers", since=since).quality
                    counts = (
                        f"{quality.caught} of {quality.attacks} | {quality.false_alerts} | {quality.median_delay_days}"
                    )
                    metrics = f"{quality.by_attack['delay_days'].mean():.1f} | {quality.average_precision:.3f}"
                    print(
                        f"| {release.name} | {since or 'the start'} | {verdicts} | {counts} | {metrics} |", flush=True
                    )
            if backdated_count:
                print(f"Alerts that were raised for a day of an earlier week: {backdated_count}")
            if arguments.keep:
                shutil.move(work_directory / "run", arguments.keep / release.name)


if __name__ == "__main__":
    main()
