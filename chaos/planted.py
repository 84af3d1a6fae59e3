"""Runs the server with a bug planted in it, to show that the checker finds it: `python -m chaos.planted BUG serve`."""

import asyncio
import re
import sys
from collections.abc import Callable
from importlib.metadata import entry_points
from unittest.mock import patch

from leaderboard.core.replay import Replay
from leaderboard.core.rows import Commit
from leaderboard.engine.committer import Committer
from leaderboard.engine.replica import Replica
from leaderboard.storage.database import SQL

from .planted_money import MONEY_BUGS


def reply_before_commit() -> None:
    def at_once(committer: Committer) -> asyncio.Future[int]:
        committer.join(lambda _: None)
        done: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        done.set_result(committer.head.version)
        return done

    patch.object(Committer, "next_shown", at_once).start()


def no_fence() -> None:
    unfenced = "WHERE id = $1 AND $2::bigint + $3::bigint + $4::bigint IS NOT NULL AND $5::bigint IS NOT NULL"
    for name in ("commit", "commit_one_row"):
        SQL[name], found = re.subn(r"WHERE id = \$1 AND owner = \$2 .*", unfenced, SQL[name])
        assert found == 1


def stream_applied_twice() -> None:
    """Records hold results, so a repeat does harm only when it comes after a later commit."""
    receive = Replica.receive
    earlier: list[Commit] = []

    def receive_and_repeat(replica: Replica, commit: Commit) -> None:
        receive(replica, commit)
        if earlier:
            replay = Replay(replica.view)
            replay.begin(earlier.pop().records)
            replay.advance(replay.count)
        earlier.append(commit)

    patch.object(Replica, "receive", receive_and_repeat).start()


BUGS: dict[str, Callable[[], None]] = {
    plant.__name__.replace("_", "-"): plant
    for plant in (reply_before_commit, no_fence, stream_applied_twice, *MONEY_BUGS)
}

if __name__ == "__main__":
    BUGS[sys.argv[1]]()
    entry_points(group="console_scripts")["leaderboard"].load()(sys.argv[2:])
