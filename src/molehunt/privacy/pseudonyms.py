"""How users, machines, addresses and free text appear in reports, pages, findings and the terminal."""

import base64
import hmac
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from ipaddress import ip_address

from molehunt.core.event_schema import ADDRESS_SEPARATOR, ANYONE
from molehunt.identity.resolver import IdentityResolver
from molehunt.identity.service_accounts import SERVICE_PREFIX
from molehunt.privacy.name_keys import (
    NameKeys,
    build_keys_by_user,
    build_whole_name_keys,
    collect_accounts,
    iter_all_keys,
    merge_keys,
)
from molehunt.privacy.name_matcher import NameIndex, NameKind, NameMatcher
from molehunt.privacy.normalization import NormalizedText, Replacement, apply_replacements, fold_words
from molehunt.privacy.redaction import REDACTED, Redactor

PSEUDONYM_LENGTH = 8  # 40 bits: among 100,000 users, one organisation in 200 has a collision
MAX_CACHED_TEXTS = 1 << 16
NAME_MASK = "[name]"
IP_ADDRESS_MASK = "[address]"

USER_PSEUDONYM = re.compile(rf"person-[a-z2-7]{{{PSEUDONYM_LENGTH}}}")
EMAIL_ADDRESS = re.compile(r"(?P<local_part>\w[\w.+'#-]{0,63})@[\w.-]{0,254}\w")
IP_ADDRESS = re.compile(
    r"(?i)(?<![\d.])(?:\d{1,3}\.){3}\d{1,3}(?!\.?\d)|(?<![\w:])[\da-f]{0,4}(?::[\da-f]{0,4}){2,7}(?![\w:]|\.\w)"
)
URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")
# A query or fragment often holds a search, an account or a token. In a sentence it ends at the next space.
RESOURCE_QUERY = re.compile(r"(?s)(?<=[?#]).+")
SENTENCE_QUERY = re.compile(r"(?<=[?#])\S*[^\s,.;]")
# The name of a home directory is masked even if no known user has it.
_HOME_PARENT = r"(?i)[\\/](?:users|home|personal|documents and settings)[\\/]"
_SEGMENT_WORD = r"[^\\/;,\s]+"
RESOURCE_HOME = re.compile(rf"{_HOME_PARENT}([^\\/;]+)")
SENTENCE_HOME = re.compile(
    rf"{_HOME_PARENT}({_SEGMENT_WORD}(?: {_SEGMENT_WORD}){{0,2}}(?=[\\/]|, which )|{_SEGMENT_WORD}(?<![.]))"
)
# The first common name of a distinguished name, in which a comma is escaped: "CN=Brandt\, Walter,OU=Sales".
COMMON_NAME = re.compile(r"(?i)(?<![\w,])CN=((?:\\.|[^,\\]){1,256})(?=,(?:CN|OU|DC|O)=)")
# The machine or recipient in a reason of the context detector. Only its position identifies it as one.
REASON_SUBJECT = re.compile(r"(machine|recipient)s? outside their usual work,(?: such as)? (.+?), which ")
# The number in such a reference is a ticket's, even if it equals a staff number.
TICKET_NUMBER = re.compile(r"(?i)(?:#|\b(?:browse|case|inc|incident|issue|request|ticket)s?\b(?: |\S{0,40}?))(\d+)")


