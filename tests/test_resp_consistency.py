"""What the Redis port promises about order, atomicity and durability."""

import asyncio
import itertools
import random
from contextlib import suppress

import pytest
from sortedcontainers import SortedList

from leaderboard.core import COMPILED
from leaderboard.core.resp_pipeline import SORTED_IN_PLACE_ENTRIES
from leaderboard.resp.connection import VIEW_WAIT_SECONDS
from tests.support.resp import redis_port_of
from tests.support.waiting import until


def zadd(key, scores):
    return ["ZADD", key, *(word for member, score in scores.items() for word in (score, member))]


async def test_a_read_sees_what_another_connection_was_told_is_written(port):
    async def take_turns(member):
        writer, reader = await port.connect(), await port.connect()
        for score in range(1, 40):
            assert await writer(f"ZINCRBY k 1 {member}") == b"%d" % score
            assert await reader(f"ZSCORE k {member}") == b"%d" % score

    await asyncio.gather(*map(take_turns, "abcd"))


async def test_a_read_is_refused_when_the_view_stays_behind(port, wire, monkeypatch):
    await wire("ZADD k 1 a")
    assert await wire("ZSCORE k a") == b"1"
    with monkeypatch.context() as deaf:
        for method in ("receive", "catch_up"):
            deaf.setattr((await port.node.game()).replica, method, lambda *_: None)
        await wire("ZADD k 2 a")
        reading = asyncio.ensure_future(wire("ZSCORE k a"))
        await until(lambda: [port.server.pass_second() for _ in range(VIEW_WAIT_SECONDS)] and reading.done())
        assert reading.result().startswith("TRYAGAIN")
    await wire("ZADD k 3 b")
    assert await wire("ZSCORE k a") == b"2"


@pytest.mark.both_ways
async def test_a_pipeline_of_writes_and_reads_is_serial_and_shares_commits(api, wire):
    chance = random.Random(1)
    scores, commands, expected = {}, [], []
    for _ in range(600):
        member, points = f"p{chance.randrange(200)}", chance.randrange(5)
        scores[member] = scores.get(member, 0) + points
        commands += [f"ZINCRBY k {points} {member}", f"ZREVRANK k {member}", "ZCARD k"]
        above = sum((score, other) > (scores[member], member) for other, score in scores.items())
        expected += [b"%d" % scores[member], above, len(scores)]
    before = await api.version()
    assert await wire.pipeline(*commands) == expected
    assert await api.version() - before <= 5


async def test_nobody_sees_half_a_transaction(port):
    async def transfer(number):
        wire = await port.connect()
        for _ in range(30):
            paid, received, *read = await wire.transaction(
                f"ZINCRBY from -{number} a", f"ZINCRBY to {number} b", "ZSCORE from a", "ZSCORE to b"
            )
            assert [paid, received] == read
            assert int(paid) + int(received) == 0
            assert sum(map(int, await wire.transaction("ZSCORE from a", "ZSCORE to b"))) == 0

    await asyncio.gather(*map(transfer, range(1, 6)))


async def test_transactions_are_whole_after_a_kill(make_server, database, dial):
    server = await make_server("--database-url", database.url, "--resp-port", 0).start()
    members = [f"player {number}" for number in range(150)]
    acknowledged = dict.fromkeys("abcd", 0)

    async def write(key):
        wire = await dial(redis_port_of(server))
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                increments = (["ZINCRBY", key, 1, member] for member in members)
                acknowledged[key], *_ = await wire.transaction(f"HINCRBY rounds {key} 1", *increments)

    writing = asyncio.gather(*map(write, acknowledged))
    await until(lambda: min(acknowledged.values()) >= 10)
    await server.kill()
    await writing
    database.sql("DELETE FROM nodes")  # spares the wait for its lease
    wire = await dial(redis_port_of(await server.start()))
    for key, least in acknowledged.items():
        rounds = await wire(f"HGET rounds {key}")
        assert int(rounds) in (least, least + 1)
        assert await wire(["ZMSCORE", key, *members]) == [rounds] * len(members)


@pytest.mark.parametrize(
    ("change", "trips"),
    [
        *((change, True) for change in ("ZADD k 2 a", "ZREM k a", "DEL k", "EXPIRE k 99", "RENAME k j", "FLUSHALL")),
        *((change, True) for change in ("ZADD absent 1 a", "ZPOPMIN k", "ZUNIONSTORE k 1 k", "HSET hash f v")),
        *((change, False) for change in ("ZADD k 1 a", "ZADD other 1 a", "ZREM k b", "HSETNX hash f w")),
    ],
)
async def test_watch_notices_changes_and_nothing_else(port, wire, change, trips):
    await wire.pipeline("ZADD k 1 a", "HSET hash f v", "WATCH k absent hash")
    await (await port.connect())(change)
    assert await wire.transaction("HSET h f v") == (None if trips else [1])
    assert await wire.transaction("HLEN h") == [0 if trips else 1]


async def test_watch_notices_an_expiry_after_it_but_not_one_before(node, wire):
    await wire.pipeline("ZADD k 1 a", "EXPIRE k 100", "ZADD j 1 a", "EXPIRE j 100", "WATCH k")
    node.clock.advance(101)
    assert await wire.transaction("PING") is None
    await wire("WATCH j")
    assert await wire.transaction("PING") == ["PONG"]


