"""Where a redirect may lead, and what it may carry there. Nothing here does I/O."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple

PORTS = {"http": 80, "https": 443}

_NAT64 = ip_network("64:ff9b::/96")
_PUBLIC_IPV6 = ip_network("2000::/3")
# Python takes these for public: Azure's address for a machine's own host, and a block for protocols' own use.
_RESERVED = ip_network("168.63.129.16/32"), ip_network("192.0.0.0/24")


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int


def is_public(address: str) -> bool:
    """Whether an IP address is on the open internet. An IPv6 address that stands for an IPv4 one is judged as that."""
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        inner = IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour
        if inner is None:
            return ip in _PUBLIC_IPV6 and ip.is_global
        ip = inner
    return ip.is_global and not ip.is_multicast and not any(ip in network for network in _RESERVED)


def may_lead(sender: str | None, address: str) -> bool:
    """Whether a request may go to an IP address. `sender` is that of the server which redirected it, if one did."""
    return sender is None or is_public(address) or not is_public(sender)


def may_change_scheme(before: str, after: str) -> bool:
    """The only change allowed is from http to https."""
    return after in (before, "https")


def keeps_login(listed: Origin, reached: Origin) -> bool:
    """Whether a login is sent on: only to the listed server itself, or to its https port in place of its http port."""
    return reached == listed or (listed, reached) == (("http", listed.host, 80), ("https", listed.host, 443))
