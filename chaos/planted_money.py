"""Bugs to plant in matches and money: one for each promise."""

from unittest.mock import patch

from leaderboard import matches, money  # noqa: F401  # importing them loads their statements
from leaderboard.core.board import Board
from leaderboard.engine import closer, prizes
from leaderboard.storage.database import SQL


def _rewrite(name: str, old: str, new: str) -> None:
    assert old in SQL[name]
    SQL[name] = SQL[name].replace(old, new)


def any_token_saves() -> None:
    latest = "(SELECT greatest(token, $4) FROM leaderboard.matches WHERE (game, id) = ($1, $3))"
    _rewrite("save_snapshot", "$4", latest)


def snapshots_dropped() -> None:
    _rewrite("save_snapshots", "$5", "array_fill('null'::bytea, ARRAY[cardinality($5::bytea[])])")


def transfer_mints() -> None:
    SQL["transfer"] += "WHERE (leaderboard.adjust($1, 'wallet', $4, $5, 1)).id > 0"


def rewards_queued_twice() -> None:
    """The ledger's unique ids would stop that, so they go too. The books still balance."""

    async def twice(board: Board) -> list[list[prizes.Span]]:
        return 2 * await prizes.reward_jobs(board)

    patch.object(closer, "reward_jobs", twice).start()
    SQL["pay_rewards"] = (
        "WITH gone AS (UPDATE leaderboard.ledger SET transfer_id = NULL WHERE kind = 'reward' RETURNING 1) "
        "SELECT leaderboard.pay_rewards($1) FROM (SELECT count(*) FROM gone) counted"
    )


def every_money_bug() -> None:
    any_token_saves()
    snapshots_dropped()
    transfer_mints()
    rewards_queued_twice()


MONEY_BUGS = (any_token_saves, snapshots_dropped, transfer_mints, rewards_queued_twice, every_money_bug)
