"""What every request handler needs: the analyst, the filters, the run's snapshot and its cases."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Annotated

from fastapi import Depends, HTTPException, Request, Response
from fastapi.responses import HTMLResponse

from molehunt.cases.alerts import Alert
from molehunt.cases.case import OPEN, Case
from molehunt.cases.verdicts import ACTION_LABELS, VERDICTS
from molehunt.core.detector_config import DEFAULT_CONFIG
from molehunt.pipeline.case_service import MAX_NOTE_LENGTH
from molehunt.web.filters import QueueFilters
from molehunt.web.permissions import Member, Permission, Role
from molehunt.web.snapshot import RunSnapshot, SnapshotCache, is_revealed


@dataclass(frozen=True)
class RequestContext:
    """One request on one generation of the run. `new_entry_number` is the audit entry that the analyst just made."""

    member: Member
    filters: QueueFilters
    new_entry_number: int | None
    snapshot: RunSnapshot
    cases: list[Case]
    roles: Mapping[str, Role]

    @property
    def analyst(self) -> str:
        """The name under which the audit log records this request's actions."""
        return self.member.name

    @property
    def assignable_names(self) -> list[str]:
        return sorted(name for name, role in self.roles.items() if Member(name, role).has_permission(Permission.TRIAGE))

    def is_revealed(self, case: Case) -> bool:
        """A reveal ends early if the member has lost the permission since."""
        return self.member.has_permission(Permission.REVEAL) and is_revealed(case, self.analyst)

    def get_case(self, number: int) -> Case:
        for case in self.cases:
            if case.number == number:
                return case
        raise HTTPException(404, f"There is no case {number}. It may have been erased.")

    def select_cases(self) -> list[Case]:
        return self.filters.select_cases(self.cases, self.snapshot)

    def render_page(self, name: str, /, *, real_names: bool = False, **values: object) -> HTMLResponse:
        new_verdicts = [
            (case, entry)
            for case in (self.cases if self.new_entry_number else ())
            for entry in case.active_verdicts
            if entry.number == self.new_entry_number
        ]
        template = self.snapshot.get_environment(real_names=real_names).get_template(f"{name}.html")
        html = template.render(
            context=self,
            member=self.member,
            snapshot=self.snapshot,
            action_labels=ACTION_LABELS,
            build_url=self.filters.build_url,
            page_name=name,
            new_verdicts=new_verdicts,
            open_case_count=sum(case.state == OPEN for case in self.cases),
            verdicts=VERDICTS,
            default_suppression_days=DEFAULT_CONFIG.feedback.suppression_ttl.days,
            max_note_length=MAX_NOTE_LENGTH,
            **values,
        )
        return HTMLResponse(html)


class RequestDispatcher:
    """Calls a handler on the latest generation, and again if `detect` or `forget` replaces that meanwhile."""

    def __init__(self, request: Request, filters: Annotated[QueueFilters, Depends()], done: int | None = None) -> None:
        self.snapshots: SnapshotCache = request.app.state.snapshots
        self._member: Member = request.state.member
        self._roles: Mapping[str, Role] = request.app.state.roles
        self._filters = filters
        self._new_entry_number = done

    def call_handler(self, handler: Callable[[RequestContext], Response]) -> Response:
        def call_with_context(snapshot: RunSnapshot) -> Response:
            cases = snapshot.case_service.load_cases()
            context = RequestContext(self._member, self._filters, self._new_entry_number, snapshot, cases, self._roles)
            return handler(context)

        return self.snapshots.call_with_snapshot(call_with_context)


Dispatcher = Annotated[RequestDispatcher, Depends()]


def get_alert(case: Case, day: date | None) -> Alert:
    """Return the alert of `case` on `day`, or by default its top alert."""
    for alert in case.alerts:
        if alert.day == (day or case.top_alert.day):
            return alert
    raise HTTPException(404, f"Case {case.number} has no alert on {day}.")
