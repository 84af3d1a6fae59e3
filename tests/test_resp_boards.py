"""One board, over both protocols."""

import pytest

from tests.support.api import assert_problem, body_of
from tests.support.resp import Error
from tests.support.resp_commands import Commands


async def test_a_sorted_set_is_a_board_that_http_reads_highest_first(api, wire):
    await wire("ZADD arena 1.5 ada 7 bob 7 cy -inf dee")
    assert await api.scores() == {"cy": 7, "bob": 7, "ada": 1.5, "dee": "-inf"}
    assert (await api.submit("eve", 7))["rank"] == 1
    assert await wire("ZREVRANGE arena 0 -1") == [player.encode() for player in await api.players()]
    await wire("ZREMRANGEBYRANK arena 0 3")
    assert (await api.delete("boards/arena/entries/eve")).is_success
    assert await wire("EXISTS arena") == 0


async def test_a_hash_is_not_a_board(api, wire):
    await wire("HSET arena ada 1")
    assert_problem(await api.get("boards/arena/entries"), 404)
    assert (await api.put("boards/arena", json={})).status_code == 409
    assert await wire("HGETALL arena") == [b"ada", b"1"]


@pytest.mark.parametrize("order", ["desc", "asc"])
async def test_a_board_reads_as_a_sorted_set(api, wire, order):
    await api.make_board(order=order)
    await api.submit_all({"ada": 2**63 - 1, "bob": 2**63 - 2, "cy": -5})
    assert await wire("ZRANGE arena 0 1 WITHSCORES") == [b"cy", b"-5", b"bob", b"%d" % (2**63 - 2)]
    assert await wire.pipeline("ZREVRANK arena ada", "ZRANK arena ada", "TYPE arena") == [0, 2, "zset"]
    assert await wire(f"ZRANGEBYSCORE arena ({2**63 - 2} +inf") == [b"ada"]
    assert await wire.pipeline("ZCOUNT arena -5.5 -4.5", "ZCOUNT arena -4.5 0x10", "ZCOUNT arena (-5 1e30") == [1, 0, 2]


@pytest.mark.parametrize(
    ("rules", "command", "score"),
    [
        ({}, "ZADD arena 20 ada", 20),
        ({}, "ZADD arena 5 ada", 10),
        ({}, "ZADD arena 20.0 ada", 20),
        ({"order": "asc"}, "ZADD arena LT 5 ada", 5),
        ({"order": "asc"}, "ZADD arena 20 ada", 10),
        ({"order": "asc", "operator": "latest"}, "ZADD arena GT 20 ada", 20),
        ({"operator": "latest"}, "ZADD arena 5 ada", 5),
        ({"operator": "sum"}, "ZINCRBY arena -3 ada", 7),
        ({"operator": "sum", "score_type": "decimal", "decimals": 2}, "ZINCRBY arena 0.25 ada", 10.25),
    ],
)
async def test_a_write_goes_through_the_boards_rules(api, wire, rules, command, score):
    await api.make_board(**rules)
    await api.submit("ada", 10)
    assert not isinstance(await wire(command), Error)
    assert await api.scores() == {"ada": score}
    assert float(await wire("ZSCORE arena ada")) == score


@pytest.mark.parametrize(
    ("rules", "command", "complaint"),
    [
        ({}, "ZINCRBY arena 1 ada", "use ZADD"),
        ({}, "ZADD arena LT 1 ada", "never takes a worse score"),
        ({}, "ZADD arena 1 bob 1.5 ada", "would be rounded"),
        ({}, "ZUNIONSTORE arena 1 arena", "would replace its rules"),
        ({}, "ZRANGEBYLEX arena - +", "no order by member"),
        ({}, "HSET arena a b", "WRONGTYPE"),
        ({"operator": "sum"}, "ZADD arena 1 ada", "use ZINCRBY"),
        ({"operator": "sum"}, f"ZINCRBY arena {2**63 - 1} ada", "would not fit"),
        ({"max_score": 50}, "ZADD arena 1 bob 51 ada", "max_score"),
        ({"score_type": "float"}, "ZADD arena inf ada", "Send a number"),
    ],
)
async def test_a_command_against_the_rules_is_an_error_and_changes_nothing(api, wire, rules, command, complaint):
    await api.make_board(**rules)
    await api.submit("ada", 10)
    assert complaint in await wire(command)
    assert await api.scores() == {"ada": 10}


