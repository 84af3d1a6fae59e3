"""A game as the documentation describes it, written for clarity. It shares no code with the engine."""

import math
from collections import namedtuple
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from itertools import count

from sortedcontainers import SortedDict, SortedKeyList

DEFAULT_RULES = {
    "order": "desc",
    "operator": "best",
    "score_type": "int",
    "decimals": None,
    "subscores": [],
    "tiebreak": "earliest",
    "ranking": "ordinal",
    "min_score": None,
    "max_score": None,
    "metadata": None,
    "reset": None,
    "starts_at": None,
    "ends_at": None,
    "max_attempts": None,
    "window": None,
    "feeds": [],
    "segments": [],
    "leagues": None,
    "max_entries": None,
    "rewards": [],
    "settle_after": "PT0S",
    "keep_periods": None,
}
FIXED_RULES = ("order", "score_type", "decimals", "tiebreak")
INT64 = range(-(2**63), 2**63)

Ranked = namedtuple("Ranked", "rank entry")


class Refused(Exception):
    """Its arguments are the status and the code."""


@dataclass(frozen=True)
class Entry:
    player: str
    score: int | Decimal | float
    subscores: tuple[int, ...]
    metadata: dict | None
    arrival: int  # when the player reached this result
    attempts: int | None = None
    segments: dict | None = None
    league: dict | None = None

    def __deepcopy__(self, _):
        return self


def directed(order, number):
    return -number if order == "desc" else number


class Board:
    def __init__(self, rules, entries=(), gone=()):
        self.rules = DEFAULT_RULES | rules
        self.by_player = {entry.player: entry for entry in entries}
        self.in_order = SortedKeyList(entries, key=self.place_of)
        self.gone = set(gone)  # they keep their final ranks, and are not shown

    def number(self, sent):
        """A score as it was sent or returned, in the board's type."""
        return {"int": int, "decimal": Decimal, "float": float}[self.rules["score_type"]](sent)

    def result_of(self, score, subscores):
        """Lower is better."""
        orders = [self.rules["order"], *(each["order"] for each in self.rules["subscores"])]
        return tuple(map(directed, orders, (score, *subscores)))

    def place_of(self, entry):
        tie = entry.arrival if self.rules["tiebreak"] == "earliest" else entry.player.encode()
        return self.result_of(entry.score, entry.subscores), tie

    def set(self, player, entry):
        """With no entry, the player is removed."""
        if player in self.by_player:
            self.in_order.remove(self.by_player.pop(player))
        if entry is not None:
            self.by_player[player] = entry
            self.in_order.add(entry)

    def entry_of(self, player):
        if player not in self.by_player or player in self.gone:
            raise Refused(404, "entry_not_found")
        return self.by_player[player]

    def check_bounds(self, submission):
        score, lowest, highest = self.number(submission["score"]), self.rules["min_score"], self.rules["max_score"]
        if (lowest is not None and score < lowest) or (highest is not None and score > highest):
            raise Refused(422, "score_out_of_range")

    def combined(self, old, submission, arrival):
        """The player's entry after a submission."""
        score, subscores = self.number(submission["score"]), tuple(submission.get("subscores", ()))
        metadata = submission.get("metadata", old and old.metadata)
        if old is not None:
            operator = submission.get("operator", self.rules["operator"])
            if operator == "sum":
                score, subscores = self._sum(old, score, subscores)
            if operator == "best" and self.result_of(score, subscores) >= self.result_of(old.score, old.subscores):
                return old
            if (score, subscores) == (old.score, old.subscores):
                return replace(old, metadata=metadata)
        return Entry(submission["player"], score, subscores, metadata, arrival)

    def _sum(self, old, score, subscores):
        score += old.score
        subscores = tuple(
            new + (before if rule["operator"] == "sum" else 0)
            for rule, before, new in zip(self.rules["subscores"], old.subscores, subscores, strict=True)
        )
        if self.rules["score_type"] == "float":
            fits = math.isfinite(score)
        else:
            fits = int(score * 10 ** (self.rules["decimals"] or 0)) in INT64
        if not (fits and all(each in INT64 for each in subscores)):
            raise Refused(422, "score_overflow")
        return score, subscores

    def ranked(self, players=None):
        """The board in order, or only these players ranked among themselves."""
        ranked, first_places = [], {}
        for entry in self.in_order:
            if players is None or entry.player in players:
                position = len(ranked) + 1
                first = first_places.setdefault(self.result_of(entry.score, entry.subscores), position)
                rank = {"ordinal": position, "shared": first, "dense": len(first_places)}[self.rules["ranking"]]
                ranked.append(Ranked(rank, entry))
        return ranked

    def filtered(self, min_score=-math.inf, max_score=math.inf, min_rank=1, max_rank=math.inf):
        return [
            each
            for each in self.ranked()
            if min_score <= each.entry.score <= max_score and min_rank <= each.rank <= max_rank
        ]

    def around(self, player, limit):
        ranked = self.ranked()
        start = stop = self.in_order.index(self.entry_of(player))
        stop += 1
        while stop - start < min(limit, len(ranked)):
            if stop < len(ranked) and (start == 0 or (stop - start) % 2):
                stop += 1
            else:
                start -= 1
        return ranked[start:stop]

    def rank_for(self, score, subscores):
        """Where a newcomer would stand. Without subscores, the score alone is compared."""
        wanted = self.result_of(score, subscores)
        results = [self.result_of(entry.score, entry.subscores) for entry in self.in_order]
        better = [result for result in results if result[: len(wanted)] < wanted]
        tied = [result for result in results if result[: len(wanted)] == wanted]
        return 1 + len({"ordinal": better + tied, "shared": better, "dense": set(better)}[self.rules["ranking"]])

    def quantile(self, percent):
        scores = sorted(entry.score for entry in self.in_order)
        return scores[math.ceil(Fraction(percent) * len(scores) / 100) - 1]


class Game:
    def __init__(self):
        self.boards = SortedDict(str.encode)
        self._arrivals = count()

    def board(self, name):
        if name not in self.boards:
            raise Refused(404, "board_not_found")
        return self.boards[name]

    def put_board(self, name, rules):
        """Whether it is new."""
        if name not in self.boards:
            self.boards[name] = Board(rules)
            return True
        if self.boards[name].rules != DEFAULT_RULES | rules:
            raise Refused(409, "board_exists")
        return False

    def patch_board(self, name, patch):
        board = self.board(name)
        rules = board.rules | patch
        if any(rules[field] != board.rules[field] for field in FIXED_RULES):
            raise Refused(409, "rules_fixed")
        board.rules = rules

    def delete_board(self, name):
        self.board(name)
        del self.boards[name]

    def submit(self, submissions):
        """All or none. Returns each one's entry, and whether it was a change."""
        for submission in submissions:
            self.board(submission["board"]).check_bounds(submission)
        outcomes, undo = [], []
        try:
            for submission in submissions:
                board, player = self.boards[submission["board"]], submission["player"]
                old = board.by_player.get(player)
                new = board.combined(old, submission, next(self._arrivals))
                board.set(player, new)
                undo.append((board, player, old))
                outcomes.append((new, new != old))
        except Refused:
            for board, player, old in reversed(undo):
                board.set(player, old)
            raise
        return outcomes

    def set_metadata(self, name, player, metadata):
        board = self.board(name)
        old = board.entry_of(player)
        new = replace(old, metadata=metadata)
        board.set(player, new)
        return new, new != old

    def remove(self, name, player):
        board = self.board(name)
        board.entry_of(player)
        board.set(player, None)
