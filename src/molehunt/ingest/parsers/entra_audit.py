"""Entra ID's directory audit. `entra.py` registers it, because one diagnostic stream may also hold sign-ins."""

import polars as pl
from polars import col

from molehunt.identity.service_accounts import MICROSOFT_365_SERVICE
from molehunt.ingest.parsers.expressions import (
    EventTypes,
    extract_json_value,
    format_grant,
    has_match,
    is_one_of,
    keep_where,
    lookup_event_type,
)

NAME = "Entra ID directory audit"
GRAPH_FIELDS = {
    "operation": ["activityDisplayName"],
    "activity_time": ["activityDateTime"],
    "initiator": ["initiatedBy"],
    "targets": ["targetResources"],
    "result": ["result"],
}
DIAGNOSTIC_FIELDS = {name: [f"properties.{path}" for path in paths] for name, paths in GRAPH_FIELDS.items()}
FLAT_FIELDS = GRAPH_FIELDS | {
    "operation": ["activityDisplayName", "Activity"],
    "activity_time": ["activityDateTime", "ActivityDateTime [UTC]"],
}
# The portal's CSV has one column for each value of a record's first targets.
PORTAL_PROPERTIES = [f"Target1ModifiedProperty{number}" for number in range(1, 6)]
PORTAL_FIELDS = {
    "actor_name": ["ActorUserPrincipalName"],
    "target_name": ["Target1UserPrincipalName", "Target1DisplayName"],
    **{name + part: [name + part] for name in PORTAL_PROPERTIES for part in ("Name", "NewValue")},
}
DIAGNOSTIC_SIGNATURES = [("properties.activityDisplayName", "properties.initiatedBy")]
FLAT_SIGNATURES = [
    ("activityDisplayName", "initiatedBy"),
    *(("Date (UTC)", "Activity", actor) for actor in ("ActorUserPrincipalName", "Actor User Principal Name")),
]

EVENT_TYPES: EventTypes = {
    "cloud grant": """Add member to role, Add eligible member to role, Add scoped member to role,
        Add member to role scoped over Restricted Management Administrative Unit, Add owner to application,
        Add owner to service principal, Add app role assignment to service principal,
        Add member to role in PIM completed (permanent), Add member to role in PIM completed (timebound),
        Add eligible member to role in PIM completed (permanent),
        Add eligible member to role in PIM completed (timebound)""",
}
PRIVILEGE_PROPERTY = r"(?:Role\.DisplayName|AppRole\.Value)"
# A property's value is JSON text inside a JSON string, so quotes and backslashes precede it.
NEW_VALUE = r'[^{}]*?"newValue"\s*:\s*["\\]+([^"\\,][^"\\]*)'
# Privileged Identity Management lists the role as a target of its own.
ROLE_TARGET = r'(?i)"displayName"\s*:\s*"([^"]+)"[^{}]*?"type"\s*:\s*"Role"'
# Entra ID writes these in a user's name as a side effect of a sign-in or a password change.
AUTOMATIC_OPERATIONS = "Update device, Update StsRefreshTokenValidFrom Timestamp, Validate user authentication"


def parse_records(records: pl.LazyFrame) -> pl.LazyFrame:
    """Parse audit records, which have the fields above and the sign-ins' `time`, `id` and `address`."""
    absent_names = PORTAL_FIELDS.keys() - set(records.collect_schema())
    operation = col("operation").str.strip_chars_end(". ")
    records = records.with_columns(
        *(pl.lit(None, pl.String).alias(name) for name in sorted(absent_names)),
        event_type=lookup_event_type(operation, EVENT_TYPES, "cloud use"),
    )
    user = pl.coalesce(extract_json_value(col("initiator"), "userPrincipalName"), "actor_name")
    is_grant = col("event_type") == "cloud grant"
    return records.with_columns(
        time=pl.coalesce("activity_time", "time"),
        user=pl.coalesce(user, extract_json_value(col("initiator"), "displayName")),
        address=pl.coalesce(extract_json_value(col("initiator"), "ipAddress"), "address"),
        is_non_human=user.is_null() | has_match(user, MICROSOFT_365_SERVICE),
        is_failure=is_one_of(col("result"), "failure, timeout, clientError, 1, 2"),
        background=is_one_of(operation, AUTOMATIC_OPERATIONS),
        application=pl.lit("Entra ID"),
        target=pl.when(is_grant).then(_describe_grant(keep_where(is_grant, col("targets")))).otherwise(operation),
    )


def _describe_grant(targets: pl.Expr) -> pl.Expr:
    portal_privileges = (
        keep_where(has_match(col(f"{name}Name"), f"^{PRIVILEGE_PROPERTY}$"), col(f"{name}NewValue"))
        for name in PORTAL_PROPERTIES
    )
    privilege = pl.coalesce(
        targets.str.extract(f'(?i)"{PRIVILEGE_PROPERTY}"{NEW_VALUE}'),
        targets.str.extract(ROLE_TARGET),
        pl.coalesce(portal_privileges).str.strip_chars('"'),
        "operation",
    )
    grantee = pl.coalesce(
        targets.str.extract(r'(?i)"userPrincipalName"\s*:\s*"([^"]+)"'),
        targets.str.extract(rf'(?i)"ServicePrincipal\.DisplayName"{NEW_VALUE}'),
        extract_json_value(targets, "displayName"),
        "target_name",
    )
    return format_grant(privilege, grantee)
