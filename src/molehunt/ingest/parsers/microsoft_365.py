"""The Microsoft 365 unified audit log, in the schema of the Office 365 Management Activity API."""

import polars as pl
from polars import col

from molehunt.core.event_schema import ANYONE
from molehunt.identity.service_accounts import MICROSOFT_365_SERVICE
from molehunt.ingest.parsers.base import LogParser, SchemaMapping
from molehunt.ingest.parsers.entra import INTERRUPTION_CODES, UNKNOWN_ACCOUNT_CODES
from molehunt.ingest.parsers.expressions import (
    JSON_STRING,
    NIL_GUID,
    EventTypes,
    extract_json_value,
    extract_mail_addresses,
    format_grant,
    has_match,
    is_one_of,
    is_unknown_account,
    keep_where,
    lookup_event_type,
    select_first_label,
    select_removable_direction,
)

VERSION = 4
FIELDS = {
    "time": ["CreationTime", "TimeGenerated", "TimeGenerated [UTC]"],
    "id": ["Id", "OfficeId"],
    "operation": ["Operation"],
    "record_type": ["RecordType"],
    "actor": ["UserId"],
    "actor_key": ["UserKey"],
    "actor_type": ["UserType"],
    "result": ["ResultStatus"],
    "address": ["ClientIP", "ClientIPAddress", "Client IPAddress", "ActorIpAddress"],
    "workload": ["Workload", "OfficeWorkload"],
    "application_id": ["ApplicationId"],
    "client_application": ["ApplicationDisplayName", "AppAccessContext.ClientAppName", "AppAccessContext.ClientAppId"],
    "object": ["ObjectId", "OfficeObjectId"],
    "file_bytes": ["FileSizeBytes", "FileSize"],
    "sensitivity_label": ["SensitivityLabelId", "SensitivityLabelEventData.SensitivityLabelId"],
    "logon_error": ["LogonError"],
    "error_code": ["ErrorNumber"],
    "recipient": ["TargetUserOrGroupName", "Members"],
    "recipient_type": ["TargetUserOrGroupType"],
    "link_scope": ["SharingLinkScope"],
    "parameters": ["Parameters", "OperationProperties"],
    "changes": ["ModifiedProperties"],
    "item": ["Item"],
    "recipient_list": ["recipientList"],
    "device": ["DeviceName"],
    "device_id": ["MachineId"],
    "is_managed_device": ["IsManagedDevice"],
    "enforcement_mode": ["EnforcementMode"],
    "remote_site": ["TargetDomain", "TargetUrl", "OriginatingDomain"],
}
# Elastic keeps the fields that it does not move to ECS under o365.audit.
_MOVED_FIELDS = {
    "id": ["event.id"],
    "operation": ["event.action"],
    "record_type": ["event.code"],
    "actor": ["user.id", "user.email", "user.name"],
    "result": ["event.outcome"],
    "address": ["client.ip", "source.ip"],
    "workload": ["event.provider"],
    "object": ["url.original", "file.path", "file.name"],
    "file_bytes": ["file.size"],
}
ECS_FIELDS = {
    name: [*(f"o365.audit.{path}" for path in paths if " " not in path), *_MOVED_FIELDS.get(name, [])]
    for name, paths in FIELDS.items()
    if name != "time"
}
# The operations that Elastic renames.
ECS_OPERATIONS = {
    "added-user-account": "Add user.",
    "modified-user-account": "Update user.",
    "deleted-user-account": "Delete user.",
    "added-group-account-to": "TeamCreated",
    "added-users-to-group": "MemberAdded",
}
EVENT_TYPES: EventTypes = {
    "logon": "UserLoggedIn, UserLoginFailed, MailboxLogin, PasswordLogonInitialAuthUsingPassword",
    "logoff": "UserLoggedOut",
    "email send": "Send, SendAs, SendOnBehalf",
    "email view": "MailItemsAccessed, MessageBind",
    "cloud open": "FileAccessed, FileAccessedExtended, FilePreviewed, FileVisited",
    "cloud download": """FileDownloaded, FileSyncDownloadedFull, FileSyncDownloadedPartial, FileDownloadedFromBrowser,
        SearchExportDownloaded, PreviewItemDownloaded, ExportReport, ExportArtifact, DownloadReport""",
    "cloud upload": "FileUploaded, FileUploadedPartial, FileSyncUploadedFull, FileSyncUploadedPartial",
    "cloud write": """FileModified, FileModifiedExtended, FileCheckedIn, FileCopied, FileMoved, FileRenamed,
        FileRestored, FileCreated, FolderCreated, FolderCopied, FolderModified, FolderMoved, FolderRenamed,
        FolderRestored""",
    "cloud delete": """FileDeleted, FileRecycled, FileDeletedFirstStageRecycleBin, FileDeletedSecondStageRecycleBin,
        FileVersionsAllDeleted, FileVersionsAllRecycled, FolderDeleted, FolderRecycled,
        FolderDeletedFirstStageRecycleBin, FolderDeletedSecondStageRecycleBin, SiteDeleted, HardDelete, SoftDelete""",
    "cloud share": """SharingSet, SharingInvitationCreated, AddedToSecureLink, AddedToSharingLink, AnonymousLinkCreated,
        AnonymousLinkUpdated, CompanyLinkCreated""",
    "cloud grant": """Add member to role., Add eligible member to role., Add scoped member to role.,
        Add member to role, Add owner to application., Add owner to service principal., Add delegated permission grant.,
        Add app role assignment to service principal., Add-RoleGroupMember, New-ManagementRoleAssignment,
        Add-MailboxPermission, Add-RecipientPermission, Add-eDiscoveryCaseAdmin, SiteCollectionAdminAdded""",
}
# Purview's endpoint records (RecordType 63) reuse SharePoint's operation names for files on the user's device.
ENDPOINT_EVENT_TYPES: EventTypes = {
    "file open": "FileRead, FileAccessed, FileAccessedByUnallowedApp",
    "file write": """FileCreated, FileModified, FileRenamed, FileArchived, ArchiveCreated, FileCreatedOnRemovableMedia,
        FileCreatedOnNetworkShare""",
    "file copy": """FileCopiedToRemovableMedia, FileCopiedToNetworkShare, FileCopiedToRemoteDesktopSession,
        FileCopiedToClipboard, FileTransferredByBluetooth""",
    "file delete": "FileDeleted",
    "file print": "FilePrinted",
    "web upload": "FileUploadedToCloud, PastedToBrowser",
    "web download": "FileDownloadedFromBrowser",
    "device connect": "RemovableMediaMount",
    "device disconnect": "RemovableMediaUnmount",
}
BLOCKING_MODES = "2, 4, Warn, Block"  # a warning blocks until the user overrides it, which is logged as mode 3
RULE_OPERATIONS = """New-InboxRule, Set-InboxRule, UpdateInboxRules, Set-Mailbox, New-TransportRule, Set-TransportRule,
    New-JournalRule, Set-JournalRule"""
