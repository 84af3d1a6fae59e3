"""A URL may list several hosts, of which one is the primary. Both drivers are pointed at one host at a time."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar
from urllib.parse import SplitResult, parse_qsl, quote, urlencode, urlsplit

import psycopg
from psycopg.conninfo import conninfo_to_dict

from leaderboard.errors import StartupError

Connected = TypeVar("Connected")


def _split(url: str) -> SplitResult:
    """`urlsplit` refuses a list of hosts that has an IPv6 address in it, so the brackets are kept from it."""
    parts = urlsplit(url.replace("[", "%5B").replace("]", "%5D"))
    user, at, addresses = parts.netloc.rpartition("@")
    return parts._replace(netloc=user + at + addresses.replace("%5B", "[").replace("%5D", "]"))


def urls_by_host(url: str) -> list[str]:
    """Takes `//a:1,b:2/` and `?host=a,b&port=1,2`, as libpq does."""
    parts = _split(url)
    query = dict(parse_qsl(parts.query, keep_blank_values=True))
    user, at, addresses = parts.netloc.rpartition("@")
    if "," in addresses:
        places = [(user + at + address, query) for address in addresses.split(",")]
    elif "," in query.get("host", ""):
        hosts, ports = query["host"].split(","), query.get("port", "5432").split(",")
        pairs = zip(hosts, ports * len(hosts) if len(ports) == 1 else ports, strict=True)
        places = [(parts.netloc, query | {"host": host, "port": port}) for host, port in pairs]
    else:
        return [url]
    primary = {"target_session_attrs": "primary"}
    return [
        f"{parts.scheme}://{netloc}{parts.path}?{urlencode(fields | primary, quote_via=quote)}"
        for netloc, fields in places
    ]


def check_url(url: str, option: str) -> None:
    """The drivers' own complaints quote parts of a malformed URL, and any part may be its password."""
    with suppress(ValueError, psycopg.Error):
        parts = _split(url)
        if parts.scheme in ("postgres", "postgresql") and parts.netloc.count("@") <= 1 and "@" not in parts.path:
            for each in urls_by_host(url):
                conninfo_to_dict(each)
                _ = urlsplit(each).port
            return
    raise StartupError(f"{option} must look like postgresql://user:password@host:5432/name, percent-encoded.")


class Hosts:
    """Left to itself, asyncpg spends its whole timeout on a silent host, and stops at one that is starting up."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._last_good = ""

    async def connect(
        self, connect: Callable[[str], Awaitable[Connected]], errors: tuple[type[Exception], ...]
    ) -> Connected:
        failures: list[Exception] = []
        for url in sorted(urls_by_host(self._url), key=lambda url: url != self._last_good):
            try:
                connection = await connect(url)
            except errors as error:
                failures.append(error)
                if self._last_good == url:
                    self._last_good = ""
            else:
                self._last_good = url
                return connection
        if len(failures) == 1:
            raise failures[0]
        raise ConnectionError("no host is the primary: " + "; ".join(str(each) or repr(each) for each in failures))
