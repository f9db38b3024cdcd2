"""The audit log of a GitHub organisation or enterprise, from its export, its REST API or a stream."""

import polars as pl
from polars import col

from molehunt.core.event_schema import ANYONE
from molehunt.ingest.parsers.base import LogParser
from molehunt.ingest.parsers.expressions import (
    MAIL_ADDRESS,
    EventTypes,
    format_grant,
    has_match,
    is_one_of,
    keep_where,
    lookup_event_type,
    select_first_label,
)

VERSION = 1
FIELDS = {
    "time": ["@timestamp", "created_at"],
    "id": ["_document_id"],
    "operation": ["action"],
    "login": ["actor"],
    "saml_name": ["external_identity_nameid"],
    "scim_name": ["external_identity_username"],
    "is_bot": ["actor_is_bot"],
    "access_type": ["programmatic_access_type"],
    "address": ["actor_ip"],
    "country": ["actor_location.country_code", "actor_location.country_name"],
    "repository": ["repo", "repository"],
    "member": ["user"],
    "visibility": ["visibility", "data.visibility"],
    "permission": ["permission", "data.permission"],
    "role": ["organization_role_name"],
}
EVENT_TYPES: EventTypes = {
    "logon": "user.login, user.failed_login, org.sso_response, business.sso_response",
    "logoff": "user.logout",
    "cloud open": "git.fetch",
    "cloud download": "git.clone, repo.download_zip, migration.download",
    "cloud write": "git.push",
    "cloud delete": "repo.destroy",
    "cloud share": "repo.add_member, repo.transfer_outgoing",
    "cloud grant": "business.add_admin, business.invite_admin, organization_role.assign, user.promote",
}
MEMBERSHIP_OPERATIONS = "org.add_member, org.update_member"
AUTOMATIC_OPERATION = (
    r"^(?:api\.request|workflows\.(?:created|completed|prepared)_"
    r"|(?:repository_vulnerability|secret_scanning)_alert\.(?:create|auto_))"
)
NON_HUMAN_LOGIN = r"(?i)\[bot\]$|^(?:deploy_key|github-actions|github system)$"
NON_HUMAN_ACCESS_TYPE = r"(?i)server.to.server|deploy key"


def _parse_records(records: pl.LazyFrame) -> pl.LazyFrame:
    operation = col("operation")
    event_type = col("event_type")
    is_publication = is_one_of(operation, "repo.access") & is_one_of(col("visibility"), "public")
    makes_owner = is_one_of(operation, MEMBERSHIP_OPERATIONS) & is_one_of(col("permission"), "admin, owner")
    # The trailing slash makes the repository, not its organisation, the resource's directory.
    repository_url = "https://github.com/" + col("repository") + "/"
    identities = (keep_where(has_match(col(name), MAIL_ADDRESS), col(name)) for name in ("saml_name", "scim_name"))
    records = records.with_columns(
        event_type=select_first_label((is_publication, "cloud share"), (makes_owner, "cloud grant")).fill_null(
            lookup_event_type(keep_where(has_match(operation, r"\w\.\w"), operation), EVENT_TYPES, "cloud use")
        )
    )
    return records.with_columns(
        user=pl.coalesce(*identities, "login"),
        is_non_human=has_match(col("login").fill_null("[bot]"), NON_HUMAN_LOGIN)
        | is_one_of(col("is_bot"), "true")
        | has_match(col("access_type"), NON_HUMAN_ACCESS_TYPE),
        is_failure=is_one_of(operation, "user.failed_login"),
        background=has_match(operation, AUTOMATIC_OPERATION),
        application=pl.lit("GitHub"),
        to=pl.coalesce(
            select_first_label((is_publication, ANYONE)),
            keep_where(is_one_of(operation, "repo.add_member"), col("member").str.to_lowercase()),
        ),
        target=pl.when(event_type == "cloud use")
        .then(operation)
        .when(event_type == "cloud grant")
        .then(format_grant(pl.coalesce("role", select_first_label((makes_owner, "owner")), operation), col("member")))
        .otherwise(repository_url),
    )


SIGNATURES = [
    ("action", "_document_id", "@timestamp"),
    *(
        ("action", "actor", time, scope)
        for time in FIELDS["time"]
        for scope in ("org", "repo", "business", "actor_location.country_code")
    ),
]
PARSERS = (LogParser("GitHub audit log", "github", VERSION, SIGNATURES, FIELDS, _parse_records, in_utc=True),)
