"""Waiting for an owner's work by the clock, and holding a close half way."""

import asyncio

from leaderboard.core.shards import TO_ARCHIVE, TO_EXPIRE_STEP, TO_TICK
from leaderboard.engine import periods
from leaderboard.storage.database import Database

from .waiting import until


async def caught_up(node, archived=True):
    """Until all that the node's clock has brought is done and in its view, without waiting for its timers."""
    game = await node.game()
    owner = await game.require_owner()
    work = [TO_TICK, TO_EXPIRE_STEP, *([TO_ARCHIVE] if archived else [])]

    def is_done():
        game.upkeep.look_after()
        return not any(owner.shards.due(each, 1) for each in work)

    await until(is_done)
    assert await game.replica.reach(await owner.committer.barrier(), 30)


class ArchiveGate:
    """While it is shut, a close stops after each batch of rows that it writes."""

    def __init__(self, monkeypatch):
        self.is_shut = False
        self.held = 0
        copy = Database.copy

        async def copy_and_wait(*arguments):
            copied = await copy(*arguments)
            self.held += self.is_shut
            while self.is_shut:
                await asyncio.sleep(0.005)
            return copied

        monkeypatch.setattr(Database, "copy", copy_and_wait)
        monkeypatch.setattr(periods, "CLOSING_SECONDS", 0)
