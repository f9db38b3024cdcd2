"""AWS CloudTrail: a trail's files, and the responses of LookupEvents."""

import polars as pl
from polars import col

from molehunt.ingest.parsers.aws_grantees import SHARING_OPERATIONS, find_grantees
from molehunt.ingest.parsers.base import LogParser, SchemaMapping
from molehunt.ingest.parsers.expressions import (
    EventTypes,
    extract_json_value,
    format_grant,
    has_match,
    is_one_of,
    join_parts,
    keep_where,
    lookup_event_type,
    select_first_label,
)

VERSION = 2
FIELDS = {
    "time": ["eventTime"],
    "id": ["eventID"],
    "operation": ["eventName"],
    "application": ["eventSource"],
    "address": ["sourceIPAddress"],
    "user_agent": ["userAgent"],
    "error_code": ["errorCode"],
    "result": [
        "responseElements.ConsoleLogin",
        "serviceEventDetails.CredentialVerification",
        "serviceEventDetails.UserAuthentication",
    ],
    "request": ["requestParameters"],
    "additional_data": ["additionalEventData"],
    "account_id": ["recipientAccountId", "userIdentity.accountId"],
    "identity_type": ["userIdentity.type"],
    "source_identity": ["userIdentity.sessionContext.sourceIdentity"],
    "user_name": ["userIdentity.userName"],
    "principal": ["userIdentity.arn", "userIdentity.principalId"],
    "invoker": ["userIdentity.invokedBy"],
}
_ECS = "aws.cloudtrail"
ECS_FIELDS = {
    "id": ["event.id"],
    "operation": ["event.action"],
    "application": ["event.provider"],
    "address": ["source.ip"],
    "user_agent": ["user_agent.original"],
    "error_code": [f"{_ECS}.error_code"],
    "result": ["event.outcome"],
    "sign_in_details": [f"{_ECS}.service_event_details"],
    "request": [f"{_ECS}.flattened.request_parameters", f"{_ECS}.request_parameters"],
    "additional_data": [f"{_ECS}.flattened.additional_eventdata", f"{_ECS}.additional_eventdata"],
    "account_id": [f"{_ECS}.recipient_account_id", "cloud.account.id"],
    "identity_type": [f"{_ECS}.user_identity.type"],
    "source_identity": [f"{_ECS}.user_identity.session_context.source_identity"],
    "user_name": ["user.name"],
    "principal": [f"{_ECS}.user_identity.arn", "user.id"],
    "invoker": [f"{_ECS}.user_identity.invoked_by"],
}
OCSF_FIELDS = {
    "id": ["metadata.uid"],
    "operation": ["api.operation"],
    "application": ["api.service.name"],
    "address": ["src_endpoint.ip"],
    "user_agent": ["http_request.user_agent"],
    "error_code": ["api.response.error"],
    "result": ["status"],
    "status_id": ["status_id"],
    "request": ["api.request.data"],
    "additional_data": ["unmapped"],
    "account_id": ["cloud.account.uid", "actor.user.account.uid"],
    "identity_type": ["actor.user.type"],
    "user_name": ["actor.user.name"],
    "principal": ["actor.user.uid", "actor.user.uid_alt"],
    "invoker": ["actor.invoked_by"],
}
EVENT_TYPES: EventTypes = {
    "logon": "ConsoleLogin, UserAuthentication, CredentialVerification",
    "logoff": "Logout",
    "cloud download": "GetObject, SelectObjectContent",
    "cloud upload": "PutObject, PostObject, CompleteMultipartUpload",
    "cloud write": "CopyObject",
    "cloud delete": "DeleteObject, DeleteObjects, DeleteBucket",
    "cloud grant": """AttachUserPolicy, AttachGroupPolicy, AttachRolePolicy, PutUserPolicy, PutGroupPolicy,
        PutRolePolicy, AddUserToGroup, UpdateAssumeRolePolicy, CreateAccountAssignment,
        AttachManagedPolicyToPermissionSet, PutInlinePolicyToPermissionSet""",
}
# Steps of a sign-in or of an upload, which another event concludes.
STEP_OPERATIONS = "CredentialChallenge, CredentialVerification, CreateMultipartUpload, UploadPart, UploadPartCopy"
# The caller names a role's session. These are the names of EC2 instances, ECS tasks, service-linked roles and CI jobs.
WORKLOAD_SESSION = r"/AWSServiceRole|[/:](?:i-[0-9a-f]+|[0-9a-f]{32}|GitHubActions)$"
WORKLOAD_USER_AGENT = r"exec-env/AWS_(?:Lambda|ECS)"
# The names that SDKs and tools generate, for a person as well as for a job: they identify no user.
GENERATED_SESSION = r"[/:](?:[0-9a-f-]{13,}|\d{10}|(?:botocore|aws-|AWS)[^/@]*)$"
IDENTITY_CENTER_ROLE = "/AWSReservedSSO_"  # whose sessions always have the user's name
HIDDEN_USER_NAME = "HIDDEN_DUE_TO_SECURITY_REASONS"
RESOURCE_KEYS = "bucketName|snapshotId|imageId|dBSnapshotIdentifier|dBClusterSnapshotIdentifier"


