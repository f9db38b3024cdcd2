"""Reads the user directory: each user's accounts, role, supervisor and location, and when they became known."""

import re
from collections.abc import Sequence
from datetime import date
from functools import partial
from pathlib import PurePath

import polars as pl
from polars import col

from molehunt.core.event_schema import ADDRESS_SEPARATOR
from molehunt.core.settings import DateOrder
from molehunt.formats.cells import collapse_whitespace, normalize_label, strip_cell
from molehunt.formats.field_values import parse_mail_addresses
from molehunt.formats.text_table import TextTable
from molehunt.identity.hr_columns import (
    HR_HEADERS,
    HR_SCHEMA,
    IDENTIFYING_ATTRIBUTES,
    parse_export_date,
    read_hr_columns,
)

USER_DIRECTORY_FORMAT = "directory"
USER_DIRECTORY_VERSION = 2
_IDENTITY_COLUMNS = ("user", "aliases", "name", "email", "role", "department", "team", "supervisor")
_LOCATION_COLUMNS = ("zone", "office", "city", "country")
USER_DIRECTORY_SCHEMA = pl.Schema(
    {
        "since": pl.Date(),
        **dict.fromkeys(_IDENTITY_COLUMNS + _LOCATION_COLUMNS, pl.String()),
        "service": pl.Boolean(),
        **HR_SCHEMA,
    }
)
EARLIEST_DATE = date(1970, 1, 1)
MIN_STAFF_DOMAIN_FRACTION = 0.1  # of the directory; a rarer domain is a contractor's or a private one

# The headers of each attribute in order of preference, normalised as in `_find_columns`. docs/people.md lists them.
HEADERS = {
    "login": "person user samaccountname onpremisessamaccountname username login loginname userprincipalname upn",
    "id": "userid uid",
    "email": "email mail emailaddress primaryemail primaryemailaddress workemail emailwork primaryworkemail "
    "emailprimarywork businessemail primarysmtpaddress",
    "number": "employeeid employeenumber workerid personnelnumber staffid",
    "aliases": "aliases alias account accounts proxyaddresses emailaliases emailaddresses mailnickname",
    "keys": "onpremisesuserprincipalname objectid id objectguid sid objectsid onpremisessecurityidentifier",
    "name": "employeename displayname fullname name worker preferredname legalname cn",
    "given": "firstname givenname",
    "family": "lastname surname familyname sn",
    "path": "distinguishedname dn onpremisesdistinguishedname",
    "role": "jobtitle employeetitle businesstitle role title position jobprofile",
    "department": "department dept division",
    "team": "team supervisoryorganization orgunitpath orgunit",
    "supervisor": "manageremail supervisoremail managerupn manageruserprincipalname managerid supervisorid "
    "supervisor manager managername supervisorname reportsto reportingto linemanager",
    "zone": "timezone zone tz timezonesidkey",
    "office": "office officelocation physicaldeliveryofficename location worklocation buildingid",
    "city": "city l",
    "country": "country countryorregion c co countrycode usagelocation",
    "type": "usertype employeetype accounttype workertype recipienttypedetails",
    **HR_HEADERS,
}
PRIMARY_ATTRIBUTES = ("login", "id", "email", "number")
ACCOUNT_ATTRIBUTES = (*PRIMARY_ATTRIBUTES, "aliases", "keys")
PROFILE_ATTRIBUTES = ("aliases", "role", "department", "team", "supervisor", "zone", "office")
LOG_COLUMN = re.compile(
    r"(event|creation)?(time|date|datetime|timestamp)(utc|generated)?|day|ts|action|activity|operations?"
    r"|event(id|type|name)?|url|(client|source|src)?ip(address)?"
)
SERVICE_TYPE = r"(?i)^(service([ _-]?(account|principal))?|system|application|bot|(shared|room|equipment) ?mailbox)$"
# Exchange writes SMTP:a@x+smtp:b@x. Any other plus sign is part of an address.
ALIAS_SEPARATOR = r"\s*(?:[;,|\n]|[+ ](?:SMTP|SIP):|[+ ]((?:X500|X400|SPO):))\s*"
ALIAS_SCHEME = r"^(SMTP|SIP):"
NON_ACCOUNT_ALIAS = r"^$|^[A-Z\d]+:[^:]*$|^.{0,4}="  # other address schemes, and fragments of X.500 names


