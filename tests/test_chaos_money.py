"""Proof that the checks of matches and money in `make chaos` can fail."""

from tests.test_chaos import chaos


def test_each_promise_finds_its_planted_bug():
    run = chaos("--plant", "every-money-bug", "--kind", "move-game", "--faults", "3")
    assert run.returncode == 1
    for promise in (
        "a match never has two holders",
        "no snapshot is lost",
        "money is conserved",
        "each reward is paid",
    ):
        assert f"): {promise}" in run.stdout, run.stdout + run.stderr
