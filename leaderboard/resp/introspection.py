"""The commands that describe the server."""

import os
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

import psutil
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from leaderboard import limits
from leaderboard.core.resp_call import LOCAL, READS, WRITES, WRITES_BY_ORDER, Call
from leaderboard.core.resp_numbers import integer
from leaderboard.core.resp_reply import CommandError, Verbatim

from . import clients, combining, hashes  # noqa: F401  # importing them completes the table
from .arguments import glob, syntax_error, unknown_subcommand, wrong_arity
from .connection import RespServer
from .keys import NO_KEYS
from .sessions import REDIS_VERSION, connection_of, is_owner
from .table import LISTED, Group, Listed, help_for

command = Group("server", NO_KEYS)

VERSION = version("leaderboard-engine")

# Redis's settings, with the values that say how this server behaves.
SETTINGS = {
    b"appendfsync": b"always",
    b"appendonly": b"yes",
    b"maxmemory": b"0",
    b"maxmemory-policy": b"noeviction",
    b"proto-max-bulk-len": b"%d" % limits.COMMAND_BYTES,
    b"save": b"",
    b"timeout": b"0",
}


@command("CONFIG GET parameter [parameter ...]", -2, LOCAL)
def config(call: Call, subcommand: bytes, *patterns: bytes) -> Any:
    if subcommand.lower() == b"help":
        return help_for(b"config")
    if subcommand.lower() != b"get":
        raise unknown_subcommand(b"CONFIG", subcommand)
    if not patterns:
        raise wrong_arity(b"config|get")
    if len(patterns) > limits.SETTING_PATTERNS or sum(map(len, patterns)) > limits.PATTERN_BYTES:
        most = (limits.SETTING_PATTERNS, limits.PATTERN_BYTES)
        raise CommandError(b"ERR CONFIG GET takes %d patterns at most, of %d bytes together" % most)
    return {name: SETTINGS[name] for pattern in patterns for name in filter(glob(pattern.lower()), SETTINGS)}


@command("ROLE", 1, LOCAL)
def role(call: Call) -> list[Any]:
    connection = connection_of(call)
    game_version = connection.game.replica.version if connection.game else 0
    return [b"master", game_version, []] if is_owner(connection) else [b"slave", b"", 0, b"connected", game_version]


@command("INFO [section ...]", -1, LOCAL)
def info(call: Call, *wanted: bytes) -> Verbatim:
    connection = connection_of(call)
    server = connection.server
    keys = call.state.board_count() if call.state else 0
    sections: dict[str, dict[str, Any]] = {
        "Server": {
            "redis_version": REDIS_VERSION.decode(),
            "redis_mode": "standalone",
            "leaderboard_version": VERSION,
            "arch_bits": 64,
            "process_id": os.getpid(),
            "tcp_port": connection.transport.get_extra_info("sockname")[1],
            "uptime_in_seconds": server.seconds,
        },
        "Clients": {"connected_clients": len(server.connections)},
        "Memory": dict.fromkeys(("used_memory", "used_memory_rss"), psutil.Process().memory_info().rss),
        "Persistence": {"loading": 0},
        "Stats": {"total_commands_processed": sum(listed.command.calls for listed in LISTED.values())},
        "Replication": {"role": "master" if is_owner(connection) else "slave"},
        "Cluster": {"cluster_enabled": 0},
        "Keyspace": {f"db{connection.database}": f"keys={keys}"} if keys else {},
    }
    names = {name.lower() for name in wanted}
    everything = not names or names & {b"all", b"default", b"everything"}
    return Verbatim(
        "\r\n".join(
            f"# {title}\r\n" + "".join(f"{name}:{value}\r\n" for name, value in fields.items())
            for title, fields in sections.items()
            if everything or title.lower().encode() in names
        ).encode()
    )


def _described(listed: Listed) -> list[Any]:
    each = listed.command
    flags = {READS: {"readonly"}, WRITES: {"write"}, WRITES_BY_ORDER: {"write"}}.get(each.needs, set())
    flags |= {"movablekeys"} if "numkeys" in listed.syntax else set()
    return [each.name, each.arity, flags, *listed.keys, set(), set(), [], []]


def _documented(listed: Listed) -> dict[bytes, Any]:
    """redis-cli shows the arguments' names as its hint."""
    syntax = listed.syntax.encode()
    arguments = [{b"name": rest, b"type": b"string"} for rest in syntax.split(maxsplit=1)[1:]]
    return {b"summary": syntax, b"group": listed.group.encode(), b"arguments": arguments}


def _keys_in(words: tuple[bytes, ...]) -> list[bytes]:
    if (listed := LISTED.get(words[0].lower())) is None:
        raise CommandError(b"ERR Invalid command specified")
    first, last, _ = listed.keys
    syntax = listed.syntax.split()
    if not first and "numkeys" not in syntax:
        raise CommandError(b"ERR The command has no key arguments")
    if len(words) != listed.command.arity and not 0 < -listed.command.arity <= len(words):
        raise CommandError(b"ERR Invalid number of arguments specified for command")
    keys = list(words[first : last + 1 or None]) if first else []
    if "numkeys" in syntax:
        complaint = b"ERR Invalid arguments specified for command"
        count, *rest = words[syntax.index("numkeys") :]
        if not 0 < integer(count, complaint) <= len(rest):
            raise CommandError(complaint)
        keys += rest[: int(count)]
    return keys


@command(
    "COMMAND [COUNT | LIST [FILTERBY PATTERN pattern] | INFO [name ...] | DOCS [name ...] | GETKEYS command ...]",
    -1,
    LOCAL,
)
def commands(call: Call, subcommand: bytes = b"info", *names: bytes) -> Any:
    chosen = (LISTED.get(name.lower()) for name in names or LISTED)
    match subcommand.lower():
        case b"count" | b"getkeys" as known if bool(names) == (known == b"count"):
            raise wrong_arity(b"command|" + known)
        case b"help":
            return help_for(b"command")
        case b"getkeys":
            return _keys_in(names)
        case b"count":
            return len(LISTED)
        case b"list":
            if names and [name.lower() for name in names[:-1]] != [b"filterby", b"pattern"]:
                raise syntax_error()
            return list(filter(glob(names[-1].lower() if names else b"*"), LISTED))
        case b"info" | b"docs" if len(names) > limits.DESCRIBED_COMMANDS:
            raise CommandError(b"ERR COMMAND describes %d commands at most" % limits.DESCRIBED_COMMANDS)
        case b"info":
            return [listed and _described(listed) for listed in chosen]
        case b"docs":
            return {listed.command.name: _documented(listed) for listed in chosen if listed}
    raise unknown_subcommand(b"COMMAND", subcommand)


class RespMetrics(Collector):
    def __init__(self, server: RespServer) -> None:
        self._server = server

    def collect(self) -> Iterator[Metric]:
        calls = CounterMetricFamily("leaderboard_resp_commands", "Redis commands run.", labels=["command"])
        for name, listed in LISTED.items():
            if listed.command.calls:
                calls.add_metric([name.decode()], listed.command.calls)
        yield calls
        yield GaugeMetricFamily("leaderboard_resp_connections", "Redis clients.", len(self._server.connections))
