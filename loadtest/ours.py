"""This server: one that the load test starts with default settings, or one that the user names."""

import asyncio
import re
import secrets
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import msgspec

from leaderboard import limits
from leaderboard.storage.embedded import EmbeddedPostgres

from . import dialects
from .dialects import Dialect, Volley
from .errors import Failed, Skipped
from .generator import Endpoint, Protocol
from .processes import LOOPBACK, START_SECONDS, Program, free_port, wait_until
from .sides import Side
from .stats import Scrape
from .workloads import Population

NAME = "leaderboard"
BOARD = "/boards/arena"


@dataclass(frozen=True)
class Address:
    url: httpx.URL
    resp_port: int | None
    admin_key: str | None


class _Entry(msgspec.Struct, gc=False):
    player: str
    score: float


class _Page(msgspec.Struct):
    entries: list[_Entry]
    next_cursor: str | None


class Ours(Side):
    """Works in a game of its own, with a key that may only read and write, as a game server's would."""

    name = NAME

    def __init__(self, address: Address, stack: ExitStack, game: str | None = None) -> None:
        self.game = game or f"loadtest-{secrets.token_hex(4)}"
        self.address = address
        self._key = ""
        headers = {"Authorization": f"Bearer {address.admin_key}"} if address.admin_key else {}
        self._control = stack.enter_context(
            httpx.Client(base_url=address.url, headers=headers, timeout=START_SECONDS, trust_env=False)
        )
        self._has_game = False

    def call(self, method: str, path: str = "", **details: Any) -> httpx.Response:
        """The path is within the game."""
        return self._request(method, f"/v1/games/{self.game}{path}", **details)

    def endpoint(self, protocol: Protocol) -> Endpoint:
        url = self.address.url
        if protocol == "http":
            return Endpoint(protocol, url.host, url.port or 80)
        if self.address.resp_port is None:
            raise Skipped("It needs the server's Redis port: add --resp-port.")
        return Endpoint(protocol, url.host, self.address.resp_port, self._key)

    def dialect(self, protocol: Protocol) -> Dialect:
        return dialects.resp if protocol == "resp" else self.api()

    def checkpoint_volley(self) -> Volley:
        return self.api(admin=True).post(b"checkpoints", b""), 0, 0, 0

    def api(self, admin: bool = False) -> dialects.Api:
        url, key = self.address.url, (admin and self.address.admin_key) or self._key
        headers = b"Host: %b\r\nAuthorization: Bearer %b\r\n" % (url.netloc, key.encode())
        return dialects.Api(b"%b/v1/games/%b" % (url.raw_path.rstrip(b"/"), self.game.encode()), headers)

    def pids(self) -> dict[str, int]:
        return {}

    def clear(self, protocol: Protocol) -> None:
        self.remove_game()
        self.call("PUT")
        self._has_game = True
        self._key = self.call("POST", "/keys", json={"scopes": ["read", "write"]}).json()["key"]
        if protocol == "http":
            self.call("PUT", BOARD, json={"operator": "sum"})

    def start_with(self, boards: dict[str, dict[str, Any]]) -> None:
        """An empty game with these boards, by their rules. All of them sum their scores."""
        self.held = None
        self.clear("resp")
        for name, rules in boards.items():
            self.call("PUT", f"/boards/{name}", json={"operator": "sum", **rules})

    def remove_game(self) -> None:
        if self._has_game:
            self.call("DELETE")
            self._has_game = False

    def checkpoint(self) -> None:
        self.call("POST", "/checkpoints")

    def catch_up(self) -> None:
        self.call("GET", params={"consistency": "strong"})

    def scrape(self) -> Scrape:
        return Scrape.parse(self._request("GET", "/metrics").text)

    def read_back(self, population: Population, protocol: Protocol) -> Iterator[tuple[bytes, float]]:
        if protocol == "resp":
            return super().read_back(population, protocol)
        return self.entries(population.name.decode())

    def entries(self, board: str, **selection: int | str) -> Iterator[tuple[bytes, float]]:
        query = {"limit": limits.PAGE_ENTRIES, **selection}
        while True:
            page = msgspec.json.decode(self.call("GET", f"/boards/{board}/entries", params=query).content, type=_Page)
            yield from [(entry.player.encode(), entry.score) for entry in page.entries]
            if page.next_cursor is None:
                return
            query["cursor"] = page.next_cursor

    def _request(self, method: str, path: str, **details: Any) -> httpx.Response:
        try:
            response = self._control.request(method, path, **details)
        except httpx.TransportError as error:
            raise Failed(f"{method} {path} got no answer from {self.address.url}: {error}") from None
        if not response.is_success:
            raise Failed(f"{method} {path} got {response.status_code}: {response.text[:300]}")
        return response


class Node(Ours):
    """`leaderboard serve`. Postgres is the embedded one, but run from here, so that it outlives a killed node."""

    program: Program

    def __init__(self, directory: Path, stack: ExitStack, beside: "Node | None" = None, role: str = "auto") -> None:
        self.postgres: EmbeddedPostgres = beside.postgres if beside else _start_postgres(directory, stack)
        port, resp_port, key = free_port(), free_port(), secrets.token_hex(16)
        arguments = [sys.executable, "-c", "from leaderboard.workers.cli import main; main()", "serve"]
        arguments += ["--port", str(port), "--resp-port", str(resp_port), "--role", role]
        arguments += ["--data-dir", str(directory)]  # or it would leave its address in that of `make run`
        variables = {"LEADERBOARD_ADMIN_KEY": key, "LEADERBOARD_DATABASE_URL": self.postgres.url}
        self.program = Program(arguments, directory / f"{NAME}.log", port, variables)
        stack.callback(self.program.stop)
        self.program.start()
        address = Address(httpx.URL(f"http://{LOOPBACK}:{port}"), resp_port, key)
        super().__init__(address, stack, beside.game if beside else None)
        self.wait_until_ready()

    def wait_until_ready(self) -> None:
        """The port opens before the node serves it."""
        self._request("GET", "/readyz")

    def wait_until_owner(self) -> None:
        """After a kill, the old lease has to run out first."""

        def takes_writes() -> bool:
            with suppress(Failed):
                return self.call("PUT", "/boards/probe").is_success
            return False

        wait_until(takes_writes, f"{NAME} to take writes")

    def restart(self, how: signal.Signals = signal.SIGTERM) -> float:
        """The milliseconds until the game, which loads on first use, has answered a read."""
        self.program.stop(how)
        self.program.start()
        self.wait_until_ready()
        started = time.perf_counter()
        self.call("GET", f"{BOARD}/entries", params={"limit": 1})
        return 1000 * (time.perf_counter() - started)

    def replay_ms(self) -> float:
        if found := re.search(rf"Loaded game '{self.game}' .* log bytes in ([\d.]+) ms", self.program.output()):
            return float(found[1])
        raise Failed(f"The log of {NAME} does not say how long the replay took.")

    def pids(self) -> dict[str, int]:
        return {"server": self.program.pid, "Postgres": self.postgres.pid}


def _start_postgres(directory: Path, stack: ExitStack) -> EmbeddedPostgres:
    postgres = EmbeddedPostgres(directory)
    stack.callback(lambda: asyncio.run(postgres.stop()))
    asyncio.run(postgres.start())
    return postgres
