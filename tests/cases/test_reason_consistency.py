"""For every feature, a reason's value, times and events agree. The expected values come from the events' raw fields."""

import random
import re
from datetime import datetime, time, timedelta

import polars as pl
import pytest
from office import get_workday

import molehunt
from molehunt.cases.alerts import load_reason_events
from molehunt.cases.escalation import ReportedEvidence
from molehunt.core.detector_config import DEFAULT_CONFIG
from molehunt.detectors.detection_context import DetectionContext
from molehunt.features.catalog import SCORED_FEATURES
from molehunt.pipeline.case_service import CaseService, run_on_latest_generation

USERS = [f"usr{number}" for number in range(12)]
QUIET_DAY_COUNT = 16
BUSY_DAY_COUNT = 5
COLUMNS = [
    "id",
    "time",
    "user",
    "action",
    "outcome",
    "machine",
    "country",
    "application",
    "target",
    "url",
    "removable",
    "sender",
    "to",
    "cc",
    "attachments",
]
SETTINGS = molehunt.Settings(
    sources=[{"columns": {name: name for name in COLUMNS}}], watchlist=["site0.example"], threshold=-10
)
ACTIONS = [
    *("logon", "device connect", "file open", "file copy", "file delete", "file print", "email send"),
    *("web visit", "web download", "web upload"),
    *("cloud open", "cloud download", "cloud delete", "cloud share", "cloud forward", "cloud grant"),
]


def generate_routine_events(user, day):
    common = {"user": user, "machine": f"pc-{user}", "country": "GB", "application": "Mail"}
    details = {"sender": f"{user}@corp.example", "to": "team@corp.example", "url": "https://news.example/"}
    for hour, action in enumerate(("logon", "email send", "web visit", "cloud open", "file open"), start=9):
        yield common | details | {"time": datetime.combine(get_workday(day), time(hour)), "action": action}


def generate_random_events(user, day, rng):
    """Bursts of similar events. Small pools make resources, recipients and sites repeat within and across days."""
    for action in rng.sample(ACTIONS, 6):
        for _ in range(rng.randint(1, 3)):
            date = get_workday(day) + timedelta(days=rng.choice([0, 0, 0, 0, 1]))
            start = datetime.combine(date, time(rng.choice([2, 10, 11, 21]), rng.randrange(30)))
            origin = {
                "machine": f"pc-{rng.choice([user, USERS[0], rng.choice(USERS)])}",
                "country": rng.choice(["GB", "GB", "BR", "FR", "JP", "MX", "IN"]),
                "application": rng.choice(["Mail", *(f"App {number}" for number in range(9))]),
            }
            count = rng.randint(1, 9)
            failure_count = rng.choice([0, 0, count - 1]) if action.startswith(("logon", "cloud")) else 0
            if action in ("file copy", "file delete", "file print", "web upload") and count % 3 == 0:
                failure_count = count - 1
            for index in range(count):
                outsiders = [f"contact{number}@out.example" for number in rng.sample(range(8), rng.randint(1, 3))]
                recipients = rng.choice([outsiders, outsiders, ["team@corp.example"], ["anyone"] * ("share" in action)])
                yield origin | {
                    "time": start + timedelta(seconds=40 * index),
                    "user": user,
                    "action": action,
                    "outcome": "failure" if index < failure_count else "success",
                    "sender": f"{user}@corp.example",
                    "to": ";".join(recipients or outsiders),
                    "cc": rng.choice([None, None, "boss@corp.example"]),
                    "attachments": rng.choice([0, 0, 1, 3]),
                    "removable": "to" if action == "file copy" else None,
                    **(
                        {"url": f"https://site{rng.randrange(rng.choice([4, 200]))}.example/{rng.randrange(9)}"}
                        if action.startswith("web")
                        else {"target": f"/files/item{rng.randrange(30)}.{rng.choice(['docx', 'exe'])}"}
                    ),
                }


def write_random_logs(directory, seed):
    rng = random.Random(seed)
    day_count = QUIET_DAY_COUNT + BUSY_DAY_COUNT
    rows = [row for user in USERS for day in range(day_count) for row in generate_routine_events(user, day)]
    for user in USERS:
        for day in rng.sample(range(QUIET_DAY_COUNT, day_count), 3):
            rows += generate_random_events(user, day, rng)
    events = pl.DataFrame(rows, infer_schema_length=None).with_row_index("id")
    events.select(COLUMNS).write_csv(directory / "events.csv")
    users = {"user": USERS, "name": [f"Test {user}" for user in USERS], "supervisor": "Test usr0"}
    pl.DataFrame(users).write_csv(directory / "users.csv")
    return events


