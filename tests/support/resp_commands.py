"""Random Redis commands, valid and not, whose replies do not depend on the moment they run."""

import random
import struct

from .resp import words_of

SETS = ["a", "b", "large", b"\x00\xff\r\n", ""]
HASHES = ["h", "large hash"]
# Ranges by member have an answer only where members and scores agree on the order. These keys keep it so.
LEXICAL = ["tied", "rising"]
MEMBERS = [*"abcde", "", "aa", "a" * 70, "a" * 9 + "b", "1", "01", "é", b"\x00", b"a\x00", b"\xff", b"\r\n", "[", "*"]
SCORES = """
    0 1 1 2 3 -1 -2 1.5 -2.25 0.1 0.2 inf -inf +inf Infinity -0 1e3 1E-7 .5 5. +3 007 1e15 1e17 1e21 1e22 123456.789
    9007199254740993 4611686018427387904 9223372036854775807 1.7976931348623157e308 5e-324 0x10 -0x1.8p1 0.00001234
"""
# No small positive number is among them: as a time to live, it would end during the test.
JUNK = [
    *("", " ", "x", "nan", "(", "(nan", "1e999", "1e-999", "0x", "0x1p99999", "1 ", " 1", "1_0", "1.5", "--1", "1e"),
    *("0", "-1", "-0", "+1", "01", 2**63, -(2**63), 2**64, "NX", "xx", "GT", "CH", "INCR", "REV", "LIMIT", "COUNT"),
    *("WITHSCORES", "BYSCORE", "WEIGHTS", "AGGREGATE", "MATCH", "MIN"),
]
PATTERNS = ["*", "a*", "?", "*a*e*", "[a-c]*", "[^a]*", "m1?", "\\*", "\\[", "[c-a]", "*[", "[]a]", "a\\", "", "**h"]
WHOLE_SCAN = 100_000


