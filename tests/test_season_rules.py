"""Rules that cannot work are refused with the reason, and no input about time or groups stops the node."""

import random
from datetime import UTC, datetime

from tests.support.api import assert_problem, body_of, segment
from tests.support.closing import caught_up
from tests.support.node import StoppedClock
from tests.support.resp_commands import Commands

WINDOW = {"length": "PT1H", "step": "PT1M"}
LEAGUES = {"size": 2, "tiers": ["tin", "gold"], "promote": 1, "demote": 1}
GOLD = {"currency": "gold", "amount": 5}
PAST, FUTURE = "2001-01-01T00:00:00Z", "2999-01-01T00:00:00Z"
REFUSED = [
    ({"window": WINDOW, "reset": {"every": "P1D"}}, "cannot go with `reset`"),
    ({"window": WINDOW, "leagues": LEAGUES}, "cannot go with `leagues`"),
    ({"window": WINDOW, "rewards": [GOLD | {"top_percent": 0.5}]}, "cannot go with `rewards`"),
    ({"window": WINDOW, "max_entries": 5}, "`window` needs"),
    ({"window": {"length": "PT90S", "step": "PT1M"}}, "whole number of steps"),
    ({"window": {"length": "PT1M", "step": "PT1H"}}, "whole number of steps"),
    ({"window": {"length": "P2D", "step": "PT1M"}}, "from 1 to 1440"),
    ({"max_entries": 5, "operator": "sum"}, "needs the operator `best`"),
    ({"max_entries": 5, "segments": ["country"]}, "`segments` needs"),
    ({"max_entries": 5, "leagues": LEAGUES}, "`leagues` needs"),
    ({"reset": {}}, "either `cron` or `every`"),
    ({"reset": {"cron": "0 0 * * *", "every": "P1D"}}, "either `cron` or `every`"),
    ({"reset": {"cron": "0 0 * * *", "from": PAST}}, "`from` with `every`"),
    ({"reset": {"every": "P1D", "timezone": "UTC"}}, "`timezone` goes with `cron`"),
    ({"reset": {"cron": "0 0 30 2 *"}}, "reset.cron"),
    ({"reset": {"cron": "0 0 * * *", "timezone": "localtime"}}, "IANA name"),
    ({"reset": {"every": "P1M"}}, "reset.every"),
    ({"starts_at": FUTURE, "ends_at": PAST}, "after starts_at"),
    ({"settle_after": "-PT1S"}, "settle_after"),
    ({"segments": ["a", "a"]}, "Name each once"),
    ({"segments": ["a:b"]}, "cannot hold `:`"),
    ({"leagues": LEAGUES | {"tiers": ["tin", "tin"]}}, "Name each once"),
    ({"leagues": LEAGUES | {"promote": 2}}, "exceed the size"),
    ({"rewards": [GOLD]}, "either `ranks` or `top_percent`"),
    ({"rewards": [GOLD | {"ranks": [3, 1]}]}, "better rank first"),
    ({"feeds": ["arena"]}, "cannot feed itself"),
    ({"feeds": ["absent"]}, "no board 'absent'"),
    ({"feeds": ["floats"]}, "another score_type"),
]

ODD_TEXT = ["", " ", "\0", "²", "٣", "-1", "0", "1e3", "é" * 100, "9" * 99, "..", "a:b", ":", "%s{0}"]
ODD_DURATIONS = [
    "PT0S",
    "PT0.0001S",
    "PT1.001S",
    "P999999999D",
    "P36525D",
    "P1W",
    "P",
    "PT",
    "-P1D",
    "P" + "9" * 90 + "D",
]
ODD_TIMES = [
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "1970-01-01T00:00:00Z", "1970-01-01T00:00:01Z"),
    *("9000-01-01T00:00:00Z", "2030-01-01T00:00:00", "2030-06-30T23:59:60Z", "2030-01-01T00:00:00.0000009+05:45"),
]
ODD_ZONES = ["Europe", "Europe/", "/UTC", "../UTC", "zone.tab", "__init__/x", "Europe/Berlin/X", "Pacific/Kiritimati"]
ODD_CRONS = [
    *("² * * * *", "*/0 * * * *", "*/² * * * *", "0 0 * * 1#²", "0 0 L * 5L", "0 0 LW * *", "0 0 29 2 */7", "@daily"),
    *("5-1 * * * *", "1-2-3 * * * *", "1/2/3 * * * *", "0 0 * * #", "0 0 * * L", "0 0 1 2 1#5", ", * * * *"),
]


