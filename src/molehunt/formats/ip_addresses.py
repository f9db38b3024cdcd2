"""Normalises IP addresses."""

import ipaddress
import re
from functools import lru_cache

import polars as pl

OCTET = r"(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
IPV4_ADDRESS = rf"^{OCTET}(?:\.{OCTET}){{3}}$"


def normalize_ip_addresses(texts: pl.Series) -> pl.Series:
    """Return each IP address without port, brackets or scope, and null for anything else."""
    distinct_texts = texts.drop_nulls().unique()
    irregular_texts = distinct_texts.filter(~distinct_texts.str.contains(IPV4_ADDRESS) | (distinct_texts == "0.0.0.0"))
    if irregular_texts.is_empty():
        return texts
    # IPv4 with a port or the IPv6 prefix is common, so it is handled in Polars. The rest goes through `ipaddress`.
    hosts = irregular_texts.str.extract(r"^(?:::ffff:)?([1-9][0-9.]+)(?::\d+)?$")
    addresses = hosts.zip_with(hosts.str.contains(IPV4_ADDRESS).fill_null(False), pl.Series([None], dtype=pl.String))
    indices = addresses.is_null().arg_true()
    parsed_addresses = pl.Series(map(parse_ip_address, irregular_texts.gather(indices)), dtype=pl.String)
    return texts.replace(irregular_texts, addresses.scatter(indices, parsed_addresses))


@lru_cache(maxsize=1 << 16)
def parse_ip_address(text: str) -> str | None:
    host = re.sub(r"^\[(.*)\](?::\d+)?$|^([^:]*):\d+$", r"\1\2", text.split(",")[0].strip())
    try:
        address = ipaddress.ip_address(host.split("%")[0])
    except ValueError:
        return None
    address = getattr(address, "ipv4_mapped", None) or address
    return None if address.is_unspecified else str(address)