def _add_user(records: pl.LazyFrame) -> pl.LazyFrame:
    """Add `user` and `is_non_human`. A person's call that names no user is attributed by its address later."""
    identity_type = col("identity_type")
    user = col("user")
    is_session = is_one_of(identity_type, "AssumedRole, FederatedUser")
    # For a session, ECS puts the role's name in user.name. For root, CloudTrail puts the account's alias there.
    user_name = pl.coalesce("source_identity", keep_where(~is_session, col("user_name")))
    session = keep_where(user_name.is_null() & ~is_one_of(identity_type, "IdentityCenterUser"), col("principal"))
    is_unmanaged = ~has_match(session, IDENTITY_CENTER_ROLE)
    is_generated = is_unmanaged & has_match(session, GENERATED_SESSION)
    is_workload = is_unmanaged & has_match(session, WORKLOAD_SESSION)
    is_workload |= is_unmanaged & session.is_not_null() & has_match(col("user_agent"), WORKLOAD_USER_AGENT)
    # IAM Identity Center identifies a user by a GUID, and gives the name only in sign-in events.
    logon_data = keep_where(has_match(col("application"), r"^signin\."), col("additional_data"))
    records = records.with_columns(
        user=pl.coalesce(
            select_first_label((identity_type == "Root", "root")),
            extract_json_value(logon_data, r"(?:additionalEventData\.)?UserName"),
            user_name,
            keep_where(~is_generated, session).str.extract(r"[/:]([^/:]+)$"),
        )
    )
    is_unnamed_person = is_one_of(identity_type, "IdentityCenterUser") | (is_generated & col("invoker").is_null())
    return records.with_columns(
        is_non_human=(user.is_null() & ~is_unnamed_person)
        | is_one_of(identity_type, "AWSService, AWSAccount")
        | (is_one_of(identity_type, "WebIdentityUser") & ~has_match(user, "@"))  # a Kubernetes pod or a CI job
        | is_workload
        | user.eq_missing(HIDDEN_USER_NAME)
    )


def _add_grantees(records: pl.LazyFrame) -> pl.LazyFrame:
    """Add `to` for the calls that share a resource. They are rare, so their requests are decoded in Python."""
    request = keep_where(is_one_of(col("operation"), SHARING_OPERATIONS), col("request"))
    own_account_id = pl.coalesce(
        "account_id", keep_where(request.is_not_null(), col("principal")).str.extract(r"::(\d{12}):")
    )
    call = keep_where(request.is_not_null(), pl.struct(request_text=request, own_account_id=own_account_id))
    return records.with_columns(to=call.map_elements(lambda arguments: find_grantees(**arguments), pl.String))


