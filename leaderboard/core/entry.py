"""The packed entry, and its order. Index, log, checkpoints and cursors all hold these same bytes.

    flags u8 | player length u16 | score i64 | stamp i64 | player | subscores i64… | extra length u32 | extra

Scores and subscores are stored as keys: a smaller key is a better result, whatever the board's
type and direction. The flags say what follows and how ties break, so no rules are needed to
compare two entries. The extra holds metadata, after `length u16 | tags` if there are tags.
"""

from typing import Final

from cython import bint, ccall, cfunc, declare, inline, longlong as i64

from .buffer import Buffer

SCORE_AT: Final = 3
STAMP_AT: Final = 11
PLAYER_AT: Final = 19

SUBSCORE_COUNT_MASK: Final = 7
TIES_BY_PLAYER: Final = 8
TIES_REVERSED: Final = 16
HAS_EXTRA: Final = 32
HAS_TAGS: Final = 64

# A depth of comparison that reaches the end of any player id.
WHOLE_ORDER: Final = 1000
SHARD_COUNT: Final = 64

lent_name = declare(Buffer, Buffer())


@cfunc
@inline
def name_of(player: bytes) -> Buffer:
    """The id as a buffer, until the next call."""
    lent_name.wrap(player)
    return lent_name


@cfunc
@inline
def player_length(source: Buffer, at: i64) -> i64:
    return source.u16(at + 1)


@cfunc
@inline
def subscores_at(source: Buffer, at: i64) -> i64:
    return at + PLAYER_AT + player_length(source, at)


@cfunc
@inline
def bare_size(source: Buffer, at: i64) -> i64:
    """The entry's size without its extra."""
    return PLAYER_AT + player_length(source, at) + 8 * (source.u8(at) & SUBSCORE_COUNT_MASK)


@ccall
@inline
def entry_size(source: Buffer, at: i64) -> i64:
    size: i64 = bare_size(source, at)
    if source.u8(at) & HAS_EXTRA:
        size += 4 + source.u32(at + size)
    return size


@ccall
def player_of(source: Buffer, at: i64) -> bytes:
    return source.read(at + PLAYER_AT, player_length(source, at))


@ccall
def extra_of(source: Buffer, at: i64) -> bytes:
    if not source.u8(at) & HAS_EXTRA:
        return b""
    extra: i64 = at + bare_size(source, at)
    skipped: i64 = 2 + source.u16(extra + 4) if source.u8(at) & HAS_TAGS else 0
    return source.read(extra + 4 + skipped, source.u32(extra) - skipped)


@ccall
def tags_of(source: Buffer, at: i64) -> bytes:
    if not source.u8(at) & HAS_TAGS:
        return b""
    at += bare_size(source, at)
    return source.read(at + 6, source.u16(at + 4))


@cfunc
@inline
def begin_entry(target: Buffer, flags: i64, score: i64, stamp: i64, length: i64) -> i64:
    """Append an entry's head. The caller appends `length` bytes of player, then the subscores."""
    at: i64 = target.extend(PLAYER_AT)
    target.set_u8(at, flags)
    target.set_u16(at + 1, length)
    target.set_word(at + SCORE_AT, score)
    target.set_word(at + STAMP_AT, stamp)
    return at


@ccall
def append_entry(target: Buffer, flags: i64, score: i64, stamp: i64, player: bytes) -> i64:
    at: i64 = begin_entry(target, flags, score, stamp, len(player))
    target.append(player)
    return at


@ccall
def append_extra(target: Buffer, at: i64, extra: bytes, tags: bytes = b"") -> None:
    """Give an extra to the entry at `at`, which is the last thing in `target`."""
    if extra or tags:
        target.set_u8(at, target.u8(at) | HAS_EXTRA | (HAS_TAGS if tags else 0))
        target.set_u32(target.extend(4), len(extra) + (2 + len(tags) if tags else 0))
        if tags:
            target.set_u16(target.extend(2), len(tags))
            target.append(tags)
        target.append(extra)


@cfunc
def append_bare(target: Buffer, source: Buffer, at: i64) -> i64:
    """Append a copy of an entry without its extra."""
    copy_at: i64 = target.size
    target.append_from(source, at, bare_size(source, at))
    target.set_u8(copy_at, source.u8(at) & ~(HAS_EXTRA | HAS_TAGS))
    return copy_at


