"""The everyday commands: boards, submit, top, rank, keys and log."""

import itertools
from collections.abc import Sequence
from typing import Any, get_args

import click
import msgspec

from leaderboard import Client
from leaderboard.client.types import BoardInfo, Entry, LogRecord, Result, Rules
from leaderboard.model import Scope

from .display import cell_text, print_json, print_table, warn_if_stale
from .options import client_options, json_option, option, selection_options


class JsonObject(click.ParamType[dict[str, Any]]):
    name = "json"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> dict[str, Any]:
        try:
            # Raw, so that numbers reach the server with every digit.
            return msgspec.json.decode(value, type=dict[str, msgspec.Raw])
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            self.fail(f"It must be a JSON object: {error}.")


class ListsByDefault(click.Group):
    """`leaderboard keys --json` is `leaderboard keys list --json`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        is_bare = not args or (args[0].startswith("-") and args[0] != "--help")
        return super().parse_args(ctx, ["list", *args] if is_bare else args)


@click.group(cls=ListsByDefault)
def boards() -> None:
    """List, make, show, change and delete boards."""


@boards.command("list")
@json_option
@client_options
def list_boards(client: Client, as_json: bool) -> None:
    """List the game's boards."""
    found = list(client.boards())
    if as_json:
        print_json(found)
    else:
        fields = ("id", "total", "order", "operator", "score_type", "period")
        heads = ("BOARD", "ENTRIES", "ORDER", "OPERATOR", "TYPE", "PERIOD")
        print_table(heads, [[board.get(field) for field in fields] for board in found])


@boards.command("create")
@click.argument("board")
@click.argument("rules", type=JsonObject(), default="{}")
@json_option
@client_options
def create_board(client: Client, board: str, rules: Rules, as_json: bool) -> None:
    """Make BOARD, with RULES such as '{"order": "asc"}'."""
    _print_board(client.board(board).create(**rules), as_json)


@boards.command("update")
@click.argument("board")
@click.argument("rules", type=JsonObject())
@json_option
@client_options
def update_board(client: Client, board: str, rules: Rules, as_json: bool) -> None:
    """Change some of BOARD's rules."""
    _print_board(client.board(board).update(**rules), as_json)


@boards.command("show")
@click.argument("board")
@json_option
@client_options
def show_board(client: Client, board: str, as_json: bool) -> None:
    """Show BOARD's rules."""
    _print_board(client.board(board).info(), as_json)


@boards.command("delete")
@click.argument("board")
@click.confirmation_option(prompt="Delete the board, with all its entries and periods?")
@client_options
def delete_board(client: Client, board: str) -> None:
    """Delete BOARD, with its entries and periods."""
    client.board(board).delete()


def _print_board(board: BoardInfo, as_json: bool) -> None:
    if as_json:
        print_json(board)
    else:
        print_table(("FIELD", "VALUE"), [field for field in board.items() if field[1] not in (None, [])])


@click.command(context_settings={"ignore_unknown_options": True})  # so that a score may be negative
@click.argument("board")
@click.argument("player")
@click.argument("score")
@option("--subscore", "A tie-breaker. Repeat it for each.", type=int, multiple=True)
@option("--metadata", "A JSON object to keep with the result.", type=JsonObject())
@option("--segment", "A segment that the player is in. It can be repeated.", metavar="NAME:VALUE", multiple=True)
@option("--operator", "Use this instead of the board's, to correct.", type=click.Choice(["best", "latest", "sum"]))
@option("--idempotency-key", "With the same key, running it again changes nothing.")
@json_option
@client_options
def submit(client: Client, board: str, player: str, score: str, as_json: bool, **given: Any) -> None:
    """Submit a score."""
    given["subscores"] = given.pop("subscore") or None
    given["segments"] = dict(each.partition(":")[::2] for each in given.pop("segment")) or None
    details = {name: value for name, value in given.items() if value is not None}
    result = client.board(board).submit(player, score, **details)
    if as_json:
        print_json(result)
    else:
        _print_entries([result], "changed")


