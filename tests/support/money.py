"""Wallets and matches, as tests use them."""

import itertools

from .api import body_of, segment
from .waiting import until_equal

_ids = itertools.count()


def transfer(api, player, amount, transfer_id=None, currency="gold", **details):
    body = {"transfer_id": transfer_id or f"t{next(_ids)}", "currency": currency, "amount": amount}
    return api.post(f"wallets/{segment(player)}/transfers", json=body, **details)


async def wallets(api, *players, currency="gold"):
    return [(await api.read(f"wallets/{segment(each)}"))["balances"].get(currency, 0) for each in players]


async def settled_books(api):
    """Once the queue is empty. They must balance."""

    async def waiting():
        return (await api.read("jobs"))["jobs"]

    await until_equal(waiting, [])
    report = await api.read("audit")
    assert (report["balanced"], report["faults"]) == (True, [])
    return report["currencies"]


class Match:
    """One game node's handle on a match."""

    def __init__(self, api, node="a", name="table"):
        self.api, self.node, self.path, self.token = api, node, f"matches/{segment(name)}", None

    def try_claim(self, ttl_seconds=600, **details):
        body = {"node": self.node, "address": f"{self.node}:7000", "ttl_seconds": ttl_seconds}
        return self.api.post(f"{self.path}/claim", json=body, **details)

    async def claim(self, ttl_seconds=600):
        claimed = body_of(await self.try_claim(ttl_seconds))
        self.token = claimed["token"]
        return claimed

    def post(self, action, headers=None, **fields):
        return self.api.post(f"{self.path}/{action}", json={"token": self.token, **fields}, headers=headers)

    def save(self, sequence, snapshot, **details):
        body = {"token": self.token, "sequence": sequence, "snapshot": snapshot}
        return self.api.put(f"{self.path}/snapshot", json=body, **details)

    def stake(self, action, player, amount, transfer_id=None):
        transfer_id = transfer_id or f"t{next(_ids)}"
        return self.post(action, transfer_id=transfer_id, player=player, currency="gold", amount=amount)

    async def seat(self, **stakes):
        """Each player is given their stake, and buys in with it."""
        for player, amount in stakes.items():
            body_of(await transfer(self.api, player, amount))
            body_of(await self.stake("buy-ins", player, amount))

    async def state(self):
        return (await self.api.read(self.path))["state"]


def gold(amount, player=None):
    return {"currency": "gold", "amount": amount} | ({"player": player} if player else {})