@cfunc
@inline
def order_word(source: Buffer, at: i64, depth: i64) -> i64:
    """Entries sort by these words in turn: score, subscores, stamp if it counts, then the player."""
    if depth == 0:
        return source.word(at + SCORE_AT)
    flags: i64 = source.u8(at)
    depth -= 1
    if depth < flags & SUBSCORE_COUNT_MASK:
        return source.word(subscores_at(source, at) + 8 * depth)
    depth -= flags & SUBSCORE_COUNT_MASK
    if not flags & TIES_BY_PLAYER:
        if depth == 0:
            return source.word(at + STAMP_AT)
        depth -= 1
    # Seven bytes of the id, then how many were left, so that an id sorts before its extensions.
    left: i64 = max(player_length(source, at) - 7 * depth, 0)
    taken: i64 = min(left, 7)
    word: i64 = 0
    if taken:
        one: i64 = 1
        word = source.big_endian_word(at + PLAYER_AT + 7 * depth + taken - 8) & ((one << 8 * taken) - 1)
        word = word << (60 - 8 * taken) | min(left, 8)
    return ~word if flags & TIES_REVERSED else word


@cfunc
@inline
def result_depth(source: Buffer, at: i64) -> i64:
    """The depth that covers score and subscores. Entries equal that far are fully tied."""
    return 1 + (source.u8(at) & SUBSCORE_COUNT_MASK)


@cfunc
@inline
def whole_depth(source: Buffer, at: i64) -> i64:
    return result_depth(source, at) + 2 + player_length(source, at) // 7


@ccall
def order_bytes(source: Buffer, at: i64, depth: i64) -> bytes:
    """The first `depth` order words, as bytes that sort the same way."""
    words: Buffer = Buffer()
    depth = min(depth, whole_depth(source, at))
    words.extend(8 * depth)
    step: i64
    for step in range(depth):
        words.set_word(8 * step, order_word(source, at, step))
        words.set_word(8 * step, words.big_endian_word(8 * step) ^ 128)
    return words.read(0, words.size)


@cfunc
def compare_entries(first: Buffer, first_at: i64, second: Buffer, second_at: i64, depth: i64) -> i64:
    """Zero if equal through `depth` words; negative if the first is better.

    Never -1, which would make the caller look for an error.
    """
    first_word: i64 = first.word(first_at + SCORE_AT)
    second_word: i64 = second.word(second_at + SCORE_AT)
    if first_word != second_word or depth == 1:
        return 2 * ((first_word > second_word) - (first_word < second_word))
    step: i64
    flags: i64 = first.u8(first_at)
    if flags & (SUBSCORE_COUNT_MASK | TIES_BY_PLAYER) == TIES_BY_PLAYER:
        # Whole words of the ids, which settle most ties on a Redis key, are compared without unpacking.
        length: i64 = min(player_length(first, first_at), player_length(second, second_at))
        at: i64 = 0
        while at < length and length >= 8:
            at = min(at, length - 8)
            first_word = first.big_endian_word(first_at + PLAYER_AT + at)
            second_word = second.big_endian_word(second_at + PLAYER_AT + at)
            if first_word != second_word:
                is_lower: bint = (first_word < second_word) == ((first_word ^ second_word) >= 0)
                return 2 - 4 * (is_lower != (flags & TIES_REVERSED != 0))
            at += 8
    for step in range(1, min(depth, whole_depth(first, first_at))):
        first_word = order_word(first, first_at, step)
        second_word = order_word(second, second_at, step)
        if first_word != second_word:
            return 2 * ((first_word > second_word) - (first_word < second_word))
    return 0


@cfunc
@inline
def is_player(source: Buffer, at: i64, name: Buffer, name_at: i64, length: i64) -> bint:
    return player_length(source, at) == length and source.same(at + PLAYER_AT, name, name_at, length)


@cfunc
@inline
def hash_player(board_id: i64, name: Buffer, name_at: i64, length: i64) -> i64:
    """31 keyed bits for the hash tables, because players choose their ids."""
    return rehash(name.keyed_hash(name_at, length) >> 8, 0, board_id)


@cfunc
@inline
def rehash(hashed: i64, board_id: i64, other_board_id: i64) -> i64:
    """The same player's hash on another board."""
    return (hashed + (other_board_id - board_id) * 0x4F1BBCDD) & 0x7FFFFFFF


@cfunc
@inline
def hash_entry(board_id: i64, source: Buffer, at: i64) -> i64:
    return hash_player(board_id, source, at + PLAYER_AT, player_length(source, at))


@ccall
def shard_of(name: Buffer, name_at: i64, length: i64) -> i64:
    """The player's shard. The log's partitions depend on this, so it never changes."""
    mixed: i64 = length
    end: i64 = name_at + length
    while name_at < end:
        if name_at + 4 <= end:
            mixed = (mixed ^ name.u32(name_at)) * 0x5BD1E995
            name_at += 4
        else:
            mixed = (mixed ^ name.u8(name_at)) * 0x5BD1E995
            name_at += 1
        mixed = (mixed ^ mixed >> 31) & 0x7FFFFFFF
    return (mixed * 0x4F1BBCDD >> 25) & (SHARD_COUNT - 1)
