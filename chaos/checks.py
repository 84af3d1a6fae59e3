"""The promises that hold whatever the workload."""

from collections import Counter
from collections.abc import Iterator

from .history import Call, Injury
from .workload import Violation

LEAST_CALLS_PER_FAULT = 10


def check_calls(calls: list[Call], injuries: list[Injury]) -> Iterator[Violation]:
    graceful = [injury for injury in injuries if injury.graceful]
    for call in calls:
        if call.outcome == "done" or not call.node_was_up:
            continue
        told = f"a {call.kind} on {call.node} got {call.body or 'no reply'}"
        if call.kind == "read":
            yield "reads stay up", told
        if call.status not in (0, 503):
            yield "a sound request is answered or gets a 503", told
        for injury in graceful:
            if injury.started <= call.started and call.ended <= injury.ended:
                yield "a hand-over fails no request", f"during {injury.kind}, {told}"


def check_traffic(calls: list[Call], injuries: list[Injury]) -> Iterator[Violation]:
    done = Counter(call.kind for call in calls if call.outcome == "done")
    least = LEAST_CALLS_PER_FAULT * max(len(injuries), 1)
    for kind in ("write", "read", "strong read"):
        if done[kind] < least:
            yield "there is enough traffic to judge by", f"{done[kind]} {kind}s were done, of {least} needed"


def check_agreement(digests: dict[str, tuple[int, str]]) -> Iterator[Violation]:
    """Takes each node's version, and the hash of all that it holds."""
    if len(set(digests.values())) > 1:
        yield "every view equals a cold rebuild", str(digests)
