"""The server that a client command talks to: its address, its key, and calls to it over HTTP."""

import http.client
import json
import os
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from urllib.parse import SplitResult, urlsplit

import click

from leaderboard.http.app import is_loopback

REPLY_SECONDS = 60


class CommandFailed(click.ClickException):
    """A client command cannot go on. The message is one line, and holds no password."""


class Refused(CommandFailed):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def split_url(url: str, option: str, schemes: tuple[str, ...]) -> SplitResult:
    """The complaint never quotes the URL, since any part of a malformed one may be its password."""
    try:
        parts = urlsplit(url)
        is_whole = parts.path if parts.scheme == "unix" else parts.hostname and parts.port != 0
        if parts.scheme in schemes and is_whole and "@" not in parts.path + parts.query + parts.fragment:
            return parts
    except ValueError:
        pass
    starts = " or ".join(f"{scheme}://" for scheme in schemes)
    raise CommandFailed(f"{option} must be a URL that starts with {starts}, with any password percent-encoded.")


def address_of(parts: SplitResult) -> str:
    return parts.netloc.rpartition("@")[2] or parts.path


@dataclass(frozen=True)
class Remote:
    url: SplitResult = field(repr=False)
    key: str = field(repr=False)

    @classmethod
    def find(cls, url: str, data_dir: Path) -> Self:
        """This machine's admin key is sent only to this machine."""
        parts = split_url(url, "--url", ("http", "https", "redis", "rediss"))
        key = os.environ.get("LEADERBOARD_KEY", "").strip()
        if not key and not parts.password and is_loopback(parts.hostname):
            key = os.environ.get("LEADERBOARD_ADMIN_KEY", "").strip() or _saved_key(data_dir / "admin.key")
        if not key.isprintable():
            raise CommandFailed("The key has a line break or a control character in it.")
        return cls(parts, key)

    def call(self, method: str, path: str, body: Any = None) -> Any:
        address = address_of(self.url)
        connect = http.client.HTTPSConnection if self.url.scheme == "https" else http.client.HTTPConnection
        headers = {"Authorization": f"Bearer {self.key}".encode()} if self.key else {}
        try:
            with closing(connect(address, timeout=REPLY_SECONDS)) as connection:
                connection.request(method, self.url.path.rstrip("/") + path, body and json.dumps(body), headers)
                response = connection.getresponse()
                answer = json.loads(response.read() or "{}")
            if response.status < 300:
                return answer
            detail = "Set LEADERBOARD_KEY to a valid key." if response.status == 401 else answer["detail"]
        except (http.client.HTTPException, ValueError, LookupError, TypeError):
            raise CommandFailed(f"{address} did not answer as a leaderboard server's HTTP port. Check --url.") from None
        except OSError as error:
            raise CommandFailed(f"Cannot reach the server at {address}: {error}. Check --url.") from None
        raise Refused(response.status, f"The server at {address} refused {method} {path}: {detail}")


def _saved_key(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig").strip()
    except FileNotFoundError:
        return ""
    except (OSError, UnicodeDecodeError) as error:
        raise CommandFailed(f"Cannot read the admin key in {path}: {error}. Set LEADERBOARD_KEY.") from None
