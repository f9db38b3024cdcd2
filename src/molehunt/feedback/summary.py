"""The effects of verdicts in the last `detect`, as stored in lessons.json. `entry` is an audit entry's number.

Aliases are the stored keys.
"""

from datetime import date

from pydantic import BaseModel, ConfigDict, Field


class StoredModel(BaseModel):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)


class SuppressionSummary(StoredModel):
    """One user's signal gives no evidence up to `max_value`. That has applied on `day_count` days so far."""

    entry: int
    signal_id: str = Field(validation_alias="feature", serialization_alias="feature")
    max_value: int = Field(validation_alias="most", serialization_alias="most")
    since: date
    until: date
    day_count: int = Field(validation_alias="days", serialization_alias="days")


class ScorePenalty(StoredModel):
    """Any user-day loses `points` times the signal's fraction of its evidence."""

    signal_id: str = Field(validation_alias="feature", serialization_alias="feature")
    points: float
    entries: list[int]


class ModelSummary(StoredModel):
    """The latest residual model, which scores the days from `since`."""

    since: date
    malicious_days: int
    entries: list[int]


class RejectedVerdicts(StoredModel):
    """Days that the label audit excluded from training, and the verdicts on them, which have no effect."""

    day_count: int = Field(validation_alias="days", serialization_alias="days")
    users: list[str] = Field(validation_alias="people", serialization_alias="people")
    pattern: str | None
    entries: list[int]


class FeedbackSummary(StoredModel):
    """`last_entry` is the last audit entry that existed when `detect` ran.

    `next_fit_day` is the day of the logs on which the next model is fitted, if enough days are malicious.
    """

    last_entry: int = 0
    suppressions: list[SuppressionSummary] = Field(
        validation_alias="quietened", serialization_alias="quietened", default=[]
    )
    penalties: list[ScorePenalty] = Field(validation_alias="discounts", serialization_alias="discounts", default=[])
    model: ModelSummary | None = None
    next_fit_day: date | None = None
    rejections: list[RejectedVerdicts] = Field(validation_alias="refusals", serialization_alias="refusals", default=[])
