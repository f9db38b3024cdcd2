"""Oversize records and masses of bad lines are skipped, and the records around them are kept."""

import gzip
import json

import pytest
from exports import make_audit_record, read_export

from molehunt.ingest import batch_processing

OVERSIZE_TEXT = "x" * (17 << 20)


def format_records(*indices):
    return [json.dumps(make_audit_record(Id=str(index))) for index in indices]


@pytest.mark.parametrize(
    ("header", "separator", "footer"),
    [("", "\n", ""), ("[", ",\n", "]"), ('{"value": [', ",\n", "]}")],
    ids=["lines", "array", "page"],
)
def test_an_oversize_json_record_is_one_bad_row(header, separator, footer):
    oversize = json.dumps({"nested": [{"text": ('}"]\\' + "x" * 99) * 300_000}, {"a": 1}]})
    events, result = read_export(
        header + separator.join([*format_records(1, 2), oversize, *format_records(4)]) + footer
    )
    assert [(event["id"], event["line"]) for event in events] == [("1", 1), ("2", 2), ("4", 4)]
    assert result.bad_rows["line", "cause"].rows() == [(3, "the record is longer than the limit of 16 MiB")]


def test_an_oversize_first_line_does_not_hide_the_format():
    events, result = read_export("\n".join([json.dumps({"text": OVERSIZE_TEXT}), *format_records(2, 3)]))
    assert ([event["line"] for event in events], result.bad_rows["line"].to_list()) == ([2, 3], [1])


@pytest.mark.parametrize("convert", [bytes, lambda content: gzip.compress(content, 1)], ids=["plain", "gzip"])
def test_an_oversize_csv_line_is_one_bad_row(convert):
    rows = "01/15/2024 08:00:00,ANN,PC,Logon\n" * 100
    events, result = read_export(convert(f'date,user,pc,activity\n{rows}"{OVERSIZE_TEXT}\n{rows}'.encode()))
    assert [event["line"] for event in events] == [*range(2, 102), *range(103, 203)]
    assert result.bad_rows["line"].to_list() == [102]


@pytest.mark.parametrize("bad_line", ["x", "{", '"'])
@pytest.mark.parametrize(
    ("header", "record"),
    [("", *format_records(1)), ("TimeCreated,EventID,TargetUserName,LogonType\n", "2024-03-05T09:15:00Z,4624,ann,2")],
    ids=["JSON", "CSV"],
)
def test_masses_of_bad_lines_are_all_counted_and_only_the_first_are_listed(header, record, bad_line):
    text = f"{header}{record}\n" + f"{bad_line}\n" * 320_000 + record
    events, result = read_export(gzip.compress(text.encode()))
    assert [event["line"] - header.count("\n") for event in events] == [1, 320_002]
    assert (result.summary.bad_rows, result.bad_rows.height) == (320_000, 100_000)


def test_reading_stops_when_nearly_all_records_are_rejected(monkeypatch):
    monkeypatch.setattr(batch_processing, "MAX_REJECTED_COUNT", 1000)
    events, result = read_export(format_records(1)[0] + "\n{}" * 3_000_000)
    assert len(events) == 1
    assert f"read only up to line {result.summary.bad_rows + 1}:" in result.summary.note


def test_masses_of_distinct_malformed_json_lines_do_not_affect_the_records_between_them():
    malformed_lines = [f'{{"Id": x{index}}}' for index in range(2000)]
    record_with_nan = json.dumps(make_audit_record(Id="2", Duration=float("nan")))
    lines = [*format_records(1), *malformed_lines, record_with_nan, "\ufeff" + format_records(3)[0], *format_records(4)]
    events, result = read_export("\n".join(lines))
    assert [(event["id"], event["line"]) for event in events] == [("1", 1), ("2", 2002), ("3", 2003), ("4", 2004)]
    assert result.bad_rows["line"].to_list() == list(range(2, 2002))
