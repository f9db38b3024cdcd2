"""Alerts as OCSF Detection Findings, one JSON object a line, for a SIEM."""

import hmac
import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, time
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from molehunt.cases.alerts import Alert
from molehunt.cases.incidents import Incident, index_incidents
from molehunt.cases.observables import Observable, find_observables
from molehunt.cases.summary import MIN_HIGH_SCORE, summarize_alert
from molehunt.core.version import __version__
from molehunt.detectors.contract import SignalDefinition
from molehunt.privacy.pseudonyms import NameFormatter

SCHEMA_VERSION = "1.3.0"
FINDING_CLASS_FIELDS = {
    "category_uid": 2,
    "category_name": "Findings",
    "class_uid": 2004,
    "class_name": "Detection Finding",
    "activity_id": 1,
    "activity_name": "Create",
    "type_uid": 200401,
    "type_name": "Detection Finding: Create",
    "status_id": 1,
    "status": "New",
}
OCSF_OBSERVABLE_TYPES = {
    "domain": (1, "Hostname"),
    "ip": (2, "IP Address"),
    "user": (4, "User Name"),
    "email": (5, "Email Address"),
    "resource": (10, "Resource UID"),
    "application": (99, "Application"),
}
MAX_OBSERVABLES_PER_TYPE = 20
MAX_RELATED_FINDINGS = 100


def write_ocsf_findings(
    path: Path,
    alerts: Sequence[Alert],
    incidents: Sequence[Incident],
    definitions: Mapping[str, SignalDefinition],
    formatter: NameFormatter,
    key: bytes,
) -> None:
    incidents_by_alert = index_incidents(incidents)
    with path.open("w", encoding="utf-8") as file:
        for alert in alerts:
            finding = _build_finding(alert, definitions, formatter, key)
            if incident := incidents_by_alert.get((alert.day, alert.user)):
                _add_incident(finding, incident, alert, key)
            file.write(json.dumps(finding) + "\n")


def compute_alert_uid(alert: Alert, key: bytes) -> str:
    """An alert keeps its id from run to run, so that a SIEM can deduplicate it."""
    return hmac.digest(key, f"alert:{alert.day}:{alert.user}".encode(), "sha256")[:16].hex()


def _add_incident(finding: dict[str, Any], incident: Incident, alert: Alert, key: bytes) -> None:
    others = islice((other for other in incident.alerts if other is not alert), MAX_RELATED_FINDINGS)
    finding["metadata"]["correlation_uid"] = compute_alert_uid(incident.alerts[0], key)
    finding["finding_info"]["related_events"] = [
        {"uid": compute_alert_uid(other, key), "type_uid": finding["type_uid"]} for other in others
    ]
    finding["unmapped"]["incident"] = incident.number


def _build_finding(
    alert: Alert, definitions: Mapping[str, SignalDefinition], formatter: NameFormatter, key: bytes
) -> dict[str, Any]:
    uid = compute_alert_uid(alert, key)
    times = (
        alert.events["time"] if alert.events.height else pl.Series([datetime.combine(alert.event_date, time(), UTC)])
    )
    start, end = times.dt.epoch("ms").sort().gather([0, -1])
    user = formatter.format_user(alert.user)
    description = formatter.format_message(alert.text)
    summary = summarize_alert(alert, definitions)
    is_high = alert.score >= MIN_HIGH_SCORE
    values_by_type = _format_observables(find_observables(alert, definitions), formatter)
    return {
        **FINDING_CLASS_FIELDS,
        "time": end,
        "start_time": start,
        "end_time": end,
        "severity_id": 4 if is_high else 3,
        "severity": "High" if is_high else "Medium",
        "message": description,
        "metadata": {
            "version": SCHEMA_VERSION,
            "uid": uid,
            "product": {"name": "Molehunt", "vendor_name": "Molehunt", "version": __version__},
        },
        "finding_info": {
            "uid": uid,
            "title": f"{user}: {formatter.format_message(alert.reasons[0].summary)}" if alert.reasons else user,
            "desc": description,
            "types": [reason.signal_id for reason in alert.reasons],
            "analytic": {"name": "Molehunt", "type_id": 2, "type": "Behavioral"},
            **({"attacks": list(map(_build_attack, summary.techniques))} if summary.techniques else {}),
        },
        "remediation": {"desc": formatter.format_message(" ".join(summary.next_steps))},
        "evidences": [{"actor": {"user": {"name": user}}, **({"data": values_by_type} if values_by_type else {})}],
        "observables": [
            _build_observable("evidences[0].actor.user.name", "user", user),
            *(
                _build_observable(f"evidences[0].data.{observable_type}[{index}]", observable_type, value)
                for observable_type, values in values_by_type.items()
                for index, value in enumerate(values)
            ),
        ],
        "unmapped": {
            "day": str(alert.day),
            "rank": alert.rank,
            "case": alert.case,
            "score": alert.score,
            "severity": summary.severity.label,
        },
    }


def _build_attack(technique: str) -> dict[str, Any]:
    parent, separator, _ = technique.partition(".")
    return {"technique": {"uid": parent}, **({"sub_technique": {"uid": technique}} if separator else {})}


def _build_observable(name: str, observable_type: str, value: str) -> dict[str, Any]:
    type_id, caption = OCSF_OBSERVABLE_TYPES[observable_type]
    return {"name": name, "type_id": type_id, "type": caption, "value": value}


def _format_observables(observables: Iterable[Observable], formatter: NameFormatter) -> dict[str, list[str]]:
    values_by_type: dict[str, list[str]] = {}
    for observable in observables:
        values = values_by_type.setdefault(observable.type, [])
        if len(values) < MAX_OBSERVABLES_PER_TYPE:
            values.append(formatter.format_observable(*observable))
    return values_by_type
