"""Google Workspace activities, from the Reports API of the Admin SDK."""

import polars as pl
from polars import col

from molehunt.core.event_schema import ANYONE
from molehunt.formats.records import Fields, ListField
from molehunt.ingest.parsers.base import LogParser, SchemaMapping
from molehunt.ingest.parsers.expressions import (
    EventTypes,
    extract_mail_addresses,
    format_grant,
    has_match,
    is_one_of,
    keep_where,
    lookup_event_type,
    qualify_account,
    select_first_label,
)

VERSION = 2
PARAMETER = pl.Struct(dict.fromkeys(("name", "value", "boolValue", "multiValue"), pl.String))
FIELDS: Fields = {
    "time": ["id.time"],
    "qualifier": ["id.uniqueQualifier"],
    "service": ["id.applicationName"],
    "user": ["actor.email"],
    "caller_type": ["actor.callerType"],
    "address": ["ipAddress"],
    "country": ["networkInfo.regionCode"],
    "events": ListField("events", pl.Struct({"name": pl.String, "parameters": pl.List(PARAMETER)})),
    # Collectors split an activity into one record for each event.
    "single_event_name": ["events.name", "event name"],
    "single_event_parameters": ListField("events.parameters", PARAMETER),
}
# The parameter names that fill each column.
PARAMETER_NAMES = {
    "title": ["doc_title"],
    "document_id": ["doc_id"],
    "recipient": [
        "target_user", "target", "new_owner", "email_forwarding_destination_address", "EMAIL_MONITOR_DEST_EMAIL",
    ],
    "visibility": ["visibility"],
    "publish_visibility": ["new_publish_visibility"],
    "new_value": ["new_value"],
    "role": ["ROLE_NAME"],
    "grantee": ["USER_EMAIL"],
    "client_name": ["application_name", "app_name"],
    "membership_change": ["membership_change_type"],
    "is_primary": ["primary_event"],
}  # fmt: skip
_DRIVE = "google_workspace.drive"
ECS_FIELDS = {
    "qualifier": ["event.id"],
    "operation": ["event.action"],
    "service": ["event.provider"],
    "user": ["source.user.email", "user.email", "user.name"],
    "user_domain": ["user.domain"],
    "caller_type": ["google_workspace.actor.type"],
    "address": ["source.ip"],
    "country": ["google_workspace.network_info.region_code", "source.geo.country_iso_code"],
    "title": ["file.name"],
    "document_id": [f"{_DRIVE}.file.id"],
    "recipient": [
        *(f"{_DRIVE}.{key}" for key in ("target", "target_user", "new_owner")),
        *(f"google_workspace.{name}.email_forwarding_destination_address" for name in ("user_accounts", "login")),
        "google_workspace.admin.email_monitor.dest_email",
    ],
    "visibility": [f"{_DRIVE}.visibility"],
    "publish_visibility": [f"{_DRIVE}.new_publish_visibility"],
    "new_value": [f"{_DRIVE}.new_value"],
    "role": ["google_workspace.admin.role.name"],
    "grantee": ["google_workspace.admin.user.email", "user.target.email"],
    "client_name": ["google_workspace.saml.application_name", "google_workspace.token.app_name"],
    "membership_change": [f"{_DRIVE}.membership_change_type"],
    "is_primary": [f"{_DRIVE}.primary_event"],
}
EVENT_TYPES: EventTypes = {
    "logon": "login_success, login_failure",
    "logoff": "logout",
    "cloud open": "view, preview, access_item_content, prefetch_item_content",
    "cloud download": """download, export, print, sync_item_content, download_forms_response, download_report,
        data_export, downloaded_user_takeout""",
    "cloud upload": "upload",
    "cloud write": "edit, create, copy, source_copy, rename, move, untrash",
    "cloud delete": "delete, trash",
    "cloud share": """change_user_access, change_document_visibility, change_document_access_scope, change_owner,
        shared_drive_membership_change, email_as_attachment, publish_change""",
    "cloud forward": "email_forwarding_out_of_domain, create_email_monitor",
    "cloud grant": "assign_role, grant_admin_privilege, grant_delegated_admin_privileges, add_privilege",
}
PUBLIC_VISIBILITIES = "people_with_link, public_on_the_web"
FAILED_OPERATIONS = "login_failure, access_deny_event, access_deny_internal_error_event, risky_sensitive_action_blocked"
# Token use, steps of a login, mail transport, and what clients and scripts fetch on their own.
AUTOMATIC_OPERATION = (
    r"(?i)^(?:activity|login_challenge|login_verification|delivery|access_url|device_sync_event)$"
    r"|_item_content$|_hierarchy_reconciled$"
)
AUTOMATIC_SERVICES = "mobile, rules, gmail"  # reports of devices, rule matches and mail transport


