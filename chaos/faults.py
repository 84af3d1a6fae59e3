"""The faults. Each strikes while clients are at work, and mends what it did before it returns.

A fault is a generator: what comes before its `yield` chooses a target, and what comes after is timed.
"""

import asyncio
import signal
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from leaderboard.engine.lease import LEASE_SECONDS

from .cluster import Cluster
from .postgres import fill
from .proxy import Proxy
from .waiting import until

BRIEF_SECONDS = (0.2, 0.6)
PAST_LEASE_SECONDS = LEASE_SECONDS + 1.5
FULL_DISK_SECONDS = 1.5

Strike = Callable[[Cluster], AsyncIterator[None]]


@dataclass(frozen=True)
class Fault:
    strike: Strike
    graceful: bool  # no request to a running node may fail
    slow: bool  # left out of the short form


FAULTS: dict[str, Fault] = {}


def fault(*, graceful: bool = False, slow: bool = False) -> Callable[[Strike], Strike]:
    def register(strike: Strike) -> Strike:
        FAULTS[strike.__name__.replace("_", "-")] = Fault(strike, graceful, slow)
        return strike

    return register


async def _briefly(cluster: Cluster) -> None:
    await asyncio.sleep(cluster.random.uniform(*BRIEF_SECONDS))


@contextmanager
def _broken(proxies: list[Proxy], how: Callable[[Proxy], None]) -> Iterator[None]:
    for proxy in proxies:
        how(proxy)
    try:
        yield
    finally:
        for proxy in proxies:
            proxy.mend()


@fault()
async def kill_owner(cluster: Cluster) -> AsyncIterator[None]:
    node = await cluster.owner()
    yield
    await node.stop(signal.SIGKILL)
    await _briefly(cluster)
    await node.start()


@fault(slow=True)
async def kill_any_node(cluster: Cluster) -> AsyncIterator[None]:
    node = cluster.random.choice(cluster.nodes)
    yield
    await node.stop(signal.SIGKILL)
    await node.start()


@fault(graceful=True)
async def stop_owner(cluster: Cluster) -> AsyncIterator[None]:
    node = await cluster.owner()
    yield
    await node.stop(signal.SIGTERM)
    await node.start()


@fault(graceful=True)
async def move_game(cluster: Cluster) -> AsyncIterator[None]:
    owner = await cluster.owner()
    heir = next(node for node in cluster.nodes if node is not owner and node.role == "auto")
    yield
    await cluster.clients.insist(cluster.random.choice(cluster.nodes), "PUT", "owner", {"node": heir.advertised})


@fault()
async def pause_node(cluster: Cluster) -> AsyncIterator[None]:
    node = await cluster.victim()
    yield
    node.send(signal.SIGSTOP)
    await _briefly(cluster)
    node.send(signal.SIGCONT)


@fault(slow=True)
async def freeze_owner(cluster: Cluster) -> AsyncIterator[None]:
    node = await cluster.owner()
    yield
    node.send(signal.SIGSTOP)
    await asyncio.sleep(PAST_LEASE_SECONDS)
    node.send(signal.SIGCONT)


@fault()
async def cut_postgres(cluster: Cluster) -> AsyncIterator[None]:
    node = await cluster.victim()
    yield
    with _broken(node.to_postgres, Proxy.cut):
        await _briefly(cluster)


@fault(slow=True)
async def stall_postgres(cluster: Cluster) -> AsyncIterator[None]:
    node = await cluster.victim()
    yield
    with _broken(node.to_postgres, Proxy.stall):
        await asyncio.sleep(PAST_LEASE_SECONDS)


@fault()
async def depose_owner(cluster: Cluster) -> AsyncIterator[None]:
    """The owner loses its lease without hearing of it, and its commits arrive after its successor's."""
    owner = await cluster.owner()
    successor = next(node for node in cluster.nodes if node is not owner and node.role == "auto")
    yield
    with _broken(owner.to_postgres, Proxy.stall):
        await _briefly(cluster)
        await cluster.postgres.sql(
            "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN leaderboard.games "
            "ON locktype = 'advisory' AND mode = 'ExclusiveLock' AND classid::bigint << 32 | objid::bigint = owner"
        )
        await until(lambda: cluster.takes_writes(successor), "a successor")
        await _briefly(cluster)


@fault()
async def cut_forwarding(cluster: Cluster) -> AsyncIterator[None]:
    node = await cluster.owner()
    yield
    with _broken([node.from_nodes], Proxy.stall):
        await _briefly(cluster)
        node.from_nodes.cut()
        await _briefly(cluster)


@fault()
async def drop_slots(cluster: Cluster) -> AsyncIterator[None]:
    """A temporary slot goes with its session."""
    yield
    await cluster.postgres.sql("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE temporary")


@fault()
async def kill_postgres(cluster: Cluster) -> AsyncIterator[None]:
    yield
    await cluster.postgres.kill()
    await _briefly(cluster)
    await cluster.postgres.revive()


@fault()
async def fill_disk(cluster: Cluster) -> AsyncIterator[None]:
    yield
    for _ in range(10):  # Postgres may free some in between
        await asyncio.to_thread(fill, cluster.ballast)
        await asyncio.sleep(FULL_DISK_SECONDS / 10)
    cluster.ballast.unlink()
    await cluster.postgres.revive()


@fault(slow=True)
async def fail_over(cluster: Cluster) -> AsyncIterator[None]:
    """Under Patroni. The old primary comes back only once another has taken writes."""
    yield
    await cluster.postgres.kill()
    await until(lambda: cluster.takes_writes(cluster.nodes[0]), "a new primary")
    await cluster.postgres.revive()
