import pytest
from exports import assert_parsed, make_event, read_export


def make_sign_in(code=0, **fields):
    return {
        "id": "s1",
        "createdDateTime": "2024-03-05T09:15:00.1234567Z",
        "userPrincipalName": "ann@corp.example",
        "userId": "5d1b0c6e-0000-4000-8000-000000000001",
        "appDisplayName": "Payroll",
        "ipAddress": "192.0.2.7",
        "isInteractive": True,
        "status": {"errorCode": code, "failureReason": "Other."},
        "deviceDetail": {"deviceId": "", "displayName": "lt-4", "browser": "Edge"},
        "location": {"city": "Oslo", "countryOrRegion": "NO", "geoCoordinates": {"latitude": 1.5}},
    } | fields


def make_diagnostic_record(category="SignInLogs", **fields):
    return {"time": "2024-03-05T09:19:00Z", "category": category, "properties": make_sign_in(**fields)}


COMPLETE_EVENT = make_event(
    "logon",
    time="2024-03-05 09:15:00.123456",
    user="ANN@CORP.EXAMPLE",
    outcome="success",
    background=False,
    application="Payroll",
    address="192.0.2.7",
    country="NO",
    machine="LT-4",
    id="s1",
)
PORTAL_HEADER = "Date (UTC),Request ID,User,Username,Application,IP address,Location,Status,Sign-in error code\n"
CASES = [
    (make_sign_in(), COMPLETE_EVENT),
    ({"@odata.context": "x", "value": [make_sign_in()]}, COMPLETE_EVENT),
    ({key[0].upper() + key[1:]: value for key, value in make_sign_in().items()}, COMPLETE_EVENT),
    (make_diagnostic_record(), COMPLETE_EVENT),
    ({"records": [make_diagnostic_record()]}, COMPLETE_EVENT),
    (make_sign_in(createdDateTime="2024-03-05T10:15:00.1234567+01:00"), COMPLETE_EVENT),
    (make_sign_in(50126), {"outcome": "failure", "background": False}),
    (make_sign_in(50140), {"outcome": "failure", "background": True}),
    (make_sign_in(isInteractive=False), {"background": True}),
    (make_diagnostic_record("NonInteractiveUserSignInLogs"), {"background": True}),
    (make_sign_in(deviceDetail={"displayName": "", "browser": "x"}, location=None), {"machine": None, "country": None}),
    (make_sign_in(50034, userPrincipalName="hunter2"), "non-human"),
    (make_diagnostic_record("ServicePrincipalSignInLogs", userPrincipalName=None), "non-human"),
    (
        PORTAL_HEADER
        + '2024-03-05T09:15:00Z,s1,Ann,ann@corp.example,Payroll,192.0.2.7,"Oslo, Oslo, NO",Failure,50126\n',
        COMPLETE_EVENT | {"time": "2024-03-05 09:15:00", "outcome": "failure", "machine": None},
    ),
    (make_sign_in(700082), {"outcome": "failure", "background": True}),
]


@pytest.mark.parametrize(("record", "expected"), CASES, ids=range(len(CASES)))
def test_each_sign_in_gives_the_documented_event(record, expected):
    assert_parsed(record, expected)


@pytest.mark.parametrize(
    ("name", "background"), [("InteractiveSignIns.csv", False), ("NonInteractiveSignIns.csv", True)]
)
def test_the_name_of_the_portals_file_tells_background_sign_ins(name, background):
    [event], _ = read_export(
        PORTAL_HEADER + "2024-03-05T09:15:00Z,s1,Ann,ann@corp.example,Payroll,192.0.2.7,,Success,\n", name
    )
    assert (event["background"], event["outcome"]) == (background, "success")