async def test_rules_that_cannot_work_are_refused_with_the_reason(api):
    await api.make_board("floats", score_type="float")
    for rules, reason in REFUSED:
        assert_problem(await api.put("boards/arena", json=rules), 422, "invalid_rules", reason)
    before = await api.make_board()
    for rules, reason in REFUSED:
        if "window" in rules or "segments" in rules:
            assert_problem(await api.patch("boards/arena", json=rules), 409, "rules_fixed")
        else:
            assert_problem(await api.patch("boards/arena", json=rules), 422, "invalid_rules", reason)
    assert await api.read("boards/arena") == before


async def test_the_same_rules_are_confirmed_in_any_zone(api):
    rules = {"starts_at": PAST, "reset": {"every": "P1D", "from": PAST}, "rewards": [GOLD | {"top_percent": 0.5}]}
    await api.make_board(**rules)
    shifted = "2001-01-01T01:00:00+01:00"
    body_of(
        await api.put("boards/arena", json=rules | {"starts_at": shifted, "reset": {"every": "P1D", "from": shifted}})
    )


async def test_leagues_can_be_added_before_the_start_which_cannot_be_put_off_later(api):
    await api.make_board(starts_at=FUTURE)
    body_of(await api.patch("boards/arena", json={"leagues": LEAGUES}))
    body_of(await api.patch("boards/arena", json={"starts_at": None}))
    await api.submit_all({"ada": 1, "bob": 2, "cy": 3})
    assert await api.players(league_of="ada") == ["bob", "ada"]
    assert_problem(await api.patch("boards/arena", json={"starts_at": FUTURE}), 409, "rules_fixed", "starts_at")


def odd_rules():
    for text in ODD_TEXT + ODD_DURATIONS:
        yield from ({"settle_after": text}, {"reset": {"every": text}}, {"window": {"length": text, "step": text}})
    for text in ODD_TIMES:
        yield from ({"ends_at": text}, {"reset": {"every": "P36525D", "from": text}})
        yield {"starts_at": text, "reset": {"cron": "0 0 29 2 *", "timezone": "Pacific/Kiritimati"}}
    yield from ({"reset": {"cron": "0 0 * * *", "timezone": text}} for text in ODD_TEXT + ODD_ZONES)
    yield from ({"reset": {"cron": text}} for text in ODD_TEXT + ODD_CRONS)
    for text in ODD_TEXT:
        yield from ({"feeds": [text]}, {"leagues": {"size": 1, "tiers": [text], "promote": 1}})
    for number in (0, -1, 2**31 - 1, 2**31, 2**64):
        yield from ({field: number} for field in ("max_attempts", "max_entries", "keep_periods"))
        yield {"leagues": LEAGUES | {"demote": number}}


async def test_odd_rules_are_refused_or_work(node, api):
    taken = 0
    for number, rules in enumerate(odd_rules()):
        path = f"boards/{number}"
        response = await api.put(path, json=rules)
        if response.status_code == 422:
            await api.put("boards/arena", json={})
            assert (await api.patch("boards/arena", json=rules)).status_code in (409, 422), rules
            continue
        taken += 1
        assert (await api.post(f"{path}/scores", json={"player": "ada", "score": 1})).status_code in (200, 409), rules
        assert (await api.post(f"{path}/periods/1/close")).status_code in (200, 404, 409), rules
        body_of(await api.get(f"{path}/periods"))
    await caught_up(node)
    assert taken > 20


