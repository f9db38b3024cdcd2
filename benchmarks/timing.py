"""Time and peak memory of a whole command, as a user would start it."""

import json
import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple


class Measurement(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def measure_python(*arguments: str | Path) -> Measurement:
    started = time.perf_counter()
    child = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, child.args)
    return Measurement(time.perf_counter() - started, usage.ru_maxrss / 1024)


def measure_molehunt(*arguments: str | Path) -> Measurement:
    return measure_python("-m", "molehunt", *arguments)


def run_peer_script(interpreter: str, script: str, *arguments: str | Path) -> dict[str, Any]:
    """Return the JSON output of a script in peers/, whose libraries need an older Python or pandas."""
    command = [interpreter, "-W", "ignore", Path(__file__).parent / "peers" / script, *arguments]
    environment = os.environ | {"JOBLIB_MULTIPROCESSING": "0"}  # so that the CPU time covers all the work
    return json.loads(subprocess.check_output(command, env=environment))


def run_in_subprocess[T](function: Callable[..., T], *arguments: object, **options: object) -> T:
    """Prepare an input in another process, because a child's peak memory is never less than its parent's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments, **options).result()
