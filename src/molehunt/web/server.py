"""Runs the web application in a background thread."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import uvicorn
from fastapi import FastAPI

from molehunt.core.errors import MolehuntError
from molehunt.web.snapshot import RunSnapshot, SnapshotCache

POLL_INTERVAL_SECONDS = 2


@contextmanager
def run_server(snapshots: SnapshotCache, app: FastAPI, listener: socket.socket) -> Iterator[Callable[[], None]]:
    """Serve `app` on `listener` until the block exits, and yield a function that blocks until it stops."""
    config = uvicorn.Config(
        app,
        access_log=False,  # it would contain the login tokens
        log_config=None,
        ws="none",
        proxy_headers=False,
        server_header=False,
    )
    server = uvicorn.Server(config)
    stop_event = threading.Event()

    def poll_generations() -> None:
        while not stop_event.wait(POLL_INTERVAL_SECONDS):
            with suppress(MolehuntError, OSError):  # the next request reports it
                snapshots.call_with_snapshot(RunSnapshot.warm_caches)

    snapshots.call_with_snapshot(RunSnapshot.warm_caches)
    threads = [threading.Thread(target=server.run, args=[[listener]]), threading.Thread(target=poll_generations)]
    for thread in threads:
        thread.start()
    try:
        yield threads[0].join
    finally:
        server.should_exit = True
        stop_event.set()
        for thread in threads:
            thread.join()
