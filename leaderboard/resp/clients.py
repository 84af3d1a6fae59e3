"""`CLIENT`: what connections say of themselves. Only the admin key sees connections other than its own."""

from typing import Any

from leaderboard.core.resp_call import LOCAL, Call
from leaderboard.core.resp_numbers import integer
from leaderboard.core.resp_reply import CommandError, Verbatim
from leaderboard.engine.access import ADMIN

from .arguments import checked_label, syntax_error, unknown_subcommand, wrong_arity
from .connection import Connection
from .sessions import command, connection_of
from .table import help_for


def _line(connection: Connection) -> bytes:
    host, port = (connection.transport.get_extra_info("peername") or ("", 0))[:2]
    name, library, version = (connection.labels.get(label, b"") for label in (b"name", b"lib-name", b"lib-ver"))
    return b"id=%d addr=%b:%d name=%b age=%d flags=N db=%d resp=%d lib-name=%b lib-ver=%b\n" % (
        *(connection.id, host.encode(), port, name, connection.server.seconds - connection.connected_at),
        *(connection.database, 2 + connection.pipeline.call.reply.resp3, library, version),
    )


def _listed(asking: Connection, options: list[bytes]) -> list[Connection]:
    seen = sorted(asking.server.connections if asking.caller is ADMIN else [asking], key=lambda each: each.id)
    match [option.lower() for option in options]:
        case [] | [b"type", b"normal"]:
            return seen
        case b"type", b"master" | b"replica" | b"slave" | b"pubsub":
            return []
        case b"type", _:
            raise CommandError(b"ERR Unknown client type '%b'" % options[1][:128])
        case b"id", *ids if ids:
            wanted = {integer(each, b"ERR Invalid client ID") for each in ids}
            return [each for each in seen if each.id in wanted]
    raise syntax_error()


@command(
    "CLIENT ID | GETNAME | SETNAME name | SETINFO attribute value | INFO | LIST [TYPE type | ID id ...]", -2, LOCAL
)
def client(call: Call, subcommand: bytes, *arguments: bytes) -> Any:
    connection = connection_of(call)
    match subcommand.lower(), *arguments:
        case (b"id",):
            return connection.id
        case (b"getname",):
            return connection.labels.get(b"name") or None
        case b"setname", name:
            connection.labels[b"name"] = checked_label(b"Client names", name)
        case b"setinfo", attribute, value:
            if attribute.lower() not in (b"lib-name", b"lib-ver"):
                raise CommandError(b"ERR Unrecognized option '%b'" % attribute[:128])
            connection.labels[attribute.lower()] = checked_label(attribute, value)
        case (b"info",):
            return Verbatim(_line(connection))
        case b"list", *options:
            return Verbatim(b"".join(map(_line, _listed(connection, options))))
        case (b"help",):
            return help_for(b"client")
        case ((b"id" | b"getname" | b"setname" | b"setinfo" | b"info" | b"help" as known), *_):
            raise wrong_arity(b"client|" + known)
        case _:
            raise unknown_subcommand(b"CLIENT", subcommand)
    return "OK"