@click.command()
@click.argument("board")
@option("--limit", "How many entries.", type=click.IntRange(1), default=10)
@selection_options
@json_option
@client_options
def top(client: Client, board: str, limit: int, as_json: bool, **selection: Any) -> None:
    """Show the best entries of BOARD."""
    _show(client.board(board).top(limit, **selection), as_json)


@click.command()
@click.argument("board")
@click.argument("player")
@option("--around", "Show this many entries, with the player's in the middle.", type=click.IntRange(1, 1000))
@selection_options
@json_option
@client_options
def rank(client: Client, board: str, player: str, around: int | None, as_json: bool, **selection: Any) -> None:
    """Show where PLAYER stands on BOARD."""
    if around:
        _show(client.board(board).around(player, around, **selection).entries, as_json)
        return
    entry = client.board(board).entry(player, **selection)
    warn_if_stale(entry.stale)
    if as_json:
        print_json(entry)
    else:
        entry.top_percent = float(f"{entry.top_percent:.3g}")
        _print_entries([entry], "total", "top_percent")


def _show(entries: Sequence[Entry], as_json: bool) -> None:
    warn_if_stale(any(entry.stale for entry in entries))
    (print_json if as_json else _print_entries)(entries)


def _print_entries(entries: Sequence[Entry | Result], *more: str) -> None:
    optional = ("subscores", "attempts", "segments", "metadata")
    used = [field for field in optional if any(getattr(entry, field) for entry in entries)]
    fields = ["rank", "player", "score", *more, "achieved_at", *used]
    heads = [field.replace("_", " ").upper() for field in fields]
    print_table(heads, [[getattr(entry, field) for field in fields] for entry in entries])


@click.group(cls=ListsByDefault)
def keys() -> None:
    """List, make and revoke a game's keys."""


@keys.command("list")
@json_option
@client_options
def list_keys(client: Client, as_json: bool) -> None:
    """List the game's keys. Their secrets are not stored."""
    found = list(client.keys())
    if as_json:
        print_json(found)
    else:
        print_table(("ID", "SCOPES", "NAME"), [(key.id, key.scopes, key.name) for key in found])


@keys.command("create")
@click.argument("scopes", type=click.Choice(get_args(Scope)), nargs=-1, required=True)
@option("--name", "What the key is for.", default="")
@json_option
@client_options
def create_key(client: Client, scopes: tuple[Scope, ...], name: str, as_json: bool) -> None:
    """Make a key with these scopes, and print it. It is shown only this once."""
    key = client.create_key(*scopes, name=name)
    if as_json:
        print_json(key)
    else:
        click.echo(key.key)


@keys.command("revoke")
@click.argument("key_id", metavar="ID")
@client_options
def revoke_key(client: Client, key_id: str) -> None:
    """Revoke the key with this id."""
    client.revoke_key(key_id)


@click.command()
@option("--limit", "How many records.", type=click.IntRange(1), default=50)
@option("--before", "Only versions before this one.", type=click.IntRange(0), metavar="VERSION")
@json_option
@client_options
def log(client: Client, limit: int, before: int | None, as_json: bool) -> None:
    """Show the game's log, newest first."""
    records = list(itertools.islice(client.log(before), limit))
    if as_json:
        print_json(records)
    else:
        print_table(("VERSION", "AT", "KIND", "BOARD", "PLAYER", "DETAILS"), list(map(_log_row, records)))


def _log_row(record: LogRecord) -> Sequence[object]:
    board = record.board or (f"#{record.board_id}" if record.board_id else None)
    details: object = record.rules or (record.key and [record.key, *(record.scopes or ())]) or record.score
    if record.result != record.score:
        details = f"{cell_text(record.score)} -> {cell_text(record.result)}"
    where = f"{board} ({record.part})" if record.part else board
    return record.version, record.at, record.kind, where, record.player, details
