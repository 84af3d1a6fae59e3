"""`leaderboard serve`: Postgres if it is embedded, a node, and its port, until a signal stops them."""

import asyncio
import gc
import os
import resource
import secrets
import shlex
import signal
import socket
import ssl
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from leaderboard.addresses import ADMIN_KEY_VARIABLE, URL_FILE, is_loopback
from leaderboard.core import COMPILED
from leaderboard.engine import cluster
from leaderboard.engine.access import Access
from leaderboard.engine.context import log
from leaderboard.engine.games import DEFAULT_GAME
from leaderboard.engine.settings import Settings
from leaderboard.errors import Problem, StartupError
from leaderboard.http.app import App
from leaderboard.http.server import Connection, HttpServer
from leaderboard.resp.connection import Connection as RespConnection, RespServer
from leaderboard.resp.introspection import RespMetrics
from leaderboard.storage.embedded import EmbeddedPostgres

from .listener import Listener
from .node import running_node
from .tls import forwarding_trust, listening_context

ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}  # and how this machine reaches it
BACKLOG_CONNECTIONS = 4096
# Long enough for each busy client to be told, in a reply, that its connection is closing.
LAST_REPLIES_SECONDS = 0.1


@dataclass(frozen=True, kw_only=True)
class ServeOptions:
    data_dir: Path
    database_url: str | None
    replication_url: str | None
    host: str
    port: int
    resp_port: int | None
    no_auth: bool
    tls_cert: Path | None
    tls_key: Path | None
    tls_ca: Path | None
    drain_seconds: float


async def serve(options: ServeOptions, settings: Settings) -> None:
    """Stops in order on SIGINT or SIGTERM, also while starting."""
    running = asyncio.ensure_future(_serve(options, settings))
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    running.add_done_callback(lambda _: stop.set())
    await stop.wait()
    running.cancel()
    with suppress(asyncio.CancelledError):
        await running


async def _serve(options: ServeOptions, settings: Settings) -> None:
    if options.no_auth and not is_loopback(options.host):
        raise StartupError(f"--no-auth would let anyone at {options.host} change anything. Use it on loopback only.")
    if not COMPILED:
        log.warning(
            "Running uncompiled, which is many times slower. To mend it, install a C compiler and Python's headers "
            "(on Debian: apt install gcc python3-dev), then install leaderboard-engine again."
        )
    tls = listening_context(options.tls_cert, options.tls_key)
    trust = forwarding_trust(options.tls_ca or options.tls_cert)
    _check_advertised(settings.advertise_url)
    _allow_many_connections()
    async with AsyncExitStack() as stack:
        url = options.database_url
        if url is None:
            for name in [name for name in os.environ if name.startswith("PG")]:
                del os.environ[name]  # they are meant for some other Postgres
            url = (await stack.enter_async_context(EmbeddedPostgres(options.data_dir))).url
        listener = stack.enter_context(_bind(options.host, options.port))
        resp_listener = (
            None if options.resp_port is None else stack.enter_context(_bind(options.host, options.resp_port))
        )
        admin_key = None if options.no_auth else _admin_key(options.data_dir)
        port = listener.getsockname()[1]
        own_url = _url(options, socket.gethostname() if options.host in ANY_ADDRESS else options.host, port)
        settings = replace(settings, advertise_url=(settings.advertise_url or own_url).rstrip("/"))
        games = await stack.enter_async_context(running_node(url, settings, options.replication_url))
        with suppress(Problem):  # it is logged, and the other games can still be served
            await games.named(DEFAULT_GAME)
        gc.freeze()  # what starting made lives for good, so no collection need walk it

        access = Access(games, admin_key)
        app = App(games, access, trust)
        stack.push_async_callback(app.forwarder.close)
        http = HttpServer(app)
        http_port = _listen(stack, listener, tls, lambda: Connection(http), http.drain)
        if resp_listener is not None:
            games.context.resp_port = resp_listener.getsockname()[1]
            resp = RespServer(games, access)
            games.context.metrics.registry.register(RespMetrics(resp))
            _listen(stack, resp_listener, tls, lambda: RespConnection(resp), resp.drain)
            print(f"Redis clients can connect to port {games.context.resp_port}")
        _leave_url(stack, options.data_dir / URL_FILE, _url(options, ANY_ADDRESS.get(options.host, options.host), port))
        _greet(options, port)
        with suppress(asyncio.CancelledError):
            await asyncio.Future()
        log.info("Stopping")
        if await cluster.leave(games):
            await asyncio.sleep(options.drain_seconds)
            http_port.close()
            http.closing = True
            await asyncio.sleep(LAST_REPLIES_SECONDS)


