"""`forget`."""

from datetime import date
from pathlib import Path

from molehunt.api.arguments import AnyPath, parse_day
from molehunt.core.errors import MolehuntError
from molehunt.pipeline.forget import Erasure, run_erasure


def forget(run: AnyPath, *, user: str | None = None, before: date | str | None = None) -> Erasure:
    """Erase a user, or all days before a date, or both, from everything in a run, and score the rest again.

    `user` is any of their accounts, or their pseudonym. Reading old exports again does not restore what is erased.
    """
    first_day = parse_day(before, "before")
    if user is None and first_day is None:
        raise MolehuntError("Say what to forget: a user, or the days before a date.")
    if first_day and first_day > date.today():
        raise MolehuntError(
            f"{first_day} is still to come, and no event before it could ever be added. Give an earlier day."
        )
    return run_erasure(Path(run), user, first_day)
