"""The dashboard and the alerts, against real Prometheus."""

import asyncio
import json
import math
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families
from redis.asyncio import Redis

from leaderboard.workers import monitor
from tests.support.api import ADMIN_KEY, Api, body_of
from tests.support.resp import program, redis_port_of
from tests.support.waiting import until, until_equal

ROOT = Path(__file__).parents[1]
MONITORING = ROOT / "monitoring"
ALERTS = (MONITORING / "alerts.yml").read_text()
MANUAL = (ROOT / "docs/monitoring.md").read_text()


def dashboard_queries():
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    return {
        re.sub(r"\$job|\$instance", ".+", target["expr"]).replace("$__rate_interval", "1m")
        for panel in panels
        if panel["type"] != "row"
        for target in panel["targets"]
    }


@pytest.fixture
async def server(make_server, database):
    return await make_server("--database-url", database.url, "--resp-port", 0).start()


@pytest.fixture
async def prometheus(server, tmp_path):
    """With the repository's own configuration, scraping faster."""
    executable = program("prometheus")
    directory = shutil.copytree(MONITORING, tmp_path / "monitoring")
    configuration = directory / "prometheus.yml"
    configuration.write_text(configuration.read_text().replace("15s", "200ms").replace(":8080", f":{server.port}"))
    (directory / "metrics.key").write_text(await server.api.make_key("metrics"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    log = directory / "log"
    with log.open("w") as output:
        process = await asyncio.create_subprocess_exec(
            executable,
            f"--config.file={configuration}",
            f"--storage.tsdb.path={directory / 'data'}",
            f"--web.listen-address={address}",
            stderr=output,
        )
    try:
        await until(lambda: "ready to receive" in log.read_text())
        async with Api(f"http://{address}", key=None) as api:
            yield api
    finally:
        process.kill()
        await process.wait()


async def test_every_panel_and_alert_has_data_under_load(server, prometheus, cleanup):
    api = server.api
    redis = await cleanup.enter_async_context(Redis(port=redis_port_of(server), password=ADMIN_KEY))
    await api.make_board(operator="sum")
    players = [f"p{number}" for number in range(2000)]
    waiting = dashboard_queries() | set(re.findall(r"(?:leaderboard|process)_\w+|up{.*}", ALERTS))

    async def load_and_ask():
        await api.submit_all(dict.fromkeys(players, 1))
        body_of(await api.post("boards/arena/lookup", json={"players": players}))
        await asyncio.gather(api.read("boards/arena/entries"), api.read("boards/arena/entries"), redis.zcard("arena"))
        for query in list(waiting):
            series = (await prometheus.read("/api/v1/query", query=query))["data"]["result"]
            if not any(math.isfinite(float(each["value"][1])) for each in series):
                await asyncio.sleep(0.2)
                break
            waiting.remove(query)
        return waiting

    await until_equal(load_and_ask, set())
    families = text_string_to_metric_families((await api.get("/metrics")).text)
    names = {family.name.removeprefix("leaderboard_") for family in families if family.name.startswith("leaderboard_")}
    assert not {name for name in names if f"`{name}" not in MANUAL and not name.endswith("_created")}


def test_every_alert_passes_its_test_and_has_a_runbook_entry():
    cases = MONITORING / "alerts.test.yml"
    run = subprocess.run([program("promtool"), "test", "rules", cases], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    alerts = set(re.findall(r"alert: (\w+)", ALERTS))
    assert alerts == set(re.findall(r"alertname: (\w+)", cases.read_text()))
    assert alerts == set(re.findall(r"^### (\w+)", MANUAL, re.M))


async def test_a_forgotten_slot_shows_as_retained_wal(start_node, database, monkeypatch):
    monkeypatch.setattr(monitor, "WAL_EVERY_SECONDS", 0.02)
    registry = (await start_node()).games.context.metrics.registry
    database.value("SELECT pg_create_physical_replication_slot('forgotten', true)::text")
    try:
        database.value("SELECT pg_logical_emit_message(true, 'filler', repeat('x', 5000000))::text")
        await until(lambda: (registry.get_sample_value("leaderboard_retained_wal_bytes") or 0) > 5_000_000)
    finally:
        database.value("SELECT pg_drop_replication_slot('forgotten')::text")