def list_recipients(event):
    return [address for name in ("to", "cc") if event[name] for address in event[name].split(";")]


def compute_expected_value(reason, events, all_events):
    """Derive the value from what the sentence says that it counts."""
    sentence = reason.summary.lower()
    if "one mail to" in sentence:
        (recipient_count,) = {len(list_recipients(event)) for event in events.to_dicts()}
        return recipient_count
    if re.search(r"\d+ outsiders? for the first time", sentence):
        earlier = all_events.filter(pl.col("time").dt.date() < reason.day, action="email send")
        known = {address for event in earlier.to_dicts() for address in list_recipients(event)}
        addresses = {address for event in events.to_dicts() for address in list_recipients(event)}
        return len({address for address in addresses - known if address.endswith("@out.example")})
    if "upload" in sentence:  # the URL of an upload names its destination, not the file
        return events.height
    noun = re.search(r"\d+ (?:new )?([a-z]+?)s?\b", re.sub(r"^earlier, on \S+", "", sentence))
    match noun and noun[1]:
        case "attachment":
            return events["attachments"].sum()
        case "machine" | "application" | "site":
            return events[noun[1]].n_unique()
        case "file" | "item" | "program" | "link":
            return events["target"].n_unique()
        case _:
            return events.height


def format_expected_times(events, day):
    time_format = "%H:%M" if (events["day"] == day).all() else "%H:%M on %Y-%m-%d"
    first, last = (moment.strftime(time_format) for moment in (events["local"].min(), events["local"].max()))
    return f", at {first};" if first == last else f", from {first} to {last};"


@pytest.fixture(scope="module")
def explained_reasons(tmp_path_factory):
    """Each reason of runs on random logs, with its alert, its number, its linked events and its user's events."""
    results = []
    with pytest.MonkeyPatch.context() as patch:
        # Every day with evidence becomes an alert, and every signal that deviates becomes a reason.
        for name, value in (("max_current_count", 100), ("min_surprisal", 0), ("min_contribution_fraction", 0)):
            patch.setitem(vars(DEFAULT_CONFIG.reasons), name, value)
        patch.setattr(ReportedEvidence, "is_exceeded_by", lambda _, candidate: candidate.evidence.size > 0)
        for seed in range(2):
            logs = tmp_path_factory.mktemp("logs")
            all_events = write_random_logs(logs, seed)
            run = molehunt.detect(logs, tmp_path_factory.mktemp("run"), config=SETTINGS, budget=len(USERS))
            service = run_on_latest_generation(run.folder, CaseService.from_run)
            context = DetectionContext(service.view, SETTINGS)
            context.prefetch_events(run.scores)
            for alert in service.alerts:
                user_events = all_events.filter(user=alert.user.lower())
                for number, reason in enumerate(alert.reasons, 1):
                    results.append((reason, alert, number, load_reason_events(alert, number, context), user_events))
    return results


@pytest.mark.parametrize("feature_name", [feature.name for feature in SCORED_FEATURES])
def test_value_times_and_events_agree(explained_reasons, feature_name):
    examples = [example for example in explained_reasons if example[0].signal_id == feature_name]
    assert examples
    for reason, alert, number, events, user_events in examples:
        stated_value = re.search(r"\b(\d+|once)\b", re.sub(r"^Earlier, on \S+", "", reason.summary))[1]
        expected_value = compute_expected_value(reason, events, user_events)
        assert int(stated_value.replace("once", "1")) == expected_value, reason.text
        if reason.day == alert.event_date:
            assert reason.text.startswith(reason.summary + format_expected_times(events, reason.day))
            marked_events = alert.events.filter(pl.col("reasons").list.contains(number))
            assert marked_events["line"].to_list() == events["line"].to_list()


def test_the_examples_include_a_reason_whose_events_span_days(explained_reasons):
    assert any(events["day"].n_unique() > 1 for _, _, _, events, _ in explained_reasons)
