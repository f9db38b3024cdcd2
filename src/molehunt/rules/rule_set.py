"""The rules of one run, and what follows from their references to one another."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property

from molehunt.rules.condition import Condition
from molehunt.rules.log_sources import LogSource
from molehunt.rules.rule import EVENT_PREFIX, Rule, compute_key

MATCHER_VERSION = 2  # increase it whenever the stored matches of a record would change
MAX_LISTED_TITLES = 10


class RuleSet:
    """`refusals` has the titles of the valid rules that cannot run, by cause. `conditions` are already compiled."""

    def __init__(
        self, rules: Sequence[Rule], refusals: Mapping[str, Sequence[str]], conditions: Mapping[str, Condition]
    ) -> None:
        self.rules = tuple(rules)
        self.refusals = refusals
        self.by_name = {rule.name: rule for rule in rules}
        self._conditions = dict(conditions)
        self._digests: dict[str | None, str] = {}

    @cached_property
    def signal_rules(self) -> tuple[Rule, ...]:
        """The rules that give signals. By Sigma's default, the base rules of a correlation give none."""
        correlations = [rule.correlation for rule in self.rules if rule.correlation]
        base_names = {name for item in correlations for name in item.rule_names}
        base_names -= {name for item in correlations if item.generates_signals for name in item.rule_names}
        # A user's correlation over a built-in rule must not switch that rule off.
        builtin_correlations = [rule.correlation for rule in self.rules if rule.correlation and rule.is_builtin]
        builtin_base_names = {name for item in builtin_correlations for name in item.rule_names}
        base_names -= {rule.name for rule in self.rules if rule.is_builtin} - builtin_base_names
        return tuple(rule for rule in self.rules if rule.level != "informational" and rule.name not in base_names)

    @cached_property
    def matched_rules(self) -> tuple[Rule, ...]:
        """The rules whose matches some signal needs."""
        needed_names = {base.name for rule in self.signal_rules for base in self.get_base_rules(rule)}
        return tuple(rule for rule in self.rules if rule.name in needed_names)

    def get_base_rules(self, rule: Rule) -> list[Rule]:
        """Return the rules that the correlation `rule` refers to, or else `rule` itself."""
        return [self.by_name[name] for name in rule.correlation.rule_names] if rule.correlation else [rule]

    def get_log_sources(self, rule: Rule) -> list[LogSource]:
        """Return the sources of the raw records that `rule` needs."""
        return [base.log_source for base in self.get_base_rules(rule) if base.log_source]

    def get_raw_rules(self, format_key: str | None) -> list[Rule]:
        return [rule for rule in self.matched_rules if rule.log_source and rule.log_source.format_key == format_key]

    def get_condition(self, rule: Rule) -> Condition:
        if rule.name not in self._conditions:
            from molehunt.rules.sigma_compiler import compile_condition

            self._conditions[rule.name] = compile_condition(rule.document)
        return self._conditions[rule.name]

    def get_stored_paths(self, rule: Rule) -> list[str]:
        """Return the raw paths whose values are stored with a match of `rule`. No other raw value is kept."""
        paths: set[str] = set()
        for dependant in self.signal_rules:
            if rule in self.get_base_rules(dependant):
                paths.update(path for field in dependant.presentation.fields.values() for path in field)
                if correlation := dependant.correlation:
                    paths.update(correlation.group_paths[rule.name], correlation.value_paths[rule.name])
        return sorted(path for path in paths if not path.startswith(EVENT_PREFIX))

    def is_urgent(self, rule: Rule) -> bool:
        """Return whether one match of `rule` can raise an alert."""
        return rule.level in ("high", "critical") and rule in self.signal_rules

    def is_critical(self, rule: Rule) -> bool:
        """Return whether `rule` is critical, or is a base rule of a critical correlation."""
        return any(item.level == "critical" and rule in self.get_base_rules(item) for item in self.signal_rules)

    def compute_digest(self, format_key: str | None) -> str:
        """Return a digest of all that decides the stored matches in a file of `format_key`, or "" if it has none."""
        if format_key not in self._digests:
            parts = sorted(
                f"{rule.name} {rule.document['logsource']} {rule.document['detection']} "
                f"{self.get_stored_paths(rule)} {self.is_urgent(rule)} {self.is_critical(rule)}"
                for rule in self.get_raw_rules(format_key)
            )
            self._digests[format_key] = compute_key(json.dumps([MATCHER_VERSION, parts])) if parts else ""
        return self._digests[format_key]

    def describe_refusals(self) -> list[str]:
        return [f"Rules not run, because {cause}: {format_titles(titles)}." for cause, titles in self.refusals.items()]


def format_titles(titles: Sequence[str]) -> str:
    listed = ", ".join(f'"{title}"' for title in titles[:MAX_LISTED_TITLES])
    return listed if len(titles) <= MAX_LISTED_TITLES else f"{listed} and {len(titles) - MAX_LISTED_TITLES:,} more"
