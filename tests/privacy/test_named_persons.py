"""Persons whom only a rule's field names, through `detect`."""

from pathlib import Path

import pytest
from exports import ANN, make_audit_record, to_json_lines

import molehunt


def detect_grant(mailbox, grantee, **options):
    values = {"Identity": mailbox, "User": grantee, "AccessRights": "FullAccess"}
    parameters = [{"Name": name, "Value": value} for name, value in values.items()]
    record = make_audit_record("Add-MailboxPermission", UserId=ANN, ObjectId=mailbox, Parameters=parameters)
    Path("audit.json").write_text(to_json_lines(record))
    return molehunt.detect("audit.json", "run", **options)


def read_outputs(result):
    (findings,) = Path("run").glob("*ocsf*")
    return [result.format_message(result.alerts["reasons"][0]), result.report.read_text(), findings.read_text()]


@pytest.mark.parametrize(
    ("mailbox", "grantee"),
    [
        ("Walter Brandt", ANN),
        ("Brandt, Walter", ANN),
        ("corp.example/Users/Walter Brandt", "wbrandt-dev"),
        ("Walter Brandt:\\Inbox", "CN=Brandt\\, Walter,OU=Sales,DC=corp"),
    ],
)
def test_unknown_person_is_masked_except_in_the_alert_table(mailbox, grantee):
    for text in read_outputs(detect_grant(mailbox, grantee)):
        assert "[name]" in text
        assert "walter" not in text.lower()
        assert "brandt" not in text.lower()
    assert mailbox in Path("run/alerts.csv").read_text()


def test_names_option_shows_the_unknown_person():
    for text in read_outputs(detect_grant("Walter Brandt", ANN, names=True)):
        assert "on the mailbox Walter Brandt" in text
