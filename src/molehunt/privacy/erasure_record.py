"""The contents of forgotten.json: what a run has erased, as keyed digests in place of names."""

from datetime import date, datetime

from pydantic import BaseModel, ConfigDict, Field

from molehunt.privacy.name_matcher import NameIndex


class ErasedUser(BaseModel):
    """A user whose data is erased up to `until`. The field names are stored, and all names are keyed digests.

    `accounts` are complete account names, and `ids` match in any of the organisation's `domains`. `name_index` finds
    the user in free text. `stays` are the (column, value, start, end) of the events that named no account and were
    attributed to the user.

    `later_times` are the times of the events that the run held with dates after `until`. They are erased too.

    Format 1 has `names` (lower-case words joined by spaces) and their `first_words` in place of `name_index`. A digest
    cannot be converted, so those records are still matched word by word.
    """

    until: datetime
    later_times: frozenset[datetime] = frozenset()
    accounts: frozenset[str]
    ids: frozenset[str]
    domains: frozenset[str]
    stays: tuple[tuple[str, str, datetime, datetime], ...]
    name_index: NameIndex = NameIndex()
    names: frozenset[str] = frozenset()
    first_words: frozenset[str] = frozenset()


class ErasureRecord(BaseModel):
    """`before` is the first retained day, and `start` the moment at which it had begun in every time zone in use.

    `masked_names` has the names that erasures removed from the run's users, which pseudonymous output still masks.
    """

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    users: tuple[ErasedUser, ...] = Field(validation_alias="people", serialization_alias="people", default=())
    before: date | None = None
    start: datetime | None = None
    masked_names: tuple[NameIndex, ...] = ()

    def __add__(self, other: ErasureRecord) -> ErasureRecord:
        latest = max(self, other, key=lambda record: record.before or date.min)
        return ErasureRecord(
            users=self.users + other.users,
            before=latest.before,
            start=latest.start,
            masked_names=self.masked_names + other.masked_names,
        )