FORWARDING_PARAMETERS = (
    "ForwardTo|ForwardAsAttachmentTo|RedirectTo|ForwardingSmtpAddress|ForwardingAddress"
    "|BlindCopyTo|CopyTo|AddToRecipients|RedirectMessageTo|JournalEmailAddress"
)
# UserType: a datacenter operator, the system, an application, a service principal, a policy or an agent.
NON_HUMAN_USER_TYPES = """3, 4, 5, 6, 7, 8, 11, DcAdmin, System, Application, ServicePrincipal, CustomPolicy,
    SystemPolicy, Agent"""
BACKGROUND_OPERATION = (
    r"(?i)^(?:FileSync|MailboxLogin$|Dlp(?:Rule|Info)|MipLabel$|PagePrefetched$|ClientView)|Extended$"
)
IDENTITY_SCOPES = r"openid|profile|email|offline_access|User\.Read"
UNKNOWN_DEVICE = "unknown"
# What SharePoint puts before an address: a claims provider, the guest URN (perhaps percent-encoded) or live.com#.
CLAIMS_PREFIX = r"(?i)^(?:i:0.*\|)?(?:urn(?::|%3a)spo(?::|%3a)guest(?:#|%23)|live\.com#)?"
GUEST_ACCOUNT = r"(?i)([^\s|\"]+)_([^_@\"]+)#ext#@[\w.-]+"
MAIL_RECIPIENTS = rf'"Recipients"\s*:\s*(\[(?:{JSON_STRING}|[^\]"])*\])'


