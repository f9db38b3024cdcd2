"""Filtering, ordering and pagination of the queue."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from urllib.parse import urlencode

from pydantic import BaseModel

from molehunt.cases.case import OPEN, Case
from molehunt.cases.summary import sort_cases
from molehunt.web.snapshot import RunSnapshot

ALL_STATES = "all"
UNASSIGNED = "-"
PAGE_SIZE = 200


class QueueFilters(BaseModel):
    """Query parameters that every link carries, so that a verdict leads to the next case of the same list."""

    state: str = OPEN
    day: str = ""
    team: str = ""
    assignee: str = ""

    def build_url(self, path: str, **parameters: object) -> str:
        query = urlencode({**self.model_dump(exclude_defaults=True), **parameters})
        return f"{path}?{query}" if query else path

    def select_cases(self, cases: Sequence[Case], snapshot: RunSnapshot) -> list[Case]:
        """Return the matching cases, open and most serious first."""
        matches = (
            case
            for case in cases
            if self.state in (ALL_STATES, case.state)
            and (not self.day or any(str(alert.event_date) == self.day for alert in case.alerts))
            and (not self.team or self.team == snapshot.format_team(case))
            and (not self.assignee or self.assignee == (case.assignee or UNASSIGNED))
        )
        return sort_cases(matches, snapshot.signal_definitions)


@dataclass(frozen=True)
class Page:
    """Page `number` of `count`, numbered from 1."""

    number: int
    count: int

    @classmethod
    def from_row_count(cls, row_count: int, requested_number: int) -> Page:
        """`requested_number` is clamped to the pages that exist."""
        count = max(1, ceil(row_count / PAGE_SIZE))
        return cls(min(max(requested_number, 1), count), count)

    @property
    def rows(self) -> slice:
        return slice((self.number - 1) * PAGE_SIZE, self.number * PAGE_SIZE)
