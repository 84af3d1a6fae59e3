"""League seats, and the moves between tiers when a period's ranks are final."""

from cython import ccall, longlong as i64

from leaderboard.rules import Leagues

from .board import ERASED, SEALED, SEATS, TIERS, Board
from .buffer import Buffer
from .entry import STAMP_AT, append_entry, append_extra
from .index import Index
from .layout import COUNTER_LAYOUT
from .ranking import Ranking
from .state import State
from .tags import league_group, league_of, tier_and_number
from .writer import ADD, QUIET, Writer


def leagues_of(board: Board) -> Leagues:
    leagues = board.layout.rules.leagues
    assert leagues is not None
    return leagues


def tier_of(state: State, board: Board, player: bytes) -> str:
    tier = (state.extra_for(state.inner_board(TIERS, board.period.series), player) or b"").decode()
    return tier if tier in leagues_of(board).tiers else leagues_of(board).tiers[0]


def set_tier(writer: Writer, series: i64, player: bytes, tier: str, stamp: i64) -> None:
    """A tier that was decided later than `stamp` stays."""
    tiers: Board = writer.inner(TIERS, series, COUNTER_LAYOUT)
    index: Index = writer.shards.index_of(player)
    found: i64 = index.find_player(tiers.id, player)
    if found == 0 or index.entries.word(found + STAMP_AT) < stamp:
        entry: Buffer = Buffer()
        append_extra(entry, append_entry(entry, tiers.layout.flags, 0, stamp, player), tier.encode())
        writer.restore(tiers, entry, 0)


@ccall
def take_seat(writer: Writer, board: Board, player: bytes) -> bytes:
    """Returns the league's group."""
    # A close moves everyone in the end, but this player cannot wait for that.
    for _, sealed in sorted(writer.shards.inner_boards(SEALED, board.period.series).items()):
        if sealed.is_frozen() and sealed.groups is not None:
            move_between_tiers(writer, sealed, player)
    tier = tier_of(writer.shards, board, player)
    seats: Board = writer.inner(SEATS, board.id, COUNTER_LAYOUT)
    writer.put(seats, ADD | QUIET, tier.encode(), 1, b"")
    taken = seats.layout.value_in(writer.result_entries, writer.result_at)
    return league_group(tier, (taken - 1) // leagues_of(board).size + 1)


@ccall
def move_between_tiers(writer: Writer, sealed: Board, player: bytes) -> None:
    index: Index = writer.shards.index_of(player)
    found: i64 = index.find_player(sealed.id, player)
    league = league_of(index.entries, found) if found else None
    if league is None or writer.shards.extra_for(writer.shards.inner_board(ERASED, sealed.id), player) is not None:
        return
    rules = leagues_of(sealed)
    ranking: Ranking = sealed.groups.ranking(league)
    position: i64 = ranking.position_of(ranking.find(player))
    move: i64 = 1 if position < rules.promote else -1 if position >= ranking.count - rules.demote else 0
    level: i64 = rules.tiers.index(tier_and_number(league)[0]) + move
    if move and 0 <= level < len(rules.tiers):
        set_tier(writer, sealed.period.series, player, rules.tiers[level], sealed.period.frozen_stamp)


def move_league(writer: Writer, sealed: Board, league: bytes) -> int:
    """Promote and demote in one league. Returns how many players that concerned."""
    rules = leagues_of(sealed)
    ranking: Ranking = sealed.groups.ranking(league)
    top = min(rules.promote, ranking.count)
    players = ranking.members(0, top).players()
    players += ranking.members(max(ranking.count - rules.demote, top), ranking.count).players()
    for player in players:
        move_between_tiers(writer, sealed, player)
    return len(players)
