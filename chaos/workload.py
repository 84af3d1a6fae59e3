"""What a run asks of each kind of traffic. To add one, subclass this and list it in `run.WORKLOADS`."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator
from random import Random
from typing import Any

from .clients import Clients
from .nodes import Node

# One turn of a client. Every node gets a client for each step, which repeats it throughout the run.
Step = Callable[[Node, Random], Awaitable[None]]
# A promise's name, and one way in which it was broken.
Violation = tuple[str, str]


class Workload(ABC):
    def __init__(self, clients: Clients) -> None:
        self.clients = clients

    @abstractmethod
    async def prepare(self, node: Node) -> None: ...

    @abstractmethod
    def steps(self) -> list[Step]: ...

    async def come_to_rest(self, node: Node) -> None:  # noqa: B027
        """Wait for what the cluster still does by itself once the clients have stopped."""

    @abstractmethod
    async def state(self, node: Node) -> Any:
        """All that this node holds of the workload, as JSON. It must be the same on every node."""

    @abstractmethod
    def check(self, state: Any) -> Iterator[Violation]: ...
