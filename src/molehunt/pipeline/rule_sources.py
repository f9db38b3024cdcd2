"""Reads the rules that a run is to use, and keeps their text in its settings."""

from collections.abc import Sequence
from pathlib import Path

from molehunt.core.settings import RuleSource, Settings
from molehunt.detectors.registry import get_signal_definitions
from molehunt.detectors.suppression import validate_suppressions
from molehunt.rules.loader import load_rules, read_rule_files


def resolve_rules(settings: Settings, stored: Settings, paths: Sequence[str] | None) -> tuple[Settings, list[str]]:
    """Return `settings` with the current text of its own rules and of those at `paths`, and notes on them.

    With `paths` None, those that were given for `stored` are kept. An invalid rule raises MolehuntError.
    """
    option_sources = [source for source in stored.rules if source.is_option]
    if paths is not None:
        option_sources = [RuleSource(path=path, is_option=True) for path in paths]
    sources = []
    notes = []
    for source in (*(source for source in settings.rules if not source.is_option), *option_sources):
        if source.files and not Path(source.path).exists():
            notes.append(f"{source.path} is gone, so the run's copy of its rules was used. --reset discards it.")
            sources.append(source)
        else:
            sources.append(read_rule_files(source))
    settings = settings.model_copy(update={"rules": tuple(sources)})
    if sources:
        rule_set = load_rules(sources)
        notes.append(f"Rules in use beside the built-in ones: {sum(not rule.is_builtin for rule in rule_set.rules):,}.")
        notes += rule_set.describe_refusals()
    if settings.suppressions:
        validate_suppressions(settings, get_signal_definitions(settings))
    return settings, notes
