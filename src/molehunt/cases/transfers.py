"""The events by which data left, by channel and destination."""

from dataclasses import dataclass

import polars as pl
from polars import col

from molehunt.cases.user_timeline import ColumnFormatters
from molehunt.core.event_schema import ADDRESS_SEPARATOR, FAILED, RECIPIENTS, EventKind
from molehunt.features.catalog import TO_USB
from molehunt.features.enrichment.mail_domains import InternalMailDomains
from molehunt.features.enrichment.novelty import is_external_recipient

MAX_EXAMPLE_COUNT = 3


@dataclass(frozen=True, eq=False)
class TransferChannel:
    """`destination_columns` are event columns, of which the first non-null one is the destination."""

    name: str
    label: str
    kind: EventKind
    event_filter: pl.Expr
    destination_columns: tuple[str, ...]


_ACTION = col("action")
TRANSFER_CHANNELS = (
    TransferChannel("usb", "Copied to a USB drive", "file", TO_USB, ("machine",)),
    TransferChannel("upload", "Uploaded to outside sites", "web", _ACTION == "upload", ("site",)),
    TransferChannel("forward", "Forwarding rules to outsiders", "cloud", _ACTION == "forward", ("to",)),
    TransferChannel("share", "Shared with outsiders", "cloud", _ACTION == "share", ("to",)),
    TransferChannel("mail", "Mailed to outsiders", "email", _ACTION == "send", ("to",)),
    TransferChannel("download", "Downloaded from the cloud", "cloud", _ACTION == "download", ("machine", "address")),
    TransferChannel("print", "Printed", "file", _ACTION == "print", ("machine",)),
)
CHANNEL_LABELS = {channel.name: channel.label for channel in TRANSFER_CHANNELS}
_RESOURCE_TYPE_BY_CHANNEL = {
    "upload": "site",
    "forward": "share_recipient",
    "share": "share_recipient",
    "mail": "recipient",
}
_CHANNEL_ORDER = col("channel").cast(pl.Enum(list(CHANNEL_LABELS)))

# An attempt that failed moved no data, so it counts only in `failed_count`.
_TOTALS = {
    "event_count": (~FAILED).sum(),
    "item_count": col("item").filter(~FAILED).drop_nulls().n_unique() + col("attachments").filter(~FAILED).sum(),
    "size": col("size").filter(~FAILED).sum(),
    "failed_count": FAILED.sum(),
    "first_day": col("day").min(),
    "last_day": col("day").max(),
}


def list_transfers(events: pl.DataFrame, domains: InternalMailDomains) -> pl.DataFrame:
    """Return one row per outgoing event and destination, with `channel`, `destination` and `destination_column`."""
    tables = []
    for channel in TRANSFER_CHANNELS:
        columns = channel.destination_columns
        rows = events.lazy().filter(channel.event_filter, ~col("background"), kind=channel.kind)
        rows = rows.with_columns(
            channel=pl.lit(channel.name),
            destination=pl.coalesce(columns),
            destination_column=pl.coalesce(pl.when(col(name).is_not_null()).then(pl.lit(name)) for name in columns),
            # A forwarding rule is no item, and a mail's items are its attachments.
            item=pl.when(channel.name not in ("forward", "mail")).then("target"),
        )
        if columns == ("to",):
            recipients = RECIPIENTS.str.split(ADDRESS_SEPARATOR).list.unique()
            rows = rows.with_columns(destination=recipients, destination_column=pl.lit("to")).explode("destination")
            rows = rows.filter(is_external_recipient(col("destination"), domains))
        if columns == ("site",):
            rows = rows.remove(domains.count_internal_addresses("." + col("site")) > 0)
        tables.append(rows)
    return pl.concat(tables).collect()


def add_channel_column(events: pl.DataFrame, transfers: pl.DataFrame) -> pl.DataFrame:
    return events.join(transfers.select("index", "channel").unique(), on="index", how="left", maintain_order="left")


def summarize_channels(transfers: pl.DataFrame) -> pl.DataFrame:
    """Return the totals of each channel. A mail to several outsiders counts once."""
    destination_counts = transfers.group_by("channel").agg(destination_count=col("destination").n_unique())
    totals = transfers.unique("index").group_by("channel").agg(**_TOTALS)
    return totals.join(destination_counts, on="channel").sort(_CHANNEL_ORDER)


def summarize_destinations(transfers: pl.DataFrame, new_resources: pl.DataFrame) -> pl.DataFrame:
    """Return the totals of each channel and destination: new destinations first, then by descending item count.

    A destination is new if `new_resources` has it under its channel's resource type.
    """
    examples = col("item").sort_by("index").drop_nulls().unique(maintain_order=True).head(MAX_EXAMPLE_COUNT)
    totals = transfers.group_by("channel", "destination", "destination_column").agg(**_TOTALS, examples=examples)
    is_new = pl.any_horizontal(
        (col("channel") == channel) & col("destination").is_in(new_resources.filter(type=name)["resource"].implode())
        for channel, name in _RESOURCE_TYPE_BY_CHANNEL.items()
    )
    return totals.with_columns(is_new=is_new.fill_null(False)).sort(
        _CHANNEL_ORDER,
        ~col("is_new"),
        "item_count",
        "event_count",
        "first_day",
        "destination",
        descending=[False, False, True, True, False, False],
    )


def format_destinations(destinations: pl.DataFrame, formatters: ColumnFormatters) -> pl.DataFrame:
    names = [
        destination and formatters[column](destination)
        for destination, column in destinations["destination", "destination_column"].rows()
    ]
    examples = [[formatters["target"](item) for item in items] for items in destinations["examples"].to_list()]
    return destinations.drop("destination_column").with_columns(
        destination=pl.Series(names, dtype=pl.String), examples=pl.Series(examples, dtype=pl.List(pl.String))
    )
