"""Which raw records a rule matches."""

import json
import re
import sqlite3
from pathlib import Path

import polars as pl
import pytest
import yaml
from exports import make_audit_record, make_okta_record, to_json_lines
from hypothesis import given, settings
from hypothesis import strategies as st
from sigma.backends.sqlite import sqliteBackend
from sigma.collection import SigmaCollection

import molehunt
from molehunt.core.settings import Settings
from molehunt.formats.source import Source
from molehunt.ingest.source_reader import read_source
from molehunt.rules.rule import compute_key

TEXT_FIELDS = ["Operation", "Alpha", "Beta"]
WORDS = ["abc", "ABC", "abcd", "xabc", "a.c", "a%c", "a_c", "a/b c", 'a"bc', "a'bc", "a\\bc", "(abc)", "zzz"]
PATTERNS = [*WORDS, "abc*", "*abc", "a?c", "a*d", "*"]


def find_matching_lines(detection, content, logsource=None, name="export.log"):
    """Return the lines of the file `content` that match, as `detect` reads them."""
    rule = {"title": "Probe", "logsource": logsource or {"product": "m365"}, "detection": detection}
    Path("rule.yml").write_text(yaml.safe_dump(rule))
    if content is not None:
        Path(name).write_text(content)
    batches = [pl.DataFrame(schema={"line": pl.UInt32, "matches": pl.String})]
    read_source(Source.from_input(name, ""), Settings(rules="rule.yml"), batches.append)
    events = pl.concat(batches, how="diagonal")
    return events.filter(pl.col("matches").str.contains(compute_key("Probe")))["line"].sort().to_list()


def build_items(fields, modifiers, values):
    keys = st.tuples(st.sampled_from(fields), st.sampled_from(modifiers)).map("".join)
    return st.tuples(keys, st.lists(st.sampled_from(values), min_size=1, max_size=3, unique=True))


ITEMS = st.one_of(
    build_items(TEXT_FIELDS, ["", "|contains", "|startswith", "|endswith", "|contains|all", "|cased"], PATTERNS),
    build_items(TEXT_FIELDS, ["|re", "|re|i"], ["^ab", "c$", "a.c", "b[cd]+", "x|z"]),
    build_items(["Count"], ["", "|gt", "|gte", "|lt", "|lte"], [0, 2, 100]),
    build_items(["Host"], ["|cidr"], ["10.0.0.0/8", "10.1.0.0/16", "192.0.2.0/30"]),
    st.tuples(st.just("Optional"), st.none()),
    st.tuples(st.just("Optional|exists"), st.booleans()),
    st.tuples(st.just("Alpha|fieldref"), st.just("Beta")),
)
SELECTIONS = st.lists(ITEMS, min_size=1, max_size=2).map(dict)
CONDITIONS = st.recursive(
    st.sampled_from(["s1", "s2", "other", "1 of s*", "all of s*", "1 of them"]),
    lambda operands: (
        operands.map("not ({})".format)
        | st.tuples(operands, st.sampled_from(["and", "or"]), operands).map(lambda parts: "({}) {} ({})".format(*parts))
    ),
    max_leaves=3,
)
DETECTIONS = st.fixed_dictionaries({"s1": SELECTIONS, "s2": SELECTIONS, "other": SELECTIONS, "condition": CONDITIONS})
# SQL's three-valued logic differs from Sigma's under `not`, so only a field that is tested for null may be absent.
ROWS = [
    {
        "Operation": operation,
        "Alpha": alpha,
        "Beta": WORDS[(first * 3 + second * 5) % len(WORDS)],
        "Count": (0, 1, 2, 100, 250)[(first + second) % 5],
        "Host": ("10.1.2.3", "10.200.0.1", "192.0.2.3", "192.0.2.4", "110.1.2.3")[(first * 2 + second) % 5],
        "Optional": "x" if (first + second) % 2 else None,
    }
    for first, operation in enumerate(WORDS)
    for second, alpha in enumerate(WORDS * (20 if first == 0 else 1))  # frequent operations are filtered differently
]


