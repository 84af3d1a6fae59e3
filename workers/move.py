"""`leaderboard move`."""

from pathlib import Path

import click

from .display import print_json
from .options import data_dir_option, json_option, url_option
from .remote import Remote


@click.command()
@click.argument("game")
@click.argument("node")
@json_option
@url_option
@data_dir_option
def move(game: str, node: str, as_json: bool, url: str | None, data_dir: Path) -> None:
    """Hand GAME over to NODE: an id or a URL, as `leaderboard status` shows them."""
    with Remote.find(url, data_dir).client(game) as client:
        moved = client.move(node)
    if as_json:
        print_json(moved)
    else:
        click.echo(f"{moved['game']} is now owned by node {moved['node']} at {moved['url']}")
