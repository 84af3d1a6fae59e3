"""One pipelined connection that speaks the Redis protocol, with replies left as bytes."""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import SplitResult

import hiredis
import redis
from redis.connection import parse_url

from .remote import REPLY_SECONDS, CommandFailed, address_of

Command = tuple[Any, ...]

CONNECT_SECONDS = 10


class Link:
    def __init__(self, title: str, url: SplitResult, key: str = "", database: int | None = None) -> None:
        """A password in the URL comes before `key`, and `database` before the one in the URL."""
        self._title = f"{title} at {address_of(url)}"
        if url.scheme != "unix" and not re.fullmatch("/?[0-9]{0,9}/?", url.path):
            raise CommandFailed(f"{self._title}: The URL's path must be a database number.")
        options: dict[str, Any] = {"socket_timeout": REPLY_SECONDS, "socket_connect_timeout": CONNECT_SECONDS}
        try:
            options |= {"password": key or None, **parse_url(re.sub("^unix:/(?!/)", "unix:///", url.geturl()))}  # type: ignore[no-untyped-call]
            self.database: int = options.get("db", 0) if database is None else database
            options |= {"db": self.database, "protocol": 2, "decode_responses": False}
            self._connection: Any = redis.ConnectionPool(**options).make_connection()
        except (TypeError, ValueError, redis.RedisError):
            raise CommandFailed(f"{self._title}: The URL has an option that is unknown or not valid.") from None
        self.password: str = options["password"] or ""

    def close(self) -> None:
        self._connection.disconnect()

    def failure(self, cause: object) -> CommandFailed:
        text = str(cause).replace(self.password, "***") if self.password else str(cause)
        return CommandFailed(" ".join(f"{self._title}: {text}".split()))

    def run(self, commands: Sequence[Command]) -> list[Any]:
        """One round trip. A command that is refused has its error for a reply."""
        replies = []
        read = self._connection.read_response
        try:
            if commands:
                self._connection.send_packed_command([b"".join(map(hiredis.pack_command, commands))])
            for _ in commands:
                try:
                    replies.append(read())
                except redis.ResponseError as error:
                    replies.append(error.with_traceback(None))
        except redis.AuthenticationError:
            raise self.failure("The password or key is missing or wrong.") from None
        except (redis.RedisError, OSError, UnicodeError) as error:
            raise self.failure(error) from None
        return replies

    def read(self, commands: Sequence[Command]) -> list[Any]:
        """A key that has just changed its type reads as None. Any other refusal ends the command."""
        replies = self.run(commands)
        for place, reply in enumerate(replies):
            if isinstance(reply, Exception):
                if not str(reply).startswith("WRONGTYPE"):
                    raise self.failure(reply)
                replies[place] = None
        return replies
