"""Finds the server's Redis port, and the key and database number that reach one game through it."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from urllib.parse import quote

from leaderboard.engine.games import DEFAULT_GAME

from .redis_link import Link
from .remote import CommandFailed, Refused, Remote, address_of

TITLE = "The server's Redis port"


@contextmanager
def open_target(remote: Remote, game: str | None, source_database: int) -> Iterator[Link]:
    database = source_database if game is None else _database_of(game)
    if remote.url.scheme.startswith("redis"):
        with closing(_direct_link(remote, game, database)) as link:
            yield link
        return
    port = remote.call("GET", "/readyz").get("resp_port")
    if port is None:
        raise CommandFailed(
            f"The server at {address_of(remote.url)} has its Redis port closed, and the import writes through it. "
            "Start the server with --resp-port, such as `leaderboard serve --resp-port 6380`."
        )
    host = re.sub(":[0-9]*$", "", address_of(remote.url))
    scheme = "rediss" if remote.url.scheme == "https" else "redis"
    url = remote.url._replace(scheme=scheme, netloc=f"{host}:{port}", path="", query="")
    with ExitStack() as stack:
        key = remote.key
        if game is not None and _belongs_to_a_game(key):
            remote.call("GET", _path_of(game))  # or the key would quietly select some other game
        elif game is not None and database is None:
            key = stack.enter_context(_own_key(remote, game))
        yield stack.enter_context(closing(Link(TITLE, url, key, database or 0)))


def _direct_link(remote: Remote, game: str | None, database: int | None) -> Link:
    has_number = remote.url.path.strip("/") != ""
    link = Link(TITLE, remote.url, remote.key, None if has_number else database)
    if game is not None and (link.database != database or (not database and _belongs_to_a_game(link.password))):
        raise CommandFailed(
            "With a redis:// --url, its database number or a game's own key picks the game. "
            "Leave out --game, or give the HTTP address."
        )
    return link


def _database_of(game: str) -> int | None:
    numbered = re.fullmatch("db([1-9][0-9]{0,8})", game)
    return int(numbered[1]) if numbered else 0 if game == DEFAULT_GAME else None


def _belongs_to_a_game(key: str) -> bool:
    return re.match("lb_[0-9]+_", key) is not None


def _path_of(game: str) -> str:
    return f"/v1/games/{quote(game, safe='', errors='surrogateescape')}"


@contextmanager
def _own_key(remote: Remote, game: str) -> Iterator[str]:
    """A game without a number is reached only by a key of its own, so one is made for the run."""
    path = _path_of(game)
    remote.call("GET", path)
    try:
        replace(remote, key="").call("GET", path)
    except Refused as refusal:
        if refusal.status != 401:
            raise
    else:
        raise CommandFailed("With --no-auth the Redis port ignores keys, so --game must be `default` or `db<n>`.")
    made = remote.call("POST", f"{path}/keys", {"scopes": ["read", "write"], "name": "import from Redis"})
    try:
        yield made["key"]
    finally:
        try:
            remote.call("DELETE", f"{path}/keys/{made['id']}")
        except CommandFailed as error:
            raise CommandFailed(f"{error} The import's key {made['id']} is still valid: revoke it.") from None
