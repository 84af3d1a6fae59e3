"""One run: start a cluster, keep clients at work through the faults, then judge what they saw."""

import asyncio
import hashlib
import json
import math
import secrets
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

import aiohttp

from .checks import check_agreement, check_calls, check_traffic
from .clients import GAME, Clients
from .cluster import Cluster
from .faults import FAULTS
from .history import Broken, Call, Injury, Unable
from .matches import Matches
from .nodes import Node
from .patroni import Patroni
from .payouts import Rewards
from .postgres import Postgres, SinglePostgres, small_disk
from .scores import Scores
from .waiting import until
from .workload import Step, Violation, Workload

WORKLOADS: list[Callable[[Clients], Workload]] = [Scores, Matches, Rewards]
ROLES = {"first": "auto", "second": "auto", "reader": "reader"}
PAUSE_SECONDS = (0.005, 0.04)
CALL_SECONDS = 8.0
CALLS_BETWEEN_FAULTS = 60


@dataclass(frozen=True, kw_only=True)
class Plan:
    seed: int
    kinds: list[str]
    count: int | None = None  # None is each kind once
    seconds: float = math.inf
    binaries: Path | None = None
    patroni: bool = False
    planted: str | None = None


@dataclass
class Result:
    postgres_version: str = ""
    calls: list[Call] = field(default_factory=list)
    injuries: list[Injury] = field(default_factory=list)
    violations: list[Violation] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    rebuilds: int = 0


class Run:
    def __init__(self, plan: Plan, directory: Path, say: Callable[[str], None]) -> None:
        self._plan = plan
        self._directory = directory
        self._say = say
        self._admin_key = secrets.token_hex(16)
        self._stack = AsyncExitStack()
        self._result = Result()
        self._stopping = False

    async def execute(self) -> Result:
        result = self._result
        async with self._stack:
            cluster = await self._start()
            result.calls = cluster.clients.calls
            workloads = [make(cluster.clients) for make in WORKLOADS]
            try:
                await self._work_through_faults(cluster, workloads)
                await self._judge_end_state(cluster, workloads)
            except Broken as broken:
                result.violations.append(("the cluster recovers by itself", str(broken)))
            result.rebuilds = sum(node.log.read_text().count("Rebuilding the view") for node in cluster.nodes)
        if result.rebuilds and not self._plan.patroni:
            result.violations.append(("a view is rebuilt only if history changed", f"{result.rebuilds} rebuilds"))
        result.violations += check_calls(result.calls, result.injuries)
        result.violations += check_traffic(result.calls, result.injuries)
        return result

    async def _start(self) -> Cluster:
        plan, stack = self._plan, self._stack
        disk = self._directory / "postgres"
        disk.mkdir()
        self._directory.chmod(0o711)  # under root, Postgres runs as another user
        if "fill-disk" in plan.kinds:
            try:
                stack.enter_context(small_disk(disk))
            except Unable as reason:
                self._result.skipped["fill-disk"] = str(reason)
        postgres: Postgres = Patroni(disk, plan.binaries) if plan.patroni else SinglePostgres(disk, plan.binaries)
        await postgres.start(stack)
        self._result.postgres_version = (await postgres.sql("SHOW server_version"))[0][0].split()[0]
        nodes = [Node(name, role, self._directory, self._admin_key, plan.planted) for name, role in ROLES.items()]
        async with asyncio.TaskGroup() as starting:
            for node in nodes:
                starting.create_task(node.set_up(stack, postgres))
        session = aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {self._admin_key}"}, timeout=aiohttp.ClientTimeout(total=CALL_SECONDS)
        )
        clients = Clients(await stack.enter_async_context(session), nodes)
        return Cluster(nodes, postgres, clients, Random(plan.seed), disk / "ballast")

    def _schedule(self) -> list[str]:
        """Rounds of every kind, each in a new order."""
        kinds = [kind for kind in self._plan.kinds if kind not in self._result.skipped]
        count = self._plan.count or len(kinds)
        random = Random(self._plan.seed)
        return [kind for _ in range(count) for kind in random.sample(kinds, len(kinds))][:count]

    async def _work_through_faults(self, cluster: Cluster, workloads: list[Workload]) -> None:
        await cluster.recover()
        made = await cluster.clients.insist(cluster.nodes[0], "POST", "keys", {"scopes": ["read", "write", "money"]})
        cluster.clients.game_key = made["key"]
        for workload in workloads:
            await workload.prepare(cluster.nodes[0])
        for node in cluster.nodes:
            await cluster.clients.insist(node, "GET", f"{GAME}?consistency=strong")
        jobs = [(step, node) for workload in workloads for step in workload.steps() for node in cluster.nodes]
        clients = [
            asyncio.create_task(self._repeat(*job, Random(f"{self._plan.seed}/{number}")))
            for number, job in enumerate(jobs)
        ]
        try:
            last_start = time.monotonic() + self._plan.seconds
            for kind in self._schedule():
                if time.monotonic() > last_start:
                    break
                await self._let_clients_work()
                await self._strike(cluster, kind)
            await self._let_clients_work()
        finally:
            self._stopping = True
            await asyncio.gather(*clients)

    async def _repeat(self, step: Step, node: Node, random: Random) -> None:
        while not self._stopping:
            await step(node, random)
            await asyncio.sleep(random.uniform(*PAUSE_SECONDS))

    async def _let_clients_work(self) -> None:
        calls, before = self._result.calls, len(self._result.calls)

        async def have_worked() -> bool:
            return sum(call.outcome == "done" for call in calls[before:]) >= CALLS_BETWEEN_FAULTS

        await until(have_worked, "the clients to get answers")

    async def _strike(self, cluster: Cluster, kind: str) -> None:
        started = 0.0
        async for _ in FAULTS[kind].strike(cluster):
            started = time.monotonic()
        await cluster.recover()
        injury = Injury(kind, started, time.monotonic(), FAULTS[kind].graceful)
        self._result.injuries.append(injury)
        self._say(f"{len(self._result.injuries):4} {kind}: well again after {injury.ended - started:.1f} s")

    async def _judge_end_state(self, cluster: Cluster, workloads: list[Workload]) -> None:
        cold = Node("cold", "reader", self._directory, self._admin_key, None)
        await cold.set_up(self._stack, cluster.postgres)
        await cluster.recover()
        for workload in workloads:
            await workload.come_to_rest(cold)
        digests = {}
        for node in (*cluster.nodes, cold):
            version = (await cluster.clients.insist(node, "GET", f"{GAME}?consistency=strong"))["version"]
            states = [await workload.state(node) for workload in workloads]
            digests[node.name] = (version, hashlib.sha256(json.dumps(states).encode()).hexdigest()[:16])
        self._result.violations += check_agreement(digests)
        for workload, state in zip(workloads, states, strict=True):
            self._result.violations += workload.check(state)
