"""A run's result, as text."""

import itertools
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator

from .history import Injury
from .run import Result

EXAMPLES = 3


def longest_pause(acknowledged: list[float], injury: Injury) -> float:
    """The longest time within a fault in which no node acknowledged a write."""
    moments = [injury.started, *(at for at in acknowledged if injury.started < at < injury.ended), injury.ended]
    return max(later - earlier for earlier, later in itertools.pairwise(moments))


def lines_of(result: Result) -> Iterator[str]:
    yield f"{len(result.injuries)} faults on Postgres {result.postgres_version}; {result.rebuilds} views rebuilt"
    for kind, reason in result.skipped.items():
        yield f"Skipped {kind}: {reason}."
    for kind in ("write", "strong read", "read"):
        outcomes = Counter(call.outcome for call in result.calls if call.kind == kind)
        yield f"{kind}s: {outcomes['done']} done, {outcomes['refused']} refused, {outcomes['unknown']} unknown"
    if reads := [call for call in result.calls if call.kind == "read" and call.node_was_up]:
        answered = sum(call.outcome == "done" for call in reads)
        stale = sum(call.stale for call in reads)
        yield f"Running nodes answered {answered} of {len(reads)} reads ({answered / len(reads):.2%}), {stale} as stale"

    acknowledged = [call.ended for call in result.calls if call.kind == "write" and call.outcome == "done"]
    pauses = defaultdict(list)
    for injury in result.injuries:
        pauses[injury.kind].append(longest_pause(acknowledged, injury))
    yield f"\n{'Seconds without writes':24}{'faults':>7}{'median':>8}{'most':>8}"
    for kind, seconds in sorted(pauses.items()):
        yield f"{kind:24}{len(seconds):7}{statistics.median(seconds):8.2f}{max(seconds):8.2f}"

    yield ""
    for promise, count in Counter(promise for promise, _ in result.violations).items():
        yield f"BROKEN ({count}): {promise}"
        yield from [f"    {detail}" for name, detail in result.violations if name == promise][:EXAMPLES]
    if not result.violations:
        yield "Every promise held."
