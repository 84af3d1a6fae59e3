"""`leaderboard status`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from leaderboard import limits

from .options import data_dir_option, option, url_option
from .remote import Remote


@click.command()
@url_option
@data_dir_option
@option("--json", "Print JSON instead of tables.", is_flag=True)
def status(url: str, data_dir: Path, **flags: bool) -> None:
    """Show the nodes, and each game's owner, epoch and lag."""
    remote = Remote.find(url, data_dir)
    nodes = remote.call("GET", "/v1/nodes")["nodes"]
    owners = owners_of(remote)
    if flags["json"]:
        click.echo(json.dumps({"nodes": nodes, "owners": owners}, indent=2))
        return
    print_table(
        ("NODE", "URL", "ROLE", "TAKES GAMES", "GAMES", "LAG"),
        [
            (
                node["id"],
                node["url"],
                node["role"],
                "yes" if node["takes_games"] else "no",
                node["games"],
                node["lag_versions"],
            )
            for node in nodes
        ],
    )
    click.echo()
    print_table(
        ("GAME", "OWNER", "URL", "EPOCH", "VERSION", "LAG"),
        [[owner[name] for name in ("game", "node", "url", "epoch", "version", "lag_versions")] for owner in owners],
    )


def owners_of(remote: Remote) -> list[dict[str, Any]]:
    path = f"/v1/owners?limit={limits.PAGE_ENTRIES}"
    page = remote.call("GET", path)
    owners: list[dict[str, Any]] = page["owners"]
    while page["next_cursor"]:
        page = remote.call("GET", f"{path}&cursor={page['next_cursor']}")
        owners += page["owners"]
    return owners


def print_table(heads: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """One line a row however narrow the terminal, so that ids can be copied."""
    from rich.cells import cell_len, set_cell_size

    lines = [["-" if cell is None else str(cell) for cell in row] for row in (heads, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(map(set_cell_size, line, widths)).rstrip())
