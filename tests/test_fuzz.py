"""Damaged input to the parsers that we wrote. Each must accept it or refuse it, and never fail another way."""

import os
import random
import struct
import time
from contextlib import suppress

import pytest

from leaderboard.core import COMPILED
from leaderboard.core.buffer import Buffer
from leaderboard.core.history import submissions_in
from leaderboard.core.layout import layout_for
from leaderboard.core.replay import Replay
from leaderboard.core.rows import Commit, commit_of
from leaderboard.core.shards import Shards, pack_changes
from leaderboard.core.submissions import Submissions
from leaderboard.core.view import View
from leaderboard.core.writer import Writer
from leaderboard.engine import cursors
from leaderboard.errors import DamagedData, Invalid
from leaderboard.model import Submission
from leaderboard.storage.replication import Messages

pytestmark = pytest.mark.both_ways

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 3000 if COMPILED else 200))


def mutations(content):
    chance = random.Random(len(content))
    for _ in range(ROUNDS):
        damaged = bytearray(content)
        for _ in range(chance.choice([1, 1, 2, 8])):
            at = chance.randrange(len(damaged) + 1)
            filler = chance.choice([chance.randbytes(1), b"\xff" * 4, b"\0" * 4, chance.randbytes(9), b""])
            damaged[at : at + chance.choice([len(filler), len(filler), 1, 10**6])] = filler
        if damaged != content:
            yield bytes(damaged)


@pytest.fixture(scope="module")
def shards():
    shards = Shards(time.time_ns)
    shards.advance_time(10**18)
    board = shards.create(b"arena", layout_for(b'{"subscores":[{}],"segments":["country"]}'))
    submissions = Submissions(Writer(shards))
    for number in range(12):
        submissions.add(board, Submission(f"p{number % 8}", 5 - number, (number,), segments={"country": "SE"}))
    submissions.apply(False)
    return shards


@pytest.fixture(scope="module")
def row(shards):
    return shards.take_rows(Commit(1, 1, 0, shards.stamp))[1][0]


def view_of(records):
    view = View(time.time_ns)
    view.finish_loading(1)
    replay = Replay(view)
    replay.begin(records)
    replay.advance(replay.count)
    return view


def test_no_damaged_row_of_the_log_or_a_checkpoint_is_accepted(shards, row):
    checkpoint_row = Commit(1, 1, 0, 0).seal(64, 0, 1, pack_changes(list(shards.catalog())))
    for sound in (row, checkpoint_row):
        assert view_of(commit_of([sound]).records).board(b"arena") is not None
        for damaged in mutations(sound):
            with pytest.raises(DamagedData):
                commit_of([damaged])
            with pytest.raises(DamagedData):
                submissions_in(damaged, b"p1")


def test_records_that_do_not_fit_together_are_refused_before_any_is_applied(row):
    records = commit_of([row]).records
    refused = 0
    for damaged in mutations(records.read(0, records.size)):
        try:
            Replay(View(time.time_ns)).begin(Buffer(damaged))
        except DamagedData:
            refused += 1
    assert refused > ROUNDS // 3


def test_a_damaged_replication_message_is_refused_or_fails_its_checksum(row):
    columns = [struct.pack(">q", 1), bytes(4), bytes(4), bytes(4), bytes(2), row]
    insert = (
        b"w" + bytes(24) + b"I\0\0\0\1N\0\6" + b"".join(b"b" + struct.pack(">I", len(each)) + each for each in columns)
    )
    end = b"w" + bytes(24) + b"C" + bytes(25)
    keepalive = b"k" + bytes(17)

    def delivered(*messages):
        found = []
        parser = Messages(lambda rows, _: found.append(commit_of(rows).hash()))
        with suppress(DamagedData):
            for message in messages:
                parser.feed(message)
        return found

    sound = [commit_of([row]).hash()]
    assert delivered(keepalive, insert, end) == sound
    for messages in zip(mutations(keepalive), mutations(insert), mutations(end), strict=False):
        for place, damaged in enumerate(messages):
            stream = [keepalive, insert, end]
            stream[place] = damaged
            assert delivered(*stream) in ([], sound)


def test_a_forged_cursor_is_refused_or_names_a_place_on_the_board(row):
    ranking = view_of(commit_of([row]).records).board(b"arena").ranking
    cursor = cursors.cursor_at(ranking, 3, True)
    assert cursors.follow(ranking, cursor.decode()) == (4, True)
    for damaged in [*mutations(cursor), *map(cursors.seal, mutations(cursors.unseal(cursor.decode())))]:
        with suppress(Invalid):
            assert cursors.follow(ranking, damaged.decode("latin-1"))[0] >= 0
