"""What a submission does on a board with attempts, groups, a window or a limit on entries."""

from cython import bint, ccall, cfunc, longlong as i64

from leaderboard.errors import Conflict

from .board import ATTEMPTS, Board
from .buffer import Buffer
from .entry import player_of, rehash
from .index import Index
from .layout import COUNTER_LAYOUT, Layout
from .leagues import take_seat
from .shards import Shard
from .tags import encode_tags, league_of, read_tags
from .windows import enter_window, expire_early, restart_window
from .writer import ADD, CORRECTION, KEEP_RESULT, ONLY_EXISTING, ONLY_NEW, QUIET, SKIPPED, UPDATED, Writer


@ccall
def attempts_used(writer: Writer, board: Board, player: bytes) -> i64:
    """They are counted apart from the entry, which trimming or a correction may remove."""
    attempts: Board | None = writer.shards.inner_board(ATTEMPTS, board.id)
    if attempts is None:
        return 0
    index: Index = writer.shards.index_of(player)
    at: i64 = index.find_player(attempts.id, player)
    return attempts.layout.value_in(index.entries, at) if at else 0


@cfunc
def apply_rules(
    writer: Writer, board: Board, mode: i64, hashed: i64, source: Buffer, at: i64, segments: list[bytes] | None
) -> i64:
    """`Writer.submit` with all that goes around it, except trimming. The writer must be undoable."""
    layout: Layout = board.layout
    shard: Shard = writer.shards.shard_for(source, at)
    if layout.steps:
        expire_early(writer, board, shard, hashed, source, at)
    if mode & (ONLY_NEW | ONLY_EXISTING) and (find_at_home(writer, board, shard, hashed, source, at) != 0) == (
        mode & ONLY_NEW != 0
    ):
        writer.result_at = 0
        return SKIPPED
    mode &= ~(ONLY_NEW | ONLY_EXISTING)
    windowed: bint = layout.steps != 0 and not mode & KEEP_RESULT
    if windowed and not mode & CORRECTION:
        enter_window(writer, board, mode, shard, hashed, source, at)
    tags: bytes | None = None
    moved: bint = False
    if layout.is_tagged and not mode & KEEP_RESULT:
        found: i64 = find_at_home(writer, board, shard, hashed, source, at)
        attempts, groups = read_tags(shard.index.entries, found) if found else (0, [])
        joined = with_segments(groups, segments or [])
        moved = joined != groups
        if layout.rules.leagues and not (found and league_of(shard.index.entries, found)):
            joined.append(take_seat(writer, board, player_of(source, at)))
        if layout.max_attempts:
            player: bytes = player_of(source, at)
            attempts = attempts_used(writer, board, player) if mode & CORRECTION else use_attempt(writer, board, player)
        tags = encode_tags((attempts, joined))
    outcome: i64 = writer.submit(board, mode, shard, hashed, source, at, tags)
    if windowed and mode & CORRECTION and outcome >= UPDATED:
        result_at: i64 = writer.result_at
        restart_window(writer, board, shard.index.entries, result_at)
        writer.result_at = result_at
    return max(outcome, UPDATED) if moved else outcome


@cfunc
def find_at_home(writer: Writer, board: Board, shard: Shard, hashed: i64, source: Buffer, at: i64) -> i64:
    home: Board = writer.home_of(board, source, at)
    return shard.index.find_entry(rehash(hashed, board.id, home.id), home.id, source, at)


@cfunc
def with_segments(groups: list[bytes], segments: list[bytes]) -> list[bytes]:
    """Each segment replaces the group of the same name. One with no value only leaves it."""
    joined: list[bytes] = list(groups)
    for segment in segments:
        if segment not in joined:
            name: bytes = segment[: segment.index(b":") + 1]
            joined = [group for group in joined if not group.startswith(name)]
            if segment != name:
                joined.append(segment)
    return joined


@cfunc
def use_attempt(writer: Writer, board: Board, player: bytes) -> i64:
    used: i64 = attempts_used(writer, board, player)
    if used >= board.layout.max_attempts:
        raise Conflict("no_attempts_left", f"player: They have used all {board.layout.max_attempts} attempts.")
    writer.put(writer.inner(ATTEMPTS, board.id, COUNTER_LAYOUT), ADD | QUIET, player, 1, b"")
    return used + 1


@ccall
def trim(writer: Writer, board: Board) -> None:
    while 0 < board.layout.max_entries < board.count:
        writer.discard(board, player_of(board.ranking.memory, board.ranking.entry_at(board.count - 1)))
