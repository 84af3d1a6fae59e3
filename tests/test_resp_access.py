"""Keys, games and nodes, as the Redis port shows them."""

import itertools
from typing import get_args

import pytest

from leaderboard.model import Scope
from leaderboard.resp.table import LISTED
from tests.support.api import ADMIN_KEY, body_of
from tests.support.resp import Error
from tests.support.waiting import until

pytest_plugins = ["tests.support.resp"]

READONLY = "READONLY You can't write against a read only replica."
# These touch no data.
ANY_KEY = b"auth client command config discard echo exec hello info multi ping quit reset role select unwatch".split()


def with_enough_arguments(name):
    return [name, *["1"] * (abs(LISTED[name].command.arity) - 1)]


async def test_nothing_runs_without_a_key(port):
    stranger = await port.connect(None)
    assert (await stranger("AUTH wrong")).startswith("WRONGPASS")
    assert (await stranger("HELLO 3 AUTH default wrong")).startswith("WRONGPASS")
    for name in LISTED.keys() - {b"auth", b"quit", b"reset"}:
        assert (await stranger(with_enough_arguments(name))).startswith("NOAUTH"), name
    greeting, *rest = await stranger.pipeline(
        f"HELLO 3 AUTH default {ADMIN_KEY} SETNAME ada", "CLIENT GETNAME", "DBSIZE"
    )
    assert (greeting[4:6], rest) == ([b"proto", 3], [b"ada", 0])
    assert await stranger.pipeline("RESET", "DBSIZE") == ["RESET", "NOAUTH Authentication required."]


@pytest.mark.parametrize("scope", get_args(Scope))
async def test_each_command_needs_its_scope(api, port, scope):
    wire = await port.connect(await api.make_key(scope))
    for name, listed in LISTED.items():
        assert (listed.scope is None) == (name in ANY_KEY), name
        if listed.scope:
            reply = await wire(with_enough_arguments(name))
            assert (isinstance(reply, Error) and reply.startswith("NOPERM")) == (scope not in (listed.scope, "admin"))


@pytest.mark.parametrize(("game", "scope"), [("default", "read"), ("other", "admin")])
async def test_no_command_changes_data_with_a_readers_key_or_another_games(api, port, wire, game, scope):
    await api.put(f"/v1/games/{game}")
    key = await api.make_key(scope, game=game)
    await wire.pipeline("ZADD 1 1 1 2 secret", "HSET 2 1 secret")
    version = await api.version()
    for name, first in itertools.product(LISTED, "12"):
        command = with_enough_arguments(name)
        command[1:2] = [first] * len(command[1:2])
        reply = await (await port.connect(key))(command)
        assert game == "default" or "secret" not in repr(reply), name
    assert await api.version() == version


async def test_a_refused_command_dooms_its_transaction(api, port, wire):
    writer = await port.connect(await api.make_key("write"))
    assert (await writer.transaction("ZADD k 1 a", "FLUSHDB")).startswith("EXECABORT")
    assert (await wire.transaction("ZADD k 1 a", "SELECT 1")).startswith("EXECABORT")
    assert await wire("DBSIZE") == 0


async def test_select_makes_a_game_on_first_use(api, wire):
    replies = await wire.pipeline("ZADD k 1 a", "SELECT 7", "ZADD k 2 a", "ZSCORE k a", "SELECT 0", "ZSCORE k a")
    assert replies == [1, "OK", 1, b"2", "OK", b"1"]
    assert (await api.read("/v1/games/db7/boards/k/entries/a"))["score"] == 2
    await wire("SELECT 7")
    assert (await api.delete("/v1/games/db7")).is_success
    assert await wire.pipeline("DBSIZE", "ZADD k 3 a") == [0, 1]


async def test_a_games_key_reaches_that_game_alone(api, port, wire):
    body_of(await api.put("/v1/games/chess"), 201)
    chess = await port.connect(await api.make_key("admin", game="chess"))
    await wire("ZADD theirs 1 a")
    assert await chess.pipeline("SELECT 0", "ZADD ours 1 a", "KEYS *") == ["OK", 1, [b"ours"]]
    assert (await chess("SELECT 1")).startswith("NOPERM")
    assert [(await each("CLIENT LIST")).count(b"\n") for each in (chess, wire)] == [1, 2]
    assert await chess.pipeline("FLUSHALL", "DBSIZE", "ZADD ours 1 a") == ["OK", 0, 1]
    assert await wire.pipeline("KEYS *", "FLUSHALL") == [[b"theirs"], "OK"]
    assert await chess("DBSIZE") == 1


@pytest.mark.parametrize("ending", ["keys/{id}", ""])
async def test_a_revoked_key_stops_working_on_an_open_connection(api, port, ending):
    body_of(await api.put("/v1/games/chess"), 201)
    made = body_of(await api.post("/v1/games/chess/keys", json={"scopes": ["read", "write"]}), 201)
    wire = await port.connect(made["key"])
    assert await wire.pipeline("ZADD k 1 a", "MULTI", "ZADD k 1 b") == [1, "OK", "QUEUED"]
    assert (await api.delete(f"/v1/games/chess/{ending}".format(**made).rstrip("/"))).is_success
    assert await wire.pipeline("EXEC", "ZCARD k") == ["NOAUTH Authentication required."] * 2


@pytest.mark.parametrize("command", ["BZPOPMIN k 0", "get k", "EVAL x 0", "CONFIG SET save x", "CLIENT TRACKING on"])
async def test_an_unsupported_command_says_so(wire, command):
    reply = await wire(command)
    assert reply.startswith(("ERR unknown command '", "ERR unknown subcommand '"))
    assert "not supported" in reply


@pytest.mark.parametrize("role", ["reader", "auto"])
async def test_a_node_that_does_not_own_the_game_reads_and_refuses_writes(wire, start_node, open_port, role):
    await wire("ZADD k 1 a")
    other = await (await open_port(await start_node(role=role))).connect()
    assert await other.pipeline("ZADD k 2 a", "ZSCORE k a", "DEL k", "FLUSHALL") == [READONLY, b"1", READONLY, READONLY]
    assert await other.transaction("ZSCORE k a", "ZADD k 2 a") == READONLY
    assert await other.transaction("ZSCORE k a") == [b"1"]
    assert [(await each("ROLE"))[0] for each in (wire, other)] == [b"master", b"slave"]
    await wire("ZADD k 1 b")

    async def has_followed():
        return await other("ZCARD k") == 2

    await until(has_followed)


async def test_without_postgres_reads_go_on_and_no_write_is_acknowledged(proxy, start_node, open_port):
    port = await open_port(await start_node(proxy.url))
    wire = await port.connect()
    assert await wire.pipeline("ZADD k 1 a", "ZCARD k") == [1, 1]
    await proxy.cut()
    doubtful = await wire("ZINCRBY k 10 a")
    assert doubtful.startswith(("UNCONFIRMED", "TRYAGAIN"))
    refused, score = await wire.pipeline("ZINCRBY k 100 a", "ZSCORE k a")
    assert (refused.split()[0], score) == ("TRYAGAIN", b"1")
    assert (await wire.transaction("ZINCRBY k 100 a")).startswith("TRYAGAIN")
    proxy.mend()

    async def is_writable():
        return not isinstance(await wire("ZADD k 1 b"), Error)

    await until(is_writable)
    assert await wire("ZSCORE k a") in ((b"1", b"11") if doubtful.startswith("UNCONFIRMED") else (b"1",))