class NameFormatter:
    """Shows everything as it is in the logs."""

    is_pseudonymous = False

    def format_user(self, user: str) -> str:
        return user

    def format_machine(self, machine: str) -> str:
        return machine

    def format_ip_address(self, address: str) -> str:
        return address

    def format_addresses(self, addresses: str) -> list[str]:
        """Format each email address in an event's `to`, `cc`, `bcc` or `sender`."""
        return addresses.split(ADDRESS_SEPARATOR)

    def format_resource(self, resource: str) -> str:
        """Format one path, URL or file name."""
        return resource

    def format_message(self, message: str) -> str:
        """Format sentences that Molehunt generated and that may quote resources, such as an alert's reason."""
        return message

    def format_text(self, text: str) -> str:
        """Format text that a person typed, such as an analyst's note or a team's name."""
        return text

    def format_observable(self, observable_type: str, value: str) -> str:
        """Format one `value` of an `observable_type` that docs/rules.md lists."""
        if observable_type == "ip":
            return self.format_ip_address(value)
        formatted = self.format_resource(value)
        # An account that no known user has is still a person's.
        if observable_type == "email" or (observable_type == "user" and not USER_PSEUDONYM.fullmatch(formatted)):
            return ADDRESS_SEPARATOR.join(self.format_addresses(value))
        return formatted


