"""`leaderboard status`."""

import click

from leaderboard import Client

from .display import print_json, print_table
from .options import client_options, json_option


@click.command()
@json_option
@client_options
def status(client: Client, as_json: bool) -> None:
    """Show the nodes, and each game's owner, epoch and lag."""
    nodes, owners = client.nodes(), list(client.owners())
    if as_json:
        print_json({"nodes": nodes, "owners": owners})
        return
    print_table(
        ("NODE", "URL", "ROLE", "TAKES GAMES", "GAMES", "LAG"),
        [[node[name] for name in ("id", "url", "role", "takes_games", "games", "lag_versions")] for node in nodes],
    )
    click.echo()
    print_table(
        ("GAME", "OWNER", "URL", "EPOCH", "VERSION", "LAG"),
        [[owner[name] for name in ("game", "node", "url", "epoch", "version", "lag_versions")] for owner in owners],
    )
