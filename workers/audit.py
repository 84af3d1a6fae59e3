"""`leaderboard audit`."""

from pathlib import Path
from urllib.parse import quote

import click

from .options import data_dir_option, option, url_option
from .remote import CommandFailed, Remote
from .status import owners_of, print_table


@click.command()
@url_option
@option("--game", "Only this game. By default, all.")
@data_dir_option
def audit(url: str, game: str | None, data_dir: Path) -> None:
    """Work every balance out again from the ledger, and fail unless the books balance."""
    from leaderboard.money.audit import TOTALS

    remote = Remote.find(url, data_dir)
    rows, faults = [], []
    for name in [game] if game else [owner["game"] for owner in owners_of(remote)]:
        report = remote.call("GET", f"/v1/games/{quote(name, safe='', errors='replace')}/audit")
        for currency, totals in report["currencies"].items():
            rows.append([name, currency if currency.isprintable() else repr(currency), *map(totals.get, TOTALS)])
        faults += [f"{name}: {fault}" for fault in report["faults"]]
    print_table([head.upper() for head in ("game", "currency", *TOTALS)], rows)
    if faults:
        raise CommandFailed("\n".join(["The books do not balance.", *faults]))
    click.echo("The books balance.")
