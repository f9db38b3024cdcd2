"""Text from logs and tables must not forge terminal lines, drive the terminal or reorder a page."""

import re
from pathlib import Path

import pytest
from office import Office

HOSTILE_TEXT = "a\nFORGED\x1b[2J\u202e\u2028\x9bb"
CONTROL_CHARACTER = re.compile("[\x1b\u202e\u2028\x9b]")


def assert_escaped(output):
    assert not CONTROL_CHARACTER.search(output)
    assert r"a\nforged\x1b[2j\u202e\u2028\x9bb" in output.lower()
    assert not [line for line in output.splitlines() if line.strip().startswith("FORGED")]


@pytest.mark.parametrize("options", [[], ["--names"]])
def test_detect_escapes_the_names_of_users_and_files(command, options):
    office = Office(people=12, days=32)
    user = HOSTILE_TEXT.replace("a", "x\nFORGED", 1)
    for day in range(32):
        office.add_workday(user, day)
    office.add_usb_exfiltration(user, 30, name="report\u202ecod.exe")
    office.write_logs("logs")
    Path("logs/logon.csv").rename(f"logs/z{HOSTILE_TEXT.replace('FORGED', 'FORGED LINE')}.csv")
    output = command("detect", "logs", "--out", "run", *options).out
    report = Path("run/report.html").read_text()
    assert not CONTROL_CHARACTER.search(output + report)
    assert r"logs/za\n" in output
    assert not [line for line in output.splitlines() if line.strip().startswith(("FORGED", "[name]"))]
    assert r"report\u202ecod.exe" in report


def test_an_error_escapes_the_name_of_a_missing_file(command):
    assert_escaped(command("detect", HOSTILE_TEXT, "--out", "run").err)


def test_an_error_escapes_the_files_that_it_lists(command):
    Path("logs").mkdir()
    Path("logs", f"{HOSTILE_TEXT}.csv").write_text("unknown,columns\n1,2\n")
    assert_escaped(command("detect", "logs", "--out", "run").err)
