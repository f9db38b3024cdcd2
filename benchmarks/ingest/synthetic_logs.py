"""Synthetic records of each log format, as wide as the vendors' own, for timing the readers."""

import csv
import io
import json
import random
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

Record = dict[str, Any]
AGENT = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/122.0 Safari/537.36"


@dataclass
class Activity:
    """What every format tells of: who action something, when and from where."""

    rng: random.Random
    seconds: float

    def __post_init__(self) -> None:
        user_index = self.rng.randrange(2000)
        self.time = datetime.fromtimestamp(self.seconds, UTC)
        self.iso = f"{self.time:%Y-%m-%dT%H:%M:%S.%f}"[:-3] + "Z"
        self.name, self.host = f"user{user_index}", f"ws{user_index}"
        self.mail, self.address = f"{self.name}@corp.example", f"10.1.{user_index // 250}.{user_index % 250 + 1}"
        self.site, self.file = f"site{self.rng.randrange(3000)}.example", f"file{self.rng.randrange(10**6)}.docx"

    def generate_guid(self) -> str:
        return str(uuid.UUID(int=self.rng.getrandbits(128)))

    def choose_word(self, words: str) -> str:
        return self.rng.choice(words.split())


def make_microsoft_365_record(activity: Activity) -> Record:
    record = {
        "CreationTime": activity.iso[:19],
        "Id": activity.generate_guid(),
        "OrganizationId": activity.generate_guid(),
        "RecordType": 6,
        "UserType": 0,
        "Operation": activity.choose_word(
            "FileAccessed FileAccessed FileModified FileDownloaded UserLoggedIn SharingSet Send"
        ),
        "UserKey": activity.generate_guid(),
        "Version": 1,
        "Workload": "SharePoint",
        "ClientIP": activity.address,
        "UserId": activity.mail,
        "ObjectId": f"https://corp.example/sites/a/{activity.file}",
        "CorrelationId": activity.generate_guid(),
        "ItemType": "File",
        "ListId": activity.generate_guid(),
        "Site": activity.generate_guid(),
        "UserAgent": AGENT,
        "WebId": activity.generate_guid(),
        "SourceFileName": activity.file,
    }
    if record["Operation"] == "SharingSet":
        record["TargetUserOrGroupName"] = f"someone@{activity.site}"
    return record


def make_entra_record(activity: Activity) -> Record:
    return {
        "id": activity.generate_guid(),
        "createdDateTime": activity.iso[:19] + "Z",
        "userDisplayName": activity.name,
        "userId": activity.generate_guid(),
        "userPrincipalName": activity.mail,
        "appId": activity.generate_guid(),
        "appDisplayName": activity.choose_word("Outlook Teams Payroll"),
        "ipAddress": activity.address,
        "clientAppUsed": "Browser",
        "correlationId": activity.generate_guid(),
        "riskState": "none",
        "conditionalAccessStatus": "success",
        "isInteractive": activity.rng.random() < 0.3,
        "resourceId": activity.generate_guid(),
        "status": {
            "errorCode": int(activity.choose_word("0 0 0 0 0 50126")),
            "failureReason": "Other.",
            "additionalDetails": None,
        },
        "deviceDetail": {"deviceId": "", "displayName": activity.host, "operatingSystem": "Windows", "browser": "Edge"},
        "location": {"city": "Oslo", "countryOrRegion": "NO", "geoCoordinates": {"latitude": 59.9, "longitude": 10.7}},
    }


def make_okta_record(activity: Activity) -> Record:
    location = {"city": "Oslo", "country": "Norway", "geolocation": {"lat": 59.9, "lon": 10.7}}
    return {
        "uuid": activity.generate_guid(),
        "published": activity.iso,
        "severity": "INFO",
        "displayMessage": "User login to Okta",
        "eventType": activity.choose_word("user.session.start user.authentication.sso policy.evaluate_sign_on"),
        "actor": {
            "id": activity.generate_guid(),
            "type": "User",
            "alternateId": activity.mail,
            "displayName": activity.name,
        },
        "client": {
            "userAgent": {"rawUserAgent": AGENT},
            "ipAddress": activity.address,
            "geographicalContext": location,
        },
        "outcome": {"result": "SUCCESS", "reason": None},
        "transaction": {"type": "WEB", "id": activity.generate_guid()},
        "debugContext": {"debugData": {"requestId": activity.generate_guid(), "requestUri": "/api/v1/authn"}},
        "target": [
            {"id": activity.generate_guid(), "type": "AppInstance", "alternateId": "Payroll", "displayName": "Payroll"}
        ],
    }


