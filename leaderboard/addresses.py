"""Where a server is, and its admin key."""

import ipaddress

ADMIN_KEY_VARIABLE = "LEADERBOARD_ADMIN_KEY"
DEFAULT_URL = "http://127.0.0.1:8080"
URL_FILE = "url"  # in the data directory, while a server runs there


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False
