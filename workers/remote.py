"""The server that a client command talks to: its address, its key, and calls to it over HTTP."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from urllib.parse import SplitResult, urlsplit

import click

from leaderboard import Client
from leaderboard.addresses import ADMIN_KEY_VARIABLE, DEFAULT_URL, URL_FILE, is_loopback
from leaderboard.errors import Problem, Unauthorized

from .display import harmless

REPLY_SECONDS = 60
RETRY_SECONDS = 2.0


class CommandFailed(click.ClickException):
    """A client command cannot go on. The message is one line, and holds no password."""

    def format_message(self) -> str:
        return harmless(self.message)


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
    def find(cls, url: str | None, data_dir: Path) -> Self:
        """This machine's admin key is sent only to this machine, or to the server that keeps it."""
        own_url = _saved(data_dir / URL_FILE, "--url") if url is None else ""
        parts = split_url(url or own_url or DEFAULT_URL, "--url", ("http", "https", "redis", "rediss"))
        key = os.environ.get("LEADERBOARD_KEY", "").strip()
        if not key and not parts.password and (own_url or is_loopback(parts.hostname)):
            key = os.environ.get(ADMIN_KEY_VARIABLE, "").strip()
            key = key or _saved(data_dir / "admin.key", "LEADERBOARD_KEY")
        if not key.isprintable():
            raise CommandFailed("The key has a line break or a control character in it.")
        return cls(parts, key)

    @contextmanager
    def client(self, game: str | None = None, retry_seconds: float = RETRY_SECONDS) -> Iterator[Client]:
        """Whatever the server refuses inside becomes a failure of the command."""
        address = address_of(self.url)
        if not self.url.scheme.startswith("http"):
            raise CommandFailed("--url must start with http:// or https:// for this command.")
        url = f"{self.url.scheme}://{address}{self.url.path}"
        patience: dict[str, Any] = {"retry_seconds": retry_seconds, "timeout_seconds": REPLY_SECONDS}
        try:
            with Client(url, self.key, game=game or "default", **patience) as client:
                yield client
        except Unauthorized:
            raise Refused(401, f"The server at {address} refused: Set LEADERBOARD_KEY to a valid key.") from None
        except Problem as problem:
            advice = (
                " Check that --url is its HTTP port." if problem.code in ("unreachable", "unexpected_reply") else ""
            )
            raise Refused(problem.status, problem.detail + advice) from None
        except UnicodeError as error:
            raise CommandFailed(f"Use UTF-8 for arguments and the locale: {error}.") from None

    def call(self, method: str, path: str, body: Any = None) -> Any:
        with self.client() as client:
            return client.request(method, path, body)


def _saved(path: Path, instead: str) -> str:
    try:
        return path.read_text("utf-8-sig").strip()
    except FileNotFoundError:
        return ""
    except (OSError, UnicodeDecodeError) as error:
        raise CommandFailed(f"Cannot read {path}: {error}. Set {instead}.") from None
