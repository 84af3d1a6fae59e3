"""The less usual operations, on small inputs and large.

In a request, each use draws anew: `{player}`, `{place}` and `{score}` on a large board, `{few}` one of
many small keys and `{member}` one of its members, `{game}`, and `{serial}`, which never repeats.
`{players}`, `{pairs}` and `{friends}` are long lists. A digit after a name draws another, and a
semicolon parts commands that count as one. Uses are sent again and again, so none may drain a small key:
the faster server would soon have less to do.
"""

from dataclasses import dataclass

SMALL_KEYS = 2_000
SMALL_KEY_MEMBERS = 40
CAPPED_MEMBERS = 1_000
GAMES = 1_000
LISTED_PLAYERS = 1_000
FRIENDS = 5_000


@dataclass(frozen=True)
class Case:
    label: str
    request: str
    on_peer: str | None = None  # for HTTP, what does the same there
    is_large: bool = False  # sent one at a time, and watched for how long it holds others up
    is_whole_set: bool = False  # atomic over all of a set, and so it may hold them up


def _small(label: str, request: str) -> Case:
    return Case(label, request, request)


def _large(label: str, request: str, is_whole_set: bool = False) -> Case:
    return Case(label, request, request, True, is_whole_set)


# `arena` is large, `half` has every fourth of its players and as many others, and `names` is a large hash.
RESP_CASES = [
    _small("ZSCORE, large set", "ZSCORE arena {player}"),
    _small("ZREVRANK, small set", "ZREVRANK few:{few} {member}"),
    _small("ZCARD", "ZCARD few:{few}"),
    _small("ZMSCORE of 3", "ZMSCORE arena {player} {player2} {player3}"),
    _small("ZCOUNT, large set", "ZCOUNT arena {score} +inf"),
    _small("ZREVRANGE of 10 at any depth", "ZREVRANGE arena {place} {place_and_9} WITHSCORES"),
    _small("ZRANGE of 10, small set", "ZRANGE few:{few} 0 9 REV WITHSCORES"),
    _small("ZRANGEBYSCORE with LIMIT", "ZRANGEBYSCORE arena ({score} +inf LIMIT 0 10"),
    _small("ZRANGEBYLEX with LIMIT", "ZRANGEBYLEX words [{player} + LIMIT 0 10"),
    _small("ZRANDMEMBER", "ZRANDMEMBER arena"),
    _small("ZSCAN", "ZSCAN arena {place} COUNT 20"),
    _small("ZUNION of two small sets", "ZUNION 2 few:{few} few:{few2} WITHSCORES"),
    _small("ZINTER, small with large", "ZINTER 2 few:{few} arena WEIGHTS 0 1 WITHSCORES"),
    _small("HGET, large hash", "HGET names {player}"),
    _small("HMGET of 3", "HMGET names {player} {player2} {player3}"),
    _small("HGETALL, small hash", "HGETALL card:{few}"),
    _small("EXISTS and TTL", "EXISTS few:{few}; TTL few:{few}"),
    _small("ZADD GT", "ZADD arena GT CH {score} {player}"),
    _small("ZINCRBY by a fraction", "ZINCRBY half {score}.25 {player}"),
    _small("ZREM, then ZADD", "ZREM few:{few} {member}; ZADD few:{few} {score} {member}"),
    _small("HSET", "HSET names {player} name{score}"),
    _small("HINCRBY", "HINCRBY card:{few} level 1"),
    _small("ZINCRBY and EXPIRE", "ZINCRBY day:{few} 1 {member}; EXPIRE day:{few} 86400"),
    _small("A key made and deleted", "ZADD brief:{serial} 1 {member}; DEL brief:{serial}"),
    _small("MULTI with a write and its rank", "MULTI; ZINCRBY arena 1 {player}; ZREVRANK arena {player}; EXEC"),
    _small("ZADD, capped at 1,000", "ZADD capped {score} {player}; ZREMRANGEBYRANK capped 0 -1001"),
    _small("ZADD and ZPOPMIN, small set", "ZADD few:{few} 0.{score} new:{serial}; ZPOPMIN few:{few}"),
    _small("ZADD and ZPOPMAX, large set", "ZADD arena {score} new:{serial}; ZPOPMAX arena"),
    _small("ZUNIONSTORE of two small sets", "ZUNIONSTORE both:{few} 2 few:{few} few:{few2}"),
    _large("ZREVRANGE of 10,000", "ZREVRANGE arena {place} {place_and_9999} WITHSCORES"),
    _large("ZMSCORE of 1,000", "ZMSCORE arena {players}"),
    _large("ZADD of 1,000", "ZADD arena {pairs}"),
    _large("SCAN of 1,000 keys", "SCAN 0 MATCH few:1* COUNT 1000"),
    _large("KEYS", "KEYS card:1*", True),
    _large("HGETALL, large hash", "HGETALL names", True),
    _large("ZINTERCARD of two large sets", "ZINTERCARD 2 arena half", True),
    _large("ZUNIONSTORE of two large sets", "ZUNIONSTORE both 2 arena half", True),
    _large("ZINTERSTORE of two large sets", "ZINTERSTORE both 2 arena half AGGREGATE MAX", True),
    _large("ZDIFFSTORE of two large sets", "ZDIFFSTORE both 2 half arena", True),
    _large("ZRANGESTORE, then half removed", "ZRANGESTORE both half 0 -1; ZREMRANGEBYSCORE both 0 500000", True),
]

