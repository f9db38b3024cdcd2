"""A rule as Molehunt uses it, apart from its condition."""

import hashlib
import string
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from molehunt.core.event_schema import EventKind
from molehunt.rules.log_sources import LogSource

Level = Literal["informational", "low", "medium", "high", "critical"]
ObservableType = Literal["email", "domain", "ip", "user", "application", "resource"]
Paths = Annotated[
    tuple[str, ...], Field(min_length=1), BeforeValidator(lambda paths: [paths] if isinstance(paths, str) else paths)
]

SIGNAL_PREFIX = "rule:"
EVENT_PREFIX = "molehunt."  # marks a path as a column of the normalised event
RESERVED_FIELDS = {"value", "s", "times", "resource"}


class UnsupportedRuleError(ValueError):
    """A valid Sigma rule that Molehunt cannot run."""


class Presentation(BaseModel):
    """A rule's custom attribute `molehunt`, which docs/rules.md explains."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    reason: str | None = None
    fields: dict[str, Paths] = {}
    defaults: dict[str, str] = {}
    observables: dict[str, ObservableType] = {}
    persons: tuple[str, ...] = ()
    external: str | None = None
    administrative: bool = False
    next_step: str | None = None

    @property
    def person_fields(self) -> set[str]:
        """The fields whose values pseudonymous output masks as names."""
        return {*self.persons, *(name for name, kind in self.observables.items() if kind == "user")}

    @model_validator(mode="after")
    def _validate_names(self) -> Self:
        if reserved := RESERVED_FIELDS & self.fields.keys():
            raise ValueError(f"the field name {min(reserved)!r} is reserved")
        names = {*self.defaults, *self.observables, *self.persons, *filter(None, [self.external])}
        for _, name, format_spec, conversion in string.Formatter().parse(self.reason or ""):
            if format_spec or conversion or (name is not None and not name.isidentifier()):
                raise ValueError("a placeholder of reason must be a plain name, such as {destination}")
            names |= {name} - RESERVED_FIELDS if name else set()
        if undefined := names - self.fields.keys():
            raise ValueError(f"{min(undefined)!r} is not defined in fields")
        return self


@dataclass(frozen=True)
class Correlation:
    """`group_paths` and `value_paths` are by the name of each base rule, since an alias differs between them."""

    type: str
    rule_names: tuple[str, ...]
    timespan_seconds: int
    min_value: float
    max_value: float
    group_paths: Mapping[str, tuple[str, ...]]
    value_paths: Mapping[str, tuple[str, ...]]
    generates_signals: bool


@dataclass(frozen=True, eq=False)
class Rule:
    """A rule matches raw records of `log_source`, is a `correlation`, or matches events of `event_kinds`."""

    name: str
    title: str
    level: Level
    technique: str | None
    presentation: Presentation
    document: dict[str, Any]
    is_builtin: bool
    log_source: LogSource | None = None
    event_kinds: tuple[EventKind, ...] = ()
    correlation: Correlation | None = None

    @property
    def signal_id(self) -> str:
        return SIGNAL_PREFIX + self.name

    @property
    def next_step(self) -> str | None:
        return self.presentation.next_step

    @property
    def observables(self) -> Mapping[str, str]:
        return self.presentation.observables

    def has_reference(self, reference: str) -> bool:
        """Return whether `reference` is the name, id, title or signal id of this rule."""
        return reference in (self.name, self.document.get("id"), self.title, self.signal_id)

    @cached_property
    def key(self) -> str:
        """Identifies the rule in stored matches."""
        return compute_key(self.name)


def compute_key(name: str) -> str:
    """Stored matches hold digests of names, which erasing a user cannot mistake for that user's name."""
    return hashlib.blake2b(name.encode(), digest_size=6).hexdigest()