def is_user_directory(columns: Sequence[str]) -> bool:
    """Return whether `columns` identify a user, give one more attribute, and have no time or action as a log has."""
    has_profile = (
        _find_columns(columns, *PROFILE_ATTRIBUTES, *IDENTIFYING_ATTRIBUTES)
        or set(_find_columns(columns, "status")) - {"status"}
        or len(_find_columns(columns, "login", "id", "email")) > 1
        or (_find_columns(columns, "email") and _find_columns(columns, "name", "family"))
    )
    is_log = any(LOG_COLUMN.fullmatch(column.replace("_", "")) for column in columns)
    return bool(_find_columns(columns, *PRIMARY_ATTRIBUTES) and has_profile) and not is_log


def select_primary_account(columns: Sequence[str]) -> pl.Expr:
    """Return each row's first non-empty account, in the order of PRIMARY_ATTRIBUTES."""
    return _select_attribute(columns, *PRIMARY_ATTRIBUTES).str.to_uppercase()


def parse_effective_date(path: str) -> date:
    """Return the first day of the month after the one in the file's name, or EARLIEST_DATE if it has none.

    A month's file already omits the users who leave during that month, so using it earlier would leak the future.
    """
    name = PurePath(path).name
    match = re.search(r"(?<!\d)(?P<year>(?:19|2[01])\d\d)[-_. ]?(?P<month>0[1-9]|1[0-2])(?:\d\d)?(?!\d)", name)
    match = match or re.search(r"(?<!\d)(?P<month>0?[1-9]|1[0-2])[-_. ](?P<year>(?:19|2[01])\d\d)(?!\d)", name)
    if not match:
        return EARLIEST_DATE
    year, month = int(match["year"]), int(match["month"])
    return date(year + month // 12, month % 12 + 1, 1)


def read_user_directory(
    rows: pl.DataFrame, table: TextTable, date_order: DateOrder | None
) -> tuple[pl.DataFrame, list[str]]:
    """Return the valid `rows` of `table` in USER_DIRECTORY_SCHEMA, and notes on the HR values that are not used.

    Users and supervisors are primary accounts.
    """
    since = parse_effective_date(table.source.name)
    export_date = parse_export_date(table.source.name, None if since == EARLIEST_DATE else since)
    hr_columns = {attribute: _find_columns(table.columns, attribute) for attribute in HR_HEADERS}
    hr_values, notes = read_hr_columns(rows, hr_columns, export_date, date_order)
    users = _select_users(rows, table).hstack(hr_values)
    accounts = users.select("user", key="accounts").explode("key")
    accounts = accounts.with_columns(col("key").str.replace(ALIAS_SCHEME, ""))
    accounts = _drop_shared_keys(accounts.filter(~col("key").str.contains(NON_ACCOUNT_ALIAS)), users["user"])
    aliases = accounts.filter(col("key") != col("user")).group_by("user")
    aliases_by_user = aliases.agg(aliases=col("key").sort().str.join(ADDRESS_SEPARATOR))
    users = users.with_columns(supervisor=_resolve_supervisor(users, accounts))
    return users.join(aliases_by_user, on="user", how="left").select(USER_DIRECTORY_SCHEMA.names()), notes


def join_directory_column(user_days: pl.DataFrame, user_directory: pl.DataFrame, column: str) -> pl.DataFrame:
    """Add `column` of `user_directory`, as known on each day, to `user_days`. The result is sorted by day.

    A file without that column, such as a list of aliases, changes nothing.
    """
    entries = user_directory.select("since", "user", column).filter(col(column).count().over("since") > 0)
    entries = entries.sort("since", "user", column).filter(col(column).ne_missing(col(column).shift()).over("user"))
    user_days = user_days if user_days["day"].is_sorted() else user_days.sort("day", maintain_order=True)
    joined = user_days.select("user", "day").join_asof(
        entries, left_on="day", right_on="since", by="user", check_sortedness=False
    )
    return user_days.with_columns(joined[column])


def _select_users(rows: pl.DataFrame, table: TextTable) -> pl.DataFrame:
    """Return the attributes of each row, with all its accounts in the list column `accounts`."""
    select = partial(_select_attribute, table.columns)
    full_name = pl.concat_str(select("given"), select("family"), separator=" ", ignore_nulls=True)
    account_cells = map(strip_cell, _find_columns(table.columns, *ACCOUNT_ATTRIBUTES))
    accounts = pl.concat_str(account_cells, separator=ADDRESS_SEPARATOR, ignore_nulls=True)
    users = rows.select(
        *(select(name).alias(name) for name in ("email", "path", "department", "team", *_LOCATION_COLUMNS)),
        since=pl.lit(parse_effective_date(table.source.name)),
        user=select_primary_account(table.columns),
        accounts=accounts.str.to_uppercase().str.replace_all(ALIAS_SEPARATOR, ";$1").str.split(ADDRESS_SEPARATOR),
        name=collapse_whitespace(pl.coalesce(select("name"), full_name.replace("", None))),
        role=normalize_label(select("role")).str.to_lowercase(),
        supervisor=collapse_whitespace(select("supervisor")).str.to_uppercase(),
        service=select("type").str.contains(SERVICE_TYPE).fill_null(False),
    )
    is_guest = col("accounts").list.join("").str.contains("#EXT#", literal=True)
    return users.with_columns(email=pl.when(~is_guest).then(parse_mail_addresses(users["email"])))


def _resolve_supervisor(users: pl.DataFrame, accounts: pl.DataFrame) -> pl.Expr:
    """Resolve a supervisor given by account, name or distinguished name. An unlisted address may be in another file."""
    names = [users.select("user", key=col(name).str.to_uppercase()) for name in ("name", "path")]
    keys = _drop_shared_keys(pl.concat([accounts, *names]), users["user"])
    supervisor = col("supervisor")
    common_name = supervisor.str.extract(r"^CN=((?:[^,\\]|\\.)+),").str.replace_all(r"\\(.)", "$1")
    listed_supervisors = (
        key.replace_strict(keys["key"], keys["user"], default=None, return_dtype=pl.String)
        for key in (supervisor, common_name)
    )
    return pl.coalesce(*listed_supervisors, pl.when(supervisor.str.contains(r"^\S+@\S+$")).then(supervisor))


def _drop_shared_keys(keys: pl.DataFrame, primary_accounts: pl.Series) -> pl.DataFrame:
    """Drop each key that several users list, except from the user whose primary account it is."""
    keys = keys.drop_nulls().filter((col("key") == col("user")) | ~col("key").is_in(primary_accounts.implode()))
    return keys.unique().unique("key", keep="none")


def _find_columns(columns: Sequence[str], *attributes: str) -> list[str]:
    """Return the columns of `attributes` in order of preference. Google appends [Required]; Okta prefixes profile."""
    columns_by_header = {
        re.sub(r"^(user_)?profile_|_(required|read_only)$|_", "", column): column for column in reversed(columns)
    }
    unprefixed = {header.removeprefix("user"): column for header, column in columns_by_header.items()}
    columns_by_header = unprefixed | columns_by_header
    headers = (header for attribute in attributes for header in HEADERS[attribute].split())
    return list(dict.fromkeys(columns_by_header[header] for header in headers if header in columns_by_header))


def _select_attribute(columns: Sequence[str], *attributes: str) -> pl.Expr:
    return pl.coalesce(*map(strip_cell, _find_columns(columns, *attributes)), pl.lit(None, pl.String))
