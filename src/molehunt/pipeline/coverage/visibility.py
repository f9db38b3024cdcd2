"""Which threats a run's logs can show, and which export or field would reveal the others."""

from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

import polars as pl
from polars import col

from molehunt.core.event_schema import FAILED, EventKind
from molehunt.detectors.context.channels import CHANNELS
from molehunt.features.source_fields import SOURCE_FIELDS
from molehunt.ingest.parsers.registry import LOG_PARSERS, get_format_key
from molehunt.ingest.state import IngestState
from molehunt.pipeline.coverage.threats import THREATS, Threat
from molehunt.rules.loader import load_rules
from molehunt.rules.log_sources import MICROSOFT_365, LogSource
from molehunt.rules.rule import Rule

THREAT_SCHEMA = pl.Schema(
    {"threat": pl.String, "techniques": pl.String, "visible": pl.Boolean, "seen_by": pl.String, "missing": pl.String}
)
RECENT_WEEK_COUNT = 13
ITEM_SEPARATOR = "; "
# By the `service` of a built-in rule. A Microsoft 365 event has its workload as `application`.
WORKLOADS = {
    "azureactivedirectory": ("AzureActiveDirectory",),
    "endpoint": ("Endpoint",),
    "exchange": ("Exchange",),
    "securitycompliancecenter": ("SecurityComplianceCenter",),
    "sharepoint": ("SharePoint", "OneDrive"),
}
WORKLOAD_KINDS: tuple[EventKind, ...] = ("file", "email", "web", "cloud")


class _Check(NamedTuple):
    """`detector` works if `missing` is None, and otherwise needs that export or field."""

    detector: str
    missing: str | None


class _LogInventory:
    """Answers whether a run has a source, or recent events of some kind."""

    def __init__(self, state: IngestState) -> None:
        self._store = state.store
        self._formats = {record.summary.format for record in state.file_records if record.summary.has_valid_records}
        volumes = state.compute_source_volumes()
        self._volume_sources = set(volumes["source"])
        is_recent = col("day") > col("day").max() - timedelta(weeks=RECENT_WEEK_COUNT)
        formats = col("source").str.replace(r" \(\w+\)$", "")
        self._formats -= set(volumes.group_by(formats).agg(col("day").max()).remove(is_recent)["source"])
        self._has_workloads: dict[tuple[str, ...], bool] = {}

    def has_source(self, source: LogSource) -> bool:
        names = [name for name in self._formats if get_format_key(name) == source.format_key]
        if source.title in names or all(parser.name != source.title for parser in LOG_PARSERS):
            return bool(names)
        # One Entra ID export can hold both sign-ins and the directory audit, under the format name of either.
        return any(f"{name} ({source.event_kind})" in self._volume_sources for name in names)

    def has_workload(self, names: tuple[str, ...]) -> bool:
        if names not in self._has_workloads:
            is_workload = col("application").is_in(names)
            self._has_workloads[names] = any(self.has_events(kind, is_workload) for kind in WORKLOAD_KINDS)
        return self._has_workloads[names]

    def has_events(self, kind: EventKind, *filters: pl.Expr) -> bool:
        events = self._store.scan_events(kind, self._store.weeks[-RECENT_WEEK_COUNT:])
        return not events.filter(*filters).select("action").head(1).collect(engine="streaming").is_empty()


def build_threat_table(state: IngestState) -> pl.DataFrame:
    """Return one THREAT_SCHEMA row for each of THREATS, in their order."""
    inventory = _LogInventory(state)
    rows = []
    for threat in THREATS:
        checks = list(_check_features(threat, inventory))
        if not threat.needs_activity or any(check.missing is None for check in checks):
            checks += _check_rules(threat, inventory)
        checks += _check_channels(threat, inventory)
        if column := threat.directory_column:
            export = f"a user directory with the column {column}"
            checks.append(_Check(export, None if state.user_directory[column].count() else export))
        seen_by = ITEM_SEPARATOR.join(check.detector for check in checks if check.missing is None)
        missing = ITEM_SEPARATOR.join(dict.fromkeys(check.missing for check in checks if check.missing))
        rows.append((threat.name, " ".join(threat.techniques), bool(seen_by), seen_by, missing))
    return pl.DataFrame(rows, THREAT_SCHEMA, orient="row")


def find_blind_spots(state: IngestState) -> dict[str, str]:
    """Return the exports or fields that would reveal each threat that is not visible, the most important first."""
    return dict(build_threat_table(state).remove("visible").select("threat", "missing").iter_rows())


def _check_features(threat: Threat, inventory: _LogInventory) -> Iterator[_Check]:
    for name, activity in threat.features.items():
        missing: str | None = activity.export
        if inventory.has_events(activity.kind, activity.event_filter):
            columns = [
                field.columns[0]
                for field in SOURCE_FIELDS
                if name in field.features and not inventory.has_events(field.kind, field.flag)
            ]
            missing = " and ".join(f"the field {column}" for column in columns) or None
            missing = missing and f"{missing} in {activity.kind} events"
        yield _Check(f"{activity.kind} events ({name})", missing)


def _check_rules(threat: Threat, inventory: _LogInventory) -> Iterator[_Check]:
    rule_set = load_rules(())
    rule_counts = Counter[tuple[str, str | None]]()
    for rule in rule_set.signal_rules:
        if rule.technique in threat.techniques:
            rule_counts.update(
                {
                    (base.log_source.title, _find_missing_export(base, base.log_source, inventory))
                    for base in rule_set.get_base_rules(rule)
                    if base.log_source
                }
            )
    for (title, missing), count in rule_counts.most_common():
        yield _Check(f"{title} ({count} rule{'s' * (count > 1)})", missing)


def _find_missing_export(rule: Rule, source: LogSource, inventory: _LogInventory) -> str | None:
    """A Microsoft 365 export is often filtered to some workloads."""
    if not inventory.has_source(source):
        return source.title
    if source is MICROSOFT_365:
        workloads = WORKLOADS[rule.document["logsource"]["service"]]
        if not inventory.has_workload(workloads):
            return f"{source.title} with the workload {workloads[0]}"
    return None


def _check_channels(threat: Threat, inventory: _LogInventory) -> Iterator[_Check]:
    for channel in (channel for channel in CHANNELS if channel.name in threat.channels):
        has_accesses = inventory.has_events(
            channel.kind, col("action").is_in(channel.actions), ~FAILED, channel.resource != ""
        )
        missing = f"{channel.kind} events that name the {channel.noun} {channel.participle}"
        yield _Check(f"the {channel.name} channel", None if has_accesses else missing)
