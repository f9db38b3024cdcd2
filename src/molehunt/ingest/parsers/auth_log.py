"""Linux's auth.log or secure, and any syslog or journalctl text with the same messages.

One login writes several lines, so each service's logins are taken from one kind of message only.
"""

import polars as pl
from polars import col

from molehunt.formats.blocks import LINE, PARSE_ERROR
from molehunt.ingest.parsers.base import LogParser, SchemaMapping
from molehunt.ingest.parsers.expressions import format_grant, has_match, keep_where, select_first_label

VERSION = 2
TIMESTAMP = r"[A-Z][a-z]{2} +\d\d? \d\d:\d\d:\d\d(?:\.\d+)?|\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-][\d:]+)?"
PRIORITY = r"<\d+>(?:1 )?"
LINE_PREFIX = rf"^(?:{PRIORITY})?(?:{TIMESTAMP}) "
PROGRAM_PREFIX = r"^(?:\S+: +|\S+ \S+ \S+ (?:-|\[[^\]]*\]) +)"  # the classic form, and that of RFC 5424
REPETITION_PREFIX = r"^message repeated (\d+) times: \[ *"
MAX_REPETITION_COUNT = 1000
JOURNAL_REMARK = r"^(?:-- |\s)"  # journalctl's "-- Boot ... --", and the continuation lines of a message
# The PAM services of logins at a screen. The greeters have others, such as gdm-launch-environment.
LOGIN_SERVICE = (
    r"login|gdm3?|gdm-(?:password|autologin|fingerprint|smartcard[\w-]*|authd)|(?:lightdm|sddm)(?:-autologin)?"
    r"|xdm|kde|xrdp-sesman|cockpit|remote"
)
# For each kind of message: how it begins, and the rest, whose two groups are the account and one detail.
# The patterns are anchored at the start of the message, because a remote party chooses some of the later words.
MESSAGE_PATTERNS = {
    "ssh_success": ("Accepted ", r"\S+ for (\S+) from (\S+)"),
    "ssh_failure": ("Failed (?:password|publickey|keyboard)", r"\S* for (.*) from (\S+) port \d+"),
    "session_start": (rf"pam_unix\((?:{LOGIN_SERVICE}):session\): session opened", r" for user ([^\s(]+)()"),
    "session_end": (rf"pam_unix\((?:sshd|{LOGIN_SERVICE}):session\): session closed", r" for user (\S+)()"),
    # pam_unix writes user= only for an account that exists.
    "local_failure": (rf"pam_unix\((?:{LOGIN_SERVICE}):auth\): authentication failure", r";.* user=(\S+)()"),
    "directory_success": (
        rf"pam_(?:sss|krb5|winbind)\((?:{LOGIN_SERVICE}):auth\): ",
        r"(?:authentication success;.* user=|user '?)([^\s']+)(?:'? (?:authenticated|granted).*)?()$",
    ),
    # PAM's result codes for a denied or wrong credential. The code for an unknown account is 10.
    "directory_failure": (rf"pam_sss\((?:{LOGIN_SERVICE}):auth\): received", r" for user (\S+): (6|7|13|17) "),
    "su": (r"pam_unix\(su(?:-l)?:session\): session opened", r" for user ([^\s(]+)\S* by ([^\s(]+)"),
    "su_failure": ("FAILED SU", r" \(to ([^\s)]+)\) (\S+) on "),
    "group_addition": ("", r"(?:add '|user )([^\s']+)(?:' to group '| added by \S+ to group )([^\s']+)"),
    "sudo": ("", r"(\S+) : ([^=]*)(?:=.*)?COMMAND="),
}
RELEVANT_TEXT = "|".join([*(start for start, _ in MESSAGE_PATTERNS.values() if start), " to group ", "COMMAND="])
EVENT_TYPES = {
    **dict.fromkeys(("ssh_success", "ssh_failure", "session_start", "local_failure", "directory_failure"), "logon"),
    **dict.fromkeys(("sudo", "su", "su_failure"), "cloud use"),
    "session_end": "logoff",
    "group_addition": "cloud grant",
}
ECS_FIELDS = {
    "machine": ["host.hostname", "host.name"],
    "message": ["message"],
    "program": ["process.name"],
    "user": ["user.name"],
    "address": ["source.ip", "source.address"],
    "ecs_action": ["event.action"],
    "ecs_outcome": ["event.outcome"],
    "ssh_event": ["system.auth.ssh.event"],
    "ssh_method": ["system.auth.ssh.method"],
    "sudo_command": ["system.auth.sudo.command"],
    "sudo_error": ["system.auth.sudo.error"],
}


def _parse_lines(lines: pl.LazyFrame) -> pl.LazyFrame:
    """Most lines are irrelevant, and one search for the starts of the messages sets those aside quickly."""
    text = col("text")
    lines = lines.with_columns(has_time=has_match(text, LINE_PREFIX), is_relevant=text.str.contains(RELEVANT_TEXT))
    lines = lines.collect().lazy()
    # An empty time marks a line as valid but unused; a null time marks it as invalid.
    is_valid = col("has_time") | has_match(keep_where(~col("has_time"), text), JOURNAL_REMARK)
    is_event = col("is_relevant") & col("has_time")
    other_lines = lines.remove(is_event).select(LINE, PARSE_ERROR, time=keep_where(is_valid, pl.lit("")))
    return pl.concat([_parse_messages(_split_headers(lines.filter(is_event))), other_lines], how="diagonal")