async def test_odd_periods_and_groups_are_refused_or_work(node, api):
    await api.make_board(segments=["country"], leagues=LEAGUES)
    for text in ODD_TEXT:
        response = await api.post(
            "boards/arena/scores", json={"player": "a", "score": 1, "segments": {"country": text}}
        )
        assert not text or await api.players(segment=f"country:{text}") == ["a"], response.text
    await api.close_period(1)
    await caught_up(node)
    for text in [*ODD_TEXT, "9" * 5000, "4294967297"]:
        path = segment(text or "_")
        responses = [
            await api.post(f"boards/arena/periods/{path}/close"),
            await api.post("boards/arena/scores", json={"player": "a", "score": 1, "period": text}),
            await api.post("boards/arena/scores", json={"player": "a", "score": 1, "segments": {text: "x"}}),
            await api.put("boards/arena/tiers/a", json={"tier": text}),
            await api.get("boards/arena/entries/a/history", params={"period": text}),
            await api.get("boards/arena/entries/a/history", params={"cursor": text or "_"}),
            await api.get("boards/arena/entries", params={"period": text}),
            await api.get("boards/arena/entries", params={"period": 1, "segment": text}),
            await api.get("boards/arena/entries", params={"period": 1, "league_of": text}),
        ]
        assert all(response.is_client_error for response in responses), text
    for digits in (30, 4300, 5000):
        body = '{"player": "a", "score": 1, "period": %s}' % ("9" * digits)
        assert (await api.post("boards/arena/scores", content=body)).is_client_error
    assert_problem(await api.post("boards/arena/periods/current/close"), 404, "period_not_found")


async def test_the_redis_port_plays_by_these_rules(node, api, wire):
    await api.make_board("recent", operator="sum", window=WINDOW)
    await api.make_board(max_attempts=2, leagues=LEAGUES, feeds=["recent"])
    await api.make_board("later", starts_at=FUTURE)
    assert await wire("ZADD arena 5 ada 3 ada 4 bob") == 2
    assert "used all 2 attempts" in await wire("ZADD arena 9 bob 9 ada")
    assert "takes scores from" in await wire("ZADD later 1 ada")
    assert await wire.pipeline("ZINCRBY recent 1 ada", "ZSCORE arena bob") == [b"9", b"4"]
    await api.put("players/ada/hidden")
    assert await wire.pipeline("ZREVRANK arena bob", "ZSCORE arena ada") == [0, None]
    await api.close_period(1)
    node.clock.advance(hours=1)
    await caught_up(node)
    assert await wire.pipeline("ZCARD arena", "ZCARD recent", "DBSIZE") == [0, 0, 3]
    assert await api.players(period=1) == ["bob"]


async def test_a_board_with_few_places_can_be_popped(api, wire):
    await api.make_board(max_entries=3)
    await wire("ZADD arena 1 ada 2 bob 3 cy 4 dee")
    assert await wire("ZPOPMAX arena 2") == [b"dee", b"4", b"cy", b"3"]
    assert await api.players() == ["bob"]


async def test_a_member_of_any_bytes_can_be_archived(node, api, wire):
    await api.make_board()
    member = bytes(random.Random(1).choices(range(128, 256), k=1024))
    assert await wire(["ZADD", "arena", 1, member]) == 1
    await api.close_period(1)
    await caught_up(node)
    assert await api.players(period=1) == [member.decode(errors="backslashreplace")]


async def test_no_redis_command_on_these_boards_is_an_internal_error(start_node, open_port):
    node = await start_node(clock=StoppedClock(datetime.now(UTC).replace(minute=0, second=0)))
    api, wire = node.api, await (await open_port(node)).connect()
    commands, dice = Commands(0), random.Random(0)
    boards = {
        "a": {"reset": {"every": "PT2M"}, "leagues": LEAGUES, "settle_after": "PT1M", "feeds": ["b"]},
        "b": {"operator": "sum", "window": {"length": "PT3M", "step": "PT1M"}, "max_attempts": 9},
        "large": {"max_entries": 3, "reset": {"every": "PT3M"}},
    }
    for _ in range(40):
        for name, rules in reversed(boards.items()):
            await api.put(f"boards/{name}", json=rules)
        await wire.frames(*(commands.next() for _ in range(40)))
        node.clock.advance(25)
        method, tail = dice.choice([("PUT", "/hidden"), ("DELETE", "/hidden"), ("DELETE", "")])
        body_of(await api.request(method, f"players/{dice.choice('abcde')}{tail}"), 204)
    await caught_up(node)
    before = await api.read("boards")
    await node.restart()
    assert await api.read("boards") == before
