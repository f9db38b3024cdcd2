"""The handler of the monthly summary."""

from datetime import UTC, date, datetime

import polars as pl
from fastapi import HTTPException, Response

from molehunt.detectors.registry import get_signal_definitions
from molehunt.reports.monthly_summary import build_monthly_summary
from molehunt.web.context import Dispatcher, RequestContext


def show_monthly_summary(dispatcher: Dispatcher, month: str = "") -> Response:
    """`month` is written as 2024-03. By default it is the last month of the logs."""

    def render_summary(context: RequestContext) -> Response:
        snapshot = context.snapshot
        months = _list_months(context)
        if month and month not in months:
            raise HTTPException(404, f"The run has no logs of the month {month!r}. A month is written as 2024-03.")
        summary = None
        if months:
            summary = build_monthly_summary(
                months[month or max(months)],
                context.cases,
                snapshot.run.load_user_days(["user", "day"]),
                snapshot.health.volumes,
                get_signal_definitions(snapshot.case_service.settings),
            )
        return context.render_page("summary", summary=summary, months=months, today=datetime.now(UTC).date())

    return dispatcher.call_handler(render_summary)


def _list_months(context: RequestContext) -> dict[str, date]:
    """Return the first day of each month from the first event or alert to the last, by the month's ISO name."""
    days = [day for volumes in context.snapshot.health.volumes.values() for day in volumes["day"].gather([0, -1])]
    days += [alert.day for alert in context.snapshot.case_service.alerts]
    if not days:
        return {}
    first_days = pl.date_range(min(days).replace(day=1), max(days), "1mo", eager=True)
    return {day.isoformat()[:7]: day for day in first_days}
