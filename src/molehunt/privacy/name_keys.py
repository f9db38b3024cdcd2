"""Derives, from the user directory and the accounts in the logs, the keys that `NameMatcher` searches for."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from anyascii import anyascii

from molehunt.core.event_schema import ADDRESS_SEPARATOR
from molehunt.identity.accounts import Account
from molehunt.identity.resolver import IdentityResolver
from molehunt.privacy.name_matcher import NameKind
from molehunt.privacy.normalization import fold_words

type NameKeys = dict[str, NameKind]

MIN_KEY_LENGTH = 2
MAX_NAME_WORDS = 12  # a longer text is no name, and has too many orders; its words still match one by one
MIN_ERASABLE_LENGTH = 3
MIN_ERASABLE_NUMBER_LENGTH = 6
MIN_ABBREVIATION_LENGTH = 6  # an initial and a short surname often spell a word: S. Hall, T. Able
OPAQUE_IDENTIFIER = re.compile(r"(?i)\bS-1(?:-\d+){3,15}|\b[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}")  # SID or GUID
TO_DIGRAPHS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa", "đ": "dj"})
# Finds the second letter of "ue" in Mueller, but not in a name as short as Doe or Baer, which would become a word.
DIGRAPH_SUFFIX = re.compile(r"(?:(?<=[aou])e|(?<=a)a)(?=[^\W\daeiou]\w)")
INNER_PUNCTUATION = re.compile(r"(?<=\w)[-'\u2019](?=\w)")
KIND_PRECEDENCE = (NameKind.IDENTIFIER, NameKind.FULL_NAME, NameKind.NAME_PART)


def collect_accounts(resolver: IdentityResolver) -> dict[str, set[str]]:
    """Return all account names, aliases and email addresses by user.

    An account that the settings exclude from scoring may still be a person's, so it is listed as its own user.
    """
    accounts: dict[str, set[str]] = defaultdict(set)
    for user, email, aliases in resolver.user_directory.select("user", "email", "aliases").unique().iter_rows():
        accounts[user] |= {user, *filter(None, [email, *(aliases or "").split(ADDRESS_SEPARATOR)])}
    for raw_account, user in resolver.accounts.select("account", "user").drop_nulls("account").iter_rows():
        account = Account.from_text(raw_account.upper())
        if user or not (account.is_service or account.is_placeholder):
            accounts[user or raw_account] |= {user or raw_account, raw_account}
    return dict(accounts)


def build_keys_by_user(resolver: IdentityResolver, accounts: Mapping[str, Iterable[str]]) -> dict[str, NameKeys]:
    """Return the keys of each user in `accounts`, from those accounts and their names in the directory."""
    full_names = defaultdict(list)
    for user, name in resolver.user_directory.select("user", "name").drop_nulls().unique().iter_rows():
        full_names[user].append(name)
    return {user: build_keys(accounts[user], full_names[user]) for user in accounts}


def build_keys(accounts: Iterable[str], full_names: Iterable[str]) -> NameKeys:
    """Return the keys of one user."""
    return merge_keys(_iter_keys(accounts, full_names))


def build_whole_name_keys(names: Iterable[str]) -> NameKeys:
    """Return keys for `names` but not for their single words, since a name may be a group's: "Mailbox Admins"."""
    keys = []
    for name in names:
        for words in transliterate_name(name):
            keys += [" ".join(words), *(key for key, kind in _iter_name_keys(words) if kind == NameKind.FULL_NAME)]
    return {key: NameKind.FULL_NAME for key in keys if len(key) >= MIN_KEY_LENGTH}


def collect_keys(resolver: IdentityResolver) -> NameKeys:
    """Return the keys of all users."""
    return merge_keys(iter_all_keys(build_keys_by_user(resolver, collect_accounts(resolver))))


def iter_all_keys(keys_by_user: Mapping[str, NameKeys]) -> Iterator[tuple[str, NameKind]]:
    for keys in keys_by_user.values():
        yield from keys.items()


