"""A game's log in readable form, newest first. An erased player's earlier records are left out."""

import asyncio
from collections.abc import AsyncIterator
from operator import itemgetter
from typing import Any

import msgspec

from leaderboard import codec
from leaderboard.changes import BoardDropped, BoardState, KeyRevoked, KeyState, decode_change
from leaderboard.core import board as roles, records
from leaderboard.core.buffer import Buffer
from leaderboard.core.entry import extra_of
from leaderboard.core.layout import HASH, time_of
from leaderboard.core.listing import Listed, list_records
from leaderboard.core.rows import Commit, commit_of
from leaderboard.core.view import View
from leaderboard.errors import DamagedData, Unavailable

from .game import Game

ROWS_PER_FETCH = 200
RECORDS_PER_SLICE = 200

KINDS = {
    records.SUBMITTED: "submitted",
    records.SUMMED: "submitted",
    records.KEPT: "submitted",
    records.IGNORED: "ignored",
    records.AMENDED: "set",
    records.REMOVED: "removed",
    records.TOMBSTONE: "erased",
}
PARTS = {
    roles.SEALED: "ended period",
    roles.SHADOW: "hidden entries",
    roles.HIDDEN: "hidden players",
    roles.TIERS: "tiers",
    roles.ERASED: "erased players",
    roles.STEP: "window step",
    roles.ATTEMPTS: "attempts",
    roles.SEATS: "league seats",
}


async def records_before(game: Game, before: int | None, limit: int) -> tuple[list[msgspec.Raw], int | None]:
    """Whole commits, until there are `limit` records. Also returns the version to go on before, if any."""
    found: list[msgspec.Raw] = []
    erased: set[bytes] = set()
    async for commit in _commits(game):  # from the top even for a later page, to learn of erasures
        is_skipped = before is not None and commit.version >= before
        listed: list[Listed] = []
        at = 0
        while True:
            some, at = list_records(commit.records, at, 10 * RECORDS_PER_SLICE, is_skipped)
            listed += some
            if not at:
                break
            await asyncio.sleep(0)
        for count, record in enumerate(sorted(listed, key=itemgetter(0), reverse=True), 1):
            if record[1] == records.TOMBSTONE and record[5]:
                erased.add(record[5])
            if not is_skipped and (record[1] in (records.TOMBSTONE, records.CHANGE) or record[5] not in erased):
                described = {"version": commit.version, **_describe(game.replica.view, record, commit.stamp)}
                found.append(msgspec.Raw(codec.encode(described)))
            if count % RECORDS_PER_SLICE == 0:
                await asyncio.sleep(0)
        if len(found) >= limit:
            return found, commit.version
    return found, None


async def _commits(game: Game) -> AsyncIterator[Commit]:
    version, part = game.replica.version + 1, 0
    pieces: list[bytes] = []
    while rows := await game.context.database.fetch("log_before", game.id, version, part, ROWS_PER_FETCH):
        for version, part, content in rows:
            pieces.append(content)
            if part == 0:
                try:
                    yield commit_of(pieces[::-1])
                except DamagedData as damage:
                    raise Unavailable("game_damaged", f"game: Version {version} is damaged: {damage}.") from None
                pieces = []


def _describe(view: View, record: Listed, commit_stamp: int) -> dict[str, Any]:
    _, kind, board_id, stamp, key, player, packed = record
    if kind in (records.AMENDED, records.REMOVED):  # theirs may be when the score was achieved
        stamp = commit_stamp
    if kind == records.CHANGE:
        return {"at": time_of(stamp), **_describe_change(decode_change(extra_of(Buffer(packed), 0)))}
    described = {"at": time_of(stamp), "kind": KINDS[kind]}
    if kind == records.TOMBSTONE:  # a match's ending logs one of nobody, for its riders to go with
        return described if player else described | {"kind": "match ended"}
    described |= {"board_id": board_id, "player": codec.text_of(player)}
    board = view.board_by_id(board_id)
    if board is None:  # without its rules, a score's bits cannot be read
        return described
    parent = board if board.role <= roles.SEALED else view.board_by_id(board.parent)
    described |= {"board": parent and codec.text_of(parent.name), "part": PARTS.get(board.role)}
    if kind != records.REMOVED and board.layout.kind != HASH:
        described["score"] = board.layout.score_of(key ^ board.layout.inversion)
        described["result"] = board.layout.score_of(board.layout.value_in(Buffer(packed), 0))
    return {name: value for name, value in described.items() if value is not None}


def _describe_change(change: object) -> dict[str, Any]:
    match change:
        case BoardState(id=board_id, name=name, place=(role, _, _)):
            named = {"board": codec.text_of(name)} if name else {}
            part = {"part": PARTS[role]} if role in PARTS else {"rules": msgspec.Raw(change.rules)}
            return {"kind": "board defined", "board_id": board_id, **named, **part}
        case BoardDropped(id=board_id):
            return {"kind": "board dropped", "board_id": board_id}
        case KeyState(id=key_id, scopes=scopes):
            return {"kind": "key made", "key": key_id, "scopes": scopes}
        case KeyRevoked(id=key_id):
            return {"kind": "key revoked", "key": key_id}
    return {"kind": type(change).__name__}
