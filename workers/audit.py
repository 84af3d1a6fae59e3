"""`leaderboard audit`."""

from pathlib import Path

import click

from .display import harmless, print_json, print_table
from .options import data_dir_option, json_option, option, url_option
from .remote import CommandFailed, Remote


@click.command()
@json_option
@url_option
@option("--game", "Only this game. By default, all.")
@data_dir_option
def audit(as_json: bool, url: str | None, game: str | None, data_dir: Path) -> None:
    """Work every balance out again from the ledger, and fail unless the books balance."""
    from leaderboard.money.audit import TOTALS

    with Remote.find(url, data_dir).client() as client:
        names = [game] if game else [each.id for each in client.games()]
        reports = {name: client.game(name).audit() for name in names}
    rows, faults = [], []
    for name, report in reports.items():
        rows += [[name, currency, *map(totals.get, TOTALS)] for currency, totals in report["currencies"].items()]
        faults += [f"{name}: {fault}" for fault in report["faults"]]
    if as_json:
        print_json(reports)
    else:
        print_table([head.upper() for head in ("game", "currency", *TOTALS)], rows)
        click.echo("\n".join(map(harmless, faults)) or "The books balance.")
    if faults:
        raise CommandFailed("The books do not balance.")
