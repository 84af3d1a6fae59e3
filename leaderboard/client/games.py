"""One game, and the server that it is on."""

import copy
from collections.abc import AsyncGenerator, Iterable
from types import NoneType
from typing import Any, Self, Unpack

from leaderboard.model import Key, Scope
from leaderboard.replies import MatchInfo, MatchState

from .boards import Board
from .modes import Handle, Mode, iteration, operation
from .money import Match, Wallet
from .presence import Presence
from .queues import Jobs, Webhooks
from .session import Session, decode, segment
from .types import BatchResult, BoardInfo, Freshness, GameInfo, Json, LogPage, LogRecord, Standing, Submission


def _path_of(game: str) -> str:
    return f"/v1/games/{segment(game)}"


class Player(Handle[Mode]):
    @iteration
    def standings(self, **freshness: Unpack[Freshness]) -> AsyncGenerator[Standing]:
        """Their entry on every board."""
        return self._session.listed(self._path, "boards", Standing, freshness)

    @operation
    async def is_hidden(self) -> bool:
        return bool((await self._session.read(self._path, Json, {"limit": 1}))["hidden"])

    @operation
    async def hide(self) -> None:
        await self._session.write("PUT", f"{self._path}/hidden", NoneType)

    @operation
    async def unhide(self) -> None:
        await self._session.write("DELETE", f"{self._path}/hidden", NoneType)

    @operation
    async def erase(self) -> None:
        await self._session.write("DELETE", self._path, NoneType)


class Game(Handle[Mode]):
    def __init__(self, session: Session, name: str) -> None:
        super().__init__(session, _path_of(name))

    def game(self, name: str) -> Self:
        """The same client, with the same connections, for another game."""
        other = copy.copy(self)
        other._path = _path_of(name)
        return other

    def board(self, name: str) -> Board[Mode]:
        return Board(self._session, self._path, name)

    def player(self, name: str) -> Player[Mode]:
        return Player(self._session, f"{self._path}/players/{segment(name)}")

    def match(self, match_id: str) -> Match[Mode]:
        return Match(self._session, f"{self._path}/matches/{segment(match_id)}")

    def wallet(self, player: str) -> Wallet[Mode]:
        return Wallet(self._session, f"{self._path}/wallets/{segment(player)}")

    @property
    def presence(self) -> Presence[Mode]:
        return Presence(self._session, f"{self._path}/presence")

    @property
    def webhooks(self) -> Webhooks[Mode]:
        return Webhooks(self._session, f"{self._path}/webhooks")

    @property
    def jobs(self) -> Jobs[Mode]:
        return Jobs(self._session, f"{self._path}/jobs")

    @iteration
    def matches(self, state: MatchState | None = None) -> AsyncGenerator[MatchInfo]:
        """Those that are `expired` wait for a node to claim them."""
        return self._session.listed(f"{self._path}/matches", "matches", MatchInfo, {"state": state})

    @iteration
    def boards(self, **freshness: Unpack[Freshness]) -> AsyncGenerator[BoardInfo]:
        return self._session.listed(f"{self._path}/boards", "boards", BoardInfo, freshness)

    @operation
    async def submit_batch(
        self, scores: Iterable[Submission], *, results: bool = False, idempotency_key: str | None = None
    ) -> BatchResult:
        """Up to 10,000 scores that each name their `board`, all or none."""
        body = {"scores": list(scores), "results": results}
        return await self._session.write("POST", f"{self._path}/scores", BatchResult, body, idempotency_key)

    @iteration
    async def events(self, after: int = 0) -> AsyncGenerator[Json]:
        """Those after this id, oldest first, up to the present."""
        while events := (await self._session.read(f"{self._path}/events", Json, {"after": after}))["events"]:
            for event in events:
                yield event
            after = events[-1]["id"]

    # Keys

    @operation
    async def create_key(self, *scopes: Scope, name: str = "") -> Key:
        """Only this reply shows the secret."""
        return await self._session.write("POST", f"{self._path}/keys", Key, {"scopes": scopes, "name": name})

    @iteration
    def keys(self) -> AsyncGenerator[Key]:
        return self._session.listed(f"{self._path}/keys", "keys", Key)

    @operation
    async def revoke_key(self, key_id: str) -> None:
        await self._session.write("DELETE", f"{self._path}/keys/{segment(key_id)}", NoneType)

    # The game itself

    @operation
    async def info(self, **freshness: Unpack[Freshness]) -> GameInfo:
        return await self._session.read(self._path, GameInfo, freshness)

    @operation
    async def checkpoint(self) -> int:
        """Returns the version that it holds."""
        return (await self._session.write("POST", f"{self._path}/checkpoints", dict[str, int]))["version"]

    @operation
    async def audit(self) -> Json:
        """Each currency's totals, worked out again from the ledger, and any `faults`."""
        return await self._session.read(f"{self._path}/audit", Json)

    @operation
    async def move(self, node: str) -> Json:
        """Hand the game over to a node, named by its id or URL."""
        return await self._session.write("PUT", f"{self._path}/owner", Json, {"node": node})

    @iteration
    async def log(self, before: int | None = None) -> AsyncGenerator[LogRecord]:
        """The records before this version, newest first."""
        limit = 100
        while True:
            page = await self._session.read(f"{self._path}/log", LogPage, {"before": before, "limit": limit})
            for record in page.records:
                yield record
            if page.next_before is None:
                return
            before, limit = page.next_before, 1000

    # The server

    @operation
    async def create_game(self, name: str) -> None:
        await self._session.write("PUT", _path_of(name), NoneType)

    @operation
    async def delete_game(self, name: str) -> None:
        await self._session.write("DELETE", _path_of(name), NoneType)
        self._session.versions.pop(_path_of(name), None)

    @iteration
    def games(self) -> AsyncGenerator[GameInfo]:
        return self._session.listed("/v1/games", "games", GameInfo, has_version=False)

    @operation
    async def nodes(self) -> list[Json]:
        nodes: list[Json] = (await self._session.ask("/v1/nodes", Json))["nodes"]
        return nodes

    @iteration
    def owners(self) -> AsyncGenerator[dict[str, Any]]:
        return self._session.listed("/v1/owners", "owners", Json, has_version=False)

    @operation
    async def metrics(self) -> str:
        """In Prometheus's text format."""
        return (await self._session.ask("/metrics", bytes)).decode()

    @operation
    async def request(self, method: str, path: str, body: Any = None) -> Any:
        """Any request, with the same retries, and its reply as plain JSON."""
        if method == "GET":
            return await self._session.ask(path, Json)
        content = await self._session.write(method, path, bytes, body)
        return decode(content, Any) if content else None

    @operation
    async def wait_until_ready(self) -> None:
        """For as long as the client retries."""
        await self._session.ask("/readyz", Json)
