"""Slack's audit log, from the Audit Logs API."""

import polars as pl
from polars import col

from molehunt.core.event_schema import ANYONE
from molehunt.ingest.parsers.base import LogParser
from molehunt.ingest.parsers.expressions import (
    EventTypes,
    format_grant,
    format_path_segment,
    has_match,
    is_one_of,
    keep_where,
    lookup_event_type,
    select_first_label,
)

VERSION = 1
FIELDS = {
    "time": ["date_create"],
    "id": ["id"],
    "operation": ["action"],
    "user": ["actor.user.email", "actor.user.id"],
    "actor_id": ["actor.user.id"],
    "actor_type": ["actor.type"],
    "address": ["context.ip_address"],
    "workspace": ["context.location.domain", "context.location.name"],
    "file_name": ["entity.file.name", "entity.file.title"],
    "file_id": ["entity.file.id"],
    "channel": ["entity.channel.name", "entity.channel.id"],
    "member": ["entity.user.email", "entity.user.id"],
}
EXPORT_OPERATIONS = "manual_export_downloaded, scheduled_export_downloaded, channels_export_downloaded"
EVENT_TYPES: EventTypes = {
    "logon": "user_login, user_login_failed",
    "logoff": "user_logout",
    "cloud open": "public_channel_preview, user_channel_join",
    "cloud download": f"file_downloaded, file_downloaded_blocked, {EXPORT_OPERATIONS}",
    "cloud upload": "file_uploaded",
    "cloud delete": "file_deleted, public_channel_deleted, private_channel_deleted",
    "cloud share": "file_shared, file_public_link_created",
    "cloud grant": "role_change_to_admin, role_change_to_owner, owner_transferred, role_assigned",
}
AUTOMATIC_OPERATION = r"^(?:anomaly|user_session_invalidated|file_malicious_content_detected|\w*bot_token_\w+)$"
SYSTEM_ACTOR_IDS = "USLACKBOT, USLACKUSER, USLACKSECURITY"


def _parse_records(records: pl.LazyFrame) -> pl.LazyFrame:
    operation = col("operation")
    event_type = col("event_type")
    # A record does not say in which channel a file is, so all of a workspace's files have one directory.
    resource = pl.coalesce(
        keep_where(is_one_of(operation, EXPORT_OPERATIONS), "exports/" + operation),
        "files/" + col("file_id") + (" " + format_path_segment(col("file_name"))).fill_null(""),
        "channels/" + format_path_segment(col("channel")) + "/",
    )
    records = records.with_columns(event_type=lookup_event_type(operation, EVENT_TYPES, "cloud use"))
    return records.with_columns(
        is_non_human=col("user").is_null()
        | ~is_one_of(col("actor_type").fill_null("user"), "user")
        | is_one_of(col("actor_id"), SYSTEM_ACTOR_IDS)
        | has_match(col("user"), r"(?i)@slack-bots\.com$"),
        is_failure=is_one_of(operation, "user_login_failed, file_downloaded_blocked"),
        background=has_match(operation, AUTOMATIC_OPERATION),
        application=pl.lit("Slack"),
        to=select_first_label((is_one_of(operation, "file_public_link_created"), ANYONE)),
        target=pl.when(event_type == "cloud use")
        .then(operation)
        .when(event_type == "cloud grant")
        .then(format_grant(operation.str.strip_prefix("role_change_to_"), col("member")))
        .otherwise("Slack/" + (format_path_segment(col("workspace")) + "/").fill_null("") + resource),
    )


SIGNATURES = [("date_create", "action", name) for name in ("actor.type", "actor.user.id", "actor.user.email")]
PARSERS = (LogParser("Slack audit log", "slack", VERSION, SIGNATURES, FIELDS, _parse_records, in_utc=True),)
