"""The options that commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click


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
url_option = option("--url", "The server. Its key is read from LEADERBOARD_KEY.", default="http://127.0.0.1:8080")
game_option = option("--game", "The game, if not the default one.")
