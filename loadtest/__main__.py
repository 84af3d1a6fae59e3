"""`python -m loadtest`."""

import gc
import resource
import signal
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import click
import httpx
import rich.box
import rich.table
from rich.console import Console

from leaderboard.core import COMPILED

from .bench import Bench, Options
from .errors import Failed
from .ours import Address
from .peers import installed_peers, missing_peers
from .processes import STOP_SECONDS
from .report import describe_setup, write_report
from .scenarios import CHOICES
from .tables import Table, remarks, targets_table, turns_table

TABLE_COLUMNS = 150


def _parse_url(context: click.Context, option: click.Parameter, text: str | None) -> httpx.URL | None:
    if text is None:
        return None
    with suppress(httpx.InvalidURL):
        if (url := httpx.URL(text)).scheme == "http" and url.host and not url.query:
            return url
    raise click.BadParameter("Give it as http://HOST:PORT. The generator does not speak TLS.")


@click.command(context_settings={"max_content_width": 110, "show_default": True})
@click.option(
    "--scenario",
    "names",
    type=click.Choice(list(CHOICES)),
    metavar="NAME",
    multiple=True,
    default=["default"],
    help=f"A group or a scenario; may be repeated. One of: {', '.join(CHOICES)}. `all` leaves out the soak.",
)
@click.option(
    "--players",
    type=click.IntRange(1_000, 50_000_000),
    default=1_200_000,
    help="Players on the board. The targets are for the default.",
)
@click.option(
    "--rate",
    type=click.IntRange(1, 5_000_000),
    help="Operations a second, sent open-loop. Without it, servers go flat out and the spike peaks at 220,000.",
)
@click.option(
    "--duration",
    type=click.FloatRange(0.1, 14_400),
    help="Seconds of a turn: 1.2, 5 for the spike, 1,800 for the soak.",
)
@click.option("--repeats", type=click.IntRange(1, 99), default=3, help="Turns for each server. The median counts.")
@click.option("--connections", type=click.IntRange(0, 1_000_000), default=15_000, help="Held idle in the spike.")
@click.option("--url", callback=_parse_url, help="Test this server, in a game that is removed afterwards.")
@click.option("--resp-port", type=click.IntRange(1, 65535), help="The Redis port of the server at --url.")
@click.option("--key", envvar="LEADERBOARD_KEY", show_envvar=True, help="The admin key of the server at --url.")
@click.option("--no-peers", is_flag=True, help="Measure this server alone.")
@click.option(
    "--output",
    type=click.Path(file_okay=False, writable=True, resolve_path=True, path_type=Path),
    default="loadtest-report",
    help="Gets the report, and the servers' data while they run.",
)
def main(
    names: tuple[str, ...],
    url: httpx.URL | None,
    resp_port: int | None,
    key: str | None,
    no_peers: bool,
    output: Path,
    **sizes: Any,
) -> None:
    """Measure the server beside Redis, Valkey and Webdis, print the results and write a report.

    The exit status is 1 if a scenario failed. A missed target is a result, not a failure.
    """
    if resp_port and not url:
        raise click.UsageError("--resp-port goes with --url.")
    if url and key and not (key.isascii() and key.isprintable()):
        raise click.BadParameter("A key has only printable ASCII characters.", param_hint="--key")
    if not url and not COMPILED:
        raise click.ClickException(
            "The server's core is not compiled, so its figures would be many times too low. Install a C compiler and "
            "Python's headers, unset LEADERBOARD_UNCOMPILED, and run `make -B install`."
        )
    try:
        output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise click.BadParameter(f"Cannot create {output}: {error.strerror}.", param_hint="--output") from None
    _prepare_process()
    started = time.monotonic()

    def say(text: str) -> None:
        minutes, seconds = divmod(int(time.monotonic() - started), 60)
        click.echo(f"{minutes:2}:{seconds:02} {text}", err=True)

    installed = [] if no_peers else installed_peers()
    missing = [] if no_peers else missing_peers(installed)
    for line in missing:
        say(line)
    address = Address(url, resp_port, key) if url else None
    options = Options(**sizes)
    setup = describe_setup(options, installed, url.netloc.decode() if url else None)
    with closing(Bench(options, address, installed, output, say)) as bench:
        if address:
            try:
                bench.ours().scrape()
            except Failed as error:
                raise click.ClickException(f"Check --url and --key. {error}") from None
        for scenario in dict.fromkeys(scenario for name in names for scenario in CHOICES[name]):
            for cells in targets_table([bench.outcome(scenario)]).rows:
                say("  ".join(filter(None, cells)))
            outcomes = list(bench.outcomes.values())
            notes = remarks(outcomes) + missing
            write_report(output, setup, outcomes, notes)  # each time, so that an interrupted run keeps what it has
            gc.collect()

    for table in (turns_table(outcomes), targets_table(outcomes)):
        _print(table)
    click.echo("\n".join([*notes, f"The report is {output / 'report.html'}, with results.json beside it."]))
    raise SystemExit(any(outcome.failed for outcome in outcomes))


def _prepare_process() -> None:
    gc.disable()  # a collection over millions of prepared requests would count as the server's latency
    deaf_until = 0.0

    def interrupt(*_: object) -> None:
        """A second Ctrl-C would cut the clean-up short, so it counts only once that seems stuck."""
        nonlocal deaf_until
        if time.monotonic() >= deaf_until:
            deaf_until = time.monotonic() + STOP_SECONDS
            raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, interrupt)
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _print(table: Table) -> None:
    if table.rows:
        shown = rich.table.Table(*table.heads, title=table.title, title_justify="left", box=rich.box.SIMPLE_HEAD)
        for cells in table.rows:
            shown.add_row(*cells)
        Console(width=TABLE_COLUMNS, markup=False).print(shown)


if __name__ == "__main__":
    main()