async def test_racing_check_and_set_loses_no_update(port, wire):
    async def count_up():
        racer, done, lost = await port.connect(), 0, 0
        while done < 10:
            _, score = await racer.pipeline("WATCH k", "ZSCORE k a")
            won = await racer.transaction(f"ZADD k {int(score or 0) + 1} a") is not None
            done, lost = done + won, lost + (not won)
        return lost

    assert sum(await asyncio.gather(*(count_up() for _ in range(5)))) > 0
    assert await wire("ZSCORE k a") == b"50"


@pytest.mark.parametrize("checkpoint", [False, True])
async def test_keys_and_their_expiry_survive_a_restart(node, wire, open_port, checkpoint):
    await wire.pipeline("ZADD soon 1 a", "EXPIRE soon 100", "HSET later z 1 a 2", "EXPIRE later 1000")
    await wire.pipeline("ZADD old inf a -inf b", "EXPIRE old 100", "PERSIST old", "RENAME old kept")
    deadline = await wire("PEXPIRETIME later")
    if checkpoint:
        await node.api.checkpoint()
    await node.stop()
    node.clock.advance(101)
    wire = await (await open_port(await node.start())).connect()
    assert await wire.pipeline("EXISTS soon", "PEXPIRETIME later", "TTL kept") == [0, deadline, -1]
    assert await wire("HGETALL later") == [b"z", b"1", b"a", b"2"]
    assert await wire("ZRANGE kept 0 -1 WITHSCORES") == [b"b", b"-inf", b"a", b"inf"]
    assert await wire.pipeline("ZINCRBY soon 5 a", "TTL soon") == [b"5", -1]
    node.clock.advance(1000)
    assert sorted(await wire("KEYS *")) == [b"kept", b"soon"]


@pytest.mark.both_ways
@pytest.mark.parametrize(
    ("size", "rounds"), [(SORTED_IN_PLACE_ENTRIES + 5000, 40), (3000, 10)] if COMPILED else [(2000, 3)]
)
async def test_pops_and_range_removals_follow_a_model(wire, size, rounds):
    """The largest has its shards sorted in the background. The others get a ranking of their own on the way."""
    chance = random.Random(2)
    names = (b"m%d" % number for number in itertools.count())
    model = SortedList()

    async def add(count):
        scores = {next(names): chance.randrange(size // 20) for _ in range(count)}
        model.update((score, member) for member, score in scores.items())
        assert await wire(zadd("k", scores)) == count

    def take(start, stop):
        taken = model[start:stop]
        del model[start:stop]
        return taken

    def flat(entries):
        return [word for score, member in entries for word in (member, b"%d" % score)]

    await wire.pipeline(zadd("before", {"m1": 1}), zadd("k", {"x": 1}), zadd("after", {"m1": 1}))
    await add(size)
    await wire("ZREM k x")
    for _ in range(rounds):
        for _ in range(3):
            await add(1)
            assert await wire.pipeline("ZPOPMIN k", "ZPOPMAX k") == [flat(take(0, 1)), flat(take(-1, None))]
        count, rank, score = chance.randint(1, size // 100), chance.randrange(len(model)), chance.randrange(size // 20)
        assert await wire(f"ZRANGESTORE copy k {rank} {rank + count}") == len(model[rank : rank + count + 1])
        assert await wire("ZRANGE copy 0 -1 WITHSCORES") == flat(model[rank : rank + count + 1])
        assert await wire(f"ZREMRANGEBYRANK k {rank} {rank + count}") == len(take(rank, rank + count + 1))
        assert await wire(f"ZPOPMIN k {count}") == flat(take(0, count))
        assert await wire(f"ZPOPMAX k {count}") == flat(take(-count, None)[::-1])
        tied = take(model.bisect_left((score + 1,)), model.bisect_left((score + 2,)))
        assert await wire(f"ZREMRANGEBYSCORE k ({score} {score + 1}") == len(tied)
        await add(3 * count)
    assert await wire("ZRANGE k 0 -1 WITHSCORES") == flat(model)


@pytest.mark.both_ways
@pytest.mark.parametrize(
    ("adding", "removing", "scanning", "step"),
    [
        ("ZADD k 1 {}", "ZREM k {}", "ZSCAN k {}", 2),
        ("HSET k {} 1", "HDEL k {}", "HSCAN k {}", 2),
        ("ZADD {} 1 a", "DEL {}", "SCAN {}", 1),
    ],
)
async def test_a_scan_meets_all_that_stays_while_the_rest_grows_and_shrinks(
    port, wire, adding, removing, scanning, step
):
    changer = await port.connect()
    staying = {f"stays{number}" for number in range(200)}
    waves = [[f"wave{wave}-{number}" for number in range(400 if COMPILED else 150)] for wave in range(4)]
    await changer.pipeline(*map(adding.format, [*sorted(staying), "gone"]), removing.format("gone"))
    changes = [[*map(change.format, wave)] for change in (adding, removing) for wave in waves]
    met, cursor = set(), 0
    while True:
        cursor, found = await wire(scanning.format(int(cursor)) + " COUNT 10")
        met.update(name.decode() for name in found[::step])
        if cursor == b"0":
            break
        if changes:
            await changer.pipeline(*changes.pop(0))
    assert not changes
    assert staying <= met <= staying.union(*waves)
