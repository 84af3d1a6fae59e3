"""The `leaderboard` command."""

import dataclasses
import logging
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import click

from leaderboard.engine.settings import Settings
from leaderboard.errors import StartupError

from . import daily
from .audit import audit
from .display import harmless
from .file_transfer import export, import_file
from .move import move
from .options import data_dir_option, game_option, json_option, option, url_option
from .remote import Remote
from .score_files import Reading
from .status import status

DEFAULTS = Settings()
IMPORT_RETRY_SECONDS = 15.0  # long enough for another node to take the game over
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def setting(name: str, text: str, kind: click.ParamType[Any]) -> Callable[[Any], Any]:
    return option(name, text, type=kind, default=getattr(DEFAULTS, name.removeprefix("--").replace("-", "_")))


@contextmanager
def _in_one_line() -> Iterator[None]:
    """Click prints the usage above an error that knows its command."""
    try:
        yield
    except click.exceptions.NoArgsIsHelpError:
        raise
    except click.UsageError as error:
        advice = f" See '{error.ctx.command_path} --help'." if error.ctx else ""
        raise click.UsageError(harmless(" ".join(error.format_message().split())) + advice) from None


class _Commands(click.Group):
    def make_context(self, *arguments: Any, **details: Any) -> click.Context:
        with _in_one_line():
            return super().make_context(*arguments, **details)

    def invoke(self, context: click.Context) -> Any:
        with _in_one_line():
            return super().invoke(context)


@click.group(cls=_Commands, context_settings={"max_content_width": 110})
@click.version_option(package_name="leaderboard-engine")
def main() -> None:
    """A leaderboard server with exact ranks and every write durable in Postgres."""


main.add_command(audit)
main.add_command(move)
main.add_command(status)
for command in (daily.boards, daily.submit, daily.top, daily.rank, daily.keys, daily.log, export):
    main.add_command(command)


@main.command()
@data_dir_option
@option("--database-url", "Use this Postgres instead of the embedded one.")
@option("--replication-url", "Reach Postgres here for the log's stream, past a connection pooler.")
@option("--host", "The address to listen on.", default="127.0.0.1")
@option("--port", "The HTTP port. 0 takes a free one.", type=click.IntRange(0, 65535), default=8080)
@option("--resp-port", "Also speak the Redis protocol, on this port.", type=click.IntRange(0, 65535))
@option("--no-auth", "Ask for no keys. Loopback only.", is_flag=True)
@option("--tls-cert", "Speak TLS on both ports, with this PEM certificate chain.", type=FILE)
@option("--tls-key", "Its private key, unless that is in the same file.", type=FILE)
@option("--tls-ca", "Also trust this PEM file for other nodes' certificates. By default, --tls-cert.", type=FILE)
@option("--advertise-url", "Where other nodes reach this one. By default, its own host and port.")
@option(
    "--drain-seconds",
    "On SIGTERM, how long to go on answering after other nodes have the games.",
    type=click.FloatRange(0, 3600),
    default=0.5,
)
@setting("--role", "A reader never owns a game.", click.Choice(["auto", "reader"]))
@setting(
    "--retention-days",
    "Days of log to keep, today included. It holds for all nodes until it is given again, and is 7 at first.",
    click.IntRange(1, 3650),
)
@setting("--idempotency-hours", "How long a key is remembered.", click.FloatRange(0, 24 * 365, min_open=True))
@setting("--standings-top", "Rows of each board in the SQL relation `standings`.", click.IntRange(0, 10_000))
@setting(
    "--memory-megabytes",
    "Near this, writes that add data are refused. By default 70% of the machine or container.",
    click.IntRange(64),
)
@setting(
    "--cache-megabytes", "Memory for rendered pages. Whole replies take up to half as much again.", click.IntRange(0)
)
@setting("--standby-megabytes", "Be ready to take over games with more data than this.", click.IntRange(0))
@setting("--checkpoint-seconds", "The longest that a changed game goes without one.", click.FloatRange(0))
@option("--webhook-private-targets", "Let webhooks reach private, loopback and link-local addresses.", is_flag=True)
def serve(**given: Any) -> None:
    """Run a node."""
    import uvloop

    from .serve import ServeOptions, serve

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    options = ServeOptions(**{field.name: given.pop(field.name) for field in dataclasses.fields(ServeOptions)})
    try:
        uvloop.run(serve(options, Settings(**given)))
    except StartupError as error:
        raise click.ClickException(str(error)) from None


@main.command("import")
@click.argument("board", required=False)
@click.argument("file", type=click.File("rb"), required=False)
@option("--player-column", "The column of players' ids.", metavar="NAME", default="player")
@option("--score-column", "The column of scores.", metavar="NAME", default="score")
@option("--decimal-mark", "The file's decimal mark, if its numbers leave that open.", type=click.Choice([".", ","]))
@option("--encoding", "The file's encoding.", default="utf-8-sig")
@option("--dry-run", "Check the file, and write nothing.", is_flag=True)
@option("--if-absent", "Add only what is missing here. Safe beside dual writes.", is_flag=True)
@option("--from-redis", "The database to copy: redis://[USER:PASSWORD@]HOST[:PORT][/N].", metavar="URL")
@option("--match", "Only the keys that match this Redis pattern.", metavar="PATTERN", default="*")
@option("--repair", "Change and remove members here until each key agrees with Redis.", is_flag=True)
@json_option
@url_option
@game_option
@data_dir_option
def import_(
    board: str | None, file: BinaryIO | None, url: str | None, game: str | None, data_dir: Path, **given: Any
) -> None:
    """Set BOARD's entries from a CSV or JSON Lines FILE, which is all checked first. `-` is standard input.

    With --from-redis instead, copy sorted sets, hashes and their expiry from Redis, then compare both sides.
    For that the server needs --resp-port, and --url may also be that port's redis:// address.
    Database N goes to the game dbN, and 0 to the default one, unless --game names another.
    """
    remote = Remote.find(url, data_dir)
    if given["from_redis"] and board is None and not given["dry_run"]:
        _import_from_redis(remote, game, given["from_redis"], given["match"], given["if_absent"], given["repair"])
        return
    if board is None or file is None or given["from_redis"] or given["repair"] or given["match"] != "*":
        raise click.UsageError("Give either BOARD and FILE, or --from-redis, each with only its own options.")
    given["is_named_jsonl"] = str(getattr(file, "name", "")).endswith(".jsonl")
    reading = Reading(**{field.name: given[field.name] for field in dataclasses.fields(Reading)})
    with remote.client(game) as client:
        info = client.board(board).info()
    with remote.client(game, IMPORT_RETRY_SECONDS) as client:
        flags = {name: given[name] for name in ("if_absent", "dry_run", "as_json")}
        import_file(client.board(board), info, file.read(), reading, **flags)


def _import_from_redis(
    remote: Remote, game: str | None, source: str, match: str, if_absent: bool, repair: bool
) -> None:
    from .redis_import import Mode, import_from_redis

    if if_absent and repair:
        raise click.ClickException("--if-absent keeps what is here and --repair changes it. Choose one.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a key made for this run is revoked
    mode = Mode.REPAIR if repair else Mode.IF_ABSENT if if_absent else Mode.OVERWRITE
    import_from_redis(source, remote, game, match, mode)
