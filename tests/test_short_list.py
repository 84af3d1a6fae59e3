"""A board gives the same answers as a short list and as an index, and on its way between the two."""

import random

import pytest

from leaderboard.core import COMPILED

pytestmark = pytest.mark.both_ways


async def test_a_set_keeps_its_order_as_it_grows_and_shrinks(wire):
    chance, scores = random.Random(1), {}
    for size in (5, 127, 128, 129, 200, 33, 31, 3, 140, 1) if COMPILED else (5, 130, 30):
        commands = []
        while len(scores) != size:
            member = f"m{chance.randrange(250)}" + "x" * chance.choice((0, 0, 9))
            if len(scores) < size:
                scores[member] = chance.randrange(40)
                commands.append(f"ZADD k {scores[member]} {member}")
            else:
                commands.append(f"ZREM k {(member := chance.choice(list(scores)))}")
                del scores[member]
        await wire.pipeline(*commands)
        order = sorted(scores, key=lambda member: (scores[member], member))
        assert await wire("ZRANGE k 0 -1") == [member.encode() for member in order]
        assert await wire.pipeline(*(f"ZRANK k {member}" for member in order)) == list(range(size))
        assert await wire("ZCOUNT k (10 20") == sum(10 < score <= 20 for score in scores.values())


async def test_large_values_leave_the_list_and_their_memory_comes_back(node, wire):
    await wire.pipeline(*(f"HSET h f{number} {'x' * 3000}" for number in range(20)), "HSET h small 1", "HLEN h")
    ranking = (await node.game()).replica.view.board(b"h").ranking
    assert ranking.size_in_bytes() > 60_000
    await wire.pipeline("HDEL h " + " ".join(f"f{number}" for number in range(20)), "HLEN h")
    assert ranking.size_in_bytes() < 200
    assert await wire("HGET h small") == b"1"


async def test_names_are_found_among_many_boards_that_come_and_go(wire):
    count = 1200 if COMPILED else 520
    await wire.pipeline(*(f"ZADD k{number} {number} m" for number in range(count)))
    await wire.pipeline(*(f"RENAME k{number} r{number}" for number in range(0, count, 3)))
    await wire.pipeline(*(f"DEL k{number}" for number in range(1, count, 30)))
    await wire.pipeline(*(f"ZINCRBY k{number} 1 m" for number in range(count)))
    kept = [number % 3 != 0 and number % 30 != 1 for number in range(count)]
    found = await wire.pipeline(*(f"ZSCORE k{number} m" for number in range(count)))
    assert found == [b"%d" % (number * kept[number] + 1) for number in range(count)]
    assert await wire("ZSCORE r3 m") == b"3"
