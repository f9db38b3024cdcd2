"""Events as the rows of an HTML table."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import polars as pl
from polars import col

from molehunt.cases.event_selection import IS_EVIDENCE, select_events
from molehunt.privacy.pseudonyms import NameFormatter

MAX_EVENTS = 100
MAX_ADDRESSES = 4
MAX_TEXT_LENGTH = 200
MAX_FORMATTED_LENGTH = 5 * MAX_TEXT_LENGTH  # bounds the cost of masking a very long target
ADDRESS_LABELS = {"to": "to", "cc": "cc", "bcc": "bcc", "sender": "from"}


def build_event_rows(
    events: pl.DataFrame, max_count: int = MAX_EVENTS, *, formatter: NameFormatter
) -> list[SimpleNamespace]:
    """Return at most `max_count` events with a `description`, and a row with an `omitted_count` for each omitted range.

    Such a row also has the `first` and `last` local time of its events, and how many are behind a reason.
    """
    events = events.with_columns(is_selected=select_events(events, max_count)).with_row_index()
    omitted_ranges = (
        events.with_columns(run=col("is_selected").rle_id())
        .remove("is_selected")
        .group_by("run")
        .agg(
            col("index").first(),
            omitted_count=pl.len(),
            evidence_count=IS_EVIDENCE.sum(),
            first=col("local").first(),
            last=col("local").last(),
        )
    )
    rows = [SimpleNamespace(**fields) for fields in omitted_ranges.to_dicts()]
    rows += [
        SimpleNamespace(**event, omitted_count=0, description=" · ".join(_iter_details(event, formatter)))
        for event in events.filter("is_selected").to_dicts()
    ]
    return sorted(rows, key=lambda row: row.index)


def _iter_details(event: dict[str, Any], formatter: NameFormatter) -> Iterator[str]:
    if event["target"]:
        yield _format_resource(event["target"], formatter)
    if event["sensitivity_label"]:
        yield f"labelled {_format_resource(event['sensitivity_label'], formatter)}"
    if event["removable"]:
        yield f"{event['removable']} USB"
    if event["application"]:
        yield f"in {_format_resource(event['application'], formatter)}"
    if event["country"]:
        yield f"from {event['country'][:2]}"
    for column, label in ADDRESS_LABELS.items():
        if event[column]:
            yield f"{label} {_join_addresses(formatter.format_addresses(event[column]))}"
    if count := event["attachments"]:
        yield f"{count} attachment{'s' * (count > 1)}"
    if event["account"] and not formatter.is_pseudonymous and event["account"] != event["user"]:
        yield f"as {event['account'][:MAX_TEXT_LENGTH]}"
    if event["attributed"]:
        yield f"no account named; they were logged on at this {event['attributed']}"


def _format_resource(resource: str, formatter: NameFormatter) -> str:
    """Mask before truncating, so that no name is cut into a fragment that the matcher would miss."""
    text = formatter.format_resource(resource[:MAX_FORMATTED_LENGTH])
    return text if len(text) <= MAX_TEXT_LENGTH else f"{text[:MAX_TEXT_LENGTH]}…"


def _join_addresses(addresses: list[str]) -> str:
    omitted_count = len(addresses) - MAX_ADDRESSES
    text = ", ".join(address[:MAX_TEXT_LENGTH] for address in addresses[:MAX_ADDRESSES])
    return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text
