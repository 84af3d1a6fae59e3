import asyncio
import gc
import itertools
from contextlib import AsyncExitStack

import pytest
import uvloop
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

from leaderboard import AsyncClient, Client  # noqa: E402
from leaderboard.storage.embedded import EmbeddedPostgres  # noqa: E402
from tests.support.api import ADMIN_KEY  # noqa: E402
from tests.support.clients import InThread  # noqa: E402
from tests.support.commands import Commands  # noqa: E402
from tests.support.node import Node  # noqa: E402
from tests.support.postgres import Database  # noqa: E402
from tests.support.proxy import Proxy  # noqa: E402
from tests.support.server import Server  # noqa: E402

pytest_plugins = ["tests.support.resp"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_asyncio_loop_factories(item):
    """Nodes run on uvloop, as they do when served. It cannot start a process as another user, which other tests do."""
    return {"uvloop": uvloop.new_event_loop} if "postgres" in item.fixturenames else {"asyncio": asyncio.new_event_loop}


def pytest_collection_finish():
    gc.freeze()  # the modules live for good, so no collection need walk them


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    """The first database of one real Postgres, which all the tests share."""
    embedded = EmbeddedPostgres(tmp_path_factory.mktemp("postgres"))
    asyncio.run(embedded.start())
    yield Database(embedded.url)
    asyncio.run(embedded.stop())


@pytest.fixture
def database(postgres):
    """The shared database, with only an empty default game. Do not damage its schema."""
    postgres.forget_games()
    return postgres


@pytest.fixture
def own_database(postgres):
    """An empty database. It is slower, so it is for tests of the schema, the partitions or far-off days."""
    return postgres.create_another()


@pytest.fixture
async def cleanup():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def quick_renewals(monkeypatch):
    """Much of a node's upkeep follows each renewal of its lease."""
    monkeypatch.setattr("leaderboard.workers.node.RENEW_EVERY_SECONDS", 0.1)


@pytest.fixture
async def proxy(database, cleanup):
    return await cleanup.enter_async_context(Proxy(database))


@pytest.fixture
def start_node(database, cleanup):
    """`await start_node(role="reader")`, or `await start_node(own_database.url)`."""

    async def start(url=database.url, **options):
        node = Node(url, **options)
        cleanup.push_async_callback(node.close)
        return await node.start()

    return start


@pytest.fixture
async def node(start_node):
    return await start_node()


@pytest.fixture
def api(node):
    return node.api


@pytest.fixture
def make_server(tmp_path, cleanup):
    """`await make_server("--database-url", database.url).start()`."""
    numbers = itertools.count(1)

    def make(*arguments, **options):
        server = Server(tmp_path / f"server{next(numbers)}", *arguments, **options)
        cleanup.push_async_callback(server.close)
        return server

    return make


@pytest.fixture
def run(api):
    """`await run("top", "arena")` is the command's output."""
    return Commands(api.url)


@pytest.fixture(params=["blocking", "async"])
def connect(request, cleanup):
    def make(url, key=ADMIN_KEY, **options):
        client = AsyncClient(url, key, **options) if request.param == "async" else InThread(Client(url, key, **options))
        cleanup.push_async_callback(client.close)
        return client

    return make
