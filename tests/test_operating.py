"""What docs/operations.md tells an operator to do: TLS, `status` and `move`, backups, and a synchronous standby."""

import asyncio
import json
import ssl

import httpx
import pytest
import redis.asyncio as redis

from leaderboard.storage import replication
from leaderboard.storage.embedded import EmbeddedPostgres
from leaderboard.workers import node as node_worker
from tests.support.api import ADMIN_KEY, assert_problem, bearer, body_of
from tests.support.money import transfer
from tests.support.postgres import Database
from tests.support.programs import TOOLS, succeed
from tests.support.server import PROGRAM, make_certificates
from tests.support.waiting import until, until_equal


async def test_two_nodes_with_tls_forward_move_and_report(make_server, database, tmp_path):
    trusted, own = make_certificates(tmp_path)
    common = ("--database-url", database.url, "--tls-cert", own, "--resp-port", 0)
    doubter = make_server("--database-url", database.url, "--role", "reader")
    owner, _ = await asyncio.gather(make_server(*common, "--tls-ca", trusted).start(), doubter.start())
    other = await make_server(*common, "--tls-ca", trusted, "--drain-seconds", 0).start()

    async with httpx.AsyncClient(verify=ssl.create_default_context(cafile=trusted), headers=bearer(ADMIN_KEY)) as api:
        body_of(await api.put(f"{other.api.url}/v1/games/default/boards/arena"), 201)
        port = body_of(await api.get(f"{owner.api.url}/readyz"))["resp_port"]
    async with redis.Redis(host="127.0.0.1", port=port, password=ADMIN_KEY, ssl=True, ssl_ca_certs=trusted) as client:
        assert await client.zadd("laps", {"ada": 1}) == 1
        assert await client.execute_command("QUIT")
    assert_problem(await doubter.api.put("boards/other"), 503, "owner_unreachable")
    assert "certificate verify failed" in doubter.output

    caller = {"LEADERBOARD_KEY": ADMIN_KEY, "LEADERBOARD_URL": other.api.url, "SSL_CERT_FILE": str(trusted)}
    assert other.api.url in await succeed(PROGRAM, "move", "default", other.api.url, **caller)
    assert other.api.url in (await succeed(PROGRAM, "status", **caller)).splitlines()[-1]
    assert await other.stop() == 0
    status = json.loads(await succeed(PROGRAM, "status", "--json", **caller | {"LEADERBOARD_URL": owner.api.url}))
    assert [each["url"] for each in status["owners"]] == [owner.api.url]


@pytest.mark.parametrize(("option", "value"), [("--tls-cert", __file__), ("--advertise-url", "host:8080")])
async def test_a_bad_option_is_named(make_server, option, value):
    assert option in await make_server(option, value).refusal()


async def test_a_dump_restores_scores_keys_and_idempotency_keys(start_node, postgres, own_database, tmp_path):
    api = (await start_node(own_database.url)).api
    await api.make_board(operator="sum")
    await api.submit("ada", 1)
    await api.checkpoint()
    body_of(await api.submit_once("key", "bob", 2))
    key, entries = await api.make_key("read"), await api.entries()
    await succeed(TOOLS / "pg_dump", "--format=custom", "--file", tmp_path / "dump", own_database.url)
    await api.submit("too late", 3)

    restored = postgres.create_another()
    await succeed(TOOLS / "pg_restore", "--single-transaction", "--dbname", restored.url, tmp_path / "dump")
    api = (await start_node(restored.url)).api
    assert body_of(await api.get("boards/arena/entries", headers=bearer(key)))["entries"] == entries
    assert (await api.submit_once("key", "bob", 2)).headers["idempotent-replayed"] == "true"
    assert (await api.submit("ada", 5))["rank"] == 1


async def test_a_base_backup_serves_and_its_stream_is_never_taken_for_a_standby(start_node, tmp_path, monkeypatch):
    monkeypatch.setattr(node_worker, "RENEW_EVERY_SECONDS", 0.05)
    monkeypatch.setattr(replication, "STATUS_EVERY_SECONDS", 0.05)
    async with EmbeddedPostgres(tmp_path / "first") as first:
        node = await start_node(first.url)
        await node.api.make_board()
        await node.api.submit("ada", 1)
        copy = tmp_path / "second" / "postgres"
        await succeed(TOOLS / "pg_basebackup", "--checkpoint=fast", "--no-sync", "-D", copy, "--dbname", first.url)
        await node.stop()
    async with EmbeddedPostgres(tmp_path / "second") as second:
        database, node = Database(second.url), await start_node(second.url)
        await node.api.submit("bob", 2)
        assert await node.api.players() == ["bob", "ada"]
        body_of(await transfer(node.api, "ada", 5, "gift"))
        written = database.value("SELECT pg_current_wal_lsn()")
        await until(lambda: database.value("SELECT confirmed_flush_lsn > %s FROM pg_replication_slots", written))

        def ask_for_standby(names):
            database.sql(f"ALTER SYSTEM SET synchronous_standby_names = '{names}'")
            database.sql("SELECT pg_reload_conf()")

        def waiting_seconds():
            waiting = "SELECT max(now() - xact_start) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
            return (waited := database.value(waiting)) and waited.total_seconds()

        ask_for_standby("*")
        await until(waiting_seconds)
        write = asyncio.ensure_future(node.api.submit_until_taken("key", "cy", 3))
        await until_equal(node.api.players, ["cy", "bob", "ada"])  # the stream has it, and no standby does
        strong = asyncio.ensure_future(node.api.get("boards/arena/entries?consistency=strong"))
        repeat = asyncio.ensure_future(transfer(node.api, "ada", 5, "gift"))  # the first may not have reached one
        await until(lambda: (waiting_seconds() or 0) > 0.5)
        calls = (write, strong, repeat)
        assert not any(call.done() and getattr(call.result(), "status_code", 200) == 200 for call in calls)
        ask_for_standby("")
        await asyncio.gather(*calls)
        await node.stop()
