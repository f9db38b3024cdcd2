import gzip
import json

import pytest
from exports import ANN, assert_parsed, make_event, read_export, to_json_lines

URL = "https://github.com/corp/billing/"


def make_record(action="git.clone", **fields):
    return {
        "@timestamp": 1709630100250,
        "_document_id": "d1",
        "action": action,
        "actor": "ann-corp",
        "actor_ip": "192.0.2.7",
        "actor_location": {"country_code": "KR"},
        "org": "corp",
        "repo": "corp/billing",
    } | fields


CASES = [
    (
        make_record(),
        make_event("cloud download", user="ANN-CORP", time="2024-03-05 09:15:00.250", target=URL, country="KR"),
    ),
    (make_record(external_identity_nameid=ANN), {"user": ANN.upper(), "address": "192.0.2.7", "id": "d1"}),
    (make_record(external_identity_nameid="k3Jd9opaque"), {"user": "ANN-CORP"}),
    (make_record("repo.download_zip"), make_event("cloud download", target=URL)),
    (make_record("git.fetch", repo=None, repository="corp/billing"), make_event("cloud open", target=URL)),
    (make_record("git.push"), make_event("cloud write", target=URL)),
    (make_record("repo.destroy"), make_event("cloud delete", target=URL)),
    (make_record("repo.access", visibility="public"), make_event("cloud share", target=URL, to="anyone")),
    (make_record("repo.access", visibility="private"), make_event("cloud use", target="repo.access", to=None)),
    (make_record("repo.add_member", user="Bo"), make_event("cloud share", user="ANN-CORP", to="bo")),
    (make_record("org.update_member", user="bo", permission="admin"), make_event("cloud grant", target="owner: bo")),
    (make_record("org.add_member", user="bo", permission="read"), make_event("cloud use")),
    (make_record("org.sso_response", repo=None), make_event("logon", outcome="success", application="GitHub")),
    (make_record("user.failed_login", repo=None), make_event("logon", outcome="failure")),
    (make_record("workflows.completed_workflow_run"), {"background": True}),
    (make_record("workflows.delete_workflow_run"), {"background": False}),
    (make_record(actor="dependabot[bot]"), "non-human"),
    (make_record(actor_is_bot=True), "non-human"),
    (make_record(actor=None, user="bo"), "non-human"),
    (make_record(programmatic_access_type="GitHub App server-to-server token"), "non-human"),
    (
        "action,actor,user,actor_location.country_code,org,repo,created_at,data.visibility\n"
        "repo.access,ann-corp,,KR,corp,corp/billing,1709630100250,public\n",
        make_event("cloud share", time="2024-03-05 09:15:00.250", target=URL, to="anyone", country="KR"),
    ),
]


@pytest.mark.parametrize(("record", "expected"), CASES, ids=range(len(CASES)))
def test_each_action_gives_the_documented_event(record, expected):
    assert_parsed(record, expected)


def test_an_api_page_and_a_stream_give_the_same_events():
    records = [make_record(), make_record("git.push", _document_id="d2")]
    page_events, _ = read_export(json.dumps(records))
    stream_events, result = read_export(gzip.compress(to_json_lines(*records).encode()))
    assert result.summary.format == "GitHub audit log"
    assert [event["action"] for event in stream_events] == ["download", "write"]
    assert [event | {"line": 0} for event in page_events] == [event | {"line": 0} for event in stream_events]
