"""Where a server is."""

import ipaddress

DEFAULT_URL = "http://127.0.0.1:8080"
URL_FILE = "url"  # in the data directory, while a server runs there


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False