class Pseudonymizer(NameFormatter):
    """Shows keyed pseudonyms, and masks the names of `resolver`, `other_names` and users erased by `redactor`."""

    is_pseudonymous = True

    def __init__(
        self, redactor: Redactor, resolver: IdentityResolver, other_names: frozenset[str] = frozenset()
    ) -> None:
        self._other_names = other_names
        self._redactor = redactor
        self._resolver = resolver
        self._make_pseudonym = lru_cache(MAX_CACHED_TEXTS)(self._compute_pseudonym)
        self._format_resource = lru_cache(MAX_CACHED_TEXTS)(self._mask_resource)
        self._format_address = lru_cache(MAX_CACHED_TEXTS)(self._mask_address)

    def __reduce__(self) -> tuple[type[Pseudonymizer], tuple[Redactor, IdentityResolver, frozenset[str]]]:
        """Copy or pickle without the caches, so that a `Detection` can be returned from another process."""
        return Pseudonymizer, (self._redactor, self._resolver, self._other_names)

    def format_user(self, user: str) -> str:
        return self._make_pseudonym("service" if user.startswith(SERVICE_PREFIX) else "person", user)

    def format_machine(self, machine: str) -> str:
        return self._make_pseudonym("machine", machine)

    def format_ip_address(self, address: str) -> str:
        return self._make_pseudonym("ip", address.lower())

    def format_addresses(self, addresses: str) -> list[str]:
        return [self._format_address(address) for address in super().format_addresses(addresses)]

    def format_resource(self, resource: str) -> str:
        return self._format_resource(resource)

    def format_message(self, message: str) -> str:
        replacements = self._find_replacements(message, SENTENCE_HOME, use_pseudonyms=True)
        formatters: dict[str, Callable[[str], str]] = {
            "machine": self.format_machine,
            "recipient": self._format_address,
        }
        subjects = (
            Replacement(*match.span(2), formatters[match[1]](match[2])) for match in REASON_SUBJECT.finditer(message)
        )
        return apply_replacements(message, [*subjects, *_find_queries(message, SENTENCE_QUERY), *replacements])

    def format_text(self, text: str) -> str:
        # A pseudonym here would let an analyst type an account and read its pseudonym, with no reveal logged.
        replacements = self._find_replacements(text, SENTENCE_HOME, use_pseudonyms=False)
        tickets = {match.span(1) for match in TICKET_NUMBER.finditer(text)}
        return apply_replacements(text, (item for item in replacements if (item.start, item.end) not in tickets))

    def _mask_resource(self, resource: str) -> str:
        replacements = self._find_replacements(resource, RESOURCE_HOME, use_pseudonyms=True)
        return apply_replacements(resource, [*_find_queries(resource, RESOURCE_QUERY), *replacements])

    def _mask_address(self, address: str) -> str:
        if address == ANYONE:
            return address
        _, separator, domain = address.lower().rpartition("@")
        pseudonym = self._make_address_pseudonym(address)
        return f"{pseudonym}@{self.format_resource(domain)}" if separator else pseudonym

    def _make_address_pseudonym(self, address: str) -> str:
        owner = self._resolver.resolve_user(address) if "@" in address else None
        if owner and owner in self._accounts:
            return self.format_user(owner)
        return self._make_pseudonym("address", address.lower())

    def _compute_pseudonym(self, prefix: str, value: str) -> str:
        digest = hmac.digest(self._redactor.key, f"{prefix}:{value}".encode(errors="surrogatepass"), "sha256")
        return f"{prefix}-{base64.b32encode(digest)[:PSEUDONYM_LENGTH].decode().lower()}"

    def _find_replacements(
        self, original: str, home_pattern: re.Pattern[str], *, use_pseudonyms: bool
    ) -> Iterator[Replacement]:
        """Yield a replacement for everything that identifies someone. Of two with equal spans, the first applies."""
        text = NormalizedText(original)
        for match in USER_PSEUDONYM.finditer(original):
            if match[0] in self._user_pseudonyms:  # its random letters could spell a short name
                yield Replacement(*match.span(), match[0])
        for match in URL_CREDENTIALS.finditer(text.decoded):
            yield Replacement(*text.get_original_span(*match.span()), "")
        for match in home_pattern.finditer(text.decoded):
            yield Replacement(*text.get_original_span(*match.span(1)), NAME_MASK)
        for match in EMAIL_ADDRESS.finditer(text.decoded) if "@" in text.decoded else ():
            mask = self._make_address_pseudonym(match[0]) if use_pseudonyms else NAME_MASK
            yield Replacement(*text.get_original_span(*match.span("local_part")), mask)
        for span, address in _find_ip_addresses(text.decoded):
            mask = self.format_ip_address(address) if use_pseudonyms else IP_ADDRESS_MASK
            yield Replacement(*text.get_original_span(*span), mask)
        for matcher in self._matchers:
            for name in matcher.find_matches(text):
                user = self._users_by_identifier.get(name.key) if use_pseudonyms and name.is_token else None
                yield Replacement(name.start, name.end, self.format_user(user) if user else NAME_MASK)
        for match in COMMON_NAME.finditer(text.decoded):
            yield Replacement(*text.get_original_span(*match.span(1)), NAME_MASK)

    @cached_property
    def _accounts(self) -> dict[str, set[str]]:
        return collect_accounts(self._resolver)

    @cached_property
    def _user_pseudonyms(self) -> frozenset[str]:
        return frozenset(map(self.format_user, self._accounts))

    @cached_property
    def _keys_by_user(self) -> dict[str, NameKeys]:
        return build_keys_by_user(self._resolver, self._accounts)

    @cached_property
    def _matchers(self) -> list[NameMatcher]:
        keys = merge_keys(iter_all_keys(self._keys_by_user))
        matchers = [NameMatcher(NameIndex.from_keys(keys)), *self._redactor.create_mask_matchers()]
        if other_keys := build_whole_name_keys(self._other_names - {REDACTED}):
            matchers.append(NameMatcher(NameIndex.from_keys(other_keys)))
        return matchers

    @cached_property
    def _users_by_identifier(self) -> dict[str, str]:
        """The user of each identifier key that is one user's alone, or is a user's own id."""
        owners = defaultdict(list)
        for user, keys in self._keys_by_user.items():
            for key in (key for key, kind in keys.items() if kind == NameKind.IDENTIFIER):
                owners[key].append(user)
        for key, users in owners.items():
            if len(users) > 1:
                users[:] = [user for user in users if " ".join(fold_words(user)) == key]
        return {key: users[0] for key, users in owners.items() if len(users) == 1}


def _find_queries(text: str, query_pattern: re.Pattern[str]) -> list[Replacement]:
    if "://" not in text:
        return []
    return [Replacement(*match.span(), "…") for match in query_pattern.finditer(text, text.index("://"))]


def _find_ip_addresses(text: str) -> Iterator[tuple[tuple[int, int], str]]:
    """Yield the span and the canonical form of each IP address."""
    for match in IP_ADDRESS.finditer(text):
        try:
            yield match.span(), str(ip_address(match[0]))
        except ValueError:  # a time of day or a version number
            continue