def _split_headers(lines: pl.LazyFrame) -> pl.LazyFrame:
    """Add `time`, `machine` and `message`. Removing a match is several times faster than capturing its groups."""
    text = col("text")
    timestamp = col("timestamp")
    rows = lines.with_columns(remainder=text.str.replace(LINE_PREFIX, ""))
    header = text.str.head(text.str.len_chars() - col("remainder").str.len_chars() - 1)
    rows = rows.with_columns(
        col("remainder").str.splitn(" ", 2).struct.rename_fields(["machine", "message"]),
        timestamp=header.str.replace(f"^{PRIORITY}", ""),
    ).unnest("remainder")
    return rows.with_columns(
        col("message").str.strip_chars_start().str.replace(PROGRAM_PREFIX, ""),
        time=pl.when(timestamp.str.contains(r"^\d")).then(timestamp).otherwise(col("year") + " " + timestamp),
    )


def _classify_messages(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Add `message_type`, `account`, `detail` and `repetition_count`."""
    message = col("message")
    repetition = keep_where(message.str.starts_with("message repeated"), message)
    rows = rows.with_columns(
        repetition_count=repetition.str.extract(REPETITION_PREFIX).cast(pl.Int64, strict=False).fill_null(1),
        message=repetition.str.replace(REPETITION_PREFIX, "").fill_null(message),
    )
    patterns = {name: f"^{start}{groups}" for name, (start, groups) in MESSAGE_PATTERNS.items()}
    groups = {
        name: keep_where(message.str.contains(pattern), message).str.extract_groups(pattern)
        for name, pattern in patterns.items()
    }
    rows = rows.with_columns(**groups).with_columns(
        message_type=select_first_label(*((col(name).struct[0].is_not_null(), name) for name in patterns)),
        account=pl.coalesce(col(name).struct[0] for name in patterns),
        detail=pl.coalesce(col(name).struct[1] for name in patterns),
    )
    return rows.drop(*patterns)


def _parse_messages(rows: pl.LazyFrame) -> pl.LazyFrame:
    message = col("message")
    message_type = col("message_type")
    account = col("account")
    detail = col("detail")
    is_su = message_type.is_in(["su", "su_failure"])
    is_sudo = message_type == "sudo"
    is_grant = message_type == "group_addition"
    is_ssh_failure = message_type == "ssh_failure"
    # pam_unix rejects every directory account before the next module decides, so only that decision counts.
    next_type = message_type.shift(-1).over("machine", "account")
    is_superseded = (message_type == "local_failure") & has_match(next_type, "^directory_")
    # sudo puts the reason for a refusal, and a semicolon, before its first KEY=value.
    is_refused = has_match(keep_where(is_sudo, detail), ";")
    command = keep_where(is_sudo, message).str.splitn("COMMAND=", 2).struct[1].str.split_exact(" ", 0).struct[0]
    # A group change names no actor, or only root, so it is attributed to whoever is logged on.
    administrator = keep_where(is_grant, message).str.extract(r" added by (\S+) to ").replace("root", None)
    events = _classify_messages(rows).with_columns(
        event_type=keep_where(~is_superseded, message_type.replace_strict(EVENT_TYPES, default=None)),
        user=pl.when(is_su).then(detail).when(is_grant).then(administrator).otherwise(account),
        is_non_human=is_ssh_failure & (account.str.contains(" ", literal=True) | (account == "")),  # "invalid user x"
        is_failure=message_type.str.ends_with("_failure") | is_refused,
        # An SSH client offers each of its keys in turn, so a rejected key is no mistake by the user.
        background=has_match(keep_where(is_ssh_failure, message), "^Failed publickey"),
        address=keep_where(message_type.str.starts_with("ssh_"), detail),
        target=pl.coalesce(
            "sudo " + command, keep_where(is_su, "su " + account), keep_where(is_grant, format_grant(detail, account))
        ),
        repetition=pl.int_ranges(col("repetition_count").clip(1, MAX_REPETITION_COUNT)),
    )
    return events.explode("repetition", empty_as_null=False)


def _parse_ecs_records(records: pl.LazyFrame) -> pl.LazyFrame:
    """Where Elastic's pipeline has removed the message, rebuild it from the fields that were extracted from it."""
    user = col("user")
    action = col("ecs_action")
    outcome = col("ecs_outcome").replace_strict({"success": "Accepted", "failure": "Failed"}, default=None)
    ssh_event = pl.coalesce("ssh_event", keep_where(action == "ssh_login", outcome))
    ssh_method = col("ssh_method").fill_null("password")
    sudo_error = (col("sudo_error") + " ; ").fill_null("")
    session_change = action.replace_strict({"logged-on": "opened", "logged-off": "closed"}, default=None)
    message = pl.coalesce(
        pl.format("{} : {}COMMAND={}", user, sudo_error, "sudo_command"),
        "message",
        pl.format("{} {} for {} from {} port 0", ssh_event, ssh_method, user, col("address").fill_null("-")),
        pl.format(
            "pam_unix({}:session): session {} for user {}", col("program").str.strip_suffix("]"), session_change, user
        ),
    )
    return _parse_messages(records.with_columns(message=message))


ECS_MAPPING = SchemaMapping(
    "ecs", r"^system\.auth$", ECS_FIELDS, [*ECS_FIELDS["ssh_event"], *ECS_FIELDS["sudo_command"]], _parse_ecs_records
)
PARSERS = (
    LogParser(
        "Linux auth.log",
        "auth-log",
        VERSION,
        [],
        {},
        _parse_lines,
        line_pattern=rf"{LINE_PREFIX}[\w.:-]+ +(?:\S+:\s|\S+ \S+ \S+ [-\[])",
        needs_year=True,
        schema_mappings=[ECS_MAPPING],
    ),
)
