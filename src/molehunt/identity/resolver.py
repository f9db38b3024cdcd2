"""Resolves accounts to users."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

import polars as pl
from polars import col

from molehunt.core.event_schema import ADDRESS_SEPARATOR
from molehunt.core.settings import Settings
from molehunt.identity.accounts import Account, infer_internal_domains
from molehunt.identity.user_directory import MIN_STAFF_DOMAIN_FRACTION

# `user` is null for a service and for a placeholder, which a source writes where it knows of no account.
ACCOUNT_SCHEMA = pl.Schema({"account": pl.String, "user": pl.String, "placeholder": pl.Boolean})

type DirectoryEntry = tuple[Account, tuple[Account, ...]]  # a row's primary account and its aliases


class IdentityResolver:
    """Resolves the accounts in the logs, and any other name, to users.

    The result depends on neither the order of the accounts nor their event counts, and holds for all days.
    """

    def __init__(self, accounts: Iterable[str], user_directory: pl.DataFrame, settings: Settings) -> None:
        self._settings = settings
        log_accounts = {text: Account.from_text(text) for text in sorted(set(accounts))}
        user_directory = _link_hr_rows(user_directory)
        entries = _list_directory_entries(user_directory)
        configured_domains = [domain.upper() for domain in (*settings.account_domains, *settings.mail_domains)]
        self._domains = infer_internal_domains(
            (account for account in log_accounts.values() if not (account.is_placeholder or account.is_service)),
            (primary for primary, _ in entries),
            [*configured_domains, *_find_staff_domains(user_directory)],
        )
        self._users_by_name, self._users_by_key = self._index_users(entries)
        service_accounts = map(Account.from_text, user_directory.filter("service")["user"])
        self._service_users = set(map(self._resolve_account, service_accounts))
        rows = [(text, self.resolve_user(text), account.is_placeholder) for text, account in log_accounts.items()]
        self.accounts = pl.DataFrame(rows, schema=ACCOUNT_SCHEMA, orient="row")
        self.user_directory = self._resolve_directory(user_directory)

    @property
    def internal_domains(self) -> frozenset[str]:
        return self._domains.domains

    def resolve_user(self, text: str) -> str | None:
        """Return the user behind an account, a mail address or a user id; None for a service or a placeholder."""
        account = Account.from_text(text.strip().upper())
        user = self._resolve_account(account)
        names = (account.qualified_name, account.name, user)
        if _has_matching_name(names, self._settings.also_people) and not account.is_placeholder:
            return user
        if account.is_placeholder or account.is_service or user in self._service_users:
            return None
        return None if _has_matching_name(names, self._settings.not_people) else user

    def _resolve_account(self, account: Account) -> str:
        key = self._domains.get_key(account)
        listed_user = self._users_by_name.get(account.qualified_name) or self._users_by_name.get(key)
        return listed_user or self._users_by_key.get(key, key)

    def _index_users(self, entries: list[DirectoryEntry]) -> tuple[dict[str, str], dict[str, str]]:
        """Return the user for each qualified name in `entries` and for each key, omitting those with several."""
        owners_by_name, canonical_accounts = _merge_entries(entries)
        owners_by_key: dict[str, set[Account]] = defaultdict(set)
        for name, owners in owners_by_name.items():
            owners_by_key[self._domains.get_key(Account.from_text(name))] |= owners
        user_ids = {}
        for account in canonical_accounts:
            key = self._domains.get_key(account)
            user_ids[account] = key if len(owners_by_key[key]) == 1 else account.qualified_name

        def keep_unambiguous(table: dict[str, set[Account]]) -> dict[str, str]:
            return {name: user_ids[min(owners)] for name, owners in table.items() if len(owners) == 1}

        return keep_unambiguous(owners_by_name), keep_unambiguous(owners_by_key)

    def _resolve_directory(self, user_directory: pl.DataFrame) -> pl.DataFrame:
        names = pl.concat([user_directory["user"], user_directory["supervisor"]]).drop_nulls().unique()
        user_ids = {name: self._resolve_account(Account.from_text(name)) for name in names}
        return user_directory.with_columns(
            col("user", "supervisor").replace_strict(user_ids, default=None, return_dtype=pl.String)
        )


def _link_hr_rows(user_directory: pl.DataFrame) -> pl.DataFrame:
    """Give an HR row with only one identifier, such as a staff number, to the one user who has it as an alias."""
    is_unlinked = col("feed").is_not_null() & col("aliases").is_null() & col("email").is_null()
    if user_directory.filter(is_unlinked).is_empty():
        return user_directory
    aliases = user_directory.select("user", "aliases").drop_nulls().unique()
    owners = aliases.with_columns(col("aliases").str.split(ADDRESS_SEPARATOR)).explode("aliases")
    owners = owners.unique().unique("aliases", keep="none")
    owner = col("user").replace(owners["aliases"], owners["user"])
    return user_directory.with_columns(user=pl.when(is_unlinked).then(owner).otherwise("user"))


def _merge_entries(entries: list[DirectoryEntry]) -> tuple[dict[str, set[Account]], set[Account]]:
    """Return the canonical accounts that list each qualified name, and all canonical accounts (one a user)."""
    owners_by_name: dict[str, set[Account]] = defaultdict(set)
    canonical_accounts: dict[Account, Account] = {}
    for primary, aliases in entries:
        names = [account.qualified_name for account in (primary, *aliases)]
        # A row that has only addresses extends the user whom another file lists under one of them.
        owners = set[Account]().union(*(owners_by_name[name] for name in names)) if primary.domain else set()
        canonical = canonical_accounts.setdefault(primary, owners.pop() if len(owners) == 1 else primary)
        for name in names:
            owners_by_name[name].add(canonical)
    owners_by_name |= {primary.qualified_name: {canonical} for primary, canonical in canonical_accounts.items()}
    return owners_by_name, set(canonical_accounts.values())


def _list_directory_entries(user_directory: pl.DataFrame) -> list[DirectoryEntry]:
    """Return the distinct rows: those with a bare primary name first, then by descending alias count."""
    rows = user_directory.select("user", col("aliases").str.split(ADDRESS_SEPARATOR).fill_null([])).unique().rows()
    entries = [(Account.from_text(user), tuple(map(Account.from_text, aliases))) for user, aliases in rows]
    return sorted(entries, key=lambda entry: (bool(entry[0].domain), -len(entry[1]), entry))


def _find_staff_domains(user_directory: pl.DataFrame) -> list[str]:
    domains: list[str] = []
    for column in ("user", "email"):
        accounts = [Account.from_text(text.upper()) for text in user_directory[column].drop_nulls().unique()]
        counts = Counter(account.domain for account in accounts if account.domain and not account.is_guest)
        domains += [domain for domain, count in counts.items() if count >= MIN_STAFF_DOMAIN_FRACTION * len(accounts)]
    return domains


def _has_matching_name(names: Sequence[str], patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern.upper()) for pattern in patterns for name in names)
