"""The options that commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from leaderboard.addresses import DEFAULT_URL

from .remote import Remote


def option(name: str, text: str, **details: Any) -> Callable[[Any], Any]:
    """Each option is also an environment variable."""
    variable = "LEADERBOARD_" + name.removeprefix("--").replace("-", "_").upper()
    return click.option(name, help=text, envvar=variable, show_envvar=True, show_default=True, **details)


data_dir_option = option(
    "--data-dir",
    "Holds the admin key and the embedded Postgres.",
    type=click.Path(path_type=Path),
    default="data",
)
url_option = option("--url", f"The server: by default the one in --data-dir, or {DEFAULT_URL}. Key: LEADERBOARD_KEY.")
game_option = option("--game", "The game, if not the default one.")
json_option = click.option(
    "--json", "as_json", help="Print JSON instead of tables.", is_flag=True, envvar="LEADERBOARD_JSON", show_envvar=True
)


def selection_options(command: Callable[..., None]) -> Any:
    period = option("--period", "A period's id, or `previous`.", metavar="ID")
    segment = option("--segment", "Only this segment.", metavar="NAME:VALUE")
    league = option("--league-of", "Only this player's league.", metavar="PLAYER")
    return period(segment(league(command)))


def client_options(command: Callable[..., None]) -> Any:
    """The command gets a client as its first argument."""

    @url_option
    @game_option
    @data_dir_option
    @functools.wraps(command)
    def with_client(url: str | None, game: str | None, data_dir: Path, **given: Any) -> None:
        with Remote.find(url, data_dir).client(game) as client:
            command(client, **given)

    return with_client
