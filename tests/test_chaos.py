"""The short form of `make chaos`, and proof that its checker can fail."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from chaos.checks import check_calls, check_traffic
from chaos.history import Call, Injury, Write
from chaos.scores import check_reads, check_writes


def chaos(*arguments):
    with tempfile.TemporaryDirectory() as directory:
        return subprocess.run(
            [sys.executable, "-m", "chaos", *arguments, "--directory", directory],
            cwd=Path(__file__).parents[1],
            capture_output=True,
            text=True,
        )


def test_every_promise_holds_through_each_brief_fault():
    run = chaos("--short")
    assert run.returncode == 0, run.stdout + run.stderr
    assert "fill-disk" in run.stdout
    assert "Every promise held." in run.stdout


@pytest.mark.parametrize(
    ("bug", "complaint"),
    [
        ("reply-before-commit", "no acknowledged write is missing"),
        ("no-fence", "damaged"),
        ("stream-applied-twice", "strong reads are current"),
    ],
)
def test_the_checker_finds_a_planted_bug(bug, complaint):
    run = chaos("--plant", bug, "--kind", "depose-owner")
    assert run.returncode == 1
    assert complaint in run.stdout, run.stdout + run.stderr


def test_each_promise_of_money_finds_its_planted_bug():
    run = chaos("--plant", "every-money-bug", "--kind", "move-game", "--faults", "3")
    assert run.returncode == 1
    for promise in (
        "a match never has two holders",
        "no snapshot is lost",
        "money is conserved",
        "each reward is paid",
    ):
        assert f"): {promise}" in run.stdout, run.stdout + run.stderr


def write(*outcomes, at=0):
    return Write([Call("write", "node", at, at + 1, outcome) for outcome in outcomes])


def entries(**scores):
    return [{"player": player.lstrip("_"), "score": score} for player, score in scores.items()]


def read(kind, at, seen, node="node", stale=False):
    return Call(kind, node, at, at + 1, "done", 200, {"entries": entries(left=seen, right=seen)}, stale)


def promises(violations):
    return {promise for promise, _ in violations}


@pytest.mark.parametrize(
    ("outcomes", "counts", "broken"),
    [
        (["unknown", "refused"], (1, 1, 1), set()),
        (["unknown"], (0, 0, 0), set()),
        (["refused"], (1, 1, 1), {"no refused write is present"}),
        (["unknown", "done"], (2, 2, 2), {"a write counts once"}),
        (["unknown"], (1, 1, 0), {"batches are whole"}),
    ],
)
def test_writes_are_judged_by_what_their_client_was_told(outcomes, counts, broken):
    marks = entries(**dict(zip(["_0a", "_0b", "_0c"], counts, strict=True)))
    state = {"marks": marks, "tallies": entries(left=counts[0], right=counts[0])}
    assert promises(check_writes({0: write(*outcomes)}, state)) == broken


@pytest.mark.parametrize(
    ("reads", "broken"),
    [
        ([read("strong read", 2, 1), read("strong read", 4, 2), read("read", 2, 0, "other")], set()),
        ([read("read", 9, 0, stale=True)], set()),
        ([read("strong read", 2, 3)], {"strong reads are current"}),
        ([read("strong read", 2, 2), read("strong read", 4, 1)], {"strong reads are current"}),
        ([read("read", 2, 0)], {"an old read says that it is stale"}),
        ([read("read", 9, 0, "other")], {"an old read says that it is stale"}),
    ],
)
def test_reads_are_judged_by_what_came_before(reads, broken):
    assert promises(check_reads([write("done"), write("unknown"), write("refused")], reads)) == broken


def test_failed_calls_and_too_few_fail_the_run():
    calls = [Call("read", "node", 1, 2, "refused", 503)]
    injuries = [Injury("move-game", 0, 3, graceful=True)]
    assert promises(check_calls(calls, injuries)) == {"reads stay up", "a hand-over fails no request"}
    assert promises(check_traffic(calls, injuries)) == {"there is enough traffic to judge by"}
