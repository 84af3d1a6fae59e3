"""The games that a node has been asked for."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from typing import TypeVar

from leaderboard import limits
from leaderboard.errors import Conflict, Invalid, NotFound, OutcomeUnknown
from leaderboard.storage.database import DatabaseError

from .committer import COMMIT_SECONDS, refused
from .context import Context
from .game import Game
from .pages import PageCache

DEFAULT_GAME = "default"
GAMES_PER_SLICE = 100

Item = TypeVar("Item")


async def in_slices(items: Sequence[Item], size: int = GAMES_PER_SLICE) -> AsyncIterator[Item]:
    """For a walk over every game. The loop turns between slices."""
    for number, item in enumerate(items, 1):
        yield item
        if number % size == 0:
            await asyncio.sleep(0)


class Games:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.by_id: dict[int, Game] = {}  # also those still loading
        self._by_name: dict[str, Game] = {}
        self._pages = PageCache(context.metrics, context.settings.cache_megabytes * 2**20)

    def loaded(self, name: str) -> Game | None:
        game = self._by_name.get(name)
        return game if game is not None and game.replica.generation else None

    async def named(self, name: str) -> Game:
        game = self._by_name.get(name) or await self._find("game_by_name", checked_name(name))
        if game is None:
            raise NotFound("game_not_found", f"game: There is no game {name!r}. Make it with PUT first.")
        if not game.replica.generation:
            await game.open()
        return game

    async def with_id(self, game_id: int) -> Game | None:
        game = self.by_id.get(game_id) or await self._find("game_by_id", game_id)
        if game is not None and not game.replica.generation:
            await game.open()
        return game

    async def _find(self, query: str, key: str | int) -> Game | None:
        for game_id, name in await self.context.database.fetch(query, key, seconds=COMMIT_SECONDS):
            if game_id not in self.by_id:
                self.by_id[game_id] = self._by_name[name] = Game(self.context, self._pages, game_id, name)
            return self.by_id[game_id]
        return None

    async def create(self, name: str, *, anywhere: bool = False) -> bool:
        """False if it was there already. A caller whose writes can be forwarded lets any node own it."""
        lease = self.context.lease
        here = lease.takes_games and not (anywhere and self.context.settings.advertise_url)
        created = await self._change("create_game", checked_name(name), lease.node_id, here)
        if created and (deleted := self._by_name.get(name)) and deleted.id != created:
            self.forget(deleted)
        return bool(created)

    async def delete(self, name: str) -> None:
        if name == DEFAULT_GAME:
            raise Conflict("default_game", "game: The default game stays. Delete its boards instead.")
        game = await self._find("game_by_name", checked_name(name))
        if game is None:
            raise NotFound("game_not_found", f"game: There is no game {name!r}.")
        await self._change("delete_game", game.id)
        self.forget(game)
        await self.context.lease.wait_for_other_nodes()  # or they would go on serving it, even once its name is reused

    async def _change(self, query: str, *arguments: object) -> int | None:
        if not self.context.lease.is_held():
            raise refused()
        try:
            found: int | None = await self.context.database.value(query, *arguments)
        except DatabaseError:
            raise OutcomeUnknown("outcome_unknown", "Postgres did not confirm it. It is safe to send again.") from None
        return found

    async def listed(self, after: str, limit: int) -> list[tuple[str, int]]:
        """Names and versions, in order."""
        rows = await self.context.database.fetch("games_after", after and checked_name(after), limit)
        return [(name, version) for name, version in rows]

    def forget(self, game: Game) -> None:
        game.close()
        self.by_id.pop(game.id, None)
        if self._by_name.get(game.name) is game:
            del self._by_name[game.name]

    async def renew_lease(self) -> None:
        lease = self.context.lease
        games = [(game, game.owner, game.committed_version()) for game in self.by_id.values()]
        lapses = lease.lapses
        rows = {row["id"]: row for row in await lease.renew({game.id: game.replica.version for game, _, _ in games})}
        for game, _, _ in games:  # at once, since a deletion is answered when every node has renewed
            if game.id not in rows:
                self.forget(game)
        async for game, owner, acknowledged in in_slices(games):
            if not game.closed:
                game.reconcile(rows[game.id], owner, acknowledged, lease.lapses != lapses)


def checked_name(name: str) -> str:
    if len(name.encode()) > limits.GAME_NAME_BYTES or not re.fullmatch(r"[^\x00-\x1f\x7f]+", name):
        raise Invalid("invalid_field", f"game: Use 1 to {limits.GAME_NAME_BYTES} bytes, with no control characters.")
    return name
