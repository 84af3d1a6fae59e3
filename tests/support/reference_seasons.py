"""Periods, windows, groups and moderation as the documentation describes them. Times are Unix milliseconds."""

import copy
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import count

from .reference import DEFAULT_RULES, Board, Refused

NEXT_PERIOD_RULES = ("reset", "leagues", "rewards")


def time_of(text):
    return text and round(datetime.fromisoformat(text).timestamp() * 1000)


def length_of(duration):
    number, unit = re.fullmatch(r"PT(\d+)([MS])", duration).groups()
    return int(number) * {"M": 60_000, "S": 1000}[unit]


def boundaries_around(reset, moment):
    """Of all cron, it knows only `*/N * * * *`."""
    if reset is None:
        return None, None
    every = length_of(reset.get("every") or f"PT{reset['cron'].split()[0][2:]}M")
    start = moment - (moment - (time_of(reset.get("from")) or 0)) % every
    return start, start + every


def result_in(entry):
    return entry and (entry.score, entry.subscores)


@dataclass
class Period:
    id: int
    rules: dict
    starts_at: int
    ends_at: int | None
    is_final: bool = False
    entries: dict = field(default_factory=dict)  # by player, hidden ones too
    erased: set = field(default_factory=set)  # since it became final
    attempts: Counter = field(default_factory=Counter)
    seats: Counter = field(default_factory=Counter)
    steps: dict = field(default_factory=dict)  # by the time that each expires, then by player

    def roll(self, now):
        """Drop the window's expired steps, and work their players out from the others."""
        expired = [self.steps.pop(at) for at in list(self.steps) if at <= min(now, self.ends_at or now)]
        for player in {player for step in expired for player in step}:
            if parts := [step[player] for step in self.steps.values() if player in step]:
                self.entries[player] = self._from_parts(self.entries[player], parts)
            else:
                del self.entries[player]

    def _from_parts(self, old, parts):
        board = Board(self.rules)
        if self.rules["operator"] == "best":
            best = min(parts, key=lambda part: (board.result_of(*result_in(part)), part.arrival))
            if best.arrival == old.arrival:
                return old
            return replace(
                old, score=best.score, subscores=best.subscores, metadata=best.metadata, arrival=best.arrival
            )
        total = None
        for part in parts:
            total = board.combined(total, {"player": old.player, "score": part.score, "subscores": part.subscores}, 0)
        if result_in(total) == result_in(old):
            return old
        return replace(old, score=total.score, subscores=total.subscores, arrival=parts[-1].arrival)

    def forget(self, player):
        for entries in (self.entries, *self.steps.values()):
            entries.pop(player, None)


class Series:
    """One board, over all its periods."""

    def __init__(self, rules, now):
        self.rules = DEFAULT_RULES | rules  # with the changes that wait
        self.ended = []  # oldest first, and only those kept
        self.last_id = 0
        self.tiers = {}
        self.history = defaultdict(list)
        self.begin(now, 0)

    def begin(self, now, not_before):
        earliest, last = max(not_before, time_of(self.rules["starts_at"]) or 0), time_of(self.rules["ends_at"])
        self.current = None
        if last is None or max(now, earliest) < last:
            start, end = boundaries_around(self.rules["reset"], max(now, earliest))
            end = min(filter(None, (end, last)), default=None)
            self.last_id += 1
            self.current = Period(self.last_id, self.rules, max(start or 0, earliest) or now, end)

    def end(self, now, ends_at):
        self.current.ends_at = ends_at
        self.ended.append(self.current)
        self.begin(now, ends_at)

    def periods(self):
        return [*self.ended, self.current] if self.current else self.ended

    def tier_of(self, player):
        tiers = self.current.rules["leagues"]["tiers"]
        return self.tiers[player] if self.tiers.get(player) in tiers else tiers[0]


