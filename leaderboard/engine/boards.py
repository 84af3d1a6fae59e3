"""Making, changing, listing and deleting boards."""

from typing import Any

import msgspec

from leaderboard import codec
from leaderboard.core.board import OVER, SEALED, SHADOW, Board
from leaderboard.core.layout import HASH, RULED, Layout, layout_for
from leaderboard.core.periods import retime
from leaderboard.core.submissions import board_named
from leaderboard.errors import Conflict
from leaderboard.rules import Rules
from leaderboard.schedule import milliseconds_of

from .game import Game
from .idempotency import Attempt
from .owner import Owner, Written
from .rule_checks import check_feeds, stored_form

Description = dict[str, Any]
Patch = dict[str, msgspec.Raw]

# Changing one of these would reorder or drop entries, or change what their bytes mean.
FIXED_FIELDS = ("order", "score_type", "decimals", "tiebreak", "segments", "window")
NEXT_PERIOD_FIELDS = ("reset", "leagues", "rewards")


def _wanted(board: Board) -> Layout:
    """The board's rules with the changes that wait for its next period."""
    waiting = board.layout.kind == RULED and board.period.next_rules
    return layout_for(waiting, RULED) if waiting else board.layout


def describe(board: Board) -> Description:
    layout = _wanted(board)
    rules = msgspec.structs.asdict(layout.rules)
    for field in ("min_score", "max_score"):
        if rules[field] is not None:
            rules[field] = layout.score_of(layout.value_of(field, rules[field]))
    period = 1 if layout.kind != RULED else None if board.period.phase == OVER else board.period.number
    return {"id": codec.text_of(board.name), **rules, "period": period, "total": board.count}


def _refuse_redis_keys(board: Board) -> None:
    if board.layout.kind != RULED:
        raise Conflict("board_exists", "board: It was made over the Redis protocol, whose rules are fixed.")


async def put_board(game: Game, name: str, rules: Rules, attempt: Attempt | None) -> Written[tuple[bool, Description]]:
    """The value says whether the board is new."""
    encoded_name = codec.checked_id("board", name)
    layout = layout_for(stored_form(rules), RULED)

    def change(owner: Owner) -> tuple[bool, Description]:
        board = owner.shards.board(encoded_name)
        if board is None:
            owner.shards.check_room(None, b"")
            check_feeds(owner.shards, encoded_name, rules)
            return True, describe(owner.shards.create(encoded_name, layout))
        _refuse_redis_keys(board)
        present = _wanted(board)
        for field in Rules.__struct_fields__ if present is not layout else ():
            spellings = (codec.encode(getattr(each.rules, field)) for each in (layout, present))
            if not codec.same_json(*spellings):
                raise Conflict("board_exists", f"{field}: The board exists, and differs here. Use PATCH, or delete it.")
        return False, describe(board)

    written = await game.write(change, attempt, lambda value: bytes([value[0]]))
    if written.replayed:
        written.value = (bool(written.note[0]), _as_it_stands(game, name))
    return written


async def patch_board(game: Game, name: str, patch: Patch, attempt: Attempt | None) -> Written[Description]:
    def change(owner: Owner) -> Description:
        board = board_named(owner.shards, name)
        _refuse_redis_keys(board)
        present = board.layout.rules
        wanted = codec.decode(codec.encode(codec.decode(_wanted(board).stored_rules, Patch) | patch), Rules)
        _refuse_reordering(board, present, wanted)
        wanted_rules = stored_form(wanted)
        _refuse_postponing(owner, board, wanted)
        check_feeds(owner.shards, board.name, wanted, present.feeds)
        if wanted_rules != _wanted(board).stored_rules:
            has_begun = board.period.phase != OVER and board.period.starts_at <= owner.shards.now
            held_back = {field: getattr(present, field) for field in NEXT_PERIOD_FIELDS if has_begun}
            rules_now = stored_form(msgspec.structs.replace(wanted, **held_back))
            retime(
                owner.shards, board, layout_for(rules_now, RULED), b"" if rules_now == wanted_rules else wanted_rules
            )
            if wanted.keep_periods != present.keep_periods:
                _keep_periods(owner, board, wanted.keep_periods)
        return describe(board_named(owner.shards, name))  # an earlier end may have ended the period

    written = await game.write(change, attempt)
    if written.replayed:
        written.value = _as_it_stands(game, name)
    return written


def _keep_periods(owner: Owner, board: Board, kept: int | None) -> None:
    """A period prunes the older ones as it closes, so those that have yet to must know the new number too."""
    settling = list(owner.shards.inner_boards(SEALED, board.period.series).values())
    for sealed in settling:
        rules = stored_form(msgspec.structs.replace(sealed.layout.rules, keep_periods=kept))
        owner.shards.redefine(sealed, sealed.name, layout_for(rules, RULED), 0)
    if kept is not None:
        last_closed = board.period.number - len(settling) - 1
        owner.committer.riders().doomed.append((board.period.series, last_closed - kept))


def _refuse_postponing(owner: Owner, board: Board, wanted: Rules) -> None:
    shadow = owner.shards.inner_board(SHADOW, board.id)
    if (board.count or (shadow and shadow.count)) and milliseconds_of("starts_at", wanted.starts_at) > owner.shards.now:
        raise Conflict("rules_fixed", "starts_at: The period already has scores. Close it first.")


def _refuse_reordering(board: Board, present: Rules, wanted: Rules) -> None:
    fixed = [field for field in FIXED_FIELDS if getattr(wanted, field) != getattr(present, field)]
    if [each.order for each in wanted.subscores] != [each.order for each in present.subscores]:
        fixed.append("subscores")
    if present.window:  # its steps were combined by these
        fixed += [field for field in ("operator", "subscores") if getattr(wanted, field) != getattr(present, field)]
    if wanted.max_entries is not None and wanted.max_entries < board.count:
        fixed.append("max_entries")
    if fixed:
        raise Conflict("rules_fixed", f"{fixed[0]}: Changing it would reorder or drop entries. Make a new board.")


def _as_it_stands(game: Game, name: str) -> Description:
    board = game.replica.view.board(name.encode())
    return {"id": name} if board is None else describe(board)


async def delete_board(game: Game, name: str, attempt: Attempt | None) -> Written[None]:
    return await game.write(lambda owner: owner.shards.drop(board_named(owner.shards, name)), attempt)


def boards_after(game: Game, name: bytes | None, limit: int) -> list[Board]:
    view = game.replica.view
    boards: list[Board] = []
    while True:
        some, name = view.boards_after(name, limit)
        boards += [board for board in some if board.layout.kind != HASH]
        if name is None or len(boards) >= limit:
            return boards[:limit]
