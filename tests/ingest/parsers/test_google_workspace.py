import pytest
from exports import ANN, assert_parsed, make_event, read_export, to_json_lines

VALUE_KEYS = {str: "value", bool: "boolValue", list: "multiValue"}


def make_activity_event(name, **values):
    return {
        "name": name,
        "parameters": [{"name": key, VALUE_KEYS[type(value)]: value} for key, value in values.items()],
    }


def make_activity(*events, **fields):
    identifier = {"time": "2024-03-05T09:15:00.000Z", "uniqueQualifier": "-77", "applicationName": "drive"}
    return {"id": identifier, "actor": {"email": ANN}, "ipAddress": "192.0.2.7", "events": list(events)} | fields


CASES = [
    (
        make_activity(make_activity_event("download", doc_title="Plan")),
        make_event("cloud download", user=ANN.upper(), target="Plan", id="-77/0"),
    ),
    (
        make_activity(events=make_activity_event("trash", doc_title="Plan")),
        make_event("cloud delete", target="Plan", application="drive"),
    ),
    (make_activity({"name": "login_failure"}), make_event("logon", outcome="failure", address="192.0.2.7")),
    (
        make_activity(make_activity_event("change_user_access", target_user="X@out.example", new_value=["can_view"])),
        make_event("cloud share", to="x@out.example"),
    ),
    (
        make_activity(make_activity_event("change_user_access", target_user="x@out.example", new_value=["none"])),
        make_event("cloud use", to=None),
    ),
    (
        make_activity(make_activity_event("change_document_visibility", visibility="people_with_link")),
        make_event("cloud share", to="anyone"),
    ),
    (
        make_activity(
            make_activity_event("email_forwarding_out_of_domain", email_forwarding_destination_address="x@out.example")
        ),
        make_event("cloud forward", to="x@out.example"),
    ),
    (
        make_activity(make_activity_event("ASSIGN_ROLE", ROLE_NAME="Admin", USER_EMAIL="bo")),
        make_event("cloud grant", target="Admin: bo"),
    ),
    (make_activity(make_activity_event("edit"), actor={"callerType": "KEY", "key": "SYSTEM"}), "non-human"),
    (make_activity(), "unused"),
    (make_activity(make_activity_event("view", doc_title="Plan", doc_id="1x")), {"target": "Plan (1x)"}),
    (
        make_activity(make_activity_event("email_as_attachment", doc_title="Plan", target="x@out.example")),
        make_event("cloud share", to="x@out.example", target="Plan"),
    ),
    (
        make_activity(make_activity_event("change_owner", new_owner="x@out.example")),
        make_event("cloud share", to="x@out.example"),
    ),
    (
        make_activity(make_activity_event("publish_change", new_publish_visibility="public_on_the_web")),
        make_event("cloud share", to="anyone"),
    ),
    (make_activity(make_activity_event("publish_change", new_publish_visibility="nobody")), make_event("cloud use")),
    (make_activity(make_activity_event("change_document_visibility", new_value="private")), make_event("cloud use")),
    (make_activity(make_activity_event("DOWNLOADED_USER_TAKEOUT")), make_event("cloud download", background=False)),
    (make_activity(make_activity_event("sync_item_content", primary_event=True)), {"background": True}),
    (make_activity(make_activity_event("prefetch_item_content", primary_event=True)), {"background": True}),
    (make_activity(make_activity_event("DEVICE_SYNC_EVENT")), {"background": True}),
    (make_activity(make_activity_event("ACCESS_DENY_EVENT")), {"outcome": "failure"}),
    (make_activity(make_activity_event("edit"), actor={"email": "job@project.iam.gserviceaccount.com"}), "non-human"),
]


@pytest.mark.parametrize(("record", "expected"), CASES, ids=range(len(CASES)))
def test_each_event_gives_the_documented_event(record, expected):
    assert_parsed(record, expected)


def test_each_event_of_an_activity_is_read_and_side_effects_are_background():
    page = {
        "items": [
            make_activity(
                make_activity_event("upload", primary_event=True), make_activity_event("edit", primary_event=False)
            )
        ]
    }
    events, _ = read_export(to_json_lines(page))
    assert [(event["action"], event["background"]) for event in events] == [("upload", False), ("write", True)]
