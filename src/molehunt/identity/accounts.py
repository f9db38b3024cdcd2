"""Parses account names, and infers which domains belong to the organisation."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from molehunt.identity.service_accounts import BUILT_IN_ACCOUNT, PLACEHOLDER_NAME, SERVICE_NAME

GUEST = re.compile(r"(.+)_([^_@]+)#EXT#@.*")  # Entra ID lists ann@other.example as ann_other.example#EXT#@tenant
PRIVATE_SUFFIX = re.compile(r"\.(LOCAL|LAN|INTERNAL|INTRANET|ONMICROSOFT\.COM)$")

MIN_PRIMARY_DOMAIN_FRACTION = 0.25  # of all names; a domain with fewer may be a partner's
# The names that a Windows domain must share with a mail domain of another name to be linked to it.
MIN_SHARED_NAME_COUNT = 5
MIN_SHARED_NAME_FRACTION = 0.5


class Account(NamedTuple):
    """An upper-case account. `domain` is empty for a bare name; `is_down_level` marks the form DOMAIN\\NAME."""

    name: str
    domain: str = ""
    is_down_level: bool = False
    is_guest: bool = False

    @classmethod
    def from_text(cls, text: str) -> Account:
        text = text.rpartition("|")[2] or text  # SharePoint claims: i:0#.f|membership|ann@corp.example
        if guest := GUEST.fullmatch(text):
            return cls(guest[1], guest[2], is_guest=True)
        domain, _, name = text.rpartition("\\")
        if "@" in name[1:-1]:
            name, _, domain = name.rpartition("@")
            return cls(name, domain)
        return cls(name, "" if domain == "." else domain, is_down_level=domain not in ("", "."))

    @property
    def qualified_name(self) -> str:
        if not self.domain:
            return self.name
        return f"{self.domain}\\{self.name}" if self.is_down_level else f"{self.name}@{self.domain}"

    @property
    def is_placeholder(self) -> bool:
        return bool(re.search(PLACEHOLDER_NAME, self.name))

    @property
    def is_service(self) -> bool:
        is_built_in = any(re.search(BUILT_IN_ACCOUNT, name) for name in (self.name, self.qualified_name))
        return is_built_in or bool(re.search(SERVICE_NAME, self.name))


@dataclass(frozen=True)
class InternalDomains:
    """The organisation's own domains, within which one name means one user.

    `ambiguous_accounts` are internal accounts whose name may belong to another user in another of the domains.
    """

    domains: frozenset[str]
    ambiguous_accounts: frozenset[Account] = frozenset()

    def get_key(self, account: Account) -> str:
        """Return the bare name of an internal account, and the qualified name of any other."""
        # A label or a command may use the Windows domain although no log does.
        is_short_form = account.is_down_level and any(_has_label(domain, account.domain) for domain in self.domains)
        is_internal = (is_short_form or account.domain in self.domains) and account not in self.ambiguous_accounts
        return account.name if is_internal else account.qualified_name


class _DomainIndex:
    """The account names in each domain. A private domain is one such as CORP, CORP.LOCAL or CORP.ONMICROSOFT.COM."""

    def __init__(self, accounts: Sequence[Account]) -> None:
        self._names: dict[str, set[str]] = defaultdict(set)
        for account in accounts:
            if not account.is_guest:
                self._names[account.domain].add(account.name)
        self.bare_names = self._names.pop("", set())
        self.private_domains = {domain for domain in self._names if _get_private_stem(domain)}
        min_name_count = MIN_PRIMARY_DOMAIN_FRACTION * len({account.name for account in accounts})
        self.large_domains = {domain for domain, names in self._names.items() if len(names) >= min_name_count}

    def get_names(self, domains: Iterable[str]) -> set[str]:
        return set().union(*(self._names.get(domain, ()) for domain in domains))

    def find_related_domains(self, domain: str) -> frozenset[str]:
        """Return `domain` with the private domains that are named after it."""
        stems = {*domain.split(".")[:-1], _get_private_stem(domain)}
        return frozenset({domain, *(other for other in self.private_domains if _get_private_stem(other) in stems)})

    def find_largest_group(self, domains: Iterable[str]) -> frozenset[str]:
        """Return the group of related domains with the most accounts, or no domain if several groups tie."""
        groups = map(self.find_related_domains, domains)
        sizes = {group: sum(len(self._names[domain]) for domain in group) for group in groups}
        max_size = max(sizes.values(), default=0)
        largest_groups = [group for group, size in sizes.items() if size == max_size]
        return largest_groups[0] if len(largest_groups) == 1 else frozenset()


def infer_internal_domains(
    log_accounts: Iterable[Account], directory_accounts: Iterable[Account], configured_domains: Sequence[str]
) -> InternalDomains:
    """Without `configured_domains`, take one mail domain and one Windows domain: those with the most names."""
    directory_accounts = list(directory_accounts)
    index = _DomainIndex([*log_accounts, *directory_accounts])
    mail_domains = frozenset[str]().union(*map(index.find_related_domains, configured_domains))
    mail_domains = mail_domains or index.find_largest_group(index.large_domains - index.private_domains)
    if any(domain in index.private_domains and "." not in domain for domain in mail_domains):
        return InternalDomains(mail_domains)
    windows_domains = index.find_largest_group(index.large_domains & index.private_domains) - mail_domains
    mail_names = index.get_names(mail_domains)
    windows_names = index.get_names(windows_domains)
    shared_count = len(windows_names & (mail_names | index.bare_names))
    smaller_count = min(len(mail_names), len(windows_names))
    is_linked = shared_count >= max(MIN_SHARED_NAME_COUNT, MIN_SHARED_NAME_FRACTION * smaller_count)
    if is_linked or configured_domains or directory_accounts:
        return InternalDomains(mail_domains | windows_domains)
    ambiguous_accounts = frozenset(Account(name, domain) for domain in mail_domains for name in windows_names)
    return InternalDomains(mail_domains | windows_domains, ambiguous_accounts)


def _has_label(domain: str, label: str) -> bool:
    return label in domain.split(".")[:-1]


def _get_private_stem(domain: str) -> str:
    """Return CORP for CORP, CORP.LOCAL and CORP.ONMICROSOFT.COM, and an empty string for a public domain."""
    stem = PRIVATE_SUFFIX.sub("", domain)
    return "" if "." in stem else stem