def make_google_workspace_record(activity: Activity) -> Record:
    values = {
        "owner": activity.mail,
        "doc_id": activity.generate_guid(),
        "doc_title": activity.file,
        "visibility": "private",
    }
    parameters: list[Record] = [{"name": "primary_event", "boolValue": True}, {"name": "billable", "boolValue": True}]
    parameters += [{"name": name, "value": value} for name, value in values.items()]
    return {
        "kind": "admin#reports#activity",
        "etag": activity.generate_guid(),
        "actor": {"email": activity.mail},
        "ipAddress": activity.address,
        "id": {"time": activity.iso, "uniqueQualifier": str(activity.rng.getrandbits(62)), "applicationName": "drive"},
        "events": [{"type": "access", "name": activity.choose_word("view edit download"), "parameters": parameters}],
    }


def make_cloudtrail_record(activity: Activity) -> Record:
    arn = f"arn:aws:sts::111122223333:assumed-role/Staff/{activity.mail}"
    session = {"attributes": {"creationDate": activity.iso, "mfaAuthenticated": "true"}}
    return {
        "eventVersion": "1.09",
        "eventTime": activity.iso[:19] + "Z",
        "eventSource": "s3.amazonaws.com",
        "readOnly": True,
        "userIdentity": {
            "type": "AssumedRole",
            "principalId": activity.generate_guid(),
            "arn": arn,
            "sessionContext": session,
        },
        "eventName": activity.choose_word("GetObject PutObject ListObjects HeadObject"),
        "awsRegion": "eu-north-1",
        "sourceIPAddress": activity.address,
        "userAgent": AGENT,
        "requestID": activity.generate_guid(),
        "eventID": activity.generate_guid(),
        "requestParameters": {"bucketName": "reports", "key": activity.file},
        "eventType": "AwsApiCall",
    }


def make_windows_data_record(activity: Activity) -> Record:
    return {
        "SubjectUserSid": "S-1-5-18",
        "SubjectUserName": f"{activity.host}$",
        "SubjectDomainName": "CORP",
        "SubjectLogonId": "0x3e7",
        "TargetUserSid": "S-1-5-21-1-2-3-1104",
        "TargetDomainName": "CORP",
        "TargetUserName": activity.choose_word(f"{activity.name} {activity.host}$"),
        "TargetLogonId": hex(activity.rng.getrandbits(24)),
        "LogonType": activity.choose_word("2 3 3 10"),
        "LogonProcessName": "User32",
        "AuthenticationPackageName": "Negotiate",
        "WorkstationName": activity.host,
        "LogonGuid": activity.generate_guid(),
        "IpAddress": activity.address,
        "IpPort": "0",
    }


def make_winlogbeat_record(activity: Activity) -> Record:
    log = {
        "channel": "Security",
        "computer_name": activity.host,
        "event_id": activity.choose_word("4624 4634"),
        "task": "Logon",
    }
    log |= {"record_id": str(activity.rng.getrandbits(30)), "provider_name": "Microsoft-Windows-Security-Auditing"}
    return {
        "@timestamp": activity.iso,
        "event": {"created": activity.iso},
        "winlog": log | {"event_data": make_windows_data_record(activity)},
    }


def make_windows_table_record(activity: Activity) -> Record:
    return {
        "TenantId": activity.generate_guid(),
        "TimeGenerated": activity.iso,
        "EventID": 4624,
        "Computer": activity.host,
    } | make_windows_data_record(activity)


def make_osquery_record(activity: Activity) -> Record:
    second = str(int(activity.seconds))
    login = {
        "username": activity.name,
        "tty": "pts/0",
        "pid": "41",
        "type": "7",
        "time": second,
        "host": activity.address,
    }
    file = {"target_path": f"/home/{activity.name}/{activity.file}", "action": "UPDATED", "time": second, "uid": "1000"}
    return {
        "name": "pack_staff",
        "hostIdentifier": activity.host,
        "calendarTime": f"{activity.time:%c} UTC",
        "unixTime": int(second),
        "epoch": 0,
        "counter": 4,
        "numerics": False,
        "decorations": {"host_uuid": activity.generate_guid(), "username": activity.name},
        "columns": activity.rng.choice([login, file]),
        "action": "added",
    }


