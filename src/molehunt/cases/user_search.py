"""Finds the one user that an account, an email address, a name or a pseudonym refers to."""

from collections import defaultdict
from functools import cached_property

from molehunt.core.errors import MolehuntError
from molehunt.identity.resolver import IdentityResolver
from molehunt.privacy.name_keys import transliterate_name
from molehunt.privacy.pseudonyms import USER_PSEUDONYM, Pseudonymizer
from molehunt.privacy.redaction import Redactor

MAX_QUERY_LENGTH = 320  # the longest email address


class UserSearchError(MolehuntError):
    """A search that is invalid or matches no single user. Its message names nobody but the query."""


def is_pseudonym(query: str) -> bool:
    return bool(USER_PSEUDONYM.fullmatch(query.strip().lower()))


class UserSearch:
    """Covers every user in the logs or the user directory."""

    def __init__(self, resolver: IdentityResolver, redactor: Redactor, pseudonymizer: Pseudonymizer) -> None:
        self._resolver = resolver
        self._redactor = redactor
        self._users = {*resolver.accounts["user"].drop_nulls(), *resolver.user_directory["user"]}
        self._users_by_pseudonym = {pseudonymizer.format_user(user): user for user in self._users}

    def get_user(self, pseudonym: str) -> str | None:
        return self._users_by_pseudonym.get(pseudonym)

    def find_user(self, query: str) -> str:
        """Return the matching user, or raise UserSearchError. Accounts precede full names, and those partial names."""
        query = " ".join(query.split())
        if not 0 < len(query) <= MAX_QUERY_LENGTH:
            raise UserSearchError(f"Give a name, account or pseudonym of 1 to {MAX_QUERY_LENGTH} characters.")
        if is_pseudonym(query):
            users = {*filter(None, [self.get_user(query.lower())])}
        else:
            users = self._match_account(query) or self._match_name(query)
        if len(users) > 1:
            raise UserSearchError(f"{len(users):,} users match {query!r}. Give the account or email address of one.")
        if not users:
            raise UserSearchError(self._explain_no_match(query))
        return users.pop()

    def warm_caches(self) -> None:
        _ = self._users_by_name

    def _match_account(self, query: str) -> set[str]:
        return self._users & {query.upper()} or self._users & {self._resolver.resolve_user(query)}

    def _match_name(self, query: str) -> set[str]:
        # The words of an unknown address or account are no name.
        if "@" in query or "\\" in query:
            return set()
        variants = {frozenset(words) for words in transliterate_name(query) if words}
        users = {user for words in variants for user in self._users_by_name.get(words, ())}
        # A forgotten Ann Lee must not resolve to Mary Ann Lee.
        if users or self._is_forgotten(query):
            return users
        partial_matches = (
            owners for name, owners in self._users_by_name.items() if any(words <= name for words in variants)
        )
        return set[str]().union(*partial_matches)

    def _is_forgotten(self, query: str) -> bool:
        covered = {index for start, end in self._redactor.find_name_spans(query) for index in range(start, end)}
        is_whole_name = all(index in covered for index, character in enumerate(query) if character.isalnum())
        return self._redactor.is_erased(query) or (bool(covered) and is_whole_name)

    def _explain_no_match(self, query: str) -> str:
        if self._is_forgotten(query):
            return f"The user {query!r} has been forgotten: their data was erased from this run."
        if query.upper() in self._resolver.accounts["account"]:
            return (
                f"{query!r} is a service or machine account, which is not scored. If a person uses it, see also_people."
            )
        message = f"No user matches {query!r}. Give a name from the directory, an account, an address or a pseudonym."
        before = self._redactor.erasures.before
        return f"{message} Days before {before} have been forgotten." if before else message

    @cached_property
    def _users_by_name(self) -> dict[frozenset[str], set[str]]:
        """By the words of each spelling of a name in the directory, or of a user id such as ANN.LEE."""
        names = self._resolver.user_directory.select("user", "name").drop_nulls().unique().rows()
        users_by_name = defaultdict(set)
        for user, name in [*names, *((user, user.partition("@")[0]) for user in self._users)]:
            for words in transliterate_name(name):
                users_by_name[frozenset(words)].add(user)
        return dict(users_by_name)
