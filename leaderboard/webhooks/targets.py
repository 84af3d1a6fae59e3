"""Where a webhook may point, so that a game's admin cannot use the server to reach its private network.

A name can resolve to anything, and to something else the next time. So the check that counts is of the address that
each socket is made for. The check of a new URL only gives an early, clear refusal.
"""

import errno
import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network, IPv6Network, ip_address

from aiohttp import AddrInfoType
from yarl import URL

from leaderboard.errors import Invalid

PRIVATE = "It is not a public address, and the server was not started with --webhook-private-targets"

_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
_PROTOCOL_ASSIGNMENTS = IPv4Network("192.0.0.0/24")  # which older Pythons call global


def is_public(host: str) -> bool:
    """False for anything but an IP address in its usual form."""
    try:
        address = ip_address(host)
    except ValueError:
        return False
    if isinstance(address, IPv4Address):
        return address.is_global and not address.is_multicast and address not in _PROTOCOL_ASSIGNMENTS
    inner = IPv4Address(address.packed[-4:]) if address in _NAT64 else address.ipv4_mapped or address.sixtofour
    return is_public(str(inner)) if inner else address.is_global and address in _GLOBAL_UNICAST


def public_socket(address: AddrInfoType) -> socket.socket:
    family, kind, protocol, _, (host, *_) = address
    if not is_public(str(host)):
        raise OSError(errno.EACCES, PRIVATE)
    return socket.socket(family, kind, protocol)


def checked_url(text: str, private_allowed: bool) -> str:
    host = None
    with suppress(ValueError):
        url = URL(text)
        if url.scheme in ("http", "https") and url.port and text.isprintable() and " " not in text:
            host = None if url.user is not None or url.password is not None else url.raw_host
    if not host:
        raise Invalid("invalid_field", "url: Give an http:// or https:// URL, with no user, password or spaces.")
    if not private_allowed and _is_plainly_private(host):
        raise Invalid("private_target", f"url: {PRIVATE}.")
    return text


def _is_plainly_private(host: str) -> bool:
    ending = host.rstrip(".").rpartition(".")[2]
    is_address = ":" in host or ending.isdigit() or ending.startswith("0x")
    return ending == "localhost" or (is_address and not is_public(host))