@settings(max_examples=100)
@given(DETECTIONS)
def test_matches_equal_those_of_the_sqlite_backend(detection):
    rule = {"title": "Probe", "logsource": {"product": "m365"}, "detection": detection}
    [query] = sqliteBackend().convert(SigmaCollection.from_yaml(yaml.safe_dump(rule)))
    database = sqlite3.connect(":memory:")
    database.create_function("regexp", 2, lambda pattern, text: bool(re.search(pattern, text)))
    database.execute(f"CREATE TABLE logs ({', '.join(f'{name} COLLATE NOCASE' for name in ROWS[0])})")
    database.executemany(f"INSERT INTO logs VALUES ({', '.join(':' + name for name in ROWS[0])})", ROWS)
    expected = [line for (line,) in database.execute(f"SELECT rowid FROM logs WHERE {query.partition(' WHERE ')[2]}")]
    database.close()
    assert find_matching_lines(detection, to_json_lines(*(make_audit_record(**row) for row in ROWS))) == expected


def is_match(selection, content, logsource=None):
    content = content if isinstance(content, str) else to_json_lines(content)
    return bool(find_matching_lines({"selection": selection, "condition": "selection"}, content, logsource))


@pytest.mark.parametrize(
    ("selection", "fields", "expected"),
    [
        ({"Parameters.To": "x"}, {"Parameters": [{"Name": "Cc", "Value": "y"}, {"Name": "To", "Value": "x"}]}, True),
        ({"Parameters.To": "y"}, {"Parameters": [{"Name": "Cc", "Value": "y"}, {"Name": "To", "Value": "x"}]}, False),
        ({"Parameters.Value": "y"}, {"Parameters": [{"Name": "Cc", "Value": "y"}, {"Name": "To", "Value": "x"}]}, True),
        ({"data.inner": True}, {"Data": '{"Inner": true}'}, True),
        ({"Data|contains": '"group":"all"'}, {"Data": {"items": [{"group": "all"}]}}, True),
        ({"Tags": "two"}, {"Tags": ["one", "two"]}, True),
        ({"Mask": 16}, {"Mask": "0x10"}, True),
        ({"Name": "ÉTÉ"}, {"Name": "été"}, True),
        ({"Name|contains": "two"}, {"Name": "one\ntwo"}, True),
        ({"Name|base64offset|contains": "secret"}, {"Name": "YSBzZWNyZXQgd29yZA=="}, True),
        ({"Host|cidr": "2001:db8::/32"}, {"Host": "2001:DB8::1"}, True),
        ({"Missing": ""}, {}, False),
        (["plan.doc"], {}, True),
        (["absent"], {}, False),
    ],
)
def test_paths_and_values(selection, fields, expected):
    assert is_match(selection, make_audit_record(**fields)) is expected


def test_a_filter_on_an_absent_field_does_not_hide_a_match():
    detection = {"a": {"Operation": "FileAccessed"}, "b": {"Missing": "x"}, "condition": "a and not b"}
    assert find_matching_lines(detection, to_json_lines(make_audit_record())) == [1]


def test_an_escaped_letter_does_not_evade_a_rule():
    assert is_match({"Name": "secret"}, json.dumps(make_audit_record(Name="secret")).replace("secr", r"s\u0065cr"))


def test_a_pattern_that_makes_other_engines_backtrack_finishes():
    assert not is_match({"Name|re": "^(a+)+$"}, make_audit_record(Name="a" * 5000 + "!"))


WINDOWS_DATA = {"SubjectUserName": "ann", "SubjectDomainName": "CORP", "Properties": "{1131f6ad}"}
WINDOWS_TIME = "2024-03-05T09:15:00Z"
WINDOWS_FLAT = {"EventID": 4662, "TimeCreated": WINDOWS_TIME, "Computer": "dc1"}
WINDOWS_SYSTEM = WINDOWS_FLAT | {"TimeCreated": {"#attributes": {"SystemTime": WINDOWS_TIME}}, "Channel": "Security"}


