"""`leaderboard move`."""

from pathlib import Path
from urllib.parse import quote

import click

from .options import data_dir_option, url_option
from .remote import Remote


@click.command()
@click.argument("game")
@click.argument("node")
@url_option
@data_dir_option
def move(game: str, node: str, url: str, data_dir: Path) -> None:
    """Hand GAME over to NODE: an id or a URL, as `leaderboard status` shows them."""
    path = f"/v1/games/{quote(game, safe='', errors='replace')}/owner"
    moved = Remote.find(url, data_dir).call("PUT", path, {"node": node})
    click.echo(f"{moved['game']} is now owned by node {moved['node']} at {moved['url']}")
