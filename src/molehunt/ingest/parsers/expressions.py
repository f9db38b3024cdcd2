"""Polars expressions that the parsers share."""

from collections.abc import Mapping, Sequence

import polars as pl

from molehunt.core.event_schema import ADDRESS_SEPARATOR
from molehunt.core.settings import EventType

type EventTypes = Mapping[EventType, str]  # for each event type, the vendor's operations, separated by commas

NIL_GUID = "00000000-0000-0000-0000-000000000000"
MAIL_ADDRESS = r"\w[\w.+'%=#-]*@[\w-]+(?:\.[\w-]+)+"
JSON_STRING = r'"(?:[^"\\]|\\.)*"'
# How products say that a name is no account. Such a name may be a password that was typed into the wrong field.
UNKNOWN_ACCOUNT = (
    r"(?i)(?:invalid|illegal|unknown|no such|non-?existent)[ _-]?(?:user|account|principal)"
    r"|(?:user|account|principal)(?:[ _]?name)?[ _]?(?:is |was )?"
    r"(?:unknown|not[ _]?found|(?:does ?n.?t|does[ _]not)[ _]exist)"
    r"|misspelled or bad user|0xc0000064|\b(?:aadsts)?50034\b"
)
# Where Linux and macOS mount removable drives. macOS also lists its system volumes under /Volumes.
REMOVABLE_MOUNT = r"^/(?:media|run/media|Volumes)/"
SYSTEM_VOLUME = r"^/Volumes/(?:Macintosh HD[^/]*|Preboot|Recovery|Update|com\.apple\.[^/]*)(?:/|$)"
# The shares that Windows itself connects to, for named pipes and Group Policy.
SYSTEM_SHARE = r"(?i)(?:^|\\)(?:IPC\$|SYSVOL|NETLOGON)(?:\\|$)"


def lookup_event_type(operation: pl.Expr, event_types: EventTypes, default: EventType | None = None) -> pl.Expr:
    """Look `operation` up case-insensitively. A null operation has no event type, whatever `default` is."""
    table = {word: event_type for event_type, words in event_types.items() for word in _split_words(words)}
    name = operation.str.strip_chars().str.to_lowercase()
    event_type = name.replace_strict(table, default=default, return_dtype=pl.String)
    return keep_where(operation.is_not_null(), event_type)


def is_one_of(value: pl.Expr, words: str) -> pl.Expr:
    """Return whether `value` is among the comma-separated `words`, case-insensitively; false for null."""
    return value.str.strip_chars().str.to_lowercase().is_in(_split_words(words)).fill_null(False)


def has_match(value: pl.Expr, pattern: str) -> pl.Expr:
    return value.str.contains(pattern).fill_null(False)


def is_unknown_account(reason: pl.Expr) -> pl.Expr:
    """Windows and Entra ID also blame the "user name or password" for a wrong password, so that does not count."""
    candidate = keep_where(has_match(reason, UNKNOWN_ACCOUNT), reason)
    return has_match(candidate.str.replace_all(r"(?i)user ?name ?or", ""), UNKNOWN_ACCOUNT)


def is_on_removable_mount(path: pl.Expr) -> pl.Expr:
    return has_match(path, REMOVABLE_MOUNT) & ~has_match(path, SYSTEM_VOLUME)


def keep_where(condition: pl.Expr, value: pl.Expr | str) -> pl.Expr:
    """Return `value` where `condition` holds, else null. A pattern that runs on the result skips the other rows."""
    return pl.when(condition).then(value)


def select_first_label(*cases: tuple[pl.Expr, str]) -> pl.Expr:
    """Return the label of the first case whose condition holds, else null."""
    return pl.coalesce(pl.when(condition).then(pl.lit(label)) for condition, label in cases)


def select_removable_direction(is_removable: pl.Expr) -> pl.Expr:
    """Return the `removable` column of file events, given whether the file is on a removable drive."""
    event_type = pl.col("event_type")
    return select_first_label(
        (is_removable & event_type.is_in(["file write", "file copy"]), "to"),
        (is_removable & (event_type == "file open"), "from"),
    )


def join_parts(*parts: pl.Expr | str, separator: str) -> pl.Expr:
    """Join the parts that are not null; null if all are."""
    return pl.concat_str(parts, separator=separator, ignore_nulls=True).replace("", None)


def extract_json_value(text: pl.Expr, key_pattern: str) -> pl.Expr:
    """Return the first scalar under a key that matches `key_pattern`, at any depth of the JSON `text`."""
    entry = text.str.extract(rf'(?i)"(?:{key_pattern})"\s*:\s*(?:"([^"]+)"|([\w.]+))', 0)
    return entry.str.extract(r':\s*"?([^"]+)').replace("null", None)


def extract_first_item(text: pl.Expr) -> pl.Expr:
    """Return the first item of a JSON list, or `text` itself if it is no list."""
    is_list = text.str.starts_with("[")
    return pl.when(is_list).then(keep_where(is_list, text).str.extract(r'^\[\s*"?([^",\]]+)')).otherwise(text)


def extract_mail_addresses(text: pl.Expr) -> pl.Expr:
    addresses = text.str.to_lowercase().str.extract_all(MAIL_ADDRESS).list.unique(maintain_order=True)
    return addresses.list.join(ADDRESS_SEPARATOR).replace("", None)


def find_list_value(items: pl.Expr, key: str, accepted_values: Sequence[str], value_key: str) -> pl.Expr:
    """Return `value_key` of the first struct in `items` whose `key` is one of `accepted_values`."""
    item = pl.element().struct
    return (
        items.list.eval(pl.when(item[key].is_in(accepted_values)).then(item[value_key])).list.drop_nulls().list.first()
    )


def format_grant(privilege: pl.Expr, grantee: pl.Expr) -> pl.Expr:
    """Return the target of a grant, as "privilege: grantee"."""
    return pl.concat_str(privilege, grantee, separator=": ", ignore_nulls=True)


def format_path_segment(name: pl.Expr) -> pl.Expr:
    """Replace the path separators in `name`, so that it is one level of a resource's path."""
    return name.str.replace_all(r"[/\\]", "_")


def qualify_account(name: pl.Expr, domain: pl.Expr) -> pl.Expr:
    """Join a name and a domain that a source gives separately: name@dns.domain or NETBIOS\\name."""
    is_complete = domain.is_null() | (domain == "-") | has_match(name, r"[@\\]")
    is_dns_domain = domain.str.contains(".", literal=True)
    return pl.when(is_complete).then(name).when(is_dns_domain).then(name + "@" + domain).otherwise(domain + "\\" + name)


def _split_words(words: str) -> list[str]:
    return [word.strip().lower() for word in words.split(",")]
