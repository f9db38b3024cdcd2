import pytest
from exports import ANN, assert_parsed, make_event, make_okta_record

APP = [{"type": "AppUser", "displayName": "Ann"}, {"type": "AppInstance", "displayName": "Payroll"}]
GRANT = {
    "target": [{"type": "User", "alternateId": "bo@corp.example"}],
    "debugContext": {"debugData": {"privilegeGranted": "Super administrator"}},
}
FAILURE = {"result": "FAILURE", "reason": "INVALID_CREDENTIALS"}
CASES = [
    (
        make_okta_record(),
        make_event("logon", user=ANN.upper(), time="2024-03-05 09:15:00.250", country="KR", id="u1", outcome="success"),
    ),
    (make_okta_record(outcome=FAILURE), {"outcome": "failure", "background": False, "address": "192.0.2.7"}),
    (make_okta_record("user.authentication.sso", target=APP), make_event("logon", application="Payroll")),
    (make_okta_record("user.authentication.auth_via_mfa"), make_event("logon", background=True)),
    (
        make_okta_record("user.authentication.auth_via_mfa", outcome=FAILURE),
        make_event("logon", background=False, outcome="failure"),
    ),
    (make_okta_record("user.session.end"), make_event("logoff")),
    (
        make_okta_record("user.account.privilege.grant", **GRANT),
        make_event("cloud grant", target="Super administrator: bo@corp.example"),
    ),
    (make_okta_record("user.lifecycle.create"), make_event("cloud use", target="user.lifecycle.create")),
    (make_okta_record(actor={"id": "0oa1", "type": "PublicClientApp", "alternateId": "0oa1"}), "non-human"),
    (make_okta_record(actor={"id": "unknown", "type": "User", "alternateId": "hunter2"}, outcome=FAILURE), "non-human"),
    (
        "event_type,uuid,timestamp,outcome.result,actor.type,actor.alternate_id,client.geographical_context.country\n"
        f"user.session.start,u1,2024-03-05T09:15:00.000Z,SUCCESS,User,{ANN},Russia\n",
        make_event("logon", user=ANN.upper(), country="RU"),
    ),
    *(
        (make_okta_record(outcome={"result": result}), {"outcome": "failure", "background": True})
        for result in ("CHALLENGE", "ABANDONED")
    ),
    *(
        (make_okta_record(outcome={"result": result}), {"outcome": "failure", "background": False})
        for result in ("UNANSWERED", "RATE_LIMIT")
    ),
    (make_okta_record(outcome={"result": "ALLOW"}), {"outcome": "success"}),
    (make_okta_record("app.oauth2.token.grant"), {"background": True}),
    (make_okta_record("app.oauth2.client.lifecycle.create"), {"background": False}),
]


@pytest.mark.parametrize(("record", "expected"), CASES, ids=range(len(CASES)))
def test_each_event_gives_the_documented_event(record, expected):
    assert_parsed(record, expected)
