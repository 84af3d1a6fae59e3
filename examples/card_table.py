"""A game node that deals one hand of cards, and takes it over if another node dies dealing it.

Three players bet in turn for four rounds, and the highest card takes the pot. Run two of these and kill one.
"""

import json
import os
import random
import time
import urllib.error
import urllib.request
import uuid
from typing import Any

import click

PLAYERS = ("ada", "bob", "cy")
TURNS = 4 * len(PLAYERS)
WELCOME_GOLD = 100
RAKE = 3
RETRY_SECONDS = 0.1


class Refused(click.ClickException):
    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(problem["detail"])
        self.code = problem["code"]


class Table:
    def __init__(self, url: str, match: str) -> None:
        self.match = match
        self._game = f"{url}/v1/games/default"

    def call(self, method: str, path: str, **body: Any) -> Any:
        """A 503 is sent again. The key makes that safe even if the first one counted."""
        headers = {"Authorization": f"Bearer {os.getenv('LEADERBOARD_KEY', '')}", "Idempotency-Key": uuid.uuid4().hex}
        request = urllib.request.Request(f"{self._game}/{path}", json.dumps(body).encode(), headers, method=method)
        while True:
            try:
                with urllib.request.urlopen(request, timeout=30) as reply:
                    return json.load(reply)
            except urllib.error.HTTPError as error:
                if error.code != 503:
                    raise Refused(json.load(error)) from None
            except OSError as error:
                raise click.ClickException(f"Cannot reach the server: {error}. Check --url.") from None
            time.sleep(RETRY_SECONDS)

    def act(self, action: str, **body: Any) -> Any:
        return self.call("PUT" if action == "snapshot" else "POST", f"matches/{self.match}/{action}", **body)

    def wait_for_claim(self, node: str, ttl_seconds: float) -> Any:
        while True:
            try:
                return self.act("claim", node=node, address=f"{node}.example:7000", ttl_seconds=ttl_seconds)
            except Refused as refusal:
                if refusal.code != "match_held":
                    raise
            time.sleep(RETRY_SECONDS)


def deal(table: Table, token: int) -> dict[str, Any]:
    table.call("PUT", "boards/hands-won", operator="sum")
    for seat, player in enumerate(PLAYERS):
        gift = {"transfer_id": f"{table.match}/welcome/{seat}", "currency": "gold", "amount": WELCOME_GOLD}
        table.call("POST", f"wallets/{player}/transfers", **gift)
    hand = {"cards": dict(zip(PLAYERS, random.sample(range(2, 15), len(PLAYERS)), strict=True)), "turn": 0, "pot": 0}
    table.act("snapshot", token=token, sequence=1, snapshot=hand)
    return hand


def bet(table: Table, token: int, hand: dict[str, Any]) -> str:
    """The bet follows from the snapshot. A node that resumes after the buy-in repeats it, and it counts once."""
    turn = hand["turn"]
    player = PLAYERS[turn % len(PLAYERS)]
    stake = {"player": player, "currency": "gold", "amount": hand["cards"][player]}
    moved = table.act("buy-ins", token=token, transfer_id=f"{table.match}/bet/{turn}", **stake)
    hand.update(turn=turn + 1, pot=moved["pot"]["gold"])
    table.act("snapshot", token=token, sequence=turn + 2, snapshot=hand)
    return f"{player} bets {stake['amount']}"


def finish(table: Table, token: int, hand: dict[str, Any]) -> str:
    winner, prize = max(PLAYERS, key=hand["cards"].get), hand["pot"] - RAKE
    table.act(
        "finish",
        token=token,
        scores=[{"board": "hands-won", "player": player, "score": int(player == winner)} for player in PLAYERS],
        payouts=[{"player": winner, "currency": "gold", "amount": prize}],
        rake=[{"currency": "gold", "amount": RAKE}],
    )
    return f"{winner} wins {prize}"


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("node")
@click.option("--url", default="http://127.0.0.1:8080", help="The server. Its key is read from LEADERBOARD_KEY.")
@click.option("--match", default="hand-1", help="A match is played once, so name a new one for the next hand.")
@click.option("--ttl-seconds", default=2.0, help="How long a silent node keeps the match.")
@click.option("--turn-seconds", default=0.5, help="How long a player thinks.")
def main(node: str, url: str, match: str, ttl_seconds: float, turn_seconds: float) -> None:
    table = Table(url, match)
    claim = table.wait_for_claim(node, ttl_seconds)
    token = claim["token"]
    hand = claim["snapshot"] or deal(table, token)
    event = "resumes" if claim["snapshot"] else "deals"
    while True:
        click.echo(f"{node}: {event}; turn {hand['turn']}, pot {hand['pot']}")
        if hand["turn"] == TURNS:
            break
        time.sleep(turn_seconds)
        table.act("renew", token=token)
        event = bet(table, token, hand)
    click.echo(f"{node}: {finish(table, token, hand)}")


if __name__ == "__main__":
    main()