def _extract_parameters(text: pl.Expr, names: str, value_key: str = "Value") -> pl.Expr:
    """Return the values of the parameters that match `names`, joined by spaces.

    `text` is a JSON list of Name and `value_key` pairs, a JSON object (in ECS), or a PowerShell argument string.
    """
    name = rf'"Name"\s*:\s*"(?:{names})"'
    value = rf'"{value_key}"\s*:\s*{JSON_STRING}'
    key = rf'"(?:{names})"\s*:'
    option = rf'(?:^|[\s"])-(?:{names})[ :]'
    entries = text.str.extract_all(
        rf"(?i){name}\s*,\s*{value}|\{{\s*{value}\s*,[^{{}}]*{name}"
        rf"|{key}\s*(?:{JSON_STRING}|\[[^\]]*\]|\{{[^{{}}]*{value})"
        rf'|{option}\s*(?:\\?"[^"]*"|\([^)]*\)|[^\s"-]\S*)'
    )
    syntax = rf'(?i){name}|{key}|{option}|"OldValue"\s*:\s*{JSON_STRING}|"{value_key}"|[{{}}]|\\[nr]'
    return entries.list.join(" ").str.replace_all(syntax, " ")


def _is_harmless_grant(operation: pl.Expr) -> pl.Expr:
    """Whether the record is a consent to sign-in alone, or makes a user the administrator of their own OneDrive."""
    consent = keep_where(is_one_of(operation, "Add delegated permission grant."), col("changes"))
    scopes = _extract_parameters(consent, r"DelegatedPermissionGrant[._]Scope", "NewValue")
    has_only_identity_scopes = has_match(scopes, rf"(?i)^\W*(?:(?:{IDENTITY_SCOPES})(?:[^\w.]+|$))+$")
    administrator = keep_where(is_one_of(operation, "SiteCollectionAdminAdded"), col("recipient"))
    own_site = administrator.str.replace(CLAIMS_PREFIX, "").str.to_lowercase().str.replace_all("[.@]", "_")
    site = keep_where(administrator.is_not_null(), col("object")).str.to_lowercase().str.extract("/personal/([^/]+)")
    return has_only_identity_scopes | (site == own_site)


def _add_event_type(records: pl.LazyFrame) -> pl.LazyFrame:
    """Add `event_type`, `is_endpoint`, and `forwarding_targets` (text that names a rule's recipients)."""
    operation = col("operation")
    rule = keep_where(is_one_of(operation, RULE_OPERATIONS), col("parameters"))
    is_removal = has_match(_extract_parameters(rule, "RuleOperation"), "(?i)remove|delete")
    # An Outlook rule lists all its actions in one parameter, and only those that forward hold an address.
    outlook_targets = extract_mail_addresses(keep_where(~is_removal, _extract_parameters(rule, "RuleActions")))
    cmdlet_targets = _extract_parameters(rule, FORWARDING_PARAMETERS).str.replace_all(r"(?i)\$null|<null>", "")
    records = records.with_columns(
        forwarding_targets=pl.coalesce(outlook_targets, keep_where(has_match(cmdlet_targets, r"\w"), cmdlet_targets)),
        is_endpoint=is_one_of(col("workload"), "Endpoint") | is_one_of(col("record_type"), "63, DLPEndpoint"),
    )
    member = keep_where(is_one_of(operation, "AddedToGroup, MemberAdded"), col("recipient"))
    adds_guest = member.is_not_null() & (is_one_of(col("recipient_type"), "Guest") | has_match(member, "(?i)#ext#"))
    is_link = is_one_of(operation, "SharingLinkCreated, SharingLinkUpdated")
    event_type = pl.coalesce(
        keep_where(col("is_endpoint"), lookup_event_type(operation, ENDPOINT_EVENT_TYPES, "cloud use")),
        select_first_label(
            (col("forwarding_targets").is_not_null(), "cloud forward"),
            (_is_harmless_grant(operation), "cloud use"),
            (adds_guest | (is_link & is_one_of(col("link_scope"), "Anyone, Organization")), "cloud share"),
        ),
        lookup_event_type(operation, EVENT_TYPES, "cloud use"),
    )
    return records.with_columns(event_type=event_type)


def _select_recipients() -> pl.Expr:
    is_share = col("event_type") == "cloud share"
    is_send = col("event_type") == "email send"
    is_public = has_match(keep_where(is_share, col("operation")), "^Anonymous") | is_one_of(col("link_scope"), "Anyone")
    grantees = keep_where(is_share, col("recipient")).str.replace(CLAIMS_PREFIX, "")
    mail_recipients = pl.coalesce(
        keep_where(is_send, col("recipient_list")), keep_where(is_send, col("item")).str.extract(MAIL_RECIPIENTS)
    )
    # A display name may itself look like an address.
    mail_recipients = mail_recipients.str.replace_all(rf'"Name"\s*:\s*{JSON_STRING}', "")
    recipients = pl.coalesce(
        "forwarding_targets", grantees.str.replace_all(GUEST_ACCOUNT, "${1}@${2}"), mail_recipients
    )
    return pl.coalesce(select_first_label((is_share & is_public, ANYONE)), extract_mail_addresses(recipients))


