import json

import pytest
from exports import ANN, assert_parsed, make_event, to_csv

TIME = "2024-03-05 09:15:00.250"
REPORT = "Salesforce/reports/00O5e000008aBcDEAU/"
ACCOUNTS = "Salesforce/objects/Account/"


def make_log_file(event_type, **columns):
    row = {"EVENT_TYPE": event_type, "TIMESTAMP": "20240305091500.250", "REQUEST_ID": "r1"}
    return to_csv(row | {"ORGANIZATION_ID": "00D1", "USER_ID": "0055e000001AbCd", "CLIENT_IP": "192.0.2.7"} | columns)


def make_query_result(object_name, **fields):
    record = {"attributes": {"type": object_name}} | fields
    return json.dumps({"totalSize": 1, "done": True, "records": [record]}, indent=2)


EVENT = {"EventDate": "2024-03-05T09:15:00.250+0000", "EventIdentifier": "e1", "Username": ANN, "UserId": "005x"}
REPORT_EVENT = EVENT | {"Operation": "ReportExported", "ReportId": "00O5e000008aBcDEAU", "QueriedEntities": "Lead"}
SETUP = {"CreatedDate": "2024-03-05T09:15:00.250+0000", "Section": "Manage Users", "CreatedBy": {"Username": ANN}}
LOGIN = {"LoginTime": "2024-03-05T09:15:00.250Z", "UserId": "005x", "SourceIp": "192.0.2.7", "LoginType": "Application"}
CASES = [
    (
        make_log_file("ReportExport", URI="/00O5e000008aBcD"),
        make_event("cloud download", user="0055E000001ABCDAAK", time=TIME, target=REPORT, address="192.0.2.7"),
    ),
    (make_log_file("URI", USER_ID="0055e000001abcd"), {"user": "0055E000001ABCDAAA"}),
    (make_log_file("URI", TIMESTAMP_DERIVED="2024-03-05T09:15:00.250Z"), make_event("cloud use", time=TIME)),
    (make_log_file("Report", REPORT_ID="00O5e000008aBcD", RENDERING_TYPE="W"), make_event("cloud open", target=REPORT)),
    (make_log_file("Report", REPORT_ID="00O5e000008aBcD", RENDERING_TYPE="X"), make_event("cloud download")),
    (
        make_log_file("Login", USER_NAME=ANN, LOGIN_STATUS="LOGIN_NO_ERROR", CLIENT_IP="Salesforce.com IP"),
        make_event("logon", user=ANN.upper(), outcome="success", address=None, target=None),
    ),
    (make_log_file("Login", LOGIN_STATUS="LOGIN_ERROR_INVALID_PASSWORD"), {"outcome": "failure", "background": False}),
    (make_log_file("Login", LOGIN_STATUS="LOGIN_CHALLENGE_ISSUED"), {"outcome": "failure", "background": True}),
    (make_log_file("Login", USER_ID="", USER_NAME="hunter2", LOGIN_STATUS="LOGIN_ERROR_INVALID_PASSWORD"), "non-human"),
    (make_log_file("Logout", USER_INITIATED_LOGOUT="0"), make_event("logoff", background=True)),
    (make_log_file("API", METHOD_NAME="query", ENTITY_NAME="Account"), make_event("cloud open", target=ACCOUNTS)),
    (make_log_file("RestApi", METHOD="DELETE", ENTITY_NAME="Account"), make_event("cloud delete", target=ACCOUNTS)),
    (make_log_file("RestApi", METHOD="GET", ENTITY_NAME=""), make_event("cloud use", target="RestApi")),
    (make_log_file("BulkApi", OPERATION_TYPE="query", ENTITY_TYPE="Account"), make_event("cloud download")),
    (make_log_file("BulkApi2", OPERATION_TYPE="upsert", ENTITY_TYPE="Account"), make_event("cloud write")),
    (
        make_log_file("LightningPageView", PAGE_ENTITY_TYPE="Account", PAGE_ENTITY_ID="001000000000001"),
        make_event("cloud open", target=f"{ACCOUNTS}001000000000001AAA"),
    ),
    (
        make_log_file("ContentTransfer", TRANSACTION_TYPE="VersionDownloadAction", DOCUMENT_ID="069x", SIZE_BYTES="9"),
        make_event("cloud download", target="Salesforce/files/069x", size=9),
    ),
    (make_log_file("ContentTransfer", TRANSACTION_TYPE="saveVersion", DOCUMENT_ID="069x"), make_event("cloud upload")),
    (make_log_file("API", USER_TYPE="AutomatedProcess"), "non-human"),
    (make_log_file("ApexTrigger", ENTITY_NAME="Account"), "unused"),
    (make_query_result("ReportEvent", **REPORT_EVENT), make_event("cloud download", target=REPORT, time=TIME)),
    (to_csv(REPORT_EVENT), make_event("cloud download", user=ANN.upper(), target=REPORT)),
    (make_query_result("ReportEvent", **REPORT_EVENT, PolicyOutcome="Block"), {"outcome": "failure"}),
    (make_query_result("ApiEvent", **EVENT, Operation="Query", QueriedEntities="Account,User"), {"target": ACCOUNTS}),
    (
        make_query_result("FileEventStore", **EVENT, FileAction="UI_DOWNLOAD", DocumentId="069x"),
        make_event("cloud download", target="Salesforce/files/069x"),
    ),
    (make_query_result("LoginEvent", **EVENT, Status="Success", CountryIso="KR"), make_event("logon", country="KR")),
    (to_csv(LOGIN | {"Status": "Invalid Password"}), make_event("logon", outcome="failure", time=TIME)),
    (make_query_result("SetupAuditTrail", **SETUP, Action="PermSetAssign"), make_event("cloud grant")),
    (
        make_query_result("SetupAuditTrail", **SETUP, Action="createduser"),
        make_event("cloud use", user=ANN.upper(), target="SetupAuditTrail createduser"),
    ),
]


@pytest.mark.parametrize(("record", "expected"), CASES, ids=range(len(CASES)))
def test_each_log_type_gives_the_documented_event(record, expected):
    assert_parsed(record, expected)
