"""`simulate`: generate labelled logs."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from molehunt.api.arguments import AnyPath, require_minimum
from molehunt.core.atomic_files import is_missing_or_empty, write_directory_atomically
from molehunt.core.errors import MolehuntError
from molehunt.simulation.cloud.exports import write_exports
from molehunt.simulation.endpoints import write_endpoint_logs
from molehunt.simulation.release import write_release
from molehunt.simulation.resources.exports import write_file_accesses

WRITERS = {
    "cert": write_release,
    "microsoft-365": write_exports,
    "file-access": write_file_accesses,
    "osquery": write_endpoint_logs,
}


@dataclass(frozen=True)
class Simulation:
    """The output directory, the event count, the insiders (user, scenario) and the benign look-alikes (user, part)."""

    folder: Path
    events: int
    insiders: pl.DataFrame
    lookalikes: pl.DataFrame


def simulate(
    out: AnyPath, *, users: int = 200, days: int = 140, attacks: int | None = None, logs: str = "cert", seed: int = 0
) -> Simulation:
    """Write logs, a user directory and the answer key into `out`, a new or empty directory.

    `logs` is cert, for the layout of a CERT release; microsoft-365, for its audit log and Entra ID's sign-ins;
    file-access, for teams that work in a directory tree, also as Microsoft 365 audit records; or osquery, for
    the results log of Linux workstations.
    `attacks` is the number for each scenario: by default one for each 500 users, and at least one.
    """
    require_minimum(seed, 0, "seed")
    if logs not in WRITERS:
        raise MolehuntError(f"logs must be one of {', '.join(WRITERS)}, not {logs!r}.")
    if not is_missing_or_empty(Path(out)):
        raise MolehuntError("is not empty, so nothing was written. Specify a new or empty directory.", Path(out))
    with write_directory_atomically(Path(out)) as staging_directory:
        return Simulation(Path(out), *WRITERS[logs](staging_directory, users, days, attacks, seed))