def _select_target() -> pl.Expr:
    event_type = col("event_type")
    changes = keep_where(event_type == "cloud grant", col("changes"))
    role = _extract_parameters(changes, r"Role[._]DisplayName", "NewValue").str.extract(r"(\w[\w ()/-]*)")
    return (
        pl.when(event_type == "cloud use")
        .then("operation")
        .when(event_type == "cloud grant")
        .then(format_grant(pl.coalesce(role, "operation"), col("object")))
        .when(event_type != "logon")
        .then("object")
    )


def _parse_records(records: pl.LazyFrame) -> pl.LazyFrame:
    operation = col("operation")
    event_type = col("event_type")
    error_code = col("error_code")
    user = col("user")
    is_logon = event_type == "logon"
    is_send = event_type == "email send"
    # A sign-in's ResultStatus says only whether the HTTP request was answered.
    has_logon_error = (error_code.fill_null("0") != "0") | (col("logon_error").fill_null("None") != "None")
    is_failure = (
        is_one_of(col("result"), "Failed, Failure, False")
        | is_one_of(operation, "UserLoginFailed")
        | (is_logon & has_logon_error)
        | is_one_of(col("enforcement_mode"), BLOCKING_MODES)
    )
    is_unknown = (
        is_unknown_account(col("logon_error"))
        | error_code.is_in(UNKNOWN_ACCOUNT_CODES)
        | col("actor_key").is_in([NIL_GUID, "Not Available"])
    )
    is_mailbox_sync = has_match(keep_where(event_type == "email view", col("parameters")), r':\s*"Sync"')
    is_interrupted = is_logon & error_code.is_in(INTERRUPTION_CODES).fill_null(False)
    is_fetch = has_match(operation, "(?i)^FileSyncDownloaded")
    managed_flag = keep_where(is_fetch, col("is_managed_device"))
    mail = keep_where(is_send, col("item"))
    attachment_count = extract_json_value(mail, "Attachments").str.count_matches(r"\(\d+b\)").fill_null(0)
    records = _add_event_type(records).with_columns(user=col("actor").str.replace(CLAIMS_PREFIX, ""))
    return records.with_columns(
        is_non_human=is_one_of(col("actor_type"), NON_HUMAN_USER_TYPES)
        | user.is_null()
        | has_match(user, MICROSOFT_365_SERVICE)
        | (is_logon & is_failure & is_unknown),
        is_failure=is_failure,
        background=has_match(operation, BACKGROUND_OPERATION) | is_mailbox_sync | is_interrupted,
        machine=keep_where(col("is_endpoint"), col("device")),
        sync_device=keep_where(is_fetch, col("device_id").str.to_lowercase().fill_null(UNKNOWN_DEVICE)),
        is_managed=keep_where(managed_flag.is_not_null(), ~is_one_of(managed_flag, "False, 0")),
        application=pl.coalesce(keep_where(is_logon, col("application_id")), "workload"),
        client_application=keep_where(
            event_type.is_in(["cloud download", "cloud open"]), pl.coalesce("client_application", "application_id")
        ),
        target=_select_target(),
        url=keep_where(event_type.str.starts_with("web"), col("remote_site")),
        removable=select_removable_direction(operation.str.ends_with("RemovableMedia")),
        to=_select_recipients(),
        sender=extract_mail_addresses(keep_where(is_send, user)),
        size=pl.coalesce("file_bytes", extract_json_value(mail, "SizeInBytes")),
        attachments=keep_where(is_send, attachment_count),
    )


def _parse_ecs_records(records: pl.LazyFrame) -> pl.LazyFrame:
    return _parse_records(records.with_columns(col("operation").replace(ECS_OPERATIONS)))


SIGNATURES = [
    ("CreationTime", "Operation", "UserId"),
    ("CreationTime", "Operation", "Workload"),
    ("OfficeWorkload", "Operation"),
]
PARSERS = (
    LogParser(
        "Microsoft 365 audit",
        "microsoft-365",
        VERSION,
        SIGNATURES,
        FIELDS,
        _parse_records,
        in_utc=True,
        embedding_column="auditdata",
        schema_mappings=[SchemaMapping("ecs", r"^o365\b", ECS_FIELDS, ["o365.audit.RecordType"], _parse_ecs_records)],
    ),
)
