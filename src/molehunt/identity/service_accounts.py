"""The patterns of account names that no person is behind. Each is valid in both Python's `re` and Polars."""

# Accounts that an operating system or a service creates for itself. Their records are dropped during ingestion.
BUILT_IN_ACCOUNT = (
    r"(?i)\$(?:@.*)?$"  # computers and managed service accounts
    r"|^(?:NT[- ](?:AUTHORITY|AUTORITÄT|SERVICE|VIRTUAL MACHINE)|AUTORITE NT|WINDOW MANAGER|FONT DRIVER HOST"
    r"|IIS APPPOOL|SHAREPOINT)\\"
    r"|(?:^|\\)(?:SYSTEM|LOCAL ?SYSTEM|(?:LOCAL|NETWORK) ?SERVICE|ANONYMOUS LOGON|(?:DWM|UMFD)-\d+)$"
    r"|@(?:SHAREPOINT|.*\.GSERVICEACCOUNT\.COM)$|^SYSTEM@OKTA\.COM$"
    r"|^S-1-5-(?:\d+|(?:32|8\d|9\d)-.*)$"  # well-known SIDs, local groups and virtual accounts
)
# Marks the account of a record that is stored for a critical rule, although its source says that no person acted.
SERVICE_PREFIX = "SERVICE:"
UNKNOWN_SERVICE = f"{SERVICE_PREFIX}UNKNOWN"
# Names that services have by convention, matched without the domain. A person may have one too, so these records
# are stored, and the setting `also_people` can reclaim them.
SERVICE_NAME = (
    r"(?i)^(?:(?:SVC|SRV|SERVICE)[-_.].*|.*[-_.]SVC|SERVICE:.*"
    r"|KRBTGT(?:_\d+)?|IUSR|DEFAULTACCOUNT|DEFAULTUSER\d+|WDAGUTILITYACCOUNT|S-1-0-0"
    r"|(?:MSOL|AAD)_[0-9A-F]+|SYNC_.+_[0-9A-F]+|HEALTHMAILBOX.*|SERVICEPRINCIPAL_.*"
    r"|NO-?REPLY|MAILER-DAEMON|POSTMASTER"
    r"|DAEMON|NOBODY|SSHD|WWW-DATA|APACHE|NGINX|POSTGRES|MYSQL|SYSLOG|MESSAGEBUS|SYSTEMD-.*|_MBSETUPUSER"
    r"|LIGHTDM|SDDM|(?:DEBIAN-)?GDM(?:-GREETER(?:-\d+)?)?|GNOME-INITIAL-SETUP)$"
)
# What a source writes where it knows of no account.
PLACEHOLDER_NAME = r"(?i)^(?:[\W_]*|\(?(?:UNKNOWN|NONE|NULL|N/A|NOT AVAILABLE|ANONYMOUS|ANONYMOUS LOGON)\)?)$"
GUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
# The labels that Microsoft 365 writes as UserId for its own services. In another log they may be a person's account.
MICROSOFT_365_SERVICE = (
    rf"(?i)^(?:(?:serviceprincipal_)?{GUID}|not available|unknown|certificate|anonymous|urn:spo:anon.*"
    r"|microsoft[ \\].*|security[ a-z]*alerts|dlpagent|threatintel|airinvestigation)$"
)