_ARENA = "{games}/{own}/boards/arena"
_DENSE = "{games}/{own}/boards/dense"
_PLAYER = "{games}/{own}/players/{player}"

HTTP_CASES = [
    Case(
        "A page of 10 at any depth",
        f"GET {_ARENA}/entries?limit=10&offset={{place}}",
        "ZREVRANGE arena {place} {place_and_9} WITHSCORES",
    ),
    Case(
        "A page of 100 at any depth",
        f"GET {_ARENA}/entries?offset={{place}}",
        "ZREVRANGE arena {place} {place_and_99} WITHSCORES",
    ),
    Case(
        "Around a player", f"GET {_ARENA}/entries/{{player}}/around", "ZREVRANGE arena {place} {place_and_9} WITHSCORES"
    ),
    Case("The rank of a score", f"GET {_ARENA}/rank?score={{score}}", "ZCOUNT arena {score} inf"),
    Case("A dense rank", f"GET {_DENSE}/entries/{{player}}", "ZREVRANK arena {player}"),
    Case(
        "A write to dense ranks",
        f'POST {_DENSE}/scores {{{{"player":"{{player}}","score":7}}}}',
        "ZINCRBY arena 7 {player}",
    ),
    Case(
        "A write to one of 1,000 games",
        'POST {games}/game{game}/boards/arena/scores {{"player":"{member}","score":7}}',
        "ZINCRBY game{game}:arena 7 {member}",
    ),
    Case(
        "A read of one of 1,000 games",
        "GET {games}/game{game}/boards/arena/entries",
        "ZREVRANGE game{game}:arena 0 99 WITHSCORES",
    ),
    Case(
        "A page of 1,000",
        f"GET {_DENSE}/entries?limit=1000&offset={{place}}",
        "ZREVRANGE arena {place} {place_and_999} WITHSCORES",
        True,
    ),
    Case("5,000 friends", f'POST {_ARENA}/lookup {{{{"players":[{{friends}}]}}}}', "{ranks_of_friends}", True),
    Case("Statistics, 200 buckets", f"GET {_DENSE}/stats?buckets=200", None, True),
    Case(
        "A batch of 10,000 with results",
        'POST {games}/{own}/scores {{"board":"arena","results":true,"scores":[{batch}]}}',
        None,
        True,
    ),
    Case("A player's standings", f"GET {_PLAYER}", None, True),
    Case("A player's history", f"GET {_ARENA}/entries/{{player}}/history", None, True),
    Case("1,000 records of the log", "GET {games}/{own}/log?limit=1000", None, True),
    Case("Metrics of 1,000 games", "GET /metrics", None, True),
    Case("Hiding a player and showing them", f"PUT {_PLAYER}/hidden; DELETE {_PLAYER}/hidden", None, True),
    Case(
        "Dense ranks turned on and off",
        f'PATCH {_ARENA} {{{{"ranking":"dense"}}}}; PATCH {_ARENA} {{{{"ranking":"ordinal"}}}}',
        None,
        True,
        True,
    ),
    Case("Erasing a player", "DELETE {games}/{own}/players/{player}", None, True),
]
