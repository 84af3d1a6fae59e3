"""Rolling windows. The model covers their combinations; these are the plain cases and the edges."""

from datetime import UTC, datetime

import pytest

from leaderboard.engine import upkeep
from tests.support.api import assert_problem
from tests.support.closing import caught_up
from tests.support.node import StoppedClock

pytestmark = pytest.mark.both_ways

HOUR = {"length": "PT1H", "step": "PT1M"}


@pytest.fixture
async def node(start_node):
    return await start_node(clock=StoppedClock(datetime.now(UTC).replace(second=0, microsecond=0)))


@pytest.mark.parametrize(("operator", "totals"), [("sum", [17, 8, 3]), ("best", [9, 5, 3]), ("latest", [3, 3, 3])])
async def test_a_score_counts_for_the_length_of_the_window(node, api, operator, totals):
    await api.make_board(operator=operator, window=HOUR)
    for score in (9, 5, 3):
        await api.submit("ada", score)
        node.clock.advance(60)
    node.clock.advance(57 * 60 - 0.001)
    for total in totals:
        assert await api.scores() == {"ada": total}
        node.clock.advance(60)
    assert await api.scores() == {}


async def test_a_correction_does_not_revive_an_expired_score(node, api):
    await api.make_board(operator="sum", window=HOUR)
    await api.submit("ada", 100)
    node.clock.advance(hours=1)
    assert (await api.submit("ada", 1, operator="sum"))["score"] == 1


async def test_a_step_takes_only_what_any_run_of_steps_can_add_up(api):
    await api.make_board(operator="sum", window=HOUR)
    assert_problem(await api.post("boards/arena/scores", json={"player": "ada", "score": 2**60}), 422, "score_overflow")
    assert await api.scores() == {}


async def test_a_large_step_expires_in_slices_beside_writes_and_a_restart(node, api, monkeypatch):
    monkeypatch.setattr(upkeep, "EXPIRED_PER_SLICE", 2)
    monkeypatch.setattr(upkeep, "AWAITED_STEP_ENTRIES", 10)
    await api.make_board(operator="sum", window=HOUR)
    await api.submit_all({f"p{number}": 100 for number in range(600)})
    node.clock.advance(60)
    await api.submit_all({f"p{number}": 1 for number in range(300)})
    node.clock.advance(59 * 60)
    (await node.game()).upkeep.look_after()
    await api.submit_all({f"p{number}": 1 for number in range(200, 400)})
    await node.restart()
    await caught_up(node)
    assert await api.scores() == {f"p{number}": 1 + (200 <= number < 300) for number in range(400)}
