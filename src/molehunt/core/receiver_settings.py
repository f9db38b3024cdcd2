"""One [[notifications]] table of molehunt.toml."""

import re
from pathlib import PurePath
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, field_validator, model_validator

SeverityName = Literal["low", "medium", "high", "critical"]
URL_SCHEME = re.compile(r"\s*([A-Za-z][A-Za-z0-9]{0,19})://")


class ReceiverSettings(BaseModel):
    """A receiver, whose Apprise URL is `url`, the environment variable `url_env` or the content of `url_file`.

    Any part of a URL can be a secret, so `url` is never serialised, and no other field accepts a URL. A stored receiver
    can therefore have none of the three. `name` identifies the receiver in the outbox and in messages.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    name: str = Field(pattern=r"^[\w .-]{1,80}$")
    url: SecretStr | None = Field(default=None, exclude=True)
    url_env: str | None = None
    url_file: str | None = Field(default=None, min_length=1)
    min_severity: Annotated[SeverityName, BeforeValidator(lambda value: str(value).lower())] = "low"

    @model_validator(mode="before")
    @classmethod
    def _add_default_name(cls, value: object) -> object:
        fields = {"url": value} if isinstance(value, str) else value
        if not isinstance(fields, dict):
            return fields
        url = fields.get("url")
        scheme = URL_SCHEME.match(url.get_secret_value() if isinstance(url, SecretStr) else str(url))
        location = PurePath(str(fields.get("url_env") or fields.get("url_file") or "receiver")).name
        return {"name": scheme[1].lower() if scheme else re.sub(r"[^\w .-]", "-", location)[:80], **fields}

    @field_validator("url_env")
    @classmethod
    def _validate_variable_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Za-z_]\w*", name):
            raise ValueError("url_env is the name of an environment variable, such as SLACK_URL, and not its value")
        return name

    @field_validator("url_file")
    @classmethod
    def _validate_path(cls, path: str | None) -> str | None:
        if path is not None and "://" in path:
            raise ValueError("url_file is the path of a file that contains the URL, and not the URL")
        return path

    @model_validator(mode="after")
    def _require_single_url(self) -> Self:
        if sum(value is not None for value in (self.url, self.url_env, self.url_file)) > 1:
            raise ValueError("give only one of url, url_env and url_file")
        return self
