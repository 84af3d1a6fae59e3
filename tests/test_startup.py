"""`leaderboard serve`: what it prints, and what it refuses to start on."""

import asyncio
import itertools
import json
import os
import socket
import stat
import subprocess

import psutil
import pytest

from leaderboard.core import COMPILED
from leaderboard.errors import StartupError
from leaderboard.storage import embedded_cluster
from leaderboard.storage.embedded import EmbeddedPostgres
from tests.support.api import bearer, body_of
from tests.support.waiting import until


async def paste_curl_line(server):
    line = next(line for line in server.output.splitlines() if line.startswith("curl"))
    done = await asyncio.to_thread(
        subprocess.run, ["sh", "-c", line], env={"PATH": os.environ["PATH"]}, capture_output=True, check=True
    )
    return json.loads(done.stdout)


async def test_a_first_run_prints_a_curl_line_that_works_and_keeps_its_directory_to_itself(make_server):
    server = await make_server(admin_key=None).start()
    entry = await paste_curl_line(server)
    assert (entry["player"], entry["score"], entry["rank"]) == ("ada", 120, 1)
    key_file = server.data_dir / "admin.key"
    key = key_file.read_text().strip()
    assert stat.S_IMODE(key_file.stat().st_mode) == 0o600
    assert key not in server.output
    assert (await server.api.get("boards")).status_code == 401
    assert not (COMPILED and "uncompiled" in server.output)

    assert "already using" in await make_server("--data-dir", server.data_dir).refusal()
    postgres = server.postgres_pid()
    assert await server.stop() == 0
    assert not psutil.pid_exists(postgres)
    await server.start()
    assert body_of(await server.api.get("boards/arena/entries/ada", headers=bearer(key)))["score"] == 120


async def test_uncompiled_it_says_how_to_mend_that_and_serves(make_server, database):
    variables = {"LEADERBOARD_UNCOMPILED": "1", "LEADERBOARD_DATABASE_URL": database.url, "LEADERBOARD_NO_AUTH": "1"}
    server = await make_server(environment=variables).start()
    assert "uncompiled" in server.output
    assert "C compiler" in server.output
    assert (await paste_curl_line(server))["rank"] == 1
    assert not (server.data_dir / "postgres").exists()


async def test_a_port_in_use_is_refused(make_server, database):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        said = await make_server("--database-url", database.url, "--port", port).refusal()
    assert f"Cannot listen on 127.0.0.1:{port}" in said


async def test_no_auth_is_refused_off_loopback(make_server, tmp_path):
    # With no Postgres there, a guard that failed would still serve nothing.
    url = f"postgresql:///absent?host={tmp_path}"
    assert "--no-auth" in await make_server("--no-auth", "--host", "0.0.0.0", "--database-url", url).refusal()


async def test_a_database_out_of_reach_is_refused_without_showing_its_password(start_node, tmp_path):
    starts = ["mysql://ada:hunter2@/", *(f"postgresql://ada:{each}hunter2@/" for each in ("", "%zz", "a@", "1/", "["))]
    for start, option in itertools.product(starts, ("url", "replication_url")):
        with pytest.raises(StartupError, match="--database-url" if option == "url" else "--replication-url") as refusal:
            await start_node(**{option: f"{start}absent?host={tmp_path}"})
        assert "hunter2" not in str(refusal.value)


async def test_a_postgres_without_a_logical_log_is_refused(start_node, tmp_path, monkeypatch):
    monkeypatch.setitem(embedded_cluster._FIXED_SETTINGS, "wal_level", "replica")
    async with EmbeddedPostgres(tmp_path) as postgres:
        with pytest.raises(StartupError, match="wal_level=logical"):
            await start_node(postgres.url)


async def test_a_postgres_without_a_free_slot_is_refused(start_node, database):
    await until(lambda: not database.sql("SELECT 1 FROM pg_replication_slots"))  # no stopped node keeps its own
    database.sql(
        "SELECT pg_create_physical_replication_slot('held_' || number) "
        "FROM generate_series(1, current_setting('max_replication_slots')::integer) number"
    )
    try:
        with pytest.raises(StartupError, match="Raise max_replication_slots"):
            await start_node()
    finally:
        database.sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE NOT temporary")


async def test_the_privileges_that_the_refusals_name_are_enough(start_node, own_database):
    role = f"{own_database.name}_user"
    own_database.sql(f"CREATE ROLE {role} LOGIN")
    url = own_database.url_with(user=role)
    grant = f"GRANT CREATE ON DATABASE {own_database.name} TO {role}"
    for advice, remedy in ((grant, grant), ("ALTER ROLE name REPLICATION", f"ALTER ROLE {role} REPLICATION")):
        with pytest.raises(StartupError, match=advice):
            await start_node(url)
        own_database.sql(remedy)
    node = await start_node(url)
    await node.api.make_board()
    assert (await node.api.submit("ada", 1))["rank"] == 1
    await node.api.checkpoint()


async def test_nodes_that_start_together_migrate_once_and_a_newer_schema_is_refused(start_node, own_database):
    await asyncio.gather(*(start_node(own_database.url) for _ in range(3)))
    own_database.sql("INSERT INTO migrations (number) SELECT max(number) + 1 FROM migrations")
    with pytest.raises(StartupError, match="newer release"):
        await start_node(own_database.url)


async def test_sessions_keep_their_own_settings_whatever_the_databases_default_becomes(node, database):
    database.sql(f"ALTER DATABASE {database.name} SET synchronous_commit = remote_write")
    try:
        async with node.games.context.database.session() as connection:
            setting = "SELECT setting, source FROM pg_settings WHERE name = 'synchronous_commit'"
            assert tuple(await connection.fetchrow(setting)) == ("on", "session")
            at_connection = await connection.fetch("SELECT name FROM pg_settings WHERE source = 'client'")
            assert {name for (name,) in at_connection} == {"application_name", "client_encoding"}  # as poolers allow
    finally:
        database.sql(f"ALTER DATABASE {database.name} RESET synchronous_commit")
