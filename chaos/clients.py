"""Calls to the nodes. Each is recorded as done, refused or unknown."""

import asyncio
import json
import time
from random import Random
from typing import Any, Literal

import aiohttp

from .history import Broken, Call, Outcome, Write
from .nodes import Node

GAME = "/v1/games/default"
SENDS_WITH_A_KEY = 5
RESEND_SECONDS = 0.05
NEEDLESS_RESEND_SHARE = 0.1

Headers = dict[str, str] | None


class Clients:
    def __init__(self, session: aiohttp.ClientSession, nodes: list[Node]) -> None:
        self.calls: list[Call] = []
        self.game_key = ""  # what the recorded calls use. The rest use the admin key.
        self._session = session
        self._nodes = nodes

    async def call(self, node: Node, method: str, path: str, body: Any = None, headers: Headers = None) -> Call:
        """Not recorded. A path that does not start with `/` is within the game."""
        kind: Literal["write", "read", "strong read"]
        kind = "write" if method != "GET" else "strong read" if "consistency=strong" in path else "read"
        url = node.url + (path if path.startswith("/") else f"{GAME}/{path}")
        started, was_up, downs = time.monotonic(), node.is_up, node.downs
        status, answer, stale = 0, None, False
        outcome: Outcome = "unknown"
        try:
            async with self._session.request(method, url, json=body, headers=headers) as reply:
                answer = json.loads(await reply.read() or "{}")
            status, stale = reply.status, "leaderboard-stale" in reply.headers
            outcome = "done" if status < 300 else "refused" if status < 500 else answer.get("outcome", "unknown")
        except aiohttp.ClientConnectorError:
            outcome = "refused"
        except (aiohttp.ClientError, TimeoutError):
            pass
        was_up = was_up and node.downs == downs
        return Call(kind, node.name, started, time.monotonic(), outcome, status, answer, stale, was_up)

    async def insist(self, node: Node, method: str, path: str, body: Any = None) -> Any:
        call = await self.call(node, method, path, body)
        if call.outcome != "done":
            raise Broken(f"{node.name} answered {method} {path} with {call.body}")
        return call.body

    def _headers(self, key: str | None) -> Headers:
        return {"Authorization": f"Bearer {self.game_key}"} | ({"Idempotency-Key": key} if key else {})

    async def whole_list(self, node: Node, path: str, field: str) -> list[Any]:
        items: list[Any] = []
        cursor: str | None = ""
        while cursor is not None:
            page = await self.insist(node, "GET", f"{path}?limit=1000{cursor}")
            items += page[field]
            cursor = page["next_cursor"] and f"&cursor={page['next_cursor']}"
        return items

    async def read(self, node: Node, path: str) -> Call:
        self.calls.append(call := await self.call(node, "GET", path, None, self._headers(None)))
        return call

    async def write(self, node: Node, path: str, body: Any, key: str | None, random: Random) -> Write:
        """With a key it is sent again, to any node, until it is done, and sometimes even then."""
        write = Write()
        while True:
            write.calls.append(call := await self.call(node, "POST", path, body, self._headers(key)))
            self.calls.append(call)
            if key is None or len(write.calls) == SENDS_WITH_A_KEY:
                return write
            if call.outcome == "done" and random.random() > NEEDLESS_RESEND_SHARE:
                return write
            node = random.choice(self._nodes)
            await asyncio.sleep(RESEND_SECONDS)
