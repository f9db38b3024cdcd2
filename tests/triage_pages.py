"""A browser page and an HTTP client for the pages of `molehunt.serve`."""

import http.client
from contextlib import closing, contextmanager
from urllib.parse import urlencode, urlsplit

from playwright.sync_api import expect

import molehunt

TIMEOUT_MS = 60_000
expect.set_options(timeout=TIMEOUT_MS)


@contextmanager
def open_page(browser, server, name, expected_statuses=()):
    """Log in as `name`. Fail on a script error, an external request, or an error status that is not expected."""
    with browser.new_page() as page:
        errors = []
        page.set_default_timeout(TIMEOUT_MS)
        page.on("pageerror", lambda error: errors.append(error.message))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("request", lambda request: f":{server.port}/" in request.url or errors.append(request.url))
        page.goto(server.links[name])
        yield page
        assert [text for text in errors if not any(f"status of {code}" in text for code in expected_statuses)] == []


def press_key(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def give_verdict(page, key):
    """On a case page, select a verdict by its `key` and confirm it."""
    page.keyboard.press(key)
    press_key(page, "Enter")


def click_text(page, text):
    with page.expect_navigation():
        page.get_by_text(text).first.click()


def read_audit_log(run_directory="run"):
    return molehunt.verdicts(run_directory, names=True).select("analyst", "act", "user", "note").rows()


class Client:
    def __init__(self, server, analyst=None):
        self.port = server.port
        self.headers = {"Origin": f"http://127.0.0.1:{server.port}"}
        if analyst:
            link = urlsplit(server.links[analyst])
            self.set_cookie = self.send_request(f"{link.path}?{link.query}").headers["set-cookie"]
            self.headers["Cookie"] = self.set_cookie.split(";")[0]

    def send_request(self, path, form=None, **headers):
        all_headers = {"Content-Type": "application/x-www-form-urlencoded", **self.headers, **headers}
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            body = form and urlencode(form)
            connection.request("POST" if form else "GET", path, body, {k: v for k, v in all_headers.items() if v})
            response = connection.getresponse()
            response.text = response.read().decode()
        return response
