"""`leaderboard import --from-redis`: connects both sides, runs the passes under a progress bar, and reports."""

import enum
import os
import re
from contextlib import closing

from click import echo
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

from .redis_keyspace import ABSENT, HASH, SORTED_SET, Keyspace
from .redis_link import Link
from .redis_target import open_target
from .redis_transfer import MOST_DIFFERENCES, Advance, Findings, Survey, Transfer
from .remote import CommandFailed, Remote, split_url


class Mode(enum.Enum):
    OVERWRITE = enum.auto()
    IF_ABSENT = enum.auto()
    REPAIR = enum.auto()


def import_from_redis(source_url: str, remote: Remote, game: str | None, pattern: str, mode: Mode) -> None:
    url = split_url(source_url, "--from-redis", ("redis", "rediss", "unix"))
    with closing(Link("Redis", url)) as source:
        other_databases = _other_databases(source)
        with open_target(remote, game, source.database) as target:
            target.read([(b"DBSIZE",)])  # a wrong key or address shows before any long work
            transfer = Transfer(Keyspace(source), Keyspace(target), os.fsencode(pattern))
            survey = _run(transfer, mode)
    if other_databases:
        echo(f"Redis also has keys in database {', '.join(other_databases)}. Import each by ending the URL in /N.")
    _report(survey, transfer.refusals, mode)


def _other_databases(source: Link) -> list[str]:
    [reply] = source.run([(b"INFO",)])
    info = reply.decode(errors="replace") if isinstance(reply, bytes) else ""  # a read-only user may lack INFO
    if "cluster_enabled:1" in info:
        raise source.failure("This is one node of a Redis Cluster, which cannot be imported.")
    return [number for number in re.findall("^db([0-9]+):", info, re.M) if int(number) != source.database]


def _run(transfer: Transfer, mode: Mode) -> Survey:
    total = sum(map(len, transfer.source.names(transfer.pattern)))
    columns = ("{task.description}", BarColumn(), TaskProgressColumn(), "{task.fields[entries]:,} entries")
    console = Console(stderr=True, soft_wrap=True)
    with Progress(*columns, TimeElapsedColumn(), console=console, redirect_stdout=False) as progress:

        def bar(title: str) -> Advance:
            progress.add_task(title, total=total, entries=0)
            task = progress.tasks[-1]
            return lambda keys, entries: progress.update(
                task.id, advance=keys, entries=task.fields["entries"] + entries
            )

        if mode is Mode.REPAIR:
            console.out(f"Repairs made: {transfer.repair(Survey(bar('Repairing'))):,}", highlight=False)
        elif mode is Mode.IF_ABSENT:
            transfer.add_missing(Survey(bar("Copying")))
        else:
            transfer.overwrite(Survey(bar("Copying")))
        survey = Survey(bar("Verifying"), lambda line: console.out(f"Not copied: {line}", highlight=False))
        transfer.verify(survey)
    return survey


def _report(survey: Survey, refusals: Findings, mode: Mode) -> None:
    sets, hashes = survey.keys[SORTED_SET], survey.keys[HASH]
    echo(f"Compared: sorted sets {sets:,}, hashes {hashes:,}, members and fields {survey.entries:,}")
    others = sorted(item for item in survey.keys.items() if item[0] not in (SORTED_SET, HASH, ABSENT))
    if others:
        echo("Skipped keys of other types: " + ", ".join(f"{kind.decode()} {count:,}" for kind, count in others))
    if survey.negative_zeros:
        echo(f"Scores of -0, stored as 0: {survey.negative_zeros:,}")
    _list("Keys that are only here, left alone", survey.only_here)
    faults = []
    if count := survey.differences.count:
        _list("Writes that the server refused", refusals)
        _list("Differences", survey.differences)
        stopped = " before the comparison stopped" if count >= MOST_DIFFERENCES else ""
        advice = "" if mode is Mode.REPAIR else " If Redis is right, run again with --repair."
        faults.append(f"The two sides differ: {count:,} found{stopped}.{advice}")
    if survey.unfit:
        faults.append(f"Keys or entries that could not be copied, named above: {survey.unfit:,}.")
    if survey.only_here.count and mode is Mode.REPAIR:
        faults.append("Some keys are only here. DEL those that are stale, or narrow --match.")
    if faults:
        raise CommandFailed(" ".join(faults))
    echo("Verified: these keys are the same on both sides." if sets + hashes else "Found nothing to copy.")


def _list(title: str, findings: Findings) -> None:
    if findings.count:
        more = ["..."] if findings.count > len(findings.examples) else []
        echo("\n  ".join([f"{title}: {findings.count:,}", *findings.examples, *more]))
