"""Rules from a file to an alert, through `detect`."""

import json
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl
import pytest
import yaml
from exports import ANN, make_audit_record, to_json_lines

import molehunt
from molehunt.storage.run_store import open_run

START = datetime(2024, 3, 4, 9)
BOB = "bob@corp.example"


def make_rule(name="probe", level="critical", selection=None, **attributes):
    detection = {"selection": selection or {"Operation": "Set-Probe"}, "condition": "selection"}
    logsource = {"product": "m365", "service": "audit"}
    return {
        "title": name.title(),
        "name": name,
        "level": level,
        "logsource": logsource,
        "detection": detection,
    } | attributes


def make_correlation(kind, rules, condition=None, group="molehunt.user", **attributes):
    correlation = {"type": kind, "rules": rules, "group-by": [group], "timespan": "10m"}
    correlation |= {"condition": condition} if condition else {}
    return {"title": "Burst", "name": "burst", "level": "critical", "correlation": correlation} | attributes


def make_record(operation="Set-Probe", user=ANN, day=0, minute=0, **fields):
    time = (START + timedelta(days=day, minutes=minute)).isoformat()
    return make_audit_record(operation, CreationTime=time, Id=f"{operation}/{user}/{time}", UserId=user, **fields)


def detect(records, *rules, log="audit.json", **options):
    Path(log).write_text(to_json_lines(*records))
    if rules:
        Path("rules.yml").write_text(yaml.safe_dump_all(rules))
    return molehunt.detect(log, "run", rules="rules.yml" if rules else (), **options)


def get_alerts(result):
    return [
        (user, day.day - START.day, text) for user, day, text in result.alerts.select("user", "day", "reasons").rows()
    ]


def get_alert_keys(result):
    return sorted((user, day) for user, day, _ in get_alerts(result))


def read_run_text():
    paths = [path for path in Path("run").rglob("*") if path.is_file()]
    texts = (
        str(pl.read_parquet(path).rows()) if path.suffix == ".parquet" else path.read_text("latin-1") for path in paths
    )
    return " ".join(texts).lower()


FORWARDING = make_rule(
    molehunt={
        "reason": "sent probes to {destination}",
        "fields": {"destination": "Parameters.To"},
        "observables": {"destination": "email"},
    }
)


def make_forwarding_record(destination, **fields):
    return make_record(Parameters=[{"Name": "To", "Value": destination}], **fields)


def test_a_critical_rule_alerts_on_the_only_record_with_its_raw_field():
    result = detect([make_forwarding_record("drop@free.example")], FORWARDING)
    assert get_alerts(result) == [("ANN", 0, "Sent probes to drop@free.example, at 09:00.")]


def test_only_the_matching_record_of_a_single_line_file_matches():
    records = [make_record("FileAccessed", BOB), make_record(), make_record("FileAccessed", "cy@corp.example")]
    Path("audit.json").write_text(json.dumps(records))
    Path("rules.yml").write_text(yaml.safe_dump(make_rule()))
    assert get_alert_keys(molehunt.detect("audit.json", "run", rules="rules.yml")) == [("ANN", 0)]


def test_a_rule_matches_normalised_events():
    rule = make_rule(selection={"target|endswith": ".PST", "action": "download"}, logsource={"product": "molehunt"})
    records = [make_record("FileDownloaded", ObjectId="https://x/a.pst"), make_record("FileDownloaded", BOB)]
    assert get_alert_keys(detect(records, rule)) == [("ANN", 0)]


def test_external_keeps_only_outside_destinations():
    rule = FORWARDING | {"molehunt": FORWARDING["molehunt"] | {"external": "destination"}}
    records = [make_forwarding_record(BOB), make_forwarding_record(f"{ANN};drop@corp.example.net", user=BOB)]
    assert get_alert_keys(detect(records, rule)) == [("BOB", 0)]


def test_a_high_rule_alerts_when_rare_and_once_when_everyone_matches():
    users = [f"user{index}@corp.example" for index in range(20)]
    records = [make_record(user=user, day=day) for user in users for day in range(10)]
    records.append(make_record("Set-Rare", users[3], day=8))
    rules = make_rule(level="high"), make_rule("rare", "high", {"Operation": "Set-Rare"})
    assert get_alert_keys(detect(records, *rules)) == [("USER0", 0), ("USER3", 8)]


