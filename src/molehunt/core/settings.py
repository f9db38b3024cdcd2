"""The settings of molehunt.toml."""

import codecs
import os
import tomllib
import zoneinfo
from datetime import date
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    field_validator,
    model_validator,
)

from molehunt.core.errors import MolehuntError
from molehunt.core.receiver_settings import ReceiverSettings

DEFAULT_SETTINGS_FILE = Path("molehunt.toml")

DateOrder = Literal["day-first", "month-first"]
Domain = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, pattern=r"^[^\s@/:]+$")]
Pattern = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"[^\s/\\*]")]


def _validate_encoding(name: str) -> str:
    try:
        "text".encode(name)
    except (LookupError, UnicodeError) as error:
        raise ValueError(f"{name!r} is not a text encoding. Give a name such as cp1252 or utf-16-le") from error
    return codecs.lookup(name).name


Encoding = Annotated[str, AfterValidator(_validate_encoding)]
Column = Literal[
    "time", "user", "action", "outcome", "reason", "background", "machine", "address", "country", "application",
    "target", "url", "removable", "sender", "to", "cc", "bcc", "attachments", "size", "id", "sensitivity_label",
]  # fmt: skip
EventType = Literal[
    "logon", "logoff", "device connect", "device disconnect", "file open", "file write", "file copy", "file delete",
    "file print", "email send", "email receive", "email view", "web visit", "web download", "web upload", "cloud open",
    "cloud write", "cloud download", "cloud upload", "cloud delete", "cloud share", "cloud forward", "cloud grant",
    "cloud use",
]  # fmt: skip
# The parser registry, in detection order. Each key names a module of ingest/parsers/.
FormatKey = Literal[
    "cert", "microsoft-365", "entra", "okta", "google-workspace", "cloudtrail", "github", "slack", "salesforce", "box",
    "osquery", "ocsf", "windows", "zeek", "ecs", "squid", "auth-log",
]  # fmt: skip


class SourceSettings(BaseModel):
    """One [[sources]] table, for the files that match both `files` and `format`. docs/sources.md explains it."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    files: str | None = None
    format: FormatKey | None = None
    zone: str | None = None
    year: int | None = Field(default=None, ge=1970, lt=2200)
    date_order: DateOrder | None = None
    encoding: Encoding | None = None
    columns: dict[Column, str] = {}
    actions: dict[str, EventType] = {}
    action: EventType | None = None
    failures: tuple[str, ...] = ()

    @field_validator("zone")
    @classmethod
    def _validate_zone(cls, zone: str | None) -> str | None:
        zone_names = {name.lower(): name for name in zoneinfo.available_timezones() - {"localtime", "Factory"}}
        if zone is not None and zone.strip().lower() not in zone_names:
            raise ValueError(f"{zone!r} is not a time zone. Give a name such as Europe/Berlin or UTC")
        return zone and zone_names[zone.strip().lower()]

    @model_validator(mode="after")
    def _validate_mapping(self) -> Self:
        if self.encoding and self.format:
            raise ValueError("a format is detected after decoding, so select the files for an encoding with files")
        if self.columns or self.actions or self.action or self.failures:
            if "time" not in self.columns or self.columns.keys().isdisjoint({"user", "machine", "address"}):
                raise ValueError("columns must name time, and user, machine or address")
            if "action" not in self.columns and (self.actions or not self.action):
                raise ValueError('name the column of the action, or give all records one, as in action = "logon"')
            if self.format:
                raise ValueError("a mapping has no format")
        return self


class RuleSource(BaseModel):
    """A file or directory of Sigma rules. A run stores the (name, text) of its `files`, so that it needs no other.

    `is_option` marks a source from `--rules`, which stays when the settings file is read again.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    path: str = Field(min_length=1)
    files: tuple[tuple[str, str], ...] = Field(default=(), repr=False)
    placeholders: dict[str, tuple[str, ...]] = {}
    is_option: bool = False

    @model_validator(mode="before")
    @classmethod
    def _wrap_path(cls, value: object) -> object:
        return {"path": os.fspath(value)} if isinstance(value, str | os.PathLike) else value


class Suppression(BaseModel):
    """One [[suppressions]] table. It hides what meets all of its conditions, on the days up to `expires`."""

    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True, str_min_length=1)

    rule: str | None = None
    user: str | None = None
    application: str | None = None
    domain: Domain | None = None
    path: str | None = None
    reason: str
    expires: date

    @model_validator(mode="after")
    def _require_condition(self) -> Self:
        if not (self.rule or self.user or self.application or self.domain or self.path):
            raise ValueError("a suppression must name a rule, user, application, domain or path")
        return self


class Settings(BaseModel):
    """The keys of molehunt.toml, which docs/settings.md explains. None is required."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)  # the input can hold a secret

    date_order: DateOrder | None = None
    encoding: Encoding = "utf-8"
    sources: tuple[SourceSettings, ...] = ()
    mail_domains: tuple[Domain, ...] = ()
    account_domains: tuple[Domain, ...] = ()
    not_people: tuple[str, ...] = ()
    also_people: tuple[str, ...] = ()
    office_zone: str | None = None
    zones: dict[str, str] = {}
    watchlist: tuple[Domain, ...] = ()
    priority_users: tuple[Pattern, ...] = ()
    sensitive_paths: tuple[Pattern, ...] = ()
    sensitive_labels: tuple[Pattern, ...] = ()
    threshold: float = Field(default=0.0, allow_inf_nan=False)
    rules: tuple[RuleSource, ...] = ()
    suppressions: tuple[Suppression, ...] = ()
    notifications: tuple[ReceiverSettings, ...] = ()
    retention_days: int | None = Field(default=None, ge=1, le=36_500, strict=True)

    @field_validator("notifications")
    @classmethod
    def _require_unique_names(cls, receivers: tuple[ReceiverSettings, ...]) -> tuple[ReceiverSettings, ...]:
        names = [receiver.name for receiver in receivers]
        if duplicate := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"two receivers are named {duplicate!r}. Give each its own name")
        return receivers

    @field_validator("rules", mode="before")
    @classmethod
    def _wrap_single_path(cls, value: object) -> object:
        return [value] if isinstance(value, str | os.PathLike) else value


def load_settings(config: Settings | str | os.PathLike[str] | None) -> Settings:
    """Read the file `config`, or else molehunt.toml in the working directory if there is one."""
    if isinstance(config, Settings):
        return config
    if config is None and not DEFAULT_SETTINGS_FILE.is_file():
        return Settings()
    path = Path(config or DEFAULT_SETTINGS_FILE)
    try:
        settings = Settings.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
        rules = tuple(
            item.model_copy(update={"path": str(path.parent / Path(item.path).expanduser())}) for item in settings.rules
        )
        receivers = tuple(
            item.model_copy(update={"url_file": str(path.parent.absolute() / Path(item.url_file).expanduser())})
            if item.url_file
            else item
            for item in settings.notifications
        )
        return settings.model_copy(update={"rules": rules, "notifications": receivers})
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise MolehuntError(f"cannot be read as settings in UTF-8 TOML: {error}", path) from error
    except ValidationError as error:
        messages = "; ".join(
            f"{'.'.join(key for key in detail['loc'] if isinstance(key, str))}: {detail['msg']}"
            for detail in error.errors()
        )
        raise MolehuntError(f"{messages}. The settings are {', '.join(Settings.model_fields)}.", path) from error
