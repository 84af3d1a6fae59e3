"""Hiding and erasing a player. All of a player's entries are in one shard, so one walk finds them.

A hidden player's entries move to each board's shadow, so nothing that ranks, counts or trims needs
to know of them. A period whose ranks are final is left as it is, and its reads skip the player.
"""

from cython import cfunc, longlong as i64

from .board import ERASED, HIDDEN, NAMED, SEALED, SEATS, SHADOW, SHADOW_ID_BIT, Board
from .buffer import Buffer
from .entry import entry_size, is_player, shard_of
from .index import Index
from .layout import COUNTER_LAYOUT, HASH
from .periods import follow_clock
from .scoring import trim
from .writer import QUIET, Writer


@cfunc
def entries_of(writer: Writer, player: bytes) -> list[tuple[Board, Buffer]]:
    """Copies, each with its board. A hash's fields and a league's seats are not players."""
    name: Buffer = Buffer(player)
    index: Index = writer.shards.shard(shard_of(name, 0, name.size)).index
    found: list[tuple[Board, Buffer]] = []
    at: i64 = index.arena.following(0)
    while at:
        if is_player(index.entries, at, name, 0, name.size):
            board: Board | None = writer.shards.board_by_id(index.arena.board_of(at))
            if board is not None and board.layout.kind != HASH and board.role != SEATS:
                found.append((board, Buffer(index.entries.read(at, entry_size(index.entries, at)))))
        at = index.arena.following(at)
    # Whether a period's ranks are final is for the clock to say, even if no timer has fired yet.
    for board, _ in found:
        follow_clock(writer.shards, writer.shards.board_by_id(board.id & ~SHADOW_ID_BIT) or board)
    return [each for each in found if writer.shards.board_by_id(each[0].id) is not None]


def hide(writer: Writer, player: bytes) -> None:
    writer.put(writer.inner(HIDDEN, 0, COUNTER_LAYOUT), QUIET, player, 0, b"")
    for board, entry in entries_of(writer, player):
        if board.role in (NAMED, SEALED) and not board.is_frozen():
            writer.restore(writer.inner(SHADOW, board.id, board.layout), entry, 0)
            writer.discard(board, player)


def unhide(writer: Writer, player: bytes) -> None:
    for board, entry in entries_of(writer, player):
        parent = writer.shards.board_by_id(board.parent) if board.role == SHADOW else None
        if parent is not None and not parent.is_frozen():
            writer.restore(parent, entry, 0)
            trim(writer, parent)
        if board.role in (SHADOW, HIDDEN):
            writer.discard(board, player)


def erase(writer: Writer, player: bytes) -> None:
    for board, _ in entries_of(writer, player):
        if board.is_frozen():
            writer.put(writer.inner(ERASED, board.id, COUNTER_LAYOUT), QUIET, player, 0, b"")
        elif board.role != ERASED:
            writer.discard(board, player)
            writer.drop_if_empty(writer.shards.board_by_id(board.parent) if board.role == SHADOW else board)
    writer.end_history(player)
