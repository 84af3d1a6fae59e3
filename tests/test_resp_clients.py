"""Redis's own tools and redis-py, unchanged."""

import asyncio
import subprocess

import pytest
import redis
import redis.asyncio

from tests.support.api import ADMIN_KEY
from tests.support.resp import packed, program


async def run(name, port, *arguments, fed=b""):
    command = [program(name), "-h", "127.0.0.1", "-p", str(port.number), "-a", ADMIN_KEY, *arguments]
    done = await asyncio.to_thread(subprocess.run, command, input=fed, capture_output=True, check=True, timeout=60)
    return (done.stdout + done.stderr).decode()


async def test_redis_cli(port):
    loading = packed(*(f"ZADD k {number} m{number}" for number in range(5000)))
    assert "errors: 0, replies: 5000" in await run("redis-cli", port, "--pipe", fed=loading)
    assert (await run("redis-cli", port, "-3", "ZPOPMAX", "k")).split()[:2] == ["m4999", "4999"]
    assert (await run("redis-cli", port, "--scan")).startswith("k\n")


async def test_redis_benchmark(port, wire):
    output = await run("redis-benchmark", port, "-n", "2000", "-c", "4", "-P", "10", "-q", "ZINCRBY", "k", "1", "a")
    assert "requests per second" in output
    assert "WARNING" not in output
    assert int(await wire("ZSCORE k a")) >= 2000


def options(port, protocol):
    return {"host": "127.0.0.1", "port": port.number, "password": ADMIN_KEY, "protocol": protocol, "db": 9}


@pytest.mark.parametrize("protocol", [2, 3])
async def test_redis_py(port, protocol):
    def double(pipeline):
        score = pipeline.zscore("k", "ada")
        pipeline.multi()
        pipeline.zadd("k", {"ada": 2 * score})

    def play():
        with redis.Redis(**options(port, protocol), client_name="game", decode_responses=True) as client:
            assert client.flushdb()
            assert client.zadd("k", {"ada": 1.5, "bob": 2}) == 2
            client.transaction(double, "k")
            assert [*map(tuple, client.zrevrange("k", 0, -1, withscores=True))] == [("ada", 3), ("bob", 2)]
            assert dict(client.zscan_iter("k")) == {"ada": 3, "bob": 2}
            assert client.hset("h", mapping={"ada": "SE"}) == 1
            assert client.hgetall("h") == {"ada": "SE"}
            assert client.info()["db9"]["keys"] == 2
            assert (client.client_info()["name"], client.client_list()[0]["db"]) == ("game", "9")
            assert client.config_get("append*") == {"appendfsync": "always", "appendonly": "yes"}
            assert client.command()["zadd"]["arity"] == -4
            with pytest.raises(redis.ResponseError, match="not supported"):
                client.get("k")

    await asyncio.to_thread(play)


@pytest.mark.parametrize("protocol", [2, 3])
async def test_redis_py_with_asyncio(port, protocol):
    async with redis.asyncio.Redis(**options(port, protocol)) as client:
        assert sorted(await asyncio.gather(*(client.zincrby("k", 1, "ada") for _ in range(10)))) == [*range(1, 11)]
        pipeline = client.pipeline().zadd("k", {"bob": 20}).zrevrank("k", "ada").expire("k", 100).ttl("k")
        *replies, seconds = await pipeline.execute()
        assert replies == [1, 1, True]
        assert 0 < seconds <= 100
