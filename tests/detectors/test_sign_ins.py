"""Impossible travel, dormant accounts, password attacks and application fetches, from vendors' records to alerts."""

from datetime import date, datetime, timedelta
from pathlib import Path
from uuid import uuid4

import pytest
from exports import make_audit_record, to_json_lines

import molehunt
from molehunt.detectors.sign_ins.geography import compute_country_distance
from molehunt.storage.run_store import open_run

START = datetime(2024, 3, 4, 9)
OFFICE = "192.0.2.1"
ATTACKER = "203.0.113.50"
WRONG_PASSWORD = 50126


def make_sign_in(user, day=0, minute=0, country="GB", address=OFFICE, error=0, **fields):
    return {
        "id": str(uuid4()),
        "createdDateTime": f"{START + timedelta(days=day, minutes=minute):%Y-%m-%dT%H:%M:%SZ}",
        "userPrincipalName": f"{user}@corp.example",
        "appDisplayName": "Mail",
        "ipAddress": address,
        "isInteractive": True,
        "status": {"errorCode": error},
        "location": {"countryOrRegion": country},
    } | fields


def make_downloads(user, day, count, **fields):
    time = (START + timedelta(days=day, hours=1)).isoformat()
    common_fields = {"CreationTime": time, "UserId": f"{user}@corp.example", **fields}
    return [
        make_audit_record("FileDownloaded", Id=str(uuid4()), ObjectId=f"https://corp.example/{index}", **common_fields)
        for index in range(count)
    ]


def make_history(day_count, user_count=8):
    return [make_sign_in(f"usr{index}", day) for day in range(day_count) for index in range(user_count)]


def detect_alerts(sign_ins, audit_records=(), name="sign-ins"):
    """Return the first reason of each alert, by account name."""
    Path("logs").mkdir(exist_ok=True)
    for file_name, records in ((name, sign_ins), (f"{name}-audit", audit_records)):
        if records:
            Path("logs", f"{file_name}.jsonl").write_text(to_json_lines(*records))
    molehunt.detect("logs", "run")
    alerts = open_run(Path("run")).load_alerts()
    return {alert.user.split("@")[0].lower(): alert.reasons[0] for alert in alerts}


@pytest.mark.parametrize(
    ("first", "second", "kilometres"), [("GB", "FR", 344), ("JP", "KR", 1160), ("GB", "SG", 10850)]
)
def test_distance_is_near_that_between_the_capitals(first, second, kilometres):
    assert compute_country_distance(first, second) == pytest.approx(kilometres, abs=130)


def test_impossible_travel_alerts_without_history_and_spares_relays_neighbours_and_flights():
    abroad = {"minute": 10, "country": "BR", "address": ATTACKER}
    laptop = {"deviceDetail": {"displayName": "pc-1"}}
    sign_ins = [
        *(make_sign_in(user) for user in ("ann", "relay", "vendor", "gateway", "neighbour", "flight")),
        make_sign_in("ann", **abroad),
        make_sign_in("relay", **abroad | {"address": "172.226.4.9"}),
        make_sign_in("vendor", **abroad | {"address": "2603:1026:c02::5"}),
        make_sign_in("gateway", **abroad, autonomousSystemNumber=22616),
        make_sign_in("neighbour", **abroad | {"country": "FR"}),
        make_sign_in("flight", **abroad | {"minute": 700}),
        make_sign_in("laptop", **laptop),
        make_sign_in("laptop", **abroad, **laptop),
    ]
    reasons = detect_alerts(sign_ins)
    assert list(reasons) == ["ann"]
    assert reasons["ann"].summary.startswith("Signed in from GB and, 10 minutes later, from BR")
    assert reasons["ann"].text.endswith(f"{ATTACKER}), from 09:00 to 09:10.")


def test_address_that_colleagues_used_before_is_a_vpn():
    vpn = {"country": "US", "address": "198.51.100.9"}
    colleagues = [make_sign_in(f"remote{index}", **vpn) for index in range(3)]
    assert not detect_alerts(
        [*colleagues, make_sign_in("ann"), make_sign_in("ann", 1), make_sign_in("ann", 1, 5, **vpn)]
    )