class Game:
    def __init__(self, now):
        self.now = now
        self.boards = {}
        self.hidden = set()
        self.events = []  # a board, a period and its total
        self._arrivals = count()

    def table(self, period, belongs=lambda entry: True):
        """What reads of a period see, or of those in it who belong to a group."""
        entries = list(filter(belongs, period.entries.values()))
        if period.is_final:
            return Board(period.rules, entries, self.hidden | period.erased)
        return Board(period.rules, [entry for entry in entries if entry.player not in self.hidden])

    # Time

    def move_to(self, now):
        self.now = now
        for series in self.boards.values():
            if series.current:
                series.current.roll(now)
                if (series.current.ends_at or now + 1) <= now:
                    series.end(now, series.current.ends_at)
            for period in series.ended:
                if period.ends_at + length_of(period.rules["settle_after"]) > now:
                    break
                if not period.is_final:
                    self._make_final(series, period)

    def _make_final(self, series, period):
        period.entries = self.table(period).by_player
        period.is_final = True
        if rules := period.rules["leagues"]:
            for player, entry in period.entries.items():
                league = self.table(period, lambda other, entry=entry: other.league == entry.league).in_order
                above, below = league.index(entry), len(league) - league.index(entry) - 1
                move = 1 if above < rules["promote"] else -1 if below < rules["demote"] else 0
                if move and (level := rules["tiers"].index(entry.league["tier"]) + move) in range(len(rules["tiers"])):
                    series.tiers[player] = rules["tiers"][level]

    def archive(self):
        for name, series in self.boards.items():
            final = [period for period in series.ended if period.is_final]
            told = {number for board, number, _ in self.events if board == name}
            self.events += [(name, each.id, len(each.entries)) for each in final if each.id not in told]
            if series.rules["keep_periods"] is not None:
                del series.ended[: max(len(final) - series.rules["keep_periods"], 0)]

    def close(self, name, number):
        series = self.boards[name]
        if not 1 <= number <= series.last_id:
            raise Refused(404, "period_not_found")
        if series.current and number == series.current.id:
            if self.now < series.current.starts_at:
                raise Refused(409, "board_not_started")
            series.end(self.now, self.now)
            self.move_to(self.now)

    def patch(self, name, patch):
        series = self.boards[name]
        before, series.rules = series.rules, series.rules | patch
        period = series.current
        if period and period.starts_at <= self.now:
            period.rules = series.rules | {each: period.rules[each] for each in NEXT_PERIOD_RULES}
            if series.rules["ends_at"] != before["ends_at"]:
                ends = (boundaries_around(period.rules["reset"], self.now)[1], time_of(series.rules["ends_at"]))
                period.ends_at = min(filter(None, ends), default=None)
        elif series.rules != before:
            series.last_id -= period is not None
            series.begin(self.now, self.now if series.last_id else 0)

    # Scores

    def _why_shut(self, series):
        if series.current is None:
            return "board_ended"
        return "board_not_started" if self.now < series.current.starts_at else None

    def submit(self, submissions):
        """All or none. Returns each one's entry and whether it was a change, and the fed boards that were skipped."""
        for submission in submissions:
            series = self.boards[submission["board"]]
            if "period" in submission and submission["period"] != (series.current and series.current.id):
                raise Refused(409, "period_closed")
            if reason := self._why_shut(series):
                raise Refused(409, reason)
        before = copy.deepcopy(self.boards)
        outcomes, skipped = [], set()
        try:
            for submission in submissions:
                series = self.boards[submission["board"]]
                outcomes.append(self._play(series, submission))
                for name in [] if "operator" in submission else series.rules["feeds"]:
                    if self._why_shut(fed := self.boards[name]) or not _has_attempts(fed.current, submission["player"]):
                        skipped.add(name)
                    else:
                        self._play(fed, submission)
        except Refused:
            self.boards = before
            raise
        return outcomes, sorted(skipped)

    def _play(self, series, submission):
        period, player = series.current, submission["player"]
        rules, board, is_correction = period.rules, Board(period.rules), "operator" in submission
        if not is_correction:
            if not _has_attempts(period, player):
                raise Refused(409, "no_attempts_left")
            period.attempts[player] += 1
        old, arrival = period.entries.get(player), next(self._arrivals)
        new = board.combined(old, submission, arrival)
        improved = result_in(new) != result_in(old)
        changed = improved or new.metadata != old.metadata
        if window := rules["window"]:
            step_start = self.now - self.now % length_of(window["step"])
            step = period.steps.setdefault(step_start + length_of(window["length"]), {})
            if not is_correction:
                step[player] = board.combined(step.get(player), submission, arrival)
            elif changed:
                period.forget(player)
                step[player] = new

        segments = ((old and old.segments) or {}) | submission.get("segments", {})
        segments = {name: value for name, value in segments.items() if value and name in rules["segments"]} or None
        attempts = (rules["max_attempts"] and period.attempts[player]) or None
        league = old.league if old else self._seat(series, player)
        new = period.entries[player] = replace(new, attempts=attempts, segments=segments, league=league)
        series.history[player].append((period.id, int(submission["score"]), new.score, improved))
        self._trim(period)
        return new, changed or segments != old.segments

    def _seat(self, series, player):
        if (leagues := series.current.rules["leagues"]) is None:
            return None
        tier = series.tier_of(player)
        series.current.seats[tier] += 1
        return {"tier": tier, "number": (series.current.seats[tier] - 1) // leagues["size"] + 1}

    def _trim(self, period):
        if most := period.rules["max_entries"]:
            for entry in self.table(period).in_order[most:]:
                del period.entries[entry.player]

    def remove(self, name, player):
        period = self.boards[name].current
        if period is None or player not in period.entries:
            raise Refused(404, "entry_not_found")
        period.forget(player)

    # Moderation

    def unhide(self, player):
        self.hidden.discard(player)
        for series in self.boards.values():
            for period in series.periods():
                self._trim(period)

    def erase(self, player):
        self.hidden.discard(player)
        for series in self.boards.values():
            series.tiers.pop(player, None)
            series.history.pop(player, None)
            for period in series.periods():
                if not period.is_final:
                    period.forget(player)
                    del period.attempts[player]
                elif player in period.entries:
                    period.erased.add(player)


def _has_attempts(period, player):
    return period.rules["max_attempts"] is None or period.attempts[player] < period.rules["max_attempts"]
