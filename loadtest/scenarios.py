"""Every scenario and its target. To add one, list it here: a frozen dataclass with `name` and `run(bench)`.

Those that share a population and a protocol stand together, so that it is loaded once.
"""

from dataclasses import replace

from .bench import Scenario
from .client_costs import ClientCosts
from .closing import ClosedPeriods, Closing, Expiry
from .corners import Corners
from .heartbeats import Heartbeats
from .matches import Rewards, Snapshots
from .memory import Memory
from .nodes import Readers, Takeover
from .overload import Overload
from .restart import Restart
from .results import Target
from .rule_costs import Feeds, Groups, Window
from .soak import Soak
from .spike import Spike
from .throughput import BATCHES, HTTP_SINGLES, PIPELINED, RESP_SINGLES, Throughput
from .workloads import RANKS, WRITES, Mix, Variant

GAME_MIX: Mix = (("add", 70), ("rank", 25), ("top10", 5))
TENFOLD = Variant(times=10)
SMALL_BOARDS = Variant(times=5_000_000 / 1_200_000, board_size=50)  # 100,000 boards at the default --players

memory = Memory("memory", "Memory per entry", reader_at_most=0.75, owner_at_most=1.5)
writes = Throughput("write-pipelined", "Durable writes, RESP pipelined", WRITES, PIPELINED, 3)
http_writes = Throughput("write-http", "Durable writes, HTTP, 64 clients", WRITES, HTTP_SINGLES, 1)

RATES = [
    writes,
    Throughput("write-resp", "Durable writes, RESP, 64 clients", WRITES, RESP_SINGLES, 1),
    Throughput("rank-pipelined", "Rank, RESP pipelined", RANKS, PIPELINED, 3),
    Throughput("rank-resp", "Rank, RESP, 64 clients", RANKS, RESP_SINGLES, 1),
    Throughput("mix", "Writes, ranks and top 10, pipelined", GAME_MIX, PIPELINED, 2),
    Throughput(
        "write-batches",
        "Durable writes, HTTP batches of 1,000",
        WRITES,
        BATCHES,
        2,
        peer_shape=PIPELINED,
        view_lag=Target("at most", 20, relative=False),
    ),
    http_writes,
    Throughput("rank-http", "Rank, HTTP, 64 clients", RANKS, HTTP_SINGLES, 1),
    Throughput("top-http", "Top 100, HTTP, 64 clients", (("top100", 1),), HTTP_SINGLES, 4),
]

DEFAULT: list[Scenario] = [memory, *RATES, Spike("spike"), Restart("restart")]
SHAPES: list[Scenario] = [
    replace(
        http_writes.varied("idempotent", "HTTP writes with idempotency keys", 0.5, Variant()),
        shape=replace(HTTP_SINGLES, idempotency_keys=True),
    ),
    writes.varied("equal-scores", "Pipelined writes, all scores equal", 0.5, Variant(scores="equal")),
    writes.varied("rising-scores", "Pipelined writes, each a new best", 0.5, Variant(scores="rising")),
    writes.varied("uuid-ids", "Pipelined writes, UUID ids", 0.5, Variant(ids="uuid")),
]
GROWTH: list[Scenario] = [
    memory,  # the baselines come first, or each would push the large population out
    *RATES,
    Memory("tenfold-memory", "Tenfold: memory per entry", 1, 1, baseline=memory, variant=TENFOLD),
    *(each.varied(f"tenfold-{each.name}", f"Tenfold: {each.label}", 0.6, TENFOLD) for each in RATES),
]
BOARDS: list[Scenario] = [
    Memory("boards-memory", "Memory per entry, boards of 50", 2, None, variant=SMALL_BOARDS),
    Throughput("boards-writes", "Pipelined writes, boards of 50", WRITES, PIPELINED, 1, variant=SMALL_BOARDS),
]
NODES: list[Scenario] = [Takeover("takeover"), Readers("readers")]
SEASONS: list[Scenario] = [
    Closing("closing"),
    Feeds("feeds"),
    Groups("groups"),
    Window("window"),
    Expiry("window-expiry"),
    ClosedPeriods("closed-periods"),
]
PLATFORM: list[Scenario] = [Heartbeats("presence"), Snapshots("snapshots"), Rewards("rewards")]
soak = Soak("soak")
ENDURANCE: list[Scenario] = [Overload("overload"), soak]

CORNERS: list[Scenario] = [
    Corners("corners-resp", "resp"),
    Corners("corners-http", "http"),
    ClientCosts("corners-clients"),
]

GROUPS = {
    "default": DEFAULT,
    "nodes": NODES,
    "seasons": SEASONS,
    "platform": PLATFORM,
    "shapes": SHAPES,
    "growth": GROWTH,
    "boards": BOARDS,
    "endurance": ENDURANCE,
    "corners": CORNERS,
}
ALL = [scenario for group in GROUPS.values() for scenario in group]
# The soak takes half an hour, so it runs only when it or its group is named.
CHOICES = GROUPS | {"all": [each for each in ALL if each is not soak]} | {each.name: [each] for each in ALL}