def _select_target() -> pl.Expr:
    event_type = col("event_type")
    grant = keep_where(event_type == "cloud grant", col("request"))
    policy = extract_json_value(grant, "policyArn|policyName|managedPolicyArn")
    group = extract_json_value(grant, "groupName")
    # A group is the grantee of a policy, and otherwise the privilege that a user receives.
    grantee = extract_json_value(grant, "userName|roleName|principalId").fill_null(
        keep_where(policy.is_not_null(), group)
    )
    request = keep_where(~event_type.is_in(["cloud use", "cloud grant"]), col("request"))
    return (
        pl.when(event_type == "cloud use")
        .then("operation")
        .when(event_type == "cloud grant")
        .then(format_grant(pl.coalesce(policy, group, "operation"), grantee))
        .otherwise(
            join_parts(extract_json_value(request, RESOURCE_KEYS), extract_json_value(request, "key"), separator="/")
        )
    )


def _parse_records(records: pl.LazyFrame) -> pl.LazyFrame:
    operation = col("operation")
    event_type = col("event_type")
    records = _add_grantees(_add_user(records)).with_columns(
        event_type=select_first_label((col("to").is_not_null(), "cloud share")).fill_null(
            lookup_event_type(operation, EVENT_TYPES, "cloud use")
        ),
        is_failure=col("error_code").is_not_null() | is_one_of(col("result"), "Failure"),
    )
    is_service_call = col("invoker").fill_null("signin.amazonaws.com") != "signin.amazonaws.com"
    return records.with_columns(
        background=is_service_call | (is_one_of(operation, STEP_OPERATIONS) & ~col("is_failure")),
        target=_select_target(),
        size=pl.coalesce(
            extract_json_value(keep_where(event_type == name, col("additional_data")), rf"[\w.]*bytesTransferred{way}")
            for name, way in (("cloud download", "Out"), ("cloud upload", "In"))
        ),
    )


def _convert_java_map(text: pl.Expr) -> pl.Expr:
    """Convert Java's {key=value, list=[item]} to JSON. Elastic keeps only this form unless it is told otherwise."""
    java_text = keep_where(has_match(text, r'^\{[^"]'), text)
    quoted_keys = java_text.str.replace_all(r"(\{|, )([\w:.-]+)=", '${1}"${2}"=')
    quoted_values = quoted_keys.str.replace_all(r'"=([^\[{][^,}]*)', '":"${1}"').str.replace_all('"=', '":')
    return pl.coalesce(quoted_values.str.replace_all(r'(\[|, )([^\[\]{}", ][^\[\]{}",]*)', '${1}"${2}"'), text)


def _parse_ecs_records(records: pl.LazyFrame) -> pl.LazyFrame:
    failure = select_first_label((has_match(col("sign_in_details"), "Failure"), "Failure"))
    texts = (_convert_java_map(col(name)).alias(name) for name in ("request", "additional_data"))
    return _parse_records(records.with_columns(*texts, result=pl.coalesce(failure, "result")))


def _parse_ocsf_records(records: pl.LazyFrame) -> pl.LazyFrame:
    # Security Lake stores `unmapped` in Parquet as a list of keys and values.
    unmapped = col("additional_data").str.replace_all(r'"key":\s*("[^"]*"),\s*"value"', "${1}")
    is_failure = (col("status_id") == "2") | has_match(unmapped, r'(?:Verification|Authentication)":\s*"Failure"')
    records = records.with_columns(
        additional_data=unmapped,
        result=pl.coalesce(select_first_label((is_failure, "Failure")), "result"),
        source_identity=extract_json_value(unmapped, r"[\w.]*sourceIdentity"),
    )
    return _parse_records(records)


SIGNATURES = [("eventTime", "eventName", "userIdentity"), ("eventTime", "eventName", "userIdentity.type")]
SCHEMA_MAPPINGS = [
    SchemaMapping("ecs", r"^aws\.cloudtrail$", ECS_FIELDS, ECS_FIELDS["identity_type"], _parse_ecs_records),
    SchemaMapping("ocsf", r"(?i)cloudtrail|\.amazonaws\.com", OCSF_FIELDS, parse_records=_parse_ocsf_records),
]
PARSERS = (
    LogParser(
        "AWS CloudTrail",
        "cloudtrail",
        VERSION,
        SIGNATURES,
        FIELDS,
        _parse_records,
        in_utc=True,
        embedding_column="cloudtrailevent",
        schema_mappings=SCHEMA_MAPPINGS,
    ),
)
