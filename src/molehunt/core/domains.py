"""Registered domains, by the Public Suffix List."""

from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from publicsuffixlist import PublicSuffixList


def get_registered_domain(host: str) -> str:
    """Return the public suffix of `host` with one more label. An IP address or a name without one stays as it is."""
    is_ip_address = ":" in host or host.replace(".", "").isdecimal()
    return host if is_ip_address else _load_suffix_list().privatesuffix(host) or host


def is_top_level_domain(label: str) -> bool:
    return _load_suffix_list().publicsuffix(f"example.{label}", accept_unknown=False) is not None


@cache
def _load_suffix_list() -> PublicSuffixList:
    """Parse the list that the library bundles."""
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()
