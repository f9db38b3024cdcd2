"""The channels: which events name a resource. Each channel has its own users, peers and history."""

from dataclasses import dataclass

import polars as pl
from polars import col

from molehunt.core.event_schema import ADDRESS_SEPARATOR, FAILED, RECIPIENTS, EventKind
from molehunt.features.enrichment.mail_domains import InternalMailDomains


@dataclass(frozen=True, eq=False)
class Channel:
    """`name` is part of signal ids. Reasons are worded with `verb`, the singular `noun` and `participle`.

    `resource` applies to the events whose action is one of `actions`. If `is_multivalued`, it joins several resources
    with ADDRESS_SEPARATOR. If `is_intranet`, only events on the organisation's own domains count.
    """

    name: str
    kind: EventKind
    actions: tuple[str, ...]
    resource: pl.Expr
    verb: str
    noun: str
    participle: str
    is_multivalued: bool = False
    is_intranet: bool = False

    @property
    def has_paths(self) -> bool:
        return self.name not in ("recipient", "host", "application")

    def list_accesses(self, events: pl.LazyFrame, domains: InternalMailDomains) -> pl.LazyFrame:
        """Return one row for each resource of each successful event, with the added columns `resource` and `hour`."""
        if self.is_intranet:
            events = domains.filter_internal_sites(events)
        accesses = events.filter(col("action").is_in(self.actions), ~FAILED).with_columns(resource=self.resource)
        if self.is_multivalued:
            accesses = accesses.with_columns(col("resource").str.split(ADDRESS_SEPARATOR)).explode("resource")
        return accesses.filter(col("resource") != "").with_columns(hour=col("local").dt.hour())


_READ_ACTIONS = ("open", "download", "copy", "write", "print")
_PATH = col("target").str.replace_all("\\", "/", literal=True)
# A file on a removable drive that is logged without a directory does not show whose work it is.
_FILE_PATH = pl.when(col("removable").is_null() | col("target").str.contains(r"[/\\]")).then(_PATH)
_PAGE = col("target").str.replace(r"[?#].*", "")

CHANNELS = (
    Channel("recipient", "email", ("send",), RECIPIENTS, "wrote to", "recipient", "addressed", is_multivalued=True),
    Channel("cloud", "cloud", _READ_ACTIONS, _PATH, "accessed", "item", "used"),
    Channel("file", "file", _READ_ACTIONS, _FILE_PATH, "accessed", "file", "used"),
    # Outside sites are nobody's work area. The baseline detector reports those that are new or rare.
    Channel("intranet", "web", ("visit", "download"), _PAGE, "visited", "internal page", "visited", is_intranet=True),
    Channel("mailbox", "email", ("view",), _PATH, "read", "mail location", "read"),
    Channel("host", "logon", ("logon",), col("machine"), "logged on to", "machine", "used"),
    Channel("application", "logon", ("logon",), col("application"), "signed in to", "application", "used"),
)
