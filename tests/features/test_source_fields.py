import pytest
from office import Office, format_user_id, get_workday
from tenant import Tenant, build_settings, format_account

import molehunt


def remove_recipients(office, until_day):
    for row in office.rows["email"]:
        if row[0].date() < get_workday(until_day):
            row[3] = ""
    return office


@pytest.mark.parametrize("kind", ["day", "week", "session"])
def test_features_of_a_missing_field_are_null_and_the_summary_says_so(command, kind):
    logs = remove_recipients(Office(3, 5), 5).write_logs("logs")
    table = molehunt.features(logs, kind=kind).table
    assert table["mails"].min() > 0
    assert table.select("outside_mails", "largest_audience", "new_country_logons").count().row(0) == (0, 0, 0)
    output = " ".join(command("features", logs, "--kind", kind, "--out", "table.csv").out.split())
    assert "Mails have no recipients. Missing features: inside_mails, largest_audience, outside_mails," in output
    assert "Logons have no country." in output
    assert "no sender" not in output


def test_detect_names_the_missing_fields():
    notes = " ".join(molehunt.detect(remove_recipients(Office(3, 5), 5).write_logs("logs"), "run").notes)
    assert "Mails have no recipients." in notes
    assert "Logons have no country." in notes
    assert "no machine" not in notes


def test_a_field_that_one_source_lacks_is_missing_only_in_its_rows():
    tenant = Tenant(2, 2)
    tenant.add_event(format_account(5), 1, "09:00", "logon")
    tenant.add_event(format_account(6), 1, "09:00", "open")
    result = molehunt.features(tenant.write_logs(), config=build_settings())
    assert result.table["new_country_logons"].to_list() == [0, 0, 0, 0, None, 0]
    assert any(note.startswith("Logons have no country in 1 of 6 feature rows.") for note in result.intake.notes)


def test_days_without_a_field_are_no_part_of_its_baseline():
    office = Office(10, 45)
    for day in range(45):
        for number in range(10):
            office.add_mail(format_user_id(number), day, "10:00", "team@corp.example")
        office.add_mail("USR001", day, "10:01", "client@out.example", attachments=6)
    scores = molehunt.detect(remove_recipients(office, 35).write_logs("logs"), "run").scores
    assert scores.filter(user="USR001")["score"].max() < 0
