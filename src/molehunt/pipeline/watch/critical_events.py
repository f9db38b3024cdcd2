"""Reads the new lines of the logs, and keeps in memory only the events that a critical rule may match."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import polars as pl
from polars import col

from molehunt.core.atomic_files import create_staging_directory
from molehunt.core.event_schema import EVENT_SCHEMA
from molehunt.core.settings import Settings
from molehunt.formats.source import Source
from molehunt.ingest.manifest import FileManifest, FileRecord
from molehunt.ingest.read_plan import ReadPlanner, ReadScope
from molehunt.ingest.source_reader import SourceResult, read_source
from molehunt.rules.loader import load_rules
from molehunt.rules.stored_matches import MATCHES


class CriticalEventReader:
    """Starts at the checkpoints of `records`, and advances its own copy of them. It changes nothing in the run."""

    def __init__(self, records: Iterable[FileRecord]) -> None:
        self._records = tuple(records)

    def read_new_events(self, sources: Sequence[Source], settings: Settings) -> pl.DataFrame:
        """Return the candidates (EVENT_SCHEMA). If it raises, the next call reads the same lines again."""
        is_candidate = _build_candidate_filter(settings)
        tables = [EVENT_SCHEMA.to_frame()]

        def keep_candidates(events: pl.DataFrame) -> None:
            tables.append(pl.concat([EVENT_SCHEMA.to_frame(), events], how="diagonal").filter(is_candidate))

        manifest = FileManifest(self._records, settings)
        with create_staging_directory(None) as staging_directory:
            planner = ReadPlanner(manifest, settings, staging_directory, is_following=True)
            for plan in planner.plan_reads(sources)[1].values():
                if plan.previous and plan.scope is ReadScope.NOTHING:
                    result = SourceResult(replace(plan.previous.summary, file=plan.source.name))
                else:
                    result = read_source(plan.source, settings, keep_candidates)
                if result.summary.format:
                    manifest.finish_record(planner.complete_record(plan, result), result.summary)
        self._records = manifest.records
        return pl.concat(tables, rechunk=True)


def _build_candidate_filter(settings: Settings) -> pl.Expr:
    """A rule on raw records has been matched by the reader, whereas one on events needs their users resolved."""
    rule_set = load_rules(settings.rules)
    rules = [rule for rule in rule_set.matched_rules if rule_set.is_critical(rule)]
    kinds = sorted({kind for rule in rules for kind in rule.event_kinds})
    has_match = col(MATCHES).str.contains_any([rule.key for rule in rules])
    return has_match.fill_null(False) | col("kind").is_in(pl.Series(kinds, dtype=pl.String).implode())