async def test_only_an_admin_corrects_a_board_and_it_stays_when_empty(api, port, wire):
    await api.make_board()
    writer = await port.connect(await api.make_key("write"))
    assert await writer.pipeline("ZADD arena 1 ada", "ZADD mine 1 ada") == [1, 1]
    corrections = "ZREM arena ada;ZPOPMAX arena;ZMPOP 1 arena MIN;ZREMRANGEBYRANK arena 0 -1;DEL mine arena"
    for command in f"{corrections};EXPIRE arena 0;RENAME arena x;RENAME mine arena".split(";"):
        assert (await writer(command)).startswith("NOPERM"), command
    assert await wire.pipeline("ZPOPMAX arena", "EXISTS arena mine") == [[b"ada", b"1"], 2]
    assert await wire.pipeline("ZRANDMEMBER arena", "ZRANDMEMBER arena -2", "ZPOPMIN arena") == [None, [], []]
    assert await api.entries() == []


async def test_zrem_removes_a_hidden_member_even_when_no_other_is_left(api, wire):
    await wire.pipeline("ZADD first 1 ada 2 cheat", "ZADD second 2 cheat")
    body_of(await api.put("players/cheat/hidden"), 204)
    assert await wire.pipeline("ZREM first ada cheat ada", "ZREM second cheat") == [2, 1]
    body_of(await api.delete("players/cheat/hidden"), 204)
    assert await wire("EXISTS first second") == 0


async def test_a_set_that_has_grown_large_is_no_longer_ranked_twice(node, wire):
    await wire.pipeline("ZADD arena 1 ada 2 bob", "ZPOPMIN arena")
    board = (await node.game()).owner.shards.board(b"arena")
    assert board.ranking is not None
    await wire(["ZADD", "arena", *(word for number in range(20_000) for word in (number, number))])
    assert board.ranking is None
    assert await wire.pipeline("ZPOPMAX arena", "ZCARD arena") == [[b"19999", b"19999"], 20_000]


@pytest.mark.parametrize("size", [20, 1000])  # a ranking on the write side, and the shards
async def test_removing_by_member_spares_those_outside_the_range_whatever_their_scores(wire, size):
    members = [b"%04d" % number for number in range(size)]
    low, high = members[size // 4], members[-size // 4]
    for opening, inside in ((b"[", members[size // 4 : 1 - size // 4]), (b"(", members[size // 4 + 1 : -size // 4])):
        await wire(["ZADD", "k", *(word for member in members for word in (int(member) % 3, member))])
        removed, left = await wire.pipeline(["ZREMRANGEBYLEX", "k", opening + low, opening + high], "ZRANGE k 0 -1")
        assert set(members) - set(left) <= set(inside)
        assert removed == size - len(left) > 0


async def test_no_command_on_a_board_is_an_internal_error(api, port):
    await api.make_board("a", order="asc", ranking="dense")
    await api.make_board("b", operator="sum", score_type="decimal", decimals=3)
    await api.make_board("large", operator="latest", score_type="float", tiebreak="player")
    await api.make_board("tied", subscores=[{"order": "asc"}])
    wire = await port.connect(await api.make_key("read", "write"))
    commands = Commands(1)
    for _ in range(30):
        await wire.frames(*(commands.next() for _ in range(100)))
    for board in ("a", "b", "large"):
        assert await wire(f"ZCARD {board}") == len(await api.entries(board)) > 0