def test_a_day_abroad_with_the_office_vpn_is_no_impossible_travel():
    abroad = {"day": 1, "country": "BR"}
    sign_ins = [*make_history(2), make_sign_in("usr0", minute=10, address=ATTACKER, **abroad)]
    sign_ins += [make_sign_in("usr1", minute=minute, address="203.0.113.51", **abroad) for minute in (-30, 600)]
    assert list(detect_alerts(sign_ins)) == ["usr0"]


def test_daily_run_finds_travel_across_midnight():
    assert not detect_alerts([make_sign_in("ann", 0), make_sign_in("ann", 6, 895)])
    reasons = detect_alerts([make_sign_in("ann", 7, -535, "BR", ATTACKER)], name="next-day")
    assert (reasons["ann"].signal_id, reasons["ann"].day) == ("impossible_travel", date(2024, 3, 11))


def test_dormant_account_alerts_from_a_new_address_and_a_return_from_leave_does_not():
    sign_ins = [*make_history(50), *(make_sign_in(user, day) for user in ("ann", "bob") for day in range(3))]
    sign_ins += [make_sign_in("ann", 48, address=ATTACKER), make_sign_in("bob", 48)]
    reasons = detect_alerts(sign_ins, make_downloads("ann", 48, 6, ClientIP=ATTACKER))
    assert list(reasons) == ["ann"]
    assert reasons["ann"].summary == f"Became active from {ATTACKER} after 46 days without activity"


def test_a_leave_explains_dormancy_only_once_it_is_over():
    Path("logs").mkdir()
    leaves = {"ann": "2024-04-20", "bob": "2024-06-30", "cy": "2024-03-12"}
    rows = "".join(f"{user}@corp.example,2024-03-07,{end}\n" for user, end in leaves.items())
    Path("logs/hr.csv").write_text(f"Work Email,Leave Start,Leave End\n{rows}")
    sign_ins, downloads = make_history(50), []
    for index, user in enumerate(leaves):
        address = f"203.0.113.{index}"
        sign_ins += [*(make_sign_in(user, day) for day in range(3)), make_sign_in(user, 49, address=address)]
        downloads += make_downloads(user, 49, 6, ClientIP=address)
    reasons = detect_alerts(sign_ins, downloads)
    assert {user for user, reason in reasons.items() if reason.signal_id == "dormant_account"} == {"bob", "cy"}


def make_spray(day=0, address=ATTACKER):
    return [make_sign_in(f"usr{index}", day, index + 5, address=address, error=WRONG_PASSWORD) for index in range(8)]


def test_failed_spraying_alerts_once():
    reasons = detect_alerts([*make_spray(), *make_spray(1, "203.0.113.51")])
    assert [(reason.signal_id, reason.value) for reason in reasons.values()] == [("password_spray", 8)]


def test_spraying_alerts_on_the_account_whose_password_was_correct():
    reasons = detect_alerts([*make_spray(), make_sign_in("ann", minute=14, address=ATTACKER)])
    assert {user: reason.signal_id for user, reason in reasons.items()} == {"ann": "password_spray_success"}


def test_typing_errors_at_an_office_are_no_spraying():
    assert not detect_alerts([*make_spray(address=OFFICE), *(make_sign_in(f"usr{n}", minute=20) for n in range(8))])


def test_brute_force_alerts_and_an_outdated_password_does_not():
    sign_ins = [make_sign_in("bob"), make_sign_in("ann", 1, 30, address=ATTACKER)]
    for user, address in (("ann", ATTACKER), ("bob", OFFICE)):
        sign_ins += [make_sign_in(user, 1, minute, address=address, error=WRONG_PASSWORD) for minute in range(20)]
    reasons = detect_alerts(sign_ins)
    assert {user: reason.summary for user, reason in reasons.items()} == {
        "ann": f"Signed in from {ATTACKER} after 20 failed attempts from there"
    }


def test_backup_application_is_quiet_and_hides_no_larger_download():
    downloads = [record for day in range(40) for n in range(8) for record in make_downloads(f"usr{n}", day, 1 + n % 2)]
    for index in range(8):
        downloads += make_downloads(f"usr{index}", 39, 1500 if index == 3 else 100, ApplicationDisplayName="Backup")
    assert list(detect_alerts(make_history(40), downloads)) == ["usr3"]
