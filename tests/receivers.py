"""Receivers of notifications on loopback."""

import email
import email.policy
import json
import socket
import threading
import warnings
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # aiosmtpd imports typing.ByteString
    from aiosmtpd.controller import Controller

SECRET = "s3cr3tT0ken"


@dataclass
class Inbox:
    """`get_status` maps a webhook's JSON payload to its HTTP status. `messages` has those that were accepted."""

    address: str = ""
    url: str = ""
    messages: list = field(default_factory=list)
    get_status: object = lambda payload: 200

    async def handle_DATA(self, server, session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.messages.append((envelope.rcpt_tos, message))
        return "250 OK"


@contextmanager
def start_webhook():
    inbox = Inbox()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            payload = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = inbox.get_status(payload)
            if status is None:
                return  # closes the connection without a response
            if status == 200:
                inbox.messages.append(payload)
            self.send_response(status)
            self.send_header("Location", "/moved")
            self.end_headers()
            self.wfile.write(b"ok")

        def do_GET(self):
            self.send_response(200)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        inbox.address = f"127.0.0.1:{server.server_port}"
        inbox.url = f"json://molehunt:{SECRET}@{inbox.address}/{SECRET}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield inbox
        finally:
            server.shutdown()


@contextmanager
def start_mail_server():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    inbox = Inbox(url=f"mailto://127.0.0.1:{port}?from=molehunt@corp.example&to=soc@corp.example&mode=insecure")
    controller = Controller(inbox, hostname="127.0.0.1", port=port, server_hostname="localhost")
    controller.start()
    try:
        yield inbox
    finally:
        controller.stop()
