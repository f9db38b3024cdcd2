"""Sends one notification to one receiver. No URL, and no message of a library that has seen it, leaves this module."""

import logging
import os
import threading
from pathlib import Path

from molehunt.core.errors import MolehuntError
from molehunt.core.receiver_settings import ReceiverSettings
from molehunt.notifications.plain_text import defang_text
from molehunt.storage.outbox import Notification

ID_HEADER = "X-Molehunt-Id"
MAX_LINE_LENGTH = 600
SEND_TIMEOUT_SECONDS = 30
_PLUGIN_LOCK = threading.Lock()  # Apprise loads its plugins when the first URL is added


class _LoggingDisabler:
    """Disables logging while any thread is inside this context manager.

    Apprise and the libraries below it, such as urllib3, log URL paths and tokens to the host program's handlers.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._thread_count = 0
        self._previous_level = logging.NOTSET

    def __enter__(self) -> None:
        with self._lock:
            if not self._thread_count:
                self._previous_level = logging.root.manager.disable
                logging.disable()
            self._thread_count += 1

    def __exit__(self, *exception_info: object) -> None:
        with self._lock:
            self._thread_count -= 1
            if not self._thread_count:
                logging.disable(self._previous_level)


_LOGGING_DISABLER = _LoggingDisabler()


class Receiver:
    """Raises MolehuntError if `settings` give no URL that Apprise accepts."""

    def __init__(self, settings: ReceiverSettings) -> None:
        import apprise

        url = _read_url(settings)
        # A redirect can turn a POST into a GET that succeeds. Apprise's images would be loaded from another host.
        asset = apprise.AppriseAsset(
            app_id="Molehunt",
            app_desc="Molehunt",
            async_mode=False,
            http_redirects=False,
            image_url_mask="",
            image_url_logo="",
            service_timeout=SEND_TIMEOUT_SECONDS,
        )
        self._client = apprise.Apprise(asset=asset)
        with _PLUGIN_LOCK, _LOGGING_DISABLER:
            if not self._client.add(url):
                raise MolehuntError("its URL is not one that Apprise accepts")
        for service in self._client:
            service.optional = False  # an optional service reports success after a failure

    def send_notification(self, notification: Notification) -> bool:
        """Return whether the receiver has accepted `notification`."""
        for service in self._client:
            if isinstance(headers := getattr(service, "headers", None), dict):  # mail and generic webhooks
                headers[ID_HEADER] = notification.id
            if isinstance(payload_extras := getattr(service, "payload_extras", None), dict):
                payload_extras["id"] = notification.id
        lines = [defang_text(_truncate_line(line)) for line in notification.body.split("\n")]
        with _LOGGING_DISABLER:
            result = self._client.notify(
                body="\n".join([*lines, f"Id: {notification.id}"]),
                title=notification.title,
                notify_type="failure" if notification.severity in (None, "critical") else "warning",
                body_format="text",
            )
        return bool(result)


def _truncate_line(line: str) -> str:
    return line if len(line) <= MAX_LINE_LENGTH else f"{line[:MAX_LINE_LENGTH]}…"


def _read_url(settings: ReceiverSettings) -> str:
    if settings.url is not None:
        return settings.url.get_secret_value().strip()
    if settings.url_env is not None:
        if not (url := os.environ.get(settings.url_env, "").strip()):
            raise MolehuntError(f"the environment variable {settings.url_env} is not set")
        return url
    if settings.url_file is None:
        raise MolehuntError("a run does not store url. Give --config, or use url_env or url_file")
    try:
        return Path(settings.url_file).read_text("utf-8-sig").strip()
    except OSError, UnicodeDecodeError:
        raise MolehuntError(f"{settings.url_file} cannot be read as UTF-8 text") from None