@pytest.mark.parametrize(
    ("correlation", "expected"),
    [
        (make_correlation("event_count", ["probe"], {"gte": 3}), ["ANN"]),
        (make_correlation("event_count", ["probe"], {"gt": 3}), []),
        (make_correlation("value_count", ["probe"], {"gte": 2, "field": "Item"}), ["BOB"]),
        (make_correlation("value_sum", ["probe"], {"gte": 14, "field": "Item"}), ["BOB"]),
        (make_correlation("value_count", ["probe"], {"gte": 2, "field": "molehunt.user"}, "ClientIP"), ["ANN", "BOB"]),
        (make_correlation("temporal", ["probe", "other"]), ["ANN", "BOB"]),
        (make_correlation("temporal_ordered", ["probe", "other"]), ["ANN"]),
    ],
)
def test_correlations_count_within_a_sliding_window(correlation, expected):
    records = [make_record(minute=minute, Item=1) for minute in (8, 9, 18)]
    records += [make_record(user=BOB, minute=minute, Item=minute) for minute in (4, 10, 21)]
    records += [make_record("Set-Other", minute=20), make_record("Set-Other", BOB, minute=1)]
    other = make_rule("other", "informational", {"Operation": "Set-Other"})
    assert [user for user, _ in get_alert_keys(detect(records, make_rule(), other, correlation))] == expected


def test_a_window_spans_midnight_and_daily_runs():
    rules = make_rule(), make_correlation("event_count", ["probe"], {"gte": 2})
    assert not get_alerts(detect([make_record(day=6, minute=898)], *rules, log="sunday.json"))
    [(user, day, text)] = get_alerts(detect([make_record(day=6, minute=902)], log="monday.json"))
    assert (user, day) == ("ANN", 7)
    assert "count of 2" in text
    assert "from 23:58 on 2024-03-10 to 00:02 on 2024-03-11" in text


def test_a_new_rule_reads_remaining_exports_again_and_names_those_that_are_gone():
    detect([make_record()], log="gone.json")
    detect([make_record(user=BOB, day=1)], log="kept.json")
    Path("gone.json").unlink()
    result = detect([make_record("FileAccessed", day=2)], make_rule())
    assert get_alert_keys(result) == [("BOB", 1)]
    assert any("Microsoft 365 audit from 2024-03-04 to 2024-03-04" in note for note in result.intake.notes)


def test_a_run_keeps_its_rules_when_their_file_is_gone():
    detect([make_record("FileAccessed")], make_rule())
    Path("rules.yml").unlink()
    assert get_alert_keys(detect([make_record(day=1)], log="next.json")) == [("ANN", 1)]


def test_the_rules_setting_is_relative_to_its_file():
    Path("etc").mkdir()
    Path("etc/probe.yml").write_text(yaml.safe_dump(make_rule()))
    Path("etc/settings.toml").write_text('rules = "probe.yml"')
    assert get_alert_keys(detect([make_record()], config="etc/settings.toml")) == [("ANN", 0)]


def test_placeholders_take_their_values_from_the_setting():
    Path("probe.yml").write_text(yaml.safe_dump(make_rule(selection={"UserId|expand": "%admins%@corp.example"})))
    records = [make_record(), make_record(user=BOB)]
    with pytest.raises(molehunt.MolehuntError, match="%admins% has no values"):
        detect(records, config=molehunt.Settings(rules="probe.yml"))
    Path("molehunt.toml").write_text('rules = [{path = "probe.yml", placeholders = {admins = ["bob", "cy"]}}]')
    assert get_alert_keys(detect(records)) == [("BOB", 0)]


SERVICE_RECORDS = [
    make_record(user="NT AUTHORITY\\SYSTEM", UserType=3),
    make_record(user="ServicePrincipal_5f1c", UserType=6, day=1),
    make_record(user="svc-backup@corp.example", day=2),
]


def test_a_high_match_without_a_person_is_reported_and_raises_no_alert():
    result = detect([make_record("FileAccessed"), *SERVICE_RECORDS], make_rule(level="high"))
    assert "Probe" in result.intake.files[0].note
    assert result.scores["user"].to_list() == ["ANN"]


@pytest.mark.parametrize("other_records", [[make_record("FileAccessed")], []])
def test_a_critical_match_of_a_service_alerts(other_records):
    result = detect([*other_records, *SERVICE_RECORDS], make_rule())
    assert get_alert_keys(result) == [
        ("SERVICE:NT AUTHORITY/SYSTEM", 0),
        ("SERVICE:SERVICEPRINCIPAL_5F1C", 1),
        ("SVC-BACKUP@CORP.EXAMPLE", 2),
    ]
    assert all(text.endswith("at 09:00.") for _, _, text in get_alerts(result))


