"""Execution of tasks on a Dask cluster if one is connected, and otherwise sequentially in this process."""

import copy
import os
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from joblib import Parallel, delayed, parallel_config

from molehunt.core.atomic_files import create_staging_directory
from molehunt.core.device import get_device_name, use_device
from molehunt.core.errors import MolehuntError, require_extra
from molehunt.core.version import __version__

if TYPE_CHECKING:
    from distributed import Client


CONNECT_TIMEOUT_SECONDS = 8
WORKER_TIMEOUT_SECONDS = 5
MAX_INLINE_BYTES = 1 << 16  # a larger table is passed through a shared file, not serialised with its task


@dataclass(frozen=True)
class _TableReference:
    """A table in a file on shared storage."""

    read: Callable[[Path], object]
    path: Path


@dataclass(frozen=True)
class _Cluster:
    client: Client
    staging_directory: Path
    worker_count: int
    # By id(table). Each entry also holds the table, so that its id is not reused.
    references: dict[int, tuple[object, _TableReference]] = field(default_factory=dict)

    def make_portable(self, value: object) -> object:
        """Replace a large table with a file reference, and a relative path with an absolute one."""
        if isinstance(value, pl.DataFrame) and value.estimated_size() > MAX_INLINE_BYTES:
            return self._store_table(value, value.write_ipc, _read_frame)
        if isinstance(value, np.ndarray) and value.nbytes > MAX_INLINE_BYTES:
            return self._store_table(value, partial(np.save, arr=value, allow_pickle=False), np.load)
        return value.absolute() if isinstance(value, Path) else value

    def _store_table(
        self, table: object, write: Callable[[Any], object], read: Callable[[Path], object]
    ) -> _TableReference:
        if id(table) not in self.references:
            path = self.staging_directory / secrets.token_hex(8)
            with path.open("wb") as file:
                write(file)
            self.references[id(table)] = table, _TableReference(read, path)
        return self.references[id(table)][1]


_cluster: ContextVar[_Cluster | None] = ContextVar("cluster", default=None)


@contextmanager
def connect_cluster(
    address: str | None, out: str | os.PathLike[str] | None, inputs: Sequence[Path] = ()
) -> Iterator[None]:
    """Make `map_distributed` use the scheduler at `address`. Its workers need access to `inputs` and `out`."""
    if address is None:
        yield
        return
    if out is None:
        raise MolehuntError("A cluster exchanges data through files. Set out to a path on shared storage.")
    with require_extra("--cluster"):
        from distributed import Client
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MolehuntError(f"No Dask scheduler answers at {address} ({error}). Start it: dask scheduler") from error
    with client, create_staging_directory(Path(out)) as staging_directory:
        worker_count = _check_workers(client, [staging_directory, *inputs])
        token = _cluster.set(_Cluster(client, staging_directory.absolute(), worker_count))
        try:
            yield
        finally:
            _cluster.reset(token)


def get_worker_count() -> int:
    """Return the number of connected workers, or 0 without a cluster."""
    return cluster.worker_count if (cluster := _cluster.get()) else 0


def map_distributed[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Yield `function(item)` for each item in order. `function` must be idempotent: a dead worker's task is rerun."""
    if (cluster := _cluster.get()) is None:
        return map(function, items)
    with parallel_config("dask", client=cluster.client):
        pool = Parallel(max(2, cluster.worker_count), batch_size=1, pre_dispatch="all", return_as="generator")
    # Arguments are bound into each task: joblib would scatter them to one worker, and lose them if that one died.
    tasks = [_map_leaves(partial(function, item), cluster.make_portable) for item in items]
    return pool([delayed(partial(_run_task, task, get_device_name()))() for task in tasks])


def _run_task[R](task: Callable[[], R], device_name: str) -> R:
    task = _map_leaves(task, lambda value: value.read(value.path) if isinstance(value, _TableReference) else value)
    with use_device(device_name):
        return task()


def _read_frame(path: Path) -> pl.DataFrame:
    return pl.read_ipc(path.read_bytes())


def _map_leaves(value: Any, convert: Callable[[object], object]) -> Any:  # noqa: ANN401
    """Copy `value`, applying `convert` to every leaf inside containers, partials and Molehunt's own objects."""
    if isinstance(value, partial):
        return partial(value.func, *_map_leaves(value.args, convert), **_map_leaves(value.keywords, convert))
    if type(value) in (list, tuple):
        return type(value)(_map_leaves(item, convert) for item in value)
    if isinstance(value, dict):
        return {key: _map_leaves(item, convert) for key, item in value.items()}
    is_molehunt_object = type(value).__module__.startswith("molehunt.") and hasattr(value, "__dict__")
    if is_molehunt_object and not isinstance(value, _TableReference):
        clone = copy.copy(value)
        vars(clone).update(_map_leaves(vars(value), convert))
        return clone
    return convert(value)


def _check_workers(client: Client, paths: Sequence[Path]) -> int:
    """Check versions, write access to `paths[0]` and read access to the other paths. Return the worker count."""
    expected = f"Molehunt {__version__} with Polars {pl.__version__}"

    # A nested function is serialised by value, so it also runs where Molehunt is not installed.
    def find_problems(paths: list[str]) -> list[str]:
        try:
            molehunt = import_module("molehunt")
            polars = import_module("polars")
        except ImportError:
            return ["has no Molehunt"]
        actual = f"Molehunt {molehunt.__version__} with Polars {polars.__version__}"
        if actual != expected:
            return [f"has {actual}, not {expected}"]
        unwritable = [f"cannot write in {Path(path).parent}" for path in paths[:1] if not os.access(path, os.W_OK)]
        return unwritable + [f"cannot read {path}" for path in paths[1:] if not os.access(path, os.R_OK)]

    try:
        client.wait_for_workers(1, WORKER_TIMEOUT_SECONDS)
    except TimeoutError as error:
        raise MolehuntError("The scheduler has no workers. Start some: dask worker ADDRESS") from error
    worker_problems = client.run(find_problems, [str(path.absolute()) for path in paths])
    node_problems = {"scheduler": client.run_on_scheduler(find_problems, [])}  # it deserialises each task too
    node_problems |= {f"worker {address}": problems for address, problems in sorted(worker_problems.items())}
    if messages := [f"The {node} {problems[0]}." for node, problems in node_problems.items() if problems]:
        raise MolehuntError(" ".join([*messages, "All need the same versions, and the same files at the same paths."]))
    return len(worker_problems)
