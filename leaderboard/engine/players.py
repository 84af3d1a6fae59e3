"""One player across a game: hiding, erasure, tiers, their standing on all boards, and their history."""

import asyncio
import struct
from typing import Any

import msgspec

from leaderboard import codec
from leaderboard.core import moderation
from leaderboard.core.board import SEALED, SHADOW, Board
from leaderboard.core.buffer import Buffer
from leaderboard.core.entry import shard_of
from leaderboard.core.history import submissions_in
from leaderboard.core.layout import HASH, RULED, time_of
from leaderboard.core.leagues import set_tier, tier_of
from leaderboard.core.periods import settle
from leaderboard.core.state import State
from leaderboard.core.submissions import board_named
from leaderboard.errors import Conflict, DamagedData, Invalid, Unavailable
from leaderboard.model import Submitted, Tier

from . import cursors
from .game import Game
from .idempotency import Attempt
from .owner import Owner, Written
from .reads import entry_of
from .selection import current_number, period_number

BOARDS_PER_SLICE = 2_000
ROWS_PER_FETCH = 200

# The version, the part and the offset of the last record shown.
_HISTORY_CURSOR = struct.Struct("<qiI")


async def set_hidden(game: Game, player: str, is_hidden: bool, attempt: Attempt | None) -> Written[None]:
    encoded = codec.checked_id("player", player)

    def change(owner: Owner) -> None:
        if owner.shards.is_hidden(encoded) != is_hidden:
            (moderation.hide if is_hidden else moderation.unhide)(owner.writer, encoded)
            owner.committer.riders().hidden[encoded] = is_hidden

    return await game.write(change, attempt)


async def erase(game: Game, player: str, attempt: Attempt | None) -> Written[None]:
    encoded = codec.checked_id("player", player)

    def change(owner: Owner) -> None:
        moderation.erase(owner.writer, encoded)
        game.presence.remove(player)
        riders = owner.committer.riders()
        riders.erased.append((0, encoded))
        riders.hidden[encoded] = False

    return await game.write(change, attempt)


def _league_board(state: State, name: str) -> Board:
    board = board_named(state, name)
    if board.layout.rules.leagues is None:
        raise Conflict("no_leagues", "board: It has no leagues in this period.")
    return board


def tier(game: Game, name: str, player: str) -> Tier:
    view = game.replica.view
    return Tier(tier_of(view, _league_board(view, name), codec.checked_id("player", player)))


async def put_tier(game: Game, name: str, player: str, wanted: Tier, attempt: Attempt | None) -> Written[None]:
    """It counts from the player's next seat."""
    encoded = codec.checked_id("player", player)

    def change(owner: Owner) -> None:
        board = _league_board(owner.shards, name)
        leagues = board.layout.rules.leagues
        if leagues and wanted.tier not in leagues.tiers:
            raise Invalid("invalid_field", f"tier: The board's tiers are {', '.join(leagues.tiers):.500}.")
        settle(owner.shards, board.period.series)  # moves that are already due must not undo this
        set_tier(owner.writer, board.period.series, encoded, wanted.tier, owner.shards.stamp + 1)

    return await game.write(change, attempt)


async def standings(game: Game, player: str, after: bytes | None, limit: int) -> list[tuple[bytes, dict[str, Any]]]:
    """The player's entries in the open periods of the boards after this name, each with its board's name."""
    encoded = codec.checked_id("player", player)
    found: list[tuple[bytes, dict[str, Any]]] = []
    while True:
        view = game.replica.view
        boards, after = view.boards_after(after, BOARDS_PER_SLICE)
        is_hidden = view.is_hidden(encoded)
        for board in boards:
            if len(found) == limit:
                return found
            if board.layout.kind == HASH:
                continue
            home = view.inner_board(SHADOW, board.id) if is_hidden else board
            if home is not None and home.ranking.find(encoded) and not 0 < board.due_at <= view.milliseconds():
                entry = msgspec.structs.asdict(entry_of(home.ranking, player))
                entry = {field: value for field, value in entry.items() if value is not None and field != "player"}
                if is_hidden:
                    entry |= {"rank": None, "total": board.count, "top_percent": None}
                found.append(
                    (board.name, {"board": codec.text_of(board.name), "period": current_number(board), **entry})
                )
        if after is None:
            return found
        await asyncio.sleep(0)


async def history(
    game: Game, name: str, player: str, period: str | None, cursor: str | None, limit: int
) -> list[tuple[bytes, Submitted]]:
    """Newest first, as far back as the log is kept, each with the cursor that goes on after it."""
    view, database = game.replica.view, game.context.database
    board = board_named(view, name)
    encoded = codec.checked_id("player", player)
    wanted = None if period is None else period_number(board, period)
    numbers: dict[int, int | None] = {board.id: current_number(board)}
    series = board.period.series if board.layout.kind == RULED else 0
    numbers |= {sealed.id: number for number, sealed in view.inner_boards(SEALED, series).items()}
    shard = shard_of(Buffer(encoded), 0, len(encoded))
    start = (game.replica.version, 2**31 - 1, 0)
    # An erasure ends the history, so even a later page must look for one from the top.
    before = cursors.unpack(cursor, _HISTORY_CURSOR) if cursor else start
    found: list[tuple[bytes, Submitted]] = []
    version, part, _ = start
    while len(found) < limit:
        rows = await database.fetch("rows_naming_player", game.id, shard, encoded, version, part, ROWS_PER_FETCH)
        for version, part, content in rows:
            try:
                submissions, was_erased = submissions_in(content, encoded)
            except DamagedData as damage:
                raise Unavailable("game_damaged", f"game: Its log is damaged at version {version}: {damage}.") from None
            if unknown := list({each[1] for each in submissions if each[1] not in numbers}):
                numbers |= dict.fromkeys(unknown)
                numbers |= dict(map(tuple, await database.fetch("period_numbers", game.id, series, unknown)))
            for at, board_id, key, stamp, changed, result in submissions:
                number = numbers[board_id]
                if number is not None and wanted in (None, number) and (version, part, at) < before:
                    entry = board.layout.unpack(result, 0, 0)
                    score = board.layout.score_of(key ^ board.layout.inversion)
                    shown = Submitted(time_of(stamp), number, score, entry.score, changed, version, entry.subscores)
                    found.append((_HISTORY_CURSOR.pack(version, part, at), shown))
            if was_erased or len(found) >= limit:
                return found[:limit]
        if len(rows) < ROWS_PER_FETCH:
            break
        part -= 1
    return found