def _listen(
    stack: AsyncExitStack,
    listener: socket.socket,
    tls: ssl.SSLContext | None,
    protocol: Callable[[], Any],
    drain: Callable[[], Awaitable[None]],
) -> Listener:
    server = Listener(listener, tls, protocol)
    stack.push_async_callback(drain)
    stack.callback(server.close)
    return server


def _check_advertised(url: str | None) -> None:
    if url is None:
        return
    with suppress(ValueError):
        parts = urlsplit(url)
        is_bare = url.rstrip("/") == f"{parts.scheme}://{parts.netloc}" and "@" not in url and " " not in url
        if is_bare and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return
    raise StartupError("--advertise-url must look like http://host:8080 or https://host:8080.")


def _url(options: ServeOptions, host: str, port: int) -> str:
    scheme = "https" if options.tls_cert else "http"
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


def _allow_many_connections() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # macOS reports more than it grants
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _bind(host: str, port: int) -> socket.socket:
    try:
        family = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][0] if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=BACKLOG_CONNECTIONS)
    except OSError as error:
        raise StartupError(f"Cannot listen on {host}:{port}: {error.strerror}. Choose another port or host.") from None


def _admin_key(data_dir: Path) -> str:
    if key := os.environ.get(ADMIN_KEY_VARIABLE, "").strip():
        return key
    path = data_dir / "admin.key"
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(path, "a+", encoding="utf-8-sig", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.seek(0)
            if not (key := file.read().strip()):
                key = "lb_admin_" + secrets.token_hex(24)
                os.write(file.fileno(), f"{key}\n".encode())
                os.fsync(file.fileno())
    except (OSError, UnicodeDecodeError) as error:
        raise StartupError(f"Cannot keep the admin key in {path}: {error}. Set {ADMIN_KEY_VARIABLE}.") from None
    return key


def _leave_url(stack: AsyncExitStack, path: Path, url: str) -> None:
    """For client commands to find. A server with no data directory of its own does without."""

    def remove() -> None:
        with suppress(OSError):
            if path.read_text() == url:  # another node may share the directory
                path.unlink()

    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.write_text(url)
        stack.callback(remove)


def _greet(options: ServeOptions, port: int) -> None:
    url = _url(options, ANY_ADDRESS.get(options.host, options.host), port)
    # The line names where the key is, so that the key itself stays out of logs.
    if options.no_auth:
        curl = "curl"
    elif os.environ.get(ADMIN_KEY_VARIABLE, "").strip():
        curl = f'curl -H "Authorization: Bearer ${ADMIN_KEY_VARIABLE}"'
    else:
        curl = f'curl -H "Authorization: Bearer $(cat {shlex.quote(str(options.data_dir.resolve() / "admin.key"))})"'
    if trusted := options.tls_ca or options.tls_cert:
        curl += f" --cacert {shlex.quote(str(trusted.resolve()))}"
    board = f"{url}/v1/games/default/boards/arena"
    print(
        f"leaderboard-engine is serving on {url}\nMake a board and submit a score:\n\n"
        f"""{curl} -s -o /dev/null -X PUT {board} && {curl} -d '{{"player": "ada", "score": 120}}' {board}/scores\n""",
        flush=True,
    )
