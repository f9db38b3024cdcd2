"""One run with seven cases, and one server on it, for the tests that change only the audit log."""

import pytest
from office import Office, format_user_id, get_workday

import molehunt
from molehunt.storage.run_store import open_run


@pytest.fixture(scope="session")
def team_run(tmp_path_factory):
    """Case N is about the user N on the working day 20 + 2 N. The logs end with day 36."""
    directory = tmp_path_factory.mktemp("team")
    office = Office(people=30, days=37)
    for number in range(1, 8):
        office.add_usb_exfiltration(format_user_id(number), 20 + 2 * number, name=f"{'quarterly-forecast-' * 4}.docx")
    logs = office.write_logs(directory / "logs")
    (logs / "usr009-badges.csv").write_text("door,colour\nnorth,red\n")
    result = molehunt.detect(logs, directory / "run", config=molehunt.Settings(threshold=-2))
    expected_alerts = [(format_user_id(number), get_workday(20 + 2 * number)) for number in range(1, 8)]
    assert result.alerts["user", "day"].rows() == expected_alerts
    return result


@pytest.fixture(scope="session")
def _team_server(team_run):
    with molehunt.serve(team_run.folder, port=0, viewers="vic", analysts=["ana", "ben"], investigators="ivy") as server:
        yield server


@pytest.fixture
def team_server(team_run, _team_server):
    """The server, with an empty audit log."""
    open_run(team_run.folder).audit_log.reset_file()
    return _team_server


@pytest.fixture
def case_form(team_run):
    """The hidden fields of a form on case 1."""
    return {"who": team_run.shown_as["USR001"], "seen": get_workday(22)}
