import json
import re
from datetime import date

import pytest
import requests
from apprise.plugins.slack import NotifySlack
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from receivers import start_mail_server, start_webhook

from molehunt.core.receiver_settings import ReceiverSettings
from molehunt.notifications.plain_text import defang_text
from molehunt.notifications.receivers import Receiver
from molehunt.storage.outbox import Notification

MARKUP = (
    "<img src=x onerror=alert(1)> <!channel> <@U123> <at>ann</at> @everyone [open](https://evil.example/a) "
    "<https://evil.example|open> www.evil.example evil.com &lt;b&gt; **bold** \rBcc: spy@evil.example"
)
NOTIFICATION = Notification("1234abcd", date(2024, 1, 1), "Molehunt: high alert", f"Copied {MARKUP}.", "high")


def assert_inert(text):
    assert "evil" in text
    assert not re.search(r"<(img|!|@|at|https|b>)|@\w|://evil|www\.|evil\.com|\]\(|\*\*", text)


def test_mail_has_no_markup_link_or_forged_header():
    with start_mail_server() as inbox:
        assert Receiver(ReceiverSettings(url=inbox.url)).send_notification(NOTIFICATION)
    [(recipients, message)] = inbox.messages
    assert recipients == ["soc@corp.example"]
    assert (message["Subject"], message["X-Molehunt-Id"], message["Bcc"]) == (NOTIFICATION.title, "1234abcd", None)
    assert_inert(message.get_body().get_content())


@pytest.mark.parametrize("body_format", ["text", "markdown", "html"])
def test_a_webhook_has_no_markup_in_any_format(body_format):
    with start_webhook() as inbox:
        assert Receiver(ReceiverSettings(url=f"{inbox.url}?format={body_format}")).send_notification(NOTIFICATION)
    assert_inert(inbox.messages[0]["message"])


@pytest.mark.parametrize("url", ["slack://T000/B000/example", "workflow://127.0.0.1/abc/def"])
def test_slack_and_teams_get_no_mention_or_link(url, monkeypatch):
    payloads = []

    def record_request(adapter, request, **options):
        assert "//127.0.0.1/" in request.url
        payloads.append(json.loads(request.body))
        response = requests.Response()
        response.status_code = 200
        response._content = b"ok"
        return response

    monkeypatch.setattr(NotifySlack, "webhook_url", "http://127.0.0.1/services")
    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", record_request)
    assert Receiver(ReceiverSettings(url=url)).send_notification(NOTIFICATION)
    text = json.dumps(payloads, ensure_ascii=False)
    assert_inert(text)
    assert "mention" not in text


FRAGMENTS = ["[", "]", "(", ")", "!", "<", ">", "a", "b>", "`", "*", "~", "&", "amp;", "\\", "@", "http:", "//", "\n"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join))
def test_a_markdown_parser_finds_only_text(text):
    [line] = MarkdownIt().enable("strikethrough").parseInline(defang_text(text))
    assert {token.type for token in line.children} <= {"text"}


def test_ordinary_text_stays_readable():
    text = r"Copied 9 files (1.5 MB) to a USB drive, such as D:\R&D\plan_v2.docx, at 02:00."
    assert defang_text(text) == text
