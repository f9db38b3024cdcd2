"""Networks whose addresses do not locate a user: relays, VPN and security gateways, and the vendors' own servers."""

import ipaddress
from functools import lru_cache

# Autonomous system numbers, for the sources that report them.
RELAY_ASNS_BY_OPERATOR = {
    "Microsoft": (8068, 8069, 8075),
    "Google": (15169,),
    "iCloud Private Relay and Cloudflare WARP": (714, 6185, 13335, 36183, 54113),
    "security gateways": (13150, 22616, 36692, 53813, 55256, 62044, 394089),
    "hosts of consumer VPNs": (9009, 60068, 136787, 212238),
}
RELAY_ASNS = [str(number) for numbers in RELAY_ASNS_BY_OPERATOR.values() for number in numbers]
# The largest address blocks, for the other sources.
RELAY_NETWORKS_BY_OPERATOR = {
    "Microsoft 365": """13.104.0.0/14 20.190.128.0/18 40.92.0.0/14 40.96.0.0/12 40.126.0.0/18 52.96.0.0/12
        52.112.0.0/14 104.47.0.0/17 2603:1000::/24 2a01:111::/32""",
    "iCloud Private Relay and Cloudflare WARP": """104.28.0.0/16 140.248.0.0/16 146.75.0.0/16 172.224.0.0/12
        2a02:26f7::/32 2a04:4e41::/32 2a09:bac0::/29""",
    "Zscaler": "104.129.192.0/20 136.226.0.0/16 147.161.128.0/17 165.225.0.0/17 165.225.192.0/18 170.85.0.0/16",
    "Netskope": "163.116.128.0/17",
}
RELAY_NETWORKS = [ipaddress.ip_network(text) for texts in RELAY_NETWORKS_BY_OPERATOR.values() for text in texts.split()]


@lru_cache(maxsize=1 << 16)
def is_relay_address(address: str) -> bool:
    """Return whether `address`, a normalised IP address, is in RELAY_NETWORKS."""
    parsed_address = ipaddress.ip_address(address)
    return any(parsed_address in network for network in RELAY_NETWORKS)