def select_erasable_keys(
    user: str, keys_by_user: Mapping[str, NameKeys], accounts: Mapping[str, Iterable[str]]
) -> NameKeys:
    """Return the keys that identify `user`, and as PROTECTED the other users' keys and accounts that contain one.

    Erasure cannot be undone, so this omits short keys, and a first name or surname that another user shares.
    """
    other_users = [other for other in keys_by_user if other != user]
    other_keys = {key for other in other_users for key in keys_by_user[other]}
    erasable_keys = {
        key: kind
        for key, kind in keys_by_user[user].items()
        if len(key) >= (MIN_ERASABLE_NUMBER_LENGTH if key.isdigit() else MIN_ERASABLE_LENGTH)
        and not (kind == NameKind.NAME_PART and key in other_keys)
    }
    other_keys |= {" ".join(fold_words(account)) for other in other_users for account in accounts[other]}
    protected_keys = (other_key for other_key in other_keys if any(key in other_key for key in erasable_keys))
    return dict.fromkeys(protected_keys, NameKind.PROTECTED) | erasable_keys


def merge_keys(keys: Iterable[tuple[str, NameKind]]) -> NameKeys:
    """Where a key has several kinds, keep the first in KIND_PRECEDENCE."""
    merged: NameKeys = {}
    for key, kind in keys:
        if key not in merged or KIND_PRECEDENCE.index(kind) < KIND_PRECEDENCE.index(merged[key]):
            merged[key] = kind
    return merged


def _iter_keys(raw_accounts: Iterable[str], full_names: Iterable[str]) -> Iterator[tuple[str, NameKind]]:
    accounts = [Account.from_text(raw_account.upper()) for raw_account in raw_accounts]
    names = set(full_names)
    for account_name in {account.name for account in accounts if not account.is_service}:
        keys = [" ".join(words) for words in transliterate_name(account_name)]
        yield from ((key, NameKind.IDENTIFIER) for key in keys if len(key) >= MIN_KEY_LENGTH)
        if not OPAQUE_IDENTIFIER.fullmatch(account_name):
            names.add(account_name)  # such as ann.lee
    for name in names:
        for words in transliterate_name(name):
            yield from _iter_name_keys([word for word in words if not word.isdigit()])


def _iter_name_keys(words: list[str]) -> Iterator[tuple[str, NameKind]]:
    """Yield each word, and the name in either order, with and without middle names and separators."""
    yield from ((word, NameKind.NAME_PART) for word in words if len(word) >= MIN_KEY_LENGTH)
    if not 2 <= len(words) <= MAX_NAME_WORDS:
        return
    first, *middle, last = words
    for ordered_words in (words, [last, first, *middle], [*middle, last, first], [first, last], [last, first]):
        # One word and an initial could be an English phrase: "a price".
        if sum(len(word) >= MIN_KEY_LENGTH for word in ordered_words) >= 2:
            yield " ".join(ordered_words), NameKind.FULL_NAME
            for index in range(len(ordered_words)):  # "seanobrien", "sean obrien", "seano brien"
                yield f"{''.join(ordered_words[:index])} {''.join(ordered_words[index:])}".strip(), NameKind.FULL_NAME
    if len(first[0] + last) >= MIN_ABBREVIATION_LENGTH:
        yield first[0] + last, NameKind.NAME_PART


def transliterate_name(name: str) -> list[list[str]]:
    """Return the words of each common ASCII form of `name`: Müller and Mueller both give muller and mueller."""
    name = unicodedata.normalize("NFC", name).lower()
    variants = {name, DIGRAPH_SUFFIX.sub("", name)}
    if not name.isascii():
        variants |= {name.translate(TO_DIGRAPHS), anyascii(name)}
    variants |= {INNER_PUNCTUATION.sub("", variant) for variant in variants}
    return [fold_words(variant) for variant in variants]
