"""The threats that `coverage` lists. Which logs show one follows from its rules, features and channels."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field

import polars as pl
from polars import col

from molehunt.core.event_schema import EventKind
from molehunt.features.catalog import ANY, CONNECT, DELETE, DOWNLOAD, LOGON, SENT, SHARE, TO_USB, UPLOAD


@dataclass(frozen=True, eq=False)
class Activity:
    """The events of `kind` that pass `event_filter`. `export` names a log that records them."""

    export: str
    kind: EventKind
    event_filter: pl.Expr


@dataclass(frozen=True, eq=False)
class Threat:
    """The built-in rules with one of `techniques`, the `features` and the `channels` each reveal the threat.

    `features` maps a feature to the activity that it counts. If `needs_activity`, a source's usual export lacks the
    records that the rules match, so they count only if the logs hold one of those activities. `directory_column`
    is the column of the user directory that reveals the threat.
    """

    name: str
    techniques: tuple[str, ...] = ()
    features: Mapping[str, Activity] = field(default_factory=dict)
    channels: tuple[str, ...] = ()
    _: KW_ONLY
    needs_activity: bool = False
    directory_column: str | None = None


SIGN_INS = Activity("a sign-in log", "logon", LOGON)
SENT_MAIL = Activity("a log of sent mail", "email", SENT)
USB_CONNECTIONS = Activity("a log of USB connections", "device", CONNECT)
USB_COPIES = Activity("an endpoint log of copies to removable drives", "file", TO_USB)
PRINTS = Activity("a print log", "file", col("action") == "print")
ENDPOINT_FILES = Activity("an endpoint log of file activity", "file", ANY)
UPLOADS = Activity("a proxy or endpoint log of uploads", "web", UPLOAD)
DOWNLOADS = Activity("a cloud storage log with downloads", "cloud", DOWNLOAD)
DELETIONS = Activity("a cloud storage log with deletions", "cloud", DELETE)
SHARES = Activity("a cloud storage log with sharing", "cloud", SHARE)

# In the order of their importance for an insider investigation, which selects the blind spots that `detect` prints.
THREATS = (
    Threat("bulk downloads", ("T1213.003", "T1213.004", "T1213.005", "T1530"), {"cloud_downloads": DOWNLOADS}),
    Threat("USB copies", ("T1052.001",), {"usb_copies": USB_COPIES, "usb_connects": USB_CONNECTIONS},
           needs_activity=True),
    Threat("uploads to outside sites", ("T1567.002",), {"uploads": UPLOADS}, needs_activity=True),
    Threat("attachments sent to outsiders", (), {"outside_attachments": SENT_MAIL}),
    Threat("mail forwarding", ("T1114.003",)),
    Threat("public or external sharing", ("T1537", "T1567", "T1567.001"), {"outside_shares": SHARES}),
    Threat("access to other teams' files", channels=("cloud", "file")),
    Threat("activity after termination", directory_column="termination_date"),
    Threat("data theft around a notice", directory_column="notice_date"),
    Threat("privilege grants", ("T1098", "T1098.003", "T1098.007")),
    Threat("weakened or cleared audit logs", ("T1070.001", "T1562.002", "T1562.008")),
    Threat("impossible travel", (), {"new_country_logons": SIGN_INS}),
    Threat("password guessing", (), {"failures_before_success": SIGN_INS}),
    Threat("dormant accounts", (), {"logons": SIGN_INS}),
    Threat("impersonation and MFA fatigue", ("T1078.004", "T1621")),
    Threat("logons to others' machines", channels=("host",)),
    Threat("access to others' mailboxes", ("T1098.002", "T1114.002"), channels=("mailbox",)),
    Threat("concealed or purged mail", ("T1070.008", "T1564.008")),
    Threat("weakened authentication", ("T1098.005", "T1484.002", "T1556.006", "T1556.009")),
    Threat("weakened DLP or retention", ("T1490", "T1562.001")),
    Threat("removed sensitivity labels", ("T1565.001",)),
    Threat("application consents and new credentials", ("T1098.001", "T1528")),
    Threat("bulk account creation or deletion", ("T1136.002", "T1136.003", "T1531")),
    Threat("data destruction", ("T1485",), {"cloud_deletes": DELETIONS}),
    Threat("bulk printing", ("T1052",), {"prints": PRINTS}, needs_activity=True),
    Threat("staging in archives or shares", ("T1074.002", "T1560.001"), {"file_work": ENDPOINT_FILES},
           needs_activity=True),
)  # fmt: skip
