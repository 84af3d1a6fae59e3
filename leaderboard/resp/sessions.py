"""The commands about a connection itself: its key, its game, its protocol and its transactions."""

import re
from typing import Any, cast

from leaderboard.core.resp_call import ALONE, LOCAL, TRANSACTS, Call
from leaderboard.core.resp_numbers import integer
from leaderboard.core.resp_reply import CommandError
from leaderboard.engine.access import ADMIN
from leaderboard.engine.games import DEFAULT_GAME
from leaderboard.errors import Unauthorized

from .arguments import checked_label, syntax_error, wrong_arity
from .connection import Connection
from .keys import EVERY_ARGUMENT, NO_KEYS, check_flush_options, drop_everything
from .table import Group

command = Group("connection", NO_KEYS)
transaction = Group("transactions", NO_KEYS)

# The release whose sorted-set and hash commands these follow. Clients decide what to send by it.
REDIS_VERSION = b"8.8.0"


def connection_of(call: Call) -> Connection:
    return cast(Connection, call.connection)


def is_owner(connection: Connection) -> bool:
    games = connection.server.games
    return games.context.settings.role != "reader" and (connection.game is None or connection.game.owner is not None)


@command("PING [message]", -1, LOCAL)
def ping(call: Call, *message: bytes) -> str | bytes:
    if len(message) > 1:
        raise wrong_arity(b"ping")
    return message[0] if message else "PONG"


@command("ECHO message", 2, LOCAL)
def echo(call: Call, message: bytes) -> bytes:
    return message


@command("QUIT", -1, ALONE, before_auth=True)
async def quit_(connection: Connection, *ignored: bytes) -> str:
    return "OK"


@command("RESET", 1, ALONE, before_auth=True)
async def reset(connection: Connection) -> str:
    connection.start_afresh()
    return "RESET"


@command("AUTH [username] password", -2, ALONE, before_auth=True)
async def auth(connection: Connection, *credentials: bytes) -> str:
    """The key alone says who is calling, so any user name will do."""
    if len(credentials) > 2:
        raise syntax_error()
    try:
        caller = await connection.server.access.identify(credentials[-1])
    except Unauthorized:
        raise CommandError(b"WRONGPASS invalid username-password pair or user is disabled.") from None
    connection.admit(caller, credentials[-1])
    connection.select(0 if caller.game else connection.database, connection.server.games.loaded(connection.game_name()))
    return "OK"


@command("HELLO [protover [AUTH username password] [SETNAME clientname]]", -1, ALONE, before_auth=True)
async def hello(connection: Connection, *arguments: bytes) -> dict[bytes, Any]:
    reply = connection.pipeline.call.reply
    version = (
        integer(arguments[0], b"ERR Protocol version is not an integer or out of range")
        if arguments
        else 2 + reply.resp3
    )
    if version not in (2, 3):
        raise CommandError(b"NOPROTO unsupported protocol version")
    options: dict[bytes, tuple[bytes, ...]] = {}
    rest = arguments[1:]
    while rest:
        taken = {b"auth": 2, b"setname": 1}.get(rest[0].lower(), len(rest))
        if taken >= len(rest) or len(arguments) > 100:
            raise CommandError(b"ERR Syntax error in HELLO option '%b'" % rest[0][:128])
        options[rest[0].lower()], rest = rest[1 : taken + 1], rest[taken + 1 :]
    names = [checked_label(b"Client names", name) for name in options.get(b"setname", ())]
    if b"auth" in options:
        await auth(connection, *options[b"auth"])
    if connection.caller is None:
        raise CommandError(
            b"NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO <proto> "
            b"AUTH <user> <pass> option can be used to authenticate the client and select the RESP protocol version "
            b"at the same time"
        )
    connection.labels.update((b"name", name) for name in names)
    reply.resp3 = version == 3
    return {
        b"server": b"redis",
        b"version": REDIS_VERSION,
        b"proto": version,
        b"id": connection.id,
        b"mode": b"standalone",
        b"role": b"master" if is_owner(connection) else b"replica",
        b"modules": [],
    }


@command("SELECT index", 2, ALONE)
async def select(connection: Connection, index: bytes) -> str:
    database = integer(index)
    if not -(2**31) <= database < 2**31:
        raise CommandError(b"ERR value is out of range, value must between -2147483648 and 2147483647")
    if database < 0:
        raise CommandError(b"ERR DB index is out of range")
    if connection.caller is not ADMIN:
        if database and connection.game_name() != f"db{database}":
            raise CommandError(b"NOPERM this key belongs to another game")
        return "OK"
    before = connection.database, connection.game
    connection.select(database, None)
    try:
        await connection.open_game()
    except BaseException:
        connection.select(*before)
        raise
    return "OK"


@Group("generic", NO_KEYS)("FLUSHALL [ASYNC | SYNC]", -1, ALONE, scope="admin")
async def flushall(connection: Connection, *options: bytes) -> str:
    """Empties the games that this key could SELECT, one commit each."""
    check_flush_options(options)
    games = connection.server.games
    names = [connection.game_name()]
    if connection.caller is ADMIN:
        names, after = [DEFAULT_GAME], "db"
        while after.startswith("db") and (page := [name for name, _ in await games.listed(after, 1000)]):
            names += [name for name in page if re.fullmatch("db[1-9][0-9]*", name)]
            after = page[-1]
    for name in names:
        await (await games.named(name)).write(lambda owner: drop_everything(owner.shards))
    return "OK"


# The pipeline runs these itself.
transaction("MULTI", 1, TRANSACTS)(0)
transaction("EXEC", 1, TRANSACTS)(0)
transaction("DISCARD", 1, TRANSACTS)(0)
transaction("WATCH key [key ...]", -2, TRANSACTS, scope="write", keys=EVERY_ARGUMENT)(0)


@transaction("UNWATCH", 1, LOCAL)
def unwatch(call: Call) -> str:
    connection_of(call).pipeline.unwatch()
    return "OK"
