"""Invented records in vendors' formats, and functions that read them."""

import csv
import io
import json
import re
from pathlib import Path

import polars as pl

from molehunt.core.event_schema import EVENT_SCHEMA
from molehunt.core.settings import load_settings
from molehunt.formats.source import Source
from molehunt.ingest.source_reader import read_source

ANN = "ann@corp.example"


def to_json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def to_csv(row):
    text = io.StringIO()
    csv.writer(text).writerows([row, row.values()])
    return text.getvalue()


def read_export(content, name="export.log"):
    """Return a file's events in line order, without nulls and with times as text, and its SourceResult."""
    if content is not None:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    batches = [EVENT_SCHEMA.to_frame()]
    result = read_source(Source.from_input(name, ""), load_settings(None), batches.append)
    events = pl.concat(batches, how="diagonal").sort("line", maintain_order=True).drop("source", "matches")
    events = events.with_columns(pl.col("time").dt.strftime("%Y-%m-%d %H:%M:%S%.f"))
    return [{key: value for key, value in row.items() if value is not None} for row in events.to_dicts()], result


def parse_single_record(content):
    """Return the event of a file with one record, or the name of the count that includes the record."""
    events, result = read_export(content if isinstance(content, str | bytes) else to_json_lines(content))
    summary = result.summary
    assert summary.format, summary.note
    counts = {"non-human": summary.not_people, "unused": summary.unused, "bad": summary.bad_rows}
    assert len(events) + sum(counts.values()) == 1
    return events[0] if events else max(counts, key=counts.get)


def assert_parsed(content, expected):
    """`expected` is a count's name, or some values of an event, with None for those that it must lack."""
    result = parse_single_record(content)
    actual = result if str in (type(result), type(expected)) else {key: result.get(key) for key in expected}
    assert actual == expected, result


def make_event(event_type, **values):
    kind, action = re.sub("^(logo)", r"logon \1", event_type).split()
    return {"kind": kind, "action": action, **values}


def make_audit_record(operation="FileAccessed", **fields):
    return {
        "CreationTime": "2024-03-05T09:15:00",
        "Id": "a1",
        "Operation": operation,
        "UserType": 0,
        "Workload": "SharePoint",
        "UserId": "Ann@corp.example",
        "ClientIP": "192.0.2.7",
        "ObjectId": "https://corp.example/plan.docx",
    } | fields


def make_okta_record(event="user.session.start", **fields):
    return {
        "uuid": "u1",
        "published": "2024-03-05T09:15:00.250Z",
        "eventType": event,
        "actor": {"id": "00u1", "type": "User", "alternateId": ANN},
        "client": {"ipAddress": "192.0.2.7", "geographicalContext": {"country": "South Korea"}},
        "outcome": {"result": "SUCCESS", "reason": None},
        "target": None,
    } | fields
