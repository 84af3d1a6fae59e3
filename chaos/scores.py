"""Batches of scores on `sum` boards.

Each batch gives 1 to players of its own, so the end state shows how often it counted. It also adds 1
to two tallies that all batches share, so a read shows how many it has seen.
"""

import itertools
from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from random import Random
from typing import Any

from leaderboard.engine.lease import LEASE_SECONDS

from .clients import Clients
from .history import Call, Write
from .nodes import Node
from .workload import Step, Violation, Workload

BOARDS = ("marks", "tallies")
MARKS = "abc"
TALLIES = ("left", "right")
# A read that is not marked stale may trail by a lease, and by a little for the reply's own travel.
UNMARKED_LAG_SECONDS = LEASE_SECONDS + 0.5


class Scores(Workload):
    def __init__(self, clients: Clients) -> None:
        super().__init__(clients)
        self.writes: dict[int, Write] = {}
        self.reads: list[Call] = []
        self._numbers = itertools.count()

    async def prepare(self, node: Node) -> None:
        for board in BOARDS:
            await self.clients.insist(node, "PUT", f"boards/{board}", {"operator": "sum"})

    def steps(self) -> list[Step]:
        return [
            partial(self._write, False),
            partial(self._write, True),
            partial(self._read, "eventual"),
            partial(self._read, "strong"),
        ]

    async def _write(self, keyed: bool, node: Node, random: Random) -> None:
        number = next(self._numbers)
        scores = [{"board": "marks", "player": f"{number}{mark}", "score": 1} for mark in MARKS]
        scores += [{"board": "tallies", "player": tally, "score": 1} for tally in TALLIES]
        key = f"scores-{number}" if keyed else None
        self.writes[number] = await self.clients.write(node, "scores", {"scores": scores}, key, random)

    async def _read(self, consistency: str, node: Node, random: Random) -> None:
        call = await self.clients.read(node, f"boards/tallies/entries?consistency={consistency}")
        if call.outcome == "done":
            self.reads.append(call)

    async def state(self, node: Node) -> dict[str, list[Any]]:
        return {board: await self.clients.whole_list(node, f"boards/{board}/entries", "entries") for board in BOARDS}

    def check(self, state: dict[str, list[Any]]) -> Iterator[Violation]:
        yield from check_writes(self.writes, state)
        yield from check_reads(list(self.writes.values()), self.reads)


def _tallies(entries: list[Any]) -> list[int]:
    found = {entry["player"]: entry["score"] for entry in entries}
    return [found.get(tally, 0) for tally in TALLIES]


def check_writes(writes: dict[int, Write], state: dict[str, list[Any]]) -> Iterator[Violation]:
    marks = {entry["player"]: entry["score"] for entry in state["marks"]}
    counted = 0
    for number, write in writes.items():
        counts = [marks.get(f"{number}{mark}", 0) for mark in MARKS]
        counted += counts[0]
        if len(set(counts)) > 1:
            yield "batches are whole", f"batch {number} left {counts}"
        if write.outcome == "done" and min(counts) == 0:
            yield "no acknowledged write is missing", f"batch {number} is missing"
        if write.outcome == "refused" and max(counts) > 0:
            yield "no refused write is present", f"batch {number} is there"
        if max(counts) > 1:
            yield "a write counts once", f"batch {number}, sent {len(write.calls)} times, counts {max(counts)} times"
    if set(tallies := _tallies(state["tallies"])) != {counted}:
        yield "batches are whole", f"{counted} batches left tallies of {tallies}"


def check_reads(writes: list[Write], reads: list[Call]) -> Iterator[Violation]:
    acknowledgements = [call for write in writes if (call := write.acknowledgement)]
    acknowledged = sorted(call.ended for call in acknowledgements)
    through = {
        node: sorted(call.ended for call in acknowledgements if call.node == node)
        for node in {read.node for read in reads}
    }
    attempted = sorted(write.calls[0].started for write in writes if write.outcome != "refused")
    strong = sorted((read.ended, min(_tallies(read.body["entries"]))) for read in reads if read.kind == "strong read")
    highest_seen = [0, *itertools.accumulate((seen for _, seen in strong), max)]
    for read in reads:
        seen, other = _tallies(read.body["entries"])
        told = f"a {read.kind} on {read.node} saw {seen} batches"
        if seen != other:
            yield "batches are whole", f"{told} in one tally and {other} in the other"
        if read.kind == "strong read":
            least = max(bisect_left(acknowledged, read.started), highest_seen[bisect_left(strong, (read.started,))])
            most = bisect_left(attempted, read.ended)
            if not least <= seen <= most:
                yield "strong reads are current", f"{told}, not {least} to {most}"
        elif not read.stale:
            least = bisect_left(acknowledged, read.started - UNMARKED_LAG_SECONDS)
            least = max(least, bisect_left(through[read.node], read.started))
            if seen < least:
                yield "an old read says that it is stale", f"{told}, not {least} or more"