def make_zeek_record(activity: Activity) -> Record:
    return {
        "ts": round(activity.seconds, 6),
        "uid": activity.generate_guid()[:18],
        "id.orig_h": activity.address,
        "id.orig_p": 50123,
        "id.resp_h": "198.51.100.1",
        "id.resp_p": 80,
        "trans_depth": 1,
        "method": activity.choose_word("GET GET GET POST"),
        "host": activity.site,
        "uri": f"/docs/{activity.file}?v=2",
        "referrer": f"http://{activity.site}/",
        "version": "1.1",
        "user_agent": AGENT,
        "request_body_len": 0,
        "response_body_len": activity.rng.randrange(10**5),
        "status_code": 200,
        "status_msg": "OK",
        "username": "-",
        "resp_fuids": activity.generate_guid()[:18],
        "resp_mime_types": activity.choose_word("text/html image/png text/css application/pdf"),
    }


def make_ecs_record(activity: Activity) -> Record:
    event = {
        "kind": "event",
        "category": [activity.choose_word("authentication file")],
        "type": ["start"],
        "outcome": "success",
    }
    return {
        "@timestamp": activity.iso,
        "ecs": {"version": "8.11.0"},
        "event": event | {"id": activity.generate_guid(), "dataset": "staff"},
        "agent": {"id": activity.generate_guid(), "type": "filebeat", "version": "8.12.0"},
        "user": {"name": activity.name},
        "host": {"name": activity.host, "id": activity.generate_guid(), "os": {"family": "debian", "version": "12"}},
        "source": {"ip": activity.address, "port": 50123, "geo": {"country_iso_code": "NO", "city_name": "Oslo"}},
        "file": {"path": f"/home/{activity.name}/{activity.file}"},
        "message": f"session of {activity.name} from {activity.address}",
    }


def make_ocsf_record(activity: Activity) -> Record:
    user = {"name": activity.name, "uid": activity.generate_guid(), "type_id": 1}
    return {
        "time": int(activity.seconds * 1000),
        "class_uid": int(activity.choose_word("3002 6006")),
        "activity_id": 1,
        "status_id": 1,
        "severity_id": 1,
        "severity": "Informational",
        "status": "Success",
        "user": user,
        "actor": {"user": user},
        "metadata": {
            "uid": activity.generate_guid(),
            "version": "1.1.0",
            "product": {"name": "Files", "vendor_name": "Acme"},
        },
        "src_endpoint": {"ip": activity.address, "location": {"country": "NO", "city": "Oslo"}},
        "file": {"name": activity.file, "size": 2048},
        "http_request": {"user_agent": AGENT},
    }


def make_mapped_record(activity: Activity) -> Record:
    action = activity.choose_word("login logout")
    return {
        "at": f"{activity.time:%F %T}",
        "who": activity.name,
        "did": action,
        "from": activity.address,
        "agent": AGENT,
    }


def format_squid_line(activity: Activity) -> str:
    request = activity.rng.choice([f"GET http://{activity.site}/docs/{activity.file}", f"CONNECT {activity.site}:443"])
    reply = f"TCP_MISS/200 {activity.rng.randrange(10**5)} {request} {activity.name} HIER_DIRECT/198.51.100.1 text/html"
    return f"{activity.seconds:.3f} {activity.rng.randrange(2000):6} {activity.address} {reply}\n"


def format_auth_log_line(activity: Activity) -> str:
    message = activity.rng.choice(
        [
            f"sshd[812]: Accepted publickey for {activity.name} from {activity.address} port 50123 ssh2: "
            f"RSA SHA256:{activity.generate_guid()}",
            f"sshd[812]: pam_unix(sshd:session): session opened for user {activity.name}(uid=1000) by (uid=0)",
            f"systemd-logind[611]: New session 41 of user {activity.name}.",
            f"sshd[812]: Received disconnect from {activity.address} port 50123:11: disconnected by user",
            f"sshd[812]: pam_unix(sshd:session): session closed for user {activity.name}",
            "CRON[977]: pam_unix(cron:session): session opened for user root(uid=0) by (uid=0)",
            "CRON[977]: pam_unix(cron:session): session closed for user root",
            f"sudo: {activity.name} : TTY=pts/0 ; PWD=/home/{activity.name} ; "
            f"USER=root ; COMMAND=/usr/bin/less {activity.file}",
        ]
    )
    return f"{activity.time:%b %e %T} {activity.host} {message}\n"


def build_json_formatter(make_record: Callable[[Activity], Record]) -> Callable[[Activity], str]:
    return lambda activity: json.dumps(make_record(activity), separators=(",", ":")) + "\n"


def format_csv_row(values: list[Any], separator: str = ",") -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerow(values)
    return text.getvalue()