def test_a_suppression_hides_a_service_by_its_account():
    Path("molehunt.toml").write_text(
        "".join(
            f'[[suppressions]]\nuser = "{user}"\nreason = "approved"\nexpires = 2025-01-01\n'
            for user in ("svc-backup@corp.example", "service:nt authority/system")
        )
    )
    assert get_alert_keys(detect(SERVICE_RECORDS, make_rule())) == [("SERVICE:SERVICEPRINCIPAL_5F1C", 1)]


def test_a_correlation_alerts_on_a_day_with_only_background_or_service_events():
    records = [make_record("FileAccessed")]
    for user, user_type in ((BOB, 0), ("Provisioning", 5)):
        records += [make_record("FileSyncUploadedFull", user, 1, minute, UserType=user_type) for minute in range(3)]
    base = make_rule(selection={"Operation": "FileSyncUploadedFull"})
    result = detect(records, base, make_correlation("event_count", ["probe"], {"gte": 3}))
    assert get_alert_keys(result) == [("BOB", 1), ("SERVICE:PROVISIONING", 1)]
    assert all("from 09:00 to 09:02" in text for _, _, text in get_alerts(result))


def test_a_critical_rule_alerts_again_in_an_open_case_only_for_a_different_act():
    destinations = ["a@free.example", "A@free.example", "b@free.example", "a@free.example"]
    records = [make_forwarding_record(destination, day=day) for day, destination in enumerate(destinations)]
    assert get_alert_keys(detect(records, FORWARDING)) == [("ANN", 0), ("ANN", 2)]


def test_an_administrative_rule_is_routine_for_administrators_unless_in_bulk():
    Path("logs").mkdir()
    titles = {"ann": "IT Administrator", "bob": "Office Administrator", "cy": "Helpdesk Analyst"}
    rows = "".join(f"{user}@corp.example,{user},{title}\n" for user, title in titles.items())
    Path("logs/users.csv").write_text(f"mail,displayName,jobTitle\n{rows}")
    records = [make_record(day=day) for day in range(5)]
    records += [make_record(user=BOB, day=5), *(make_record(user="cy@corp.example", minute=n) for n in range(6))]
    Path("logs/audit.json").write_text(to_json_lines(*records))
    Path("rules.yml").write_text(yaml.safe_dump(make_rule(level="high", molehunt={"administrative": True})))
    assert get_alert_keys(molehunt.detect("logs", "run", rules="rules.yml")) == [("BOB", 5), ("CY", 0)]


def test_matched_values_are_pseudonymised_and_erased():
    records = [
        make_forwarding_record("zelda.quist@corp.example"),
        make_record("FileAccessed", "zelda.quist@corp.example"),
    ]
    detect(records, FORWARDING)
    assert "probes to" in Path("run/report.html").read_text()
    assert "quist" not in Path("run/report.html").read_text().lower()
    assert "quist" in read_run_text()
    molehunt.forget("run", user="zelda.quist")
    assert "quist" not in read_run_text()
    assert "probes to forgotten" in read_run_text()


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ('rule = "probe"', [("CY", 5)]),
        ('rule = "Probe"\nuser = "ann@corp.example"', [("BOB", 0), ("CY", 5)]),
        ('user = "bob"', [("ANN", 0), ("CY", 5)]),
        ('rule = "probe"\ndomain = "partner.example"', [("BOB", 0), ("CY", 5)]),
    ],
)
def test_a_suppression_hides_matches_until_it_expires(condition, expected):
    Path("molehunt.toml").write_text(f'[[suppressions]]\n{condition}\nreason = "approved"\nexpires = 2024-03-06')
    records = [
        make_forwarding_record("a@mail.partner.example"),
        make_forwarding_record("a@partner.example;b@notpartner.example", user=BOB),
        make_forwarding_record("a@partner.example", user="cy@corp.example", day=5),
    ]
    result = detect(records, FORWARDING)
    assert get_alert_keys(result) == expected
    [note] = [note for note in result.notes if note.startswith("Suppression 1 (approved)")]
    assert f"{3 - len(expected)} matches. It expired after 2024-03-06." in note


@pytest.mark.parametrize("condition", ['path = "/sites/*/backup"', 'application = "onedrive"'])
def test_a_suppression_without_a_rule_hides_events_from_features(condition):
    Path("molehunt.toml").write_text(f'[[suppressions]]\n{condition}\nreason = "backup"\nexpires = 2025-01-01')
    records = [
        make_record("FileDownloaded", ObjectId="https://corp.example/sites/a/backup2/plan.docx"),
        make_record(
            "FileDownloaded", BOB, ObjectId="https://corp.example/sites/a/backup/plan.docx", Workload="OneDrive"
        ),
    ]
    result = detect(records)
    assert result.scores["user"].to_list() == ["ANN"]
    assert any("hid 1 events" in note for note in result.notes)


