"""Webhooks, against a receiver on loopback. No test looks a name up, or aims a delivery anywhere else."""

import asyncio
import socket
from collections import defaultdict

import aiohttp.connector
import pytest
from aiohttp import web
from aiohttp.abc import AbstractResolver
from standardwebhooks import Webhook, WebhookVerificationError

from leaderboard import limits
from leaderboard.engine import jobs
from leaderboard.engine.committer import refused
from leaderboard.errors import Invalid
from leaderboard.webhooks import delivery
from leaderboard.webhooks.targets import checked_url, is_public
from tests.support.api import assert_problem, body_of, once
from tests.support.waiting import until, until_equal

NAMES = {"plain.test": "127.0.0.1", "mapped.test": "::ffff:127.0.0.1"}


class Resolver(AbstractResolver):
    def __init__(self, loop):
        pass

    async def resolve(self, host, port=0, family=0):
        family = socket.AF_INET6 if ":" in NAMES[host] else socket.AF_INET
        return [{"hostname": host, "host": NAMES[host], "port": port, "family": family, "proto": 0, "flags": 0}]

    async def close(self):
        pass


@pytest.fixture(autouse=True)
def quick_and_offline(monkeypatch):
    monkeypatch.setattr(aiohttp.connector, "DefaultResolver", Resolver)
    monkeypatch.setattr(jobs, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(delivery, "RETRY_SECONDS", (0, 0))


class Receiver:
    """It keeps what each path was sent. A path answers 204, unless `replies` has a handler for it."""

    def __init__(self):
        self.got = defaultdict(list)
        self.replies = {}

    async def handle(self, request):
        name = request.path[1:]
        self.got[name].append((await request.read(), dict(request.headers)))
        return await self.replies[name](request) if name in self.replies else web.Response(status=204)

    def answer(self, name, status, **headers):
        async def reply(_):
            return web.Response(status=status, headers=headers)

        self.replies[name] = reply

    def url(self, name, host="127.0.0.1"):
        return f"http://{host}:{self.port}/{name}"


@pytest.fixture
async def receiver(cleanup):
    receiver = Receiver()
    runner = web.ServerRunner(web.Server(receiver.handle, handler_cancellation=True), shutdown_timeout=0.01)
    await runner.setup()
    cleanup.push_async_callback(runner.cleanup)
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    receiver.port = runner.addresses[0][1]
    return receiver


@pytest.fixture
async def node(start_node):
    node = await start_node(webhook_private_targets=True)
    await node.api.make_board()
    return node


async def add(api, url, **fields):
    return body_of(await api.post("webhooks", json={"url": url, **fields}), 201)


async def deliveries(api, webhook, **query):
    return (await api.read(f"webhooks/{webhook['id']}/deliveries", **query))["deliveries"]


async def failure_of(api, webhook):
    [failed] = await until(lambda: deliveries(api, webhook, state="failed"))
    return failed


async def never(_):
    await asyncio.Future()


async def test_an_event_is_signed_and_sent_to_those_who_want_it(api, receiver):
    every = await add(api, receiver.url("every", "plain.test"))
    closes = await add(api, receiver.url("closes"), types=["period.closed"])
    await add(api, receiver.url("others"), types=["match.finished"])
    body_of(await api.put("/v1/games/other"), 201)
    body_of(await api.post("/v1/games/other/webhooks", json={"url": receiver.url("other-game")}), 201)
    await api.submit("ada", 1)
    await api.close_period(1)
    await until(lambda: len(receiver.got) >= 2)
    for path in ("jobs", "/v1/games/other/jobs"):
        await until_equal(lambda path=path: api.read(path), {"jobs": [], "next_cursor": None})
    assert {name: len(each) for name, each in receiver.got.items()} == {"every": 1, "closes": 1}

    [event] = (await api.read("events"))["events"]
    header = {"id": event.pop("id"), "type": event.pop("type"), "timestamp": event.pop("created_at")}
    assert Webhook(every["secret"]).verify(*receiver.got["every"][0]) == {**header, "game": "default", "data": event}
    with pytest.raises(WebhookVerificationError):
        Webhook(closes["secret"]).verify(*receiver.got["every"][0])


async def test_a_failure_is_retried_shown_and_replayed_under_one_id(node, api, receiver):
    receiver.answer("hook", 307, Location=receiver.url("elsewhere"))
    webhook = await add(api, receiver.url("hook"))
    await api.close_period(1)
    failed = await failure_of(api, webhook)
    assert (failed["attempts"], failed["last_error"]) == (3, "The receiver answered 307.")
    assert failed["payload"] == {"event": 1, "type": "period.closed"}
    await node.restart()
    receiver.answer("hook", 200)
    assert body_of(await api.post(f"webhooks/{webhook['id']}/replay")) == {"replayed": 1}
    await until_equal(lambda: deliveries(api, webhook), [])
    assert list(receiver.got) == ["hook"]
    sent = [(body, headers["webhook-id"]) for body, headers in receiver.got["hook"]]
    assert sent == [sent[0]] * 4


async def test_a_delivery_cut_short_by_a_stop_is_sent_again(node, api, receiver, database):
    receiver.replies["hook"] = never
    webhook = await add(api, receiver.url("hook"))
    await api.close_period(1)
    await until(lambda: receiver.got["hook"])
    await node.restart()
    receiver.answer("hook", 200)
    database.sql("UPDATE jobs SET due_at = now()")  # as when the claim runs out
    await until_equal(lambda: deliveries(api, webhook), [])
    assert len(receiver.got["hook"]) == 2


async def test_a_silent_receiver_times_out_and_an_endless_reply_is_not_read(start_node, receiver, monkeypatch):
    async def endless(request):
        await (response := web.StreamResponse()).prepare(request)
        await response.write(b"x" * 10_000)
        await never(request)

    monkeypatch.setattr(delivery, "REPLY_SECONDS", 0.5)
    monkeypatch.setattr(delivery, "RETRY_SECONDS", ())
    api = (await start_node(webhook_private_targets=True)).api
    receiver.replies = {"silent": never, "endless": endless}
    silent, talkative = [await add(api, receiver.url(name)) for name in receiver.replies]
    await api.make_board()
    await api.close_period(1)
    assert "within 0.5 seconds" in (await failure_of(api, silent))["last_error"]
    await until_equal(lambda: deliveries(api, talkative), [])


async def test_a_slow_receiver_does_not_hold_up_others(start_node, receiver, monkeypatch):
    monkeypatch.setattr(delivery, "DELIVERIES_AT_ONCE", 4)
    monkeypatch.setattr(delivery, "DELIVERIES_PER_WEBHOOK", 2)
    monkeypatch.setattr(delivery, "REPLY_SECONDS", 600)
    api = (await start_node(webhook_private_targets=True)).api
    receiver.replies["slow"] = never
    slow = await add(api, receiver.url("slow"))
    await add(api, receiver.url("quick"))
    await api.make_board()
    for period in range(1, 7):
        await api.close_period(period)
    await until_equal(lambda: len({headers["webhook-id"] for _, headers in receiver.got["quick"]}), 6)
    assert len(await deliveries(api, slow, state="pending")) == 6
    body_of(await api.delete(f"webhooks/{slow['id']}"), 204)
    assert (await api.read("jobs", subject=slow["id"]))["jobs"] == []


async def test_adding_listing_and_removing(api, receiver, start_node, monkeypatch):
    monkeypatch.setattr(limits, "WEBHOOKS_PER_GAME", 2)
    request = {"json": {"url": receiver.url("a")}, "headers": once("k")}
    first = body_of(await api.post("webhooks", **request), 201)
    second = await add(api, receiver.url("b"))
    assert body_of(await api.post("webhooks", **request), 201) == first
    assert_problem(await api.post("webhooks", json=request["json"]), 409, "limit_exceeded")
    for types in ([], ["period.close"]):
        assert_problem(await api.post("webhooks", json={"url": receiver.url("c"), "types": types}), 422, naming="types")
    page = await api.read("webhooks", limit=1)
    listed = page["webhooks"] + (await api.read("webhooks", cursor=page["next_cursor"]))["webhooks"]
    assert first.pop("secret") != second.pop("secret")
    assert listed == sorted([first, second], key=lambda each: each["id"])
    for _ in range(2):
        body_of(await api.delete(f"webhooks/{first['id']}", headers=once("gone")), 204)
    for path in (f"webhooks/{first['id']}", "webhooks/%00"):
        assert_problem(await api.delete(path), 404, "webhook_not_found")
        assert_problem(await api.get(f"{path}/deliveries"), 404, "webhook_not_found")
        assert_problem(await api.post(f"{path}/replay"), 404, "webhook_not_found")


async def test_a_removal_without_its_receipt_is_not_called_refused(node, api, receiver, monkeypatch):
    async def refuse(*_):
        raise refused()

    webhook = await add(api, receiver.url("a"))
    monkeypatch.setattr((await node.game()).owner, "write", refuse)
    for reply in (await api.post(f"webhooks/{webhook['id']}/replay"), await api.delete(f"webhooks/{webhook['id']}")):
        assert assert_problem(reply, 503)["outcome"] == "unknown"
    assert (await api.read("webhooks"))["webhooks"] == []


async def test_the_guard_holds_when_the_socket_is_made(node, api, receiver):
    webhooks = [await add(api, receiver.url("literal"))]
    await node.restart(webhook_private_targets=False)
    assert_problem(await api.post("webhooks", json={"url": receiver.url("literal")}), 422, "private_target")
    webhooks += [await add(api, receiver.url("named", name)) for name in NAMES]
    await api.close_period(1)
    for webhook in webhooks:
        assert "not a public address" in (await failure_of(api, webhook))["last_error"]
    assert not receiver.got


def test_only_public_addresses_pass():
    private = ["0.0.0.0", "10.1.2.3", "100.64.0.1", "127.0.0.2", "169.254.0.7", "172.16.0.1", "192.168.0.1"]
    private += ["192.0.0.100", "224.0.0.1", "255.255.255.255"]
    wrapped = [prefix + each for each in private for prefix in ("::ffff:", "64:ff9b::", "::")]
    others = ["::", "::1", "fe80::1", "fc00::1", "fec0::1", "ff0e::1", "2002:a00:1::", "2001::1", "64:ff9b:1::1"]
    odd = ["127.1", "2130706433", "0x7f.0.0.1", "0x7f000001", "0177.0.0.1", "localhost", "LOCALHOST.", "a.localhost"]
    for host in private + wrapped + others + odd:
        assert not is_public(host), host
        with pytest.raises(Invalid, match="not a public address"):
            checked_url(f"http://[{host}]/" if ":" in host else f"http://{host}/", False)
    assert all(map(is_public, ["11.0.0.1", "::ffff:11.0.0.1", "64:ff9b::11.0.0.1", "2a00::1"]))


def test_a_url_must_be_plain_http():
    for url in ("", "a.test", "ftp://a.test", "http://", "http://u:p@a.test", "http://a.test:0", "http://a.test:99999"):
        with pytest.raises(Invalid, match="url: Give"):
            checked_url(url, True)
    for ending in ("/\r\nx: y", "/\0", "/a b", "]"):
        with pytest.raises(Invalid, match="url: Give"):
            checked_url("http://a.test" + ending, True)
    assert checked_url("https://a.test/x?y=1", False) == "https://a.test/x?y=1"
