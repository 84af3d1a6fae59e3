"""Every scenario and its target. To add one, list it here: anything with a `name` and a `run(bench)` will do.

Those that share a population and a protocol stand together, so that it is loaded once.
"""

from dataclasses import replace

from .bench import Scenario
from .memory import Memory
from .restart import Restart
from .results import Target
from .spike import Spike
from .throughput import BATCHES, HTTP_SINGLES, PIPELINED, RESP_SINGLES, Throughput
from .workloads import RANKS, WRITES, Mix, Variant

GAME_MIX: Mix = (("add", 70), ("rank", 25), ("top10", 5))
TENFOLD = Variant(times=10)
SMALL_BOARDS = Variant(times=5_000_000 / 1_200_000, board_size=50)  # 100,000 boards at the default --players

memory = Memory("memory", "Memory per entry", 0.75, 1.5)
writes = Throughput("write-pipelined", "Durable writes, RESP pipelined", WRITES, PIPELINED, 3)
ranks = Throughput("rank-pipelined", "Rank, RESP pipelined", RANKS, PIPELINED, 3)
mix = Throughput("mix", "70% writes, 25% ranks, 5% top 10, pipelined", GAME_MIX, PIPELINED, 2)
batches = Throughput(
    "write-batches",
    "Durable writes, HTTP batches of 1,000",
    WRITES,
    BATCHES,
    2,
    peer_shape=PIPELINED,
    view_lag=Target("at most", 20, relative=False),
)
http_writes = Throughput("write-http", "Durable writes, HTTP, 64 clients", WRITES, HTTP_SINGLES, 1)

GROUPS: dict[str, list[Scenario]] = {
    "default": [
        memory,
        writes,
        Throughput("write-resp", "Durable writes, RESP, 64 clients", WRITES, RESP_SINGLES, 1),
        ranks,
        Throughput("rank-resp", "Rank, RESP, 64 clients", RANKS, RESP_SINGLES, 1),
        mix,
        batches,
        http_writes,
        Throughput("rank-http", "Rank, HTTP, 64 clients", RANKS, HTTP_SINGLES, 1),
        Throughput("top-http", "Top 100, HTTP, 64 clients", (("top100", 1),), HTTP_SINGLES, 4),
        Spike("spike"),
        Restart("restart"),
    ],
    "growth": [
        replace(
            http_writes.varied("idempotent", "HTTP writes with idempotency keys", 0.5, Variant()),
            shape=replace(HTTP_SINGLES, idempotency_keys=True),
        ),
        writes.varied("equal-scores", "Pipelined writes, all scores equal", 0.5, Variant(scores="equal")),
        writes.varied("rising-scores", "Pipelined writes, each a new best", 0.5, Variant(scores="rising")),
        writes.varied("uuid-ids", "Pipelined writes, UUID ids", 0.5, Variant(ids="uuid")),
        Memory("tenfold-memory", "Memory at ten times the players", 1, 1, baseline=memory, variant=TENFOLD),
        writes.varied("tenfold-writes", "Pipelined writes, ten times the players", 0.6, TENFOLD),
        ranks.varied("tenfold-ranks", "Pipelined ranks, ten times the players", 0.6, TENFOLD),
        mix.varied("tenfold-mix", "Pipelined mix, ten times the players", 0.6, TENFOLD),
        batches.varied("tenfold-batches", "HTTP batches, ten times the players", 0.6, TENFOLD),
        Memory("boards-memory", "Memory in boards of 50", 2, None, variant=SMALL_BOARDS),
        Throughput("boards-writes", "Pipelined writes, boards of 50", WRITES, PIPELINED, 1, variant=SMALL_BOARDS),
    ],
}
GROUPS["all"] = [scenario for group in GROUPS.values() for scenario in group]
CHOICES = GROUPS | {scenario.name: [scenario] for scenario in GROUPS["all"]}
