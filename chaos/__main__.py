"""`make chaos`."""

import asyncio
import math
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import click

from leaderboard.errors import StartupError

from .faults import FAULTS
from .history import Broken, Unable
from .planted import BUGS
from .report import lines_of
from .run import Plan, Run

NEEDS_PATRONI = "fail-over"
NEEDS_ONE_POSTGRES = "fill-disk"


@click.command(context_settings={"show_default": True, "max_content_width": 110})
@click.option("--seed", default=1, help="Decides the order of the faults, their targets and their lengths.")
@click.option("--faults", type=click.IntRange(1), help="How many. By default, each kind once.")
@click.option(
    "--kind", "kinds", multiple=True, type=click.Choice(list(FAULTS)), help="Only this kind. May be repeated."
)
@click.option("--seconds", type=click.FloatRange(0), default=math.inf, help="Start no fault after this long.")
@click.option("--short", is_flag=True, help="Leave out the slow kinds.")
@click.option(
    "--postgres-bin",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="Use the Postgres programs in this directory, not the embedded ones.",
)
@click.option("--patroni", is_flag=True, help="Run three Postgres servers under Patroni, and fail them over.")
@click.option("--plant", type=click.Choice(list(BUGS)), help="Plant this bug in the nodes. The run should then fail.")
@click.option("--directory", type=click.Path(exists=True, file_okay=False), help="Keep the run's files under this one.")
def main(
    seed: int,
    faults: int | None,
    kinds: tuple[str, ...],
    seconds: float,
    short: bool,
    postgres_bin: Path | None,
    patroni: bool,
    plant: str | None,
    directory: str | None,
) -> None:
    """Break a cluster of three nodes while clients use it, and check that no promise was broken."""
    unfit = NEEDS_ONE_POSTGRES if patroni else NEEDS_PATRONI
    if unfit in kinds:
        raise click.UsageError(f"{unfit} cannot run {'with' if patroni else 'without'} --patroni.")
    chosen = list(kinds) or [kind for kind, fault in FAULTS.items() if kind != unfit and not (short and fault.slow)]
    plan = Plan(
        seed=seed, kinds=chosen, count=faults, seconds=seconds, binaries=postgres_bin, patroni=patroni, planted=plant
    )
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))  # so that it cleans up
    files = Path(tempfile.mkdtemp(prefix="chaos-", dir=directory)).resolve()
    try:
        result = asyncio.run(Run(plan, files, click.echo).execute())
    except (Broken, StartupError, Unable) as error:
        raise click.ClickException(f"The run could not start: {error}. Its files are in {files}.") from None
    click.echo("\n".join(["", *lines_of(result)]))
    if result.violations:
        sys.exit(f"The nodes' logs are in {files}.")
    shutil.rmtree(files)


main()