def test_a_suppression_of_an_unknown_rule_is_an_error():
    Path("molehunt.toml").write_text('[[suppressions]]\nrule = "prob"\nreason = "typo"\nexpires = 2025-01-01')
    with pytest.raises(molehunt.MolehuntError, match="'prob'"):
        detect([make_record()], make_rule())


def test_no_reason_names_a_machine():
    record = {"EventID": 1102, "TimeCreated": START.isoformat(), "Computer": "vault7", "SubjectUserName": "ann"}
    rule = make_rule(selection={"EventID": 1102}, logsource={"product": "windows", "service": "security"})
    [(_, _, text)] = get_alerts(detect([record], rule))
    assert "Cleared the Security log" in text
    assert "vault7" not in text.lower()


@pytest.mark.parametrize(("day", "first_alerted_index"), [(11, 0), (2, 5)])
def test_a_high_rule_that_many_users_match_on_one_day_alerts(day, first_alerted_index):
    users = [f"user{index}@corp.example" for index in range(8)]
    records = [make_record("FileAccessed", user, earlier_day) for user in users for earlier_day in range(day)]
    records += [make_record(day=0), *(make_record(user=user, day=day) for user in users)]
    records += [make_record(user=user, day=day, minute=1) for user in users[5:]]
    expected = [("ANN", 0), *((f"USER{index}", day) for index in range(first_alerted_index, 8))]
    assert get_alert_keys(detect(records, make_rule(level="high"))) == expected


def test_forget_erases_a_name_from_a_rule_and_keeps_the_same_word_in_its_logic():
    detection = {"probe": {"Operation": "Set-Probe"}, "exempt": {"UserId|startswith": "probe"}}
    rule = make_rule(description="Asked for by Probe", detection=detection | {"condition": "probe and not exempt"})
    detect([make_record("FileAccessed"), make_record("FileAccessed", "probe@corp.example")], rule)
    Path("rules.yml").unlink()
    molehunt.forget("run", user="probe")
    [(_, text)] = open_run(Path("run")).load_configuration().settings.rules[0].files
    assert yaml.safe_load(text)["description"] == "Asked for by forgotten"
    assert yaml.safe_load(text)["detection"] == rule["detection"] | {"exempt": {"UserId|startswith": "forgotten"}}


def test_grantees_whom_no_directory_knows_are_masked():
    time = START.isoformat()
    member = "CN=Quist\\, Zelda,OU=Sales,DC=corp,DC=example"
    windows = {"TimeCreated": time, "Computer": "dc1", "SubjectUserName": "ann", "MemberName": member}
    salesforce = {"Id": "1", "CreatedDate": f"{time}Z", "Section": "Manage Users", "CreatedBy": {"Username": BOB}}
    display = "Changed profile for user Walter Brandt from Standard User to System Administrator"
    records = {
        "windows": windows | {"EventID": 4728, "TargetSid": "S-1-5-21-1-1105", "TargetUserName": "Payroll"},
        "salesforce": salesforce | {"Action": "changedprofileforuser", "Display": display},
        "github": {"_document_id": "1", "@timestamp": 1709629200000, "actor": "cyrus", "user": "octo-okafor"}
        | {"action": "org.update_member", "permission": "admin", "org": "corp"},
    }
    Path("logs").mkdir()
    for name, record in records.items():
        Path(f"logs/{name}.json").write_text(to_json_lines(record))
    rule = make_rule(selection={"EventID": 4728}, logsource={"product": "windows", "service": "security"})
    Path("rules.yml").write_text(yaml.safe_dump(rule))
    reasons = " ".join(molehunt.detect("logs", "run", rules="rules.yml").alerts["reasons"]).lower()
    report = Path("run/report.html").read_text().lower()
    for name in ("quist", "brandt", "okafor"):
        assert name in reasons
        assert name not in report


def test_activating_an_eligible_role_raises_no_alert_and_a_grant_by_another_service_does():
    role = [{"Name": "Role.DisplayName", "NewValue": "Global Administrator"}]
    records = [
        make_record("Add member to role.", name, UserType=4, Actor=[{"ID": name, "Type": 1}], ModifiedProperties=role)
        for name in ("MS-PIM", "Deployer")
    ]
    assert get_alert_keys(detect([make_record("FileAccessed"), *records])) == [("SERVICE:DEPLOYER", 0)]