@pytest.mark.parametrize(
    "content",
    [
        WINDOWS_FLAT | WINDOWS_DATA,
        WINDOWS_FLAT | {"EventData": WINDOWS_DATA},
        {"Event": {"System": WINDOWS_SYSTEM, "EventData": WINDOWS_DATA}},
        {
            "@timestamp": WINDOWS_TIME,
            "winlog": {"event_id": "4662", "computer_name": "dc1", "event_data": WINDOWS_DATA},
        },
        pl.DataFrame([WINDOWS_FLAT | WINDOWS_DATA]).write_csv(),
    ],
)
def test_a_windows_rule_matches_an_otherwise_unused_event_in_every_export(content):
    logsource = {"product": "windows", "service": "security"}
    assert is_match({"EventID": 4662, "Properties|contains": "1131F6AD"}, content, logsource)
    assert not is_match({"EventID": 4662, "SubjectUserName": "bob"}, content, logsource)
    assert is_match({"EventID": 4662, "SubjectUserName": "ANN", "LogonType": None}, content, logsource)
    assert not is_match({"EventID": 4662, "Properties|contains": "other"}, content, logsource)


def test_a_rule_matches_inside_csv_parquet_and_wrappers():
    record = make_audit_record(Item={"Name": "secret"})
    detection = {"selection": {"Item.Name": "secret"}, "condition": "selection"}
    assert is_match(
        detection["selection"], pl.DataFrame({"UserIds": ["ann"], "AuditData": [json.dumps(record)]}).write_csv()
    )
    assert is_match(detection["selection"], {"result": record})
    pl.DataFrame([record]).write_parquet("audit.parquet")
    assert find_matching_lines(detection, None, name="audit.parquet") == [1]


def test_a_workspace_rule_uses_the_public_field_names_and_matches_a_record_once():
    events = [{"name": "CHANGE_SETTING", "parameters": [{"name": "NEW_VALUE", "value": "off"}]}, {"name": "OTHER"}]
    record = {
        "id": {"time": WINDOWS_TIME, "applicationName": "admin"},
        "actor": {"email": "a@corp.example"},
        "events": events,
    }
    selection = {"eventService": "admin.googleapis.com", "eventName": "change_setting", "new_value": "off"}
    detection = {"selection": selection, "condition": "selection"}
    for service, expected in (("admin", [1]), ("login", [])):
        logsource = {"product": "gcp", "service": f"google_workspace.{service}"}
        assert find_matching_lines(detection, to_json_lines(record), logsource) == expected


def test_a_rule_ignores_other_sources():
    assert is_match({"eventType|exists": True}, make_okta_record(), {"product": "okta", "service": "okta"})
    assert not is_match({"eventType|exists": True}, make_okta_record())


def test_exported_events_hold_no_raw_values():
    Path("audit.json").write_text(to_json_lines(make_audit_record()))
    assert "matches" not in molehunt.events("audit.json").table.columns


def test_a_value_with_a_slash_matches_json_that_is_nested_in_a_string():
    audit_data = json.dumps(make_audit_record(ObjectId="https://x/sites/legal/a.docx")).replace("/", r"\/")
    columns = {"RecordId": "a1", "CreationDate": "2024-03-05T09:15:00", "Operation": "FileAccessed"}
    rows = pl.DataFrame(columns | {"UserId": "ann@corp.example", "AuditData": audit_data})
    detection = {"selection": {"ObjectId|contains": "/sites/legal/"}, "condition": "selection"}
    assert find_matching_lines(detection, rows.write_csv(), name="export.csv") == [2]
    assert find_matching_lines(detection, rows.write_ndjson()) == [1]
    record = make_audit_record(Details=audit_data)
    detection["selection"] = {"Details.ObjectId|contains": "/sites/legal/"}
    assert find_matching_lines(detection, to_json_lines(record)) == [1]