def _split_activities(records: pl.LazyFrame) -> pl.LazyFrame:
    """Return one row for each event of an activity, with `operation`, `event_index` and PARAMETER_NAMES' columns."""
    event = col("events").struct
    events = records.with_columns(event_index=pl.int_ranges(col("events").list.len()))
    events = events.explode("events", "event_index", empty_as_null=True, keep_nulls=True)
    parameter = pl.element().struct
    value = pl.coalesce(parameter["value"], parameter["boolValue"], parameter["multiValue"])
    parameters = pl.coalesce(event["parameters"], "single_event_parameters")
    # Searching one text for each name is several times faster than filtering the list for each name.
    entries = parameters.list.eval("\0" + parameter["name"] + "=" + value).list.join("")
    events = events.with_columns(operation=pl.coalesce(event["name"], "single_event_name"), parameters=entries)
    return events.with_columns(
        col("parameters").str.extract(rf"\x00(?:{'|'.join(names)})=([^\x00]+)").alias(column)
        for column, names in PARAMETER_NAMES.items()
    )


def _parse_events(events: pl.LazyFrame) -> pl.LazyFrame:
    operation = col("operation")
    event_type = col("event_type")
    is_share = event_type == "cloud share"
    is_revocation = (
        has_match(col("new_value"), r'^(?:\[")?(?:none|private)(?:"\])?$')
        | has_match(col("membership_change"), "^remove")
        | is_one_of(col("publish_visibility"), "nobody")
    )
    events = events.with_columns(event_type=lookup_event_type(operation, EVENT_TYPES, "cloud use"))
    events = events.with_columns(
        event_type=select_first_label((is_share & is_revocation, "cloud use")).fill_null(event_type)
    )
    link_visibility = keep_where(has_match(operation, "^change_document"), col("visibility"))
    is_public = is_share & is_one_of(pl.coalesce("publish_visibility", link_visibility), PUBLIC_VISIBILITIES)
    recipients = extract_mail_addresses(keep_where(is_share | (event_type == "cloud forward"), col("recipient")))
    # Titles are not unique, so the document's id is part of the target.
    document = pl.coalesce(col("title") + " (" + col("document_id") + ")", "title", "document_id")
    takeout = select_first_label((is_one_of(operation, "downloaded_user_takeout"), "Google Takeout archive"))
    return events.with_columns(
        id=col("qualifier") + "/" + col("event_index").fill_null(0).cast(pl.String),
        is_non_human=col("user").is_null() | is_one_of(col("caller_type"), "KEY"),
        is_failure=is_one_of(operation, FAILED_OPERATIONS),
        # One action in Drive writes several events, and all but the primary ones are its side effects.
        background=is_one_of(col("is_primary"), "false")
        | has_match(operation, AUTOMATIC_OPERATION)
        | is_one_of(col("service"), AUTOMATIC_SERVICES),
        application=pl.coalesce("client_name", "service"),
        target=pl.when(event_type == "cloud use")
        .then(operation)
        .when(event_type == "cloud grant")
        .then(format_grant(pl.coalesce("role", operation), col("grantee")))
        .otherwise(pl.coalesce(document, takeout)),
        to=pl.coalesce(select_first_label((is_public, ANYONE)), recipients),
    )


def _parse_records(records: pl.LazyFrame) -> pl.LazyFrame:
    return _parse_events(_split_activities(records))


def _parse_ecs_records(records: pl.LazyFrame) -> pl.LazyFrame:
    events = records.with_columns(
        col("operation").str.replace_all("-", "_"),  # some of Elastic's pipelines write operations in kebab case
        user=qualify_account(col("user"), col("user_domain")),
        event_index=pl.lit(0),
    )
    return _parse_events(events)


ECS_MAPPING = SchemaMapping(
    "ecs", r"^(?:google_workspace|gsuite)\b", ECS_FIELDS, ["google_workspace.kind"], _parse_ecs_records
)
PARSERS = (
    LogParser(
        "Google Workspace",
        "google-workspace",
        VERSION,
        [("id.time", "id.applicationName")],
        FIELDS,
        _parse_records,
        in_utc=True,
        schema_mappings=[ECS_MAPPING],
    ),
)
