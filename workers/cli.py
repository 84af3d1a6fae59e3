"""The `leaderboard` command."""

import dataclasses
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from leaderboard.engine.settings import Settings
from leaderboard.errors import StartupError

DEFAULTS = Settings()


def option(name: str, text: str, **details: Any) -> Callable[[Any], Any]:
    """Each option is also an environment variable."""
    variable = "LEADERBOARD_" + name.removeprefix("--").replace("-", "_").upper()
    return click.option(name, help=text, envvar=variable, show_envvar=True, show_default=True, **details)


def setting(name: str, text: str, kind: click.ParamType[Any]) -> Callable[[Any], Any]:
    return option(name, text, type=kind, default=getattr(DEFAULTS, name.removeprefix("--").replace("-", "_")))


@click.group(context_settings={"max_content_width": 110})
@click.version_option(package_name="leaderboard-engine")
def main() -> None:
    """A leaderboard server with exact ranks and every write durable in Postgres."""


@main.command()
@option(
    "--data-dir",
    "Holds the admin key and the embedded Postgres.",
    type=click.Path(path_type=Path),
    default="data",
)
@option("--database-url", "Use this Postgres instead of the embedded one.")
@option("--replication-url", "Reach Postgres here for the log's stream, past a connection pooler.")
@option("--host", "The address to listen on.", default="127.0.0.1")
@option("--port", "The HTTP port. 0 takes a free one.", type=click.IntRange(0, 65535), default=8080)
@option("--resp-port", "Also speak the Redis protocol, on this port.", type=click.IntRange(0, 65535))
@option("--no-auth", "Ask for no keys. Loopback only.", is_flag=True)
@setting("--role", "A reader never owns a game.", click.Choice(["auto", "reader"]))
@setting("--retention-days", "Days of log to keep, today included.", click.IntRange(1, 3650))
@setting("--idempotency-hours", "How long a key is remembered.", click.FloatRange(0, 24 * 365, min_open=True))
@setting("--standings-top", "Rows of each board in the SQL relation `standings`.", click.IntRange(0, 10_000))
@setting("--cache-megabytes", "Memory for rendered pages.", click.IntRange(0))
@setting("--checkpoint-seconds", "The longest that a changed game goes without one.", click.FloatRange(0))
def serve(**given: Any) -> None:
    """Run a node."""
    import uvloop

    from .serve import ServeOptions, serve

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    options = ServeOptions(**{field.name: given.pop(field.name) for field in dataclasses.fields(ServeOptions)})
    try:
        uvloop.run(serve(options, Settings(**given)))
    except StartupError as error:
        raise click.ClickException(str(error)) from None
