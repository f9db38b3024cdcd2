import json
from pathlib import Path

import polars as pl
import pytest

import molehunt


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tenant")
    simulation = molehunt.simulate(directory / "logs", users=60, days=98, logs="microsoft-365", seed=11)
    return simulation, molehunt.detect(simulation.folder, directory / "run", budget=3)


def test_the_output_depends_only_on_the_seed():
    def read_files(name, seed):
        directory = molehunt.simulate(name, users=20, days=14, logs="microsoft-365", seed=seed).folder
        return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*.*")}

    assert read_files("first", 1) == read_files("again", 1) != read_files("other", 2)


def test_every_record_is_json_with_a_unique_id(command):
    assert command("simulate", "logs", "--users", 20, "--days", 14, "--logs", "microsoft-365").status == 0
    records = [json.loads(line) for path in Path("logs").glob("*/*.jsonl") for line in path.read_text().splitlines()]
    assert len({record.get("Id") or record["id"] for record in records}) == len(records) > 1000


def test_every_record_is_read(simulated):
    simulation, run = simulated
    logs = [file for file in run.intake.files if file.format != "directory"]
    assert {file.format for file in logs} == {"Microsoft 365 audit", "Entra ID sign-ins"}
    assert sum(file.rows for file in logs) == simulation.events
    assert run.scores["user"].n_unique() == 60


def test_the_sudden_attacks_are_caught_with_a_bounded_false_alert_rate(simulated):
    simulation, run = simulated
    quality = molehunt.evaluate(run.folder, simulation.folder / "answers").quality
    assert sorted(simulation.insiders["scenario"]) == [1, 2, 3, 4, 5, 6, 7]
    assert set(quality.by_attack.filter(pl.col("caught_on").is_not_null())["scenario"]) >= set("123456")
    # Bursts of downloads and a deadline week alert too: docs/results.md states that limit.
    assert quality.false_alerts < 0.0035 * quality.user_days
    assert run.alerts.filter(
        pl.col("reasons").str.contains(r"^Granted the role \w+ Administrator to \S+, (at|from)")
    ).is_empty()
    assert set(simulation.lookalikes["part"]) >= {"traveller", "new laptop", "holiday cover", "weekly bulk download"}


def test_other_logs_are_refused_by_name(command):
    outcome = command("simulate", "logs", "--logs", "okta")
    assert (outcome.status, outcome.err) == (
        2,
        "Error: logs must be one of cert, microsoft-365, file-access, osquery, not 'okta'.\n",
    )
