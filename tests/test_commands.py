"""The everyday commands, and the examples in the manual's pages on them and on the clients."""

import asyncio
import json
import os
import re
import subprocess
import sys
from datetime import datetime
from decimal import Decimal
from pathlib import Path

from tests.support.api import body_of
from tests.support.server import PROGRAM

DOCS = Path(__file__).parent.parent / "docs"
HOSTILE = "\x1b]0;title\x07\x9b2J\u202e\n[red]x"


def cells(table):
    return [re.split("  +", line) for line in table.splitlines()]


async def test_tables_and_json_show_the_same_scores(run):
    await run("boards", "create", "laps", '{"score_type": "decimal", "decimals": 9, "order": "asc"}')
    await run("submit", "laps", "ada", "9223372036.854775807")
    await run("submit", "laps", "007", "-1.5", "--metadata", '{"car": 3}')
    assert [row[:3] + row[4:] for row in cells(await run("top", "laps"))] == [
        ["RANK", "PLAYER", "SCORE", "METADATA"],
        ["1", "007", "-1.500000000", '{"car":3}'],
        ["2", "ada", "9223372036.854775807", "-"],
    ]
    ranked = json.loads(await run("rank", "laps", "ada", "--json"), parse_float=Decimal)
    assert (ranked["rank"], ranked["score"], ranked["total"]) == (2, Decimal("9223372036.854775807"), 2)
    assert cells(await run("boards"))[1] == ["laps", "2", "asc", "best", "decimal", "1"]
    await run("boards", "delete", "laps", "--yes")
    assert json.loads(await run("boards", "--json")) == []


async def test_ids_cannot_act_on_the_terminal(api, run):
    await api.make_board(HOSTILE)
    await api.submit(HOSTILE, 1, HOSTILE, metadata={HOSTILE: 1})
    for arguments in (["boards"], ["top", HOSTILE], ["rank", HOSTILE, HOSTILE], ["log"]):
        for output in (await run(*arguments), await run(*arguments, "--json")):
            assert "\\u001b]0;title" in output
            assert output.replace("\n", "").isprintable()
    assert json.loads(await run("top", HOSTILE, "--json"))[0]["player"] == HOSTILE
    assert (await run.failure("rank", HOSTILE, "x" + HOSTILE)).isprintable()


async def test_keys_are_made_listed_and_revoked(run):
    secret = (await run("keys", "create", "read", "write", "--name", "lobby")).strip()
    [_, (key_id, scopes, name)] = cells(await run("keys"))
    assert (scopes, name) == ("read, write", "lobby")
    assert key_id in secret
    await run("keys", "revoke", key_id)
    assert "no such key" in await run.failure("keys", "revoke", key_id)


async def test_the_log_reads_newest_first_without_the_erased(api, run):
    await api.make_board(operator="sum")
    await api.submit_all({f"p{number}": number for number in range(300)})
    for player in ("gone", "ada", "ada"):
        await api.submit(player, 5)
    body_of(await api.delete("players/gone"), 204)
    table = cells(await run("log", "--limit", 4))
    assert [row[2:] for row in table[1:]] == [
        ["erased", "-", "-", "-"],
        ["submitted", "arena", "ada", "5 -> 10"],
        ["submitted", "arena", "ada", "5"],
        ["submitted", "arena", "p299", "299"],
    ]
    earlier = json.loads(await run("log", "--before", table[3][0], "--limit", 1000, "--json"))
    assert [record.get("player") for record in earlier] == [*(f"p{n}" for n in reversed(range(300))), None]
    assert earlier[-1]["rules"] == {"operator": "sum"}


async def test_the_manuals_examples_run_beside_a_server_on_any_port(make_server, database):
    server = await make_server("--database-url", database.url, admin_key=None).start()
    directory = server.data_dir.parent
    environment = {name: value for name, value in os.environ.items() if not name.startswith("LEADERBOARD_")}
    environment["PATH"] = f"{PROGRAM.parent}{os.pathsep}{environment['PATH']}"

    async def run_examples(page, language, *program, **variables):
        script = "\n".join(re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL))
        details = {"cwd": directory, "env": environment | variables, "capture_output": True, "text": True}
        done = await asyncio.to_thread(subprocess.run, [*program, script], **details)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert re.search(r"1 +007 +59\.800", await run_examples("command-line.md", "sh", "sh", "-ec"))
    assert (directory / "laps.csv").read_text().count("\n") == 3
    variables = {"LEADERBOARD_URL": server.api.url, "LEADERBOARD_KEY": (server.data_dir / "admin.key").read_text()}
    output = await run_examples("python.md", "python", sys.executable, "-c", DATABASE_URL=database.url, **variables)
    assert output.startswith("1 ada 120\n2 bob 95\n")
    await server.stop()
    assert not (server.data_dir / "url").exists()


async def test_odd_arguments_fail_in_one_line(api, run):
    await api.make_board()
    assert "unknown field" in await run.failure("boards", "create", "other", '{"self": 1}')
    assert "Idempotency-Key" in await run.failure("submit", "arena", "ada", 1, "--idempotency-key", "a\nb")
    for misuse in (["--colour"], ["tpo"], ["top"], ["keys", "create"], ["serve", "--port", HOSTILE], ["import"]):
        line = await run.failure(*misuse, status=2)
        assert line.isprintable()
        assert line.endswith("--help'.")
    assert json.loads(await run("audit", "--json"))["default"]["faults"] == []


async def test_the_log_tells_of_imports_and_matches(api, run):
    await api.make_board()
    await run("import", "arena", "-", input="player,score,achieved_at\nada,1,2001-01-01")
    imported, defined = json.loads(await run("log", "--json"))
    assert datetime.fromisoformat(imported["at"]) >= datetime.fromisoformat(defined["at"])
    token = body_of(await api.post("matches/1/claim", json={"node": "a"}))["token"]
    body_of(await api.post("matches/1/void", json={"token": token}))
    assert json.loads(await run("log", "--json"))[0]["kind"] == "match ended"


def test_the_manuals_links_lead_somewhere():
    for page in (DOCS.parent / "README.md", *DOCS.glob("*.md")):
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (name or page.name)
            assert target.exists(), f"{page.name} links to {name}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
                assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], page.name