class Commands:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice

    def next(self):
        if self.random.random() < 0.04:
            return words_of(self._filling())
        words = self.pick([self._writing, self._ranging, self._reading, self._combining, self._hash, self._keys])()
        if self.random.random() < 0.2:
            at = self.random.randint(1, len(words))
            words[at : at + self.pick([0, 1, 1])] = self._maybe(self.pick(JUNK), chance=0.75)
        return words_of([self.pick([str.lower, str.upper, str.title])(words[0]), *words[1:]])

    def _maybe(self, *words, chance=0.4):
        return list(words) if self.random.random() < chance else []

    def _some(self, make, most=3):
        return [make() for _ in range(self.random.randint(1, most))]

    def _set(self):
        return self.pick(SETS * 6 + HASHES + ["missing"])

    def _key(self):
        return self.pick([*SETS, *HASHES, "missing"])

    def _member(self):
        return self.pick(MEMBERS) if self.random.random() < 0.7 else f"m{self.random.randrange(300)}"

    def score(self):
        kind = self.random.random()
        if kind < 0.05:
            return repr(struct.unpack("d", self.random.randbytes(8))[0]).replace("nan", "0")
        if kind < 0.2:
            return f"{self.random.randrange(-(10**6), 10**6)}e{self.random.randint(-14, 18)}"
        return self.pick(SCORES.split()) if kind < 0.7 else self.random.randint(-5, 5)

    def _rank(self):
        return self.pick([0, 0, -1, 1, 2, -2, 5, -7, 130, -130, 1000, -1000, 2**63 - 1])

    def _bounds(self, by):
        if by == "SCORE":
            return [self.pick(["", "", "("]) + str(self.pick([end, self.score()])) for end in ("-inf", "+inf")]
        if by == "LEX":
            return [
                self.pick([end, end, b"+", *(mark + self._bytes() for mark in (b"[", b"("))]) for end in (b"-", b"+")
            ]
        return [self._rank(), self._rank()]

    def _bytes(self):
        return words_of([self._member()])[0]

    def _filling(self):
        members = words_of(self._some(self._member, 6) + self._maybe(*(f"m{n}" for n in range(200))))
        name, key, value = self.pick(
            [
                ("ZADD", "large", lambda _: self.random.randint(-20, 20)),
                ("ZADD", "tied", lambda _: 7),
                ("ZADD", "rising", lambda member: member[0] if member else -1),
                ("HSET", "large hash", len),
            ]
        )
        step = 1 if name == "ZADD" else -1
        return [name, key, *(word for member in members for word in (value(member), member)[::step])]

    def _writing(self):
        options = [word for word in ("NX", "XX", "GT", "LT", "CH", "INCR") if self.random.random() < 0.15]
        pairs = [word for pair in self._some(lambda: (self.score(), self._member()), 4) for word in pair]
        count = self.pick([0, 1, 2, 3, 40, -1])
        keys = self._some(self._set)
        return self.pick(
            [
                *[["ZADD", self._set(), *options, *pairs]] * 4,
                ["ZADD", self._set(), *options, *pairs[:2]],
                *[["ZINCRBY", self._set(), *pairs[:2]]] * 2,
                ["ZREM", self._set(), *self._some(self._member)],
                [self.pick(["ZPOPMIN", "ZPOPMAX"]), self._set(), *self._maybe(count)],
                ["ZMPOP", len(keys), *keys, self.pick(["MIN", "max"]), *self._maybe("COUNT", count)],
            ]
        )

    def _ranging(self):
        by = self.pick(["RANK", "SCORE", "LEX"])
        key = self.pick(LEXICAL * 5 + ["missing", "nothing"]) if by == "LEX" else self._set()
        key = "nothing" if (by, key) == ("LEX", "missing") else key
        bounds = self._bounds(by)
        limit = self._maybe("LIMIT", self._rank(), self._rank(), chance=0.1 if by == "RANK" else 0.4)
        options = limit + self._maybe("WITHSCORES", chance=0.1 if by == "LEX" else 0.5)
        suffix = "" if by == "RANK" else f"BY{by}"
        general = [key, *self.pick([bounds, [*bounds[::-1], "REV"]]), *suffix.split()]
        return self.pick(
            [
                *[["ZRANGE", *general, *options]] * 2,
                ["ZRANGESTORE", self._key(), *general, *limit],
                [f"ZRANGE{suffix}", key, *bounds, *options],
                [f"ZREVRANGE{suffix}", key, *bounds[::-1], *options],
                ["ZLEXCOUNT" if by == "LEX" else "ZCOUNT", key, *bounds],
                [f"ZREMRANGEBY{by}", key, *bounds],
            ]
        )

    def _scanning(self):
        return [0, "COUNT", WHOLE_SCAN, *self._maybe("MATCH", self.pick(PATTERNS))]

    def _reading(self):
        key = self._set()
        return self.pick(
            [
                ["ZCARD", key],
                ["ZSCORE", key, self._member()],
                ["ZMSCORE", key, *self._some(self._member)],
                *([name, key, self._member(), *self._maybe("WITHSCORE")] for name in ("ZRANK", "ZREVRANK")),
                ["ZRANDMEMBER", key, *self._maybe(self.pick([0, 2, -3, 500]), *self._maybe("WITHSCORES"), chance=0.8)],
                ["ZSCAN", key, *self._scanning()],
            ]
        )

    def _combining(self):
        keys = self._some(self._set)
        name = self.pick(["ZUNION", "ZINTER", "ZDIFF"])
        chance = 0.05 if name == "ZDIFF" else 0.5
        inputs = [len(keys), *keys, *self._maybe("WEIGHTS", *(self.score() for _ in keys), chance=chance)]
        inputs += self._maybe("AGGREGATE", self.pick(["SUM", "min", "MAX", "COUNT"]), chance=chance)
        return self.pick(
            [
                *[[name, *inputs, *self._maybe("WITHSCORES", chance=0.7)]] * 2,
                [f"{name}STORE", self.pick(SETS), *inputs],
                ["ZINTERCARD", len(keys), *keys, *self._maybe("LIMIT", self._rank())],
            ]
        )

    def _hash(self):
        key = self.pick(HASHES * 6 + ["a", "nothing hashed"])
        field = self.pick(MEMBERS[:7])
        value = self.pick(["", "text", b"\x00\xff", 5, -3, "05", 2**63 - 1, -(2**63), "1.0"])
        return self.pick(
            [
                [self.pick(["HSET", "HMSET"]), key, field, value, *self._maybe(self._member(), 1)],
                *([name, key, field, value] for name in ("HSETNX", "HINCRBY")),
                [self.pick(["HGET", "HEXISTS"]), key, field],
                *([name, key, *self._some(self._member)] for name in ("HMGET", "HDEL")),
                [self.pick(["HGETALL", "HLEN", "HKEYS", "HVALS"]), key],
                ["HSCAN", key, *self._scanning(), *self._maybe("NOVALUES")],
            ]
        )

    def _keys(self):
        key = self._key()
        seconds = self.pick([-1, *[self.random.randint(1, 10**5)] * 9]) * 10**5
        name, time = self.pick(
            [
                ("EXPIRE", seconds),
                ("PEXPIRE", seconds * 1000),
                ("EXPIREAT", 10**10 + seconds),
                ("PEXPIREAT", 10**13 + seconds),
            ]
        )
        conditions = [word for word in ("NX", "XX", "GT", "LT") if self.random.random() < 0.2]
        return self.pick(
            [
                *[[name, key, time, *conditions]] * 3,
                *[[self.pick(["TTL", "PTTL", "EXPIRETIME", "PEXPIRETIME", "PERSIST", "TYPE"]), key]] * 3,
                [self.pick(["DEL", "UNLINK", "EXISTS", "EXISTS"]), *self._some(self._key)],
                [self.pick(["RENAME", "RENAMENX"]), key, self._key()],
                ["KEYS", self.pick(PATTERNS)],
                ["SCAN", *self._scanning(), *self._maybe("TYPE", self.pick(["zset", "HASH", "list"]))],
                self.pick([*[["DBSIZE"], ["PING"], ["ECHO", key], ["UNWATCH"], ["nonsense", key]] * 3, ["FLUSHDB"]]),
            ]
        )

    def batch(self):
        """Some commands, perhaps in a transaction, which may be watched, misused or discarded."""
        commands = [self.next() for _ in range(self.pick([1, 1, 3, 8, 40]))]
        if self.random.random() < 0.6:
            return commands + self._maybe([self.pick([b"EXEC", b"DISCARD"])], chance=0.05)
        watching = self._maybe(words_of(["WATCH", *self._some(self._key)]), self.next(), self.next())
        misuse = self._maybe(self.pick([[b"MULTI"], [b"WATCH", b"a"], [b"EXEC", b"a"]]), chance=0.05)
        return [*watching, [b"MULTI"], *commands[:8], *misuse, [self.pick([b"EXEC"] * 9 + [b"DISCARD"])]]
