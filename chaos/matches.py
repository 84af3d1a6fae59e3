"""Game nodes that fight over one table. None renews its claim, so each goes on playing after it has been replaced."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random
from typing import Any

from .clients import Clients
from .history import Call
from .nodes import Node
from .payouts import balances, until_paid
from .workload import Step, Violation, Workload

PLAYERS = ("ada", "bob", "cy")
FUNDS = 10**6
TTL_SECONDS = 0.1
FINISH_SHARE = 0.08
BUY_IN_SHARE = 0.3


@dataclass(slots=True)
class Seat:
    match: int
    token: int
    pot: int


@dataclass(frozen=True, slots=True)
class Act:
    action: str
    match: int
    sent: dict[str, Any]
    call: Call


class Matches(Workload):
    def __init__(self, clients: Clients) -> None:
        super().__init__(clients)
        self._acts: list[Act] = []
        self._seats: dict[str, Seat] = {}
        self._match = 0
        self._numbers = itertools.count(1)

    async def prepare(self, node: Node) -> None:
        await self.clients.insist(node, "PUT", "boards/finishes", {"operator": "sum"})
        for player in PLAYERS:
            funds = {"transfer_id": f"funds-{player}", "currency": "gold", "amount": FUNDS}
            await self.clients.insist(node, "POST", f"wallets/{player}/transfers", funds)

    def steps(self) -> list[Step]:
        return [self._play]

    async def _act(self, node: Node, match: int, action: str, /, **sent: Any) -> Call:
        method = "PUT" if action == "snapshot" else "POST"
        call = await self.clients.call(node, method, f"matches/{match}/{action}", sent)
        self._acts.append(Act(action, match, sent, call))
        return call

    async def _claim(self, node: Node) -> None:
        match = self._match
        call = await self._act(node, match, "claim", node=node.name, ttl_seconds=TTL_SECONDS)
        if call.outcome == "done":
            self._seats[node.name] = Seat(match, call.body["token"], call.body["pot"].get("gold", 0))
        elif call.status == 409 and call.body["code"] == "match_over":
            self._match = max(self._match, match + 1)

    async def _play(self, node: Node, random: Random) -> None:
        if (seat := self._seats.get(node.name)) is None:
            return await self._claim(node)
        number, draw = next(self._numbers), random.random()
        gold = {"player": random.choice(PLAYERS), "currency": "gold"}
        sent: dict[str, Any]
        if draw < FINISH_SHARE and seat.pot:
            score = {"board": "finishes", "player": str(seat.match), "score": 1}
            action, sent = "finish", {"scores": [score], "payouts": [gold | {"amount": seat.pot}]}
        elif draw < BUY_IN_SHARE:
            action, sent = "buy-ins", gold | {"transfer_id": f"bet-{number}", "amount": 1}
            seat.pot += 1
        else:
            # Sequences grow across all holders, so only the token can stop an old one.
            action, sent = "snapshot", {"sequence": number, "snapshot": [number]}
        if (await self._act(node, seat.match, action, token=seat.token, **sent)).outcome != "done":
            del self._seats[node.name]
        return None

    async def come_to_rest(self, node: Node) -> None:
        await until_paid(self.clients, node, "matches?state=finishing", "matches")

    async def state(self, node: Node) -> dict[str, Any]:
        matches = await self.clients.whole_list(node, "matches", "matches")
        finishes = await self.clients.whole_list(node, "boards/finishes/entries", "entries")
        return {
            "wallets": await balances(self.clients, node, PLAYERS, "gold"),
            "ledger": [
                each
                for player in PLAYERS
                for each in await self.clients.whole_list(node, f"wallets/{player}/transfers", "transfers")
            ],
            "pots": sum(match["pot"].get("gold", 0) for match in matches),
            "finished": [match["id"] for match in matches if match["state"] == "finished"],
            "finishes": {entry["player"]: entry["score"] for entry in finishes},
            "faults": (await self.clients.insist(node, "GET", "audit"))["faults"],
        }

    def check(self, state: dict[str, Any]) -> Iterator[Violation]:
        for act in self._acts:
            if act.call.status not in (0, 200, 409, 503):
                yield "a sound request is answered or gets a 503", f"{act.action} got {act.call.body}"
        done = sorted((act for act in self._acts if act.call.outcome == "done"), key=lambda act: act.match)
        if missing := {"claim", "snapshot", "buy-ins"} - {act.action for act in done}:
            yield "there is enough traffic to judge by", f"no {' or '.join(sorted(missing))} was done"
        for _, acts in itertools.groupby(done, lambda act: act.match):
            yield from _check_holders(list(acts))
        yield from _check_money(self._acts, state)


def _check_holders(done: list[Act]) -> Iterator[Violation]:
    claims = [act.call for act in done if act.action == "claim"]
    if len({claim.body["token"] for claim in claims}) < len(claims):
        yield "a match never has two holders", f"match {done[0].match} gave a token twice"
    for claim, act in itertools.product(claims, done):
        if act.action == "claim" or act.sent["token"] >= claim.body["token"]:
            continue
        told = f"match {act.match} took {act.action} with token {act.sent['token']}"
        if act.call.started > claim.ended:
            yield "a match never has two holders", f"{told} after giving out {claim.body['token']}"
        elif act.action == "snapshot" and (claim.body["snapshot"] or [0]) < act.sent["snapshot"]:
            yield "no snapshot is lost", f"{told}, {act.sent['snapshot']}, and then gave {claim.body['snapshot']}"


def _check_money(acts: list[Act], state: dict[str, Any]) -> Iterator[Violation]:
    if (held := sum(state["wallets"].values()) + state["pots"]) != FUNDS * len(PLAYERS):
        yield "money is conserved", f"wallets and pots hold {held}, of {FUNDS * len(PLAYERS)}"
    for fault in state["faults"]:
        yield "money is conserved", fault
    moved = Counter(each.get("transfer_id") for each in state["ledger"])
    paid = Counter(each["match"] for each in state["ledger"] if each["kind"] == "payout")
    for act in acts:
        allowed = {"done": (1,), "refused": (0,), "unknown": (0, 1)}[act.call.outcome]
        if act.action == "buy-ins" and (count := moved[act.sent["transfer_id"]]) not in allowed:
            yield "money is conserved", f"a buy-in that was {act.call.outcome} counts {count} times"
        if act.action == "finish" and act.call.outcome == "done" and str(act.match) not in state["finished"]:
            yield "a finish posts and pays once", f"match {act.match} is not finished"
    for match in {*state["finished"], *state["finishes"], *paid}:
        if (counts := (state["finished"].count(match), state["finishes"].get(match, 0), paid[match])) != (1, 1, 1):
            yield "a finish posts and pays once", f"match {match} was finished, posted and paid {counts} times"
