"""Making, changing, listing and deleting boards."""

import itertools
from typing import Any

import msgspec

from leaderboard import codec
from leaderboard.core.layout import HASH, RULED, Layout, layout_for
from leaderboard.core.state import Board
from leaderboard.core.submissions import board_named
from leaderboard.errors import Conflict, Invalid
from leaderboard.rules import NULL, Rules

from .game import Game
from .idempotency import Attempt
from .owner import Owner, Written

Description = dict[str, Any]
Patch = dict[str, msgspec.Raw]

# Changing one of these would reorder the entries, or change what their bytes mean.
FIXED_FIELDS = ("order", "score_type", "decimals", "tiebreak")


def stored_form(rules: Rules) -> bytes:
    """Refuse rules that cannot work together, and spell the others one way."""
    if (rules.score_type == "decimal") != (rules.decimals is not None):
        raise Invalid("invalid_rules", "decimals: Give it, from 1 to 9, if and only if score_type is `decimal`.")
    layout = Layout(codec.encode(msgspec.structs.replace(rules, metadata=NULL)))
    bounds = {
        field: layout.value_of(field, bound)
        for field in ("min_score", "max_score")
        if (bound := getattr(rules, field)) is not None
    }
    if len(bounds) == 2 and bounds["min_score"] > bounds["max_score"]:
        raise Invalid("invalid_rules", "min_score: It is above max_score, so no score would be taken.")
    metadata = codec.checked_metadata(rules.metadata)
    spelled = {field: layout.score_of(value) for field, value in bounds.items()}
    return codec.encode(msgspec.structs.replace(rules, metadata=msgspec.Raw(metadata) if metadata else NULL, **spelled))


def describe(board: Board) -> Description:
    rules = msgspec.structs.asdict(board.layout.get_rules())
    for field in ("min_score", "max_score"):
        if rules[field] is not None:
            rules[field] = board.layout.score_of(board.layout.value_of(field, rules[field]))
    return {"id": codec.text_of(board.name), **rules, "total": board.count}


def _refuse_redis_keys(board: Board) -> None:
    if board.layout.kind != RULED:
        raise Conflict("board_exists", "board: It was made over the Redis protocol, whose rules are fixed.")


async def put_board(game: Game, name: str, rules: Rules, attempt: Attempt | None) -> Written[tuple[bool, Description]]:
    """The value says whether the board is new."""
    encoded_name = codec.checked_id("board", name)
    stored_rules = stored_form(rules)

    def change(owner: Owner) -> tuple[bool, Description]:
        board = owner.shards.board(encoded_name)
        if board is None:
            return True, describe(owner.shards.create(encoded_name, layout_for(stored_rules, RULED)))
        _refuse_redis_keys(board)
        if not codec.same_json(board.layout.stored_rules, stored_rules):
            wanted, present = codec.decode(stored_rules, Rules), board.layout.get_rules()
            field = next(each for each in Rules.__struct_fields__ if getattr(wanted, each) != getattr(present, each))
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
        present = board.layout.get_rules()
        wanted = codec.decode(codec.encode(codec.decode(board.layout.stored_rules, Patch) | patch), Rules)
        fixed = [field for field in FIXED_FIELDS if getattr(wanted, field) != getattr(present, field)]
        if [each.order for each in wanted.subscores] != [each.order for each in present.subscores]:
            fixed.append("subscores")
        if fixed:
            raise Conflict("rules_fixed", f"{fixed[0]}: Changing it would reorder the board. Make a new board.")
        if (stored_rules := stored_form(wanted)) != board.layout.stored_rules:
            owner.shards.redefine(board, board.name, layout_for(stored_rules, RULED), board.expires_at)
        return describe(board)

    written = await game.write(change, attempt)
    if written.replayed:
        written.value = _as_it_stands(game, name)
    return written


def _as_it_stands(game: Game, name: str) -> Description:
    board = game.replica.view.board(name.encode())
    return {"id": name} if board is None else describe(board)


async def delete_board(game: Game, name: str, attempt: Attempt | None) -> Written[None]:
    return await game.write(lambda owner: owner.shards.drop(board_named(owner.shards, name)), attempt)


def boards_after(game: Game, name: bytes | None, limit: int) -> list[Board]:
    view = game.replica.view
    boards = (board for each in view.names_after(name) if (board := view.board(each)) and board.layout.kind != HASH)
    return list(itertools.islice(boards, limit))
