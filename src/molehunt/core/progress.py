"""Progress reporting on standard error."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import Progress

type ProgressCallback = Callable[[float], None]

LOG_INTERVAL_SECONDS = 10

_console: ContextVar[Console | None] = ContextVar("console", default=None)


@contextmanager
def show_progress() -> Iterator[None]:
    """Show the progress of every Molehunt call inside this block. Outside one, calls are silent."""
    token = _console.set(Console(stderr=True, highlight=False))
    try:
        yield
    finally:
        _console.reset(token)


@contextmanager
def hide_progress() -> Iterator[None]:
    """Silence the stages that start inside this block."""
    token = _console.set(None)
    try:
        yield
    finally:
        _console.reset(token)


@contextmanager
def track_stage(description: str, total: float, *, is_nested: bool = False) -> Iterator[ProgressCallback]:
    """Yield a callback that adds an increment towards `total`. A terminal gets a bar, any other stream log lines.

    With `is_nested`, the stage is logged only if it outlasts LOG_INTERVAL_SECONDS.
    """
    console = _console.get()
    if console is None:
        yield lambda increment: None
    elif console.is_terminal:
        with Progress(console=console, transient=True) as bar:
            task = bar.add_task(description, total=total)
            yield lambda increment: bar.advance(task, increment)
    else:
        completed = 0.0
        last_log_time = time.monotonic()

        def log_progress(increment: float) -> None:
            nonlocal completed, last_log_time
            completed += increment
            if time.monotonic() - last_log_time > LOG_INTERVAL_SECONDS:
                console.print(f"{description}: {completed / total:.0%}")
                last_log_time = time.monotonic()

        if not is_nested:
            console.print(description)
        yield log_progress


def track_items[T](items: Sequence[T], description: str) -> Iterator[T]:
    """Iterate over `items` as one progress stage."""
    with track_stage(description, len(items)) as advance:
        for item in items:
            yield item
            advance(1)
