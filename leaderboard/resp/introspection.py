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
from leaderboard.core.resp_reply import Verbatim

from . import combining, hashes  # noqa: F401  # importing them completes the table
from .arguments import glob, wrong_arity
from .connection import RespServer
from .keys import NO_KEYS
from .sessions import REDIS_VERSION, connection_of, is_owner, unknown_subcommand
from .table import LISTED, Group, Listed

command = Group("server", NO_KEYS)

# Redis's settings, with the values that say how this server behaves.
SETTINGS = {
    b"appendfsync": b"always",
    b"appendonly": b"yes",
    b"maxmemory-policy": b"noeviction",
    b"proto-max-bulk-len": b"%d" % limits.COMMAND_BYTES,
    b"save": b"",
    b"timeout": b"0",
}


@command("CONFIG GET parameter [parameter ...]", -2, LOCAL)
def config(call: Call, subcommand: bytes, *patterns: bytes) -> dict[bytes, bytes]:
    if subcommand.lower() != b"get":
        raise unknown_subcommand(b"CONFIG", subcommand)
    if not patterns:
        raise wrong_arity(b"config|get")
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
            "leaderboard_version": version("leaderboard-engine"),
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


@command("COMMAND [COUNT | LIST | INFO [name ...] | DOCS [name ...]]", -1, LOCAL)
def commands(call: Call, subcommand: bytes = b"info", *names: bytes) -> Any:
    chosen = [LISTED.get(name.lower()) for name in names or LISTED]
    match subcommand.lower():
        case b"count" | b"list" as known if names:
            raise wrong_arity(b"command|" + known)
        case b"count":
            return len(LISTED)
        case b"list":
            return list(LISTED)
        case b"info":
            return [listed and _described(listed) for listed in chosen]
        case b"docs":
            return {
                listed.command.name: {b"summary": listed.syntax.encode(), b"group": listed.group.encode()}
                for listed in chosen
                if listed
            }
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
