"""`open_node`: a node in the caller's process and loop, called through the client's own methods."""

import asyncio
import os
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

from leaderboard.addresses import ADMIN_KEY_VARIABLE
from leaderboard.client.games import Game
from leaderboard.client.modes import Awaited
from leaderboard.client.session import Session
from leaderboard.client.transport import Interrupted, Reply
from leaderboard.engine import cluster
from leaderboard.engine.access import Access
from leaderboard.engine.context import log
from leaderboard.engine.games import DEFAULT_GAME, Games
from leaderboard.engine.lease import RENEW_EVERY_SECONDS
from leaderboard.engine.settings import Settings
from leaderboard.errors import NodeStopped, StartupError
from leaderboard.http.app import App
from leaderboard.model import Request
from leaderboard.storage.embedded import EmbeddedPostgres

from .node import running_node


@asynccontextmanager
async def open_node(
    database_url: str | None = None,
    *,
    data_dir: str | Path | None = None,
    game: str = DEFAULT_GAME,
    key: str | None = None,
    replication_url: str | None = None,
    retry_seconds: float = 15,
    **settings: Any,
) -> AsyncIterator[Game[Awaited]]:
    """Opens no port and installs no signal handler.

    Give `data_dir` instead of `database_url` to embed Postgres there. `key` is the servers' admin key, by
    default LEADERBOARD_ADMIN_KEY. With it, this node leaves games to any server that is running, and forwards
    its writes. The other arguments are fields of `Settings`.
    """
    key = (os.environ.get(ADMIN_KEY_VARIABLE, "") if key is None else key).strip() or None
    chosen = Settings(**settings)
    async with AsyncExitStack() as stack:
        if database_url is None:
            if data_dir is None:
                raise StartupError("Give open_node a database_url, or a data_dir for an embedded Postgres.")
            database_url = (await stack.enter_async_context(EmbeddedPostgres(Path(data_dir)))).url
        games = await stack.enter_async_context(running_node(database_url, chosen, replication_url))
        transport = _LocalTransport(games, key)
        stack.push_async_callback(transport.close)
        if key is not None and chosen.role != "reader":
            await cluster.make_way(games)
            games.context.spawn(_keep_making_way(games), "making way")
        yield Game(Session(transport, ["this process"], key, retry_seconds), game)


async def _keep_making_way(games: Games) -> None:
    while True:
        await asyncio.sleep(RENEW_EVERY_SECONDS)
        await cluster.make_way(games)


class _LocalTransport:
    blocks = False

    def __init__(self, games: Games, key: str | None) -> None:
        self._games = games
        self._app = App(games, Access(games, key))
        self._answering: set[asyncio.Task[Any]] = set()
        self._stopped: tuple[str, BaseException | None] | None = None
        self._ending: asyncio.Task[None] | None = None
        games.context.on_broken_invariant = self._fail  # type: ignore[method-assign]

    async def send(self, url: str, method: str, target: str, headers: dict[str, str], body: bytes) -> Reply:
        self._check_running()
        encoded = {name.encode(): value.encode() for name, value in headers.items()}
        answer = self._app(Request(method.encode(), target.encode(), encoded, body))
        if not isinstance(answer, tuple):
            # As over a socket, a caller who gives up does not stop the work halfway.
            task = asyncio.create_task(answer)
            self._answering.add(task)
            task.add_done_callback(self._answering.discard)
            await asyncio.wait([task])
            if task.cancelled() or task.result()[0] >= 500:
                self._check_running()
            answer = task.result()
        else:
            await asyncio.sleep(0)  # or a loop of reads would starve the node's own tasks
        status, lines, content = answer
        found = dict(line.split(": ", 1) for line in lines.decode("latin-1").split("\r\n") if line)
        found = {name.lower(): value for name, value in found.items()}
        pipe = _Pipe(is_chunked="transfer-encoding" in found)
        if callable(content):
            content(pipe)
        else:
            pipe.write(content)
            pipe.close()
        return Reply(status, found, pipe.pieces())

    def _check_running(self) -> None:
        if self._stopped is not None:
            raise NodeStopped("node_stopped", self._stopped[0]) from self._stopped[1]

    def _fail(self, where: str, error: BaseException) -> None:
        """The process is the caller's, so only the node stops: nothing more is committed, and its lease ends."""
        log.critical("Stopping the node after an internal error in %s", where, exc_info=error)
        self._stop(f"The node stopped after an internal error in {where}. Open a new one; the log is intact.", error)

    def _stop(self, why: str, error: BaseException | None) -> None:
        if self._stopped is None:
            self._stopped = (why, error)
            for task in self._answering:
                task.cancel()
        if error is not None and self._ending is None:
            self._games.context.lease.takes_games = False
            for game in list(self._games.by_id.values()):
                self._games.forget(game)
            self._ending = asyncio.create_task(self._end_lease())

    async def _end_lease(self) -> None:
        await self._games.context.cancel_tasks()
        await self._games.context.lease.end()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def close(self) -> None:
        self._stop("The node has been closed.", None)
        await asyncio.gather(*self._answering, *filter(None, [self._ending]), return_exceptions=True)
        await self._app.forwarder.close()


class _Pipe(asyncio.Transport):
    """Stands in for the socket that a streamed reply is written to. Each write of a chunked one is one chunk."""

    def __init__(self, is_chunked: bool) -> None:
        super().__init__()
        self._is_chunked = is_chunked
        self._unread: deque[bytes] = deque()
        self._changed = asyncio.Event()
        self._is_closed = self._is_aborted = False

    def write(self, data: bytes | bytearray | memoryview) -> None:
        self._unread.append(bytes(data).partition(b"\r\n")[2][:-2] if self._is_chunked else bytes(data))
        self._changed.set()

    def get_write_buffer_size(self) -> int:
        return sum(map(len, self._unread))

    def is_closing(self) -> bool:
        return self._is_closed

    def close(self) -> None:
        self._is_closed = True
        self._changed.set()

    def abort(self) -> None:
        self._is_aborted = True
        self.close()

    async def pieces(self) -> AsyncGenerator[bytes]:
        try:
            while self._unread or not self._is_closed:
                if self._unread:
                    yield self._unread.popleft()
                else:
                    self._changed.clear()
                    await self._changed.wait()
            if self._is_aborted:
                raise Interrupted("the node gave it up")
        finally:
            self.close()
