"""Import and export: exact round trips, files as people save them, and one version under writes."""

import csv
import io
import json
import random
from contextlib import aclosing
from decimal import Decimal

import pytest

from leaderboard import AsyncClient, limits
from leaderboard.core.layout import SORTED_SET_LAYOUT, value_of_double
from leaderboard.engine import transfer
from leaderboard.engine.selection import Selection
from leaderboard.errors import Unavailable
from leaderboard.http import transfer_routes
from tests.support.api import ADMIN_KEY, assert_problem, body_of

IDS = ["007", "NA", "=1+1", "+1", "-x", "@a", "'=quoted", "'tis", " =lead", "tab\t", "a,b", 'a"b', "a;b", "l1\r\nl2"]
IDS += [" ", "Zoë 🎲", "nul\0", "\x1b[31m", "..", "a/b", "\u2028"]
CLEAN = {"ada": Decimal("1234.5"), "007": Decimal("12.25"), "NA": Decimal("-3")}
DECIMALS = {"score_type": "decimal", "decimals": 3}
LEAGUES = {"size": 4, "tiers": ["bronze", "silver"]}


@pytest.mark.parametrize("format", ["csv", "jsonl"])
@pytest.mark.parametrize(
    ("rules", "scores", "details"),
    [
        ({"ranking": "dense"}, [5, 5, 2**63 - 1, -(2**63)], {"metadata": {"a": 'x",\n', "n": 1.5}}),
        ({**DECIMALS, "ranking": "shared", "order": "asc"}, ["61.234", "1.000"], {}),
        ({"score_type": "decimal", "decimals": 9}, ["0.000000001", 0], {}),
        ({"score_type": "float"}, [1e300, 0.1, 5e-324, 1e22], {}),
        ({"subscores": [{}, {"order": "asc"}]}, [1], {"subscores": [3, -4]}),
        ({"segments": ["country", "club"], "leagues": LEAGUES}, [1, 2], {"segments": {"country": "=SE"}}),
    ],
)
async def test_an_import_reads_back_exactly_what_export_wrote(api, run, format, rules, scores, details):
    await api.make_board("arena", **rules)
    await api.make_board("copy", **rules)
    batch = [{"player": player, "score": scores[place % len(scores)], **details} for place, player in enumerate(IDS)]
    body_of(await api.post("scores", json={"board": "arena", "scores": batch}))
    exported = await run("export", "arena", "--format", format)
    assert json.loads(await run("import", "copy", "-", "--json", input=exported))["changed"] == len(IDS)
    assert await api.entries("copy") == await api.entries("arena")
    assert await run("export", "copy", "--format", format) == exported
    assert json.loads(await run("import", "copy", "-", "--json", input=exported)) == {"rows": len(IDS), "changed": 0}
    if format == "csv":
        rows = list(csv.DictReader(io.StringIO(exported, newline="")))
        assert [int(row["rank"]) for row in rows] == [entry["rank"] for entry in await api.entries("arena")]
        assert not [row for row in rows if row["player"].lstrip().startswith(tuple("=+-@"))]


async def test_ids_and_scores_that_only_the_redis_port_takes_come_back(node, run):
    def fill(owner):
        for name in (b"arena", b"copy"):
            owner.writer.put(owner.shards.create(name, SORTED_SET_LAYOUT), 0, b"a", 0, b"")
        for member in (b"\xff\x00", b""):
            owner.writer.put(owner.shards.board(b"arena"), 0, member, value_of_double(float("-inf")), b"")

    await (await node.game()).write(fill)
    for format in ("csv", "jsonl"):
        exported = await run("export", "arena", "--format", format)
        await run("import", "copy", "-", input=exported)
        assert await run("export", "copy", "--format", format) == exported
    assert [entry["score"] for entry in json.loads(await run("top", "copy", "--json"))] == [0, "-inf", "-inf"]


async def test_files_as_people_save_them_give_the_same_board(api, run):
    files = [
        "player,score\nada,1234.5\n007,12.25\nNA,-3",
        "\ufeffPlayer;SCORE\r\nada;1234,5\r\n\r\n;\r\n007;12,25\r\nNA;-3\r\n",
        "Season 4, final\n\nsep=\t\nNote\tScore\tPlayer\t\nx\t1.234,5\tada\t\n\t12,25\t007\n\t\u22123\tNA\n",
        "Player\tScore\r\nada\t1234,5\r\n007\t12,25\r\nNA\t-3\r\n".encode("utf-16"),
        'player,score\rada,"1,234.50"\r007, 12.25 \rNA,-3.0\r',
        'player, score\nada, "1 234.5"\n007, 1.225e1\nNA, -3\n',
        '\n{"Player": "ada", "Score": 1234.5}\r\n\n{"Player": "007", "Score": "12.25"}\n{"Player": "NA", "Score": -3}',
    ]
    for board, content in enumerate(files):
        await api.make_board(str(board), **DECIMALS)
        await run("import", board, "-", input=content)
        assert await api.scores(str(board)) == CLEAN, content
    await api.make_board(**DECIMALS)
    options = ["--player-column", "name", "--score-column", "Best time", "--decimal-mark", ",", "--encoding", "cp1252"]
    await run("import", "arena", "-", *options, input="Name;best_time\nZoë;1.234\n".encode("cp1252"))
    assert await api.scores() == {"Zoë": 1234}


async def test_a_bad_row_is_named_and_nothing_is_written(api, run):
    await api.make_board(max_score=10**12)
    many = "player,score\n" + "".join(f"p{number},1\n" for number in range(limits.IMPORT_ENTRIES + 1))
    for content, message in [
        (many + "bob,abc\n", f"Line {limits.IMPORT_ENTRIES + 3}, score 'abc'"),
        ('title\nplayer,score\n"two\nlines",1\n\nbob,1.5\n', "Line 6, score '1.5': 1.5 would be rounded"),
        ("player,score\nbob,\n", "Line 2, score ''"),
        ("player,score\n,4\n", "Line 2, player ''"),
        ("player,score\nbob,2000000000000\n", "max_score"),
        ("player,score\nbob,1\nbob,2\n", "Line 3, player 'bob': Line 2 has"),
        ("player,score\nbob,12,5\n", "Line 2, row 'bob,12,5': It has 3 cells"),
        ("player,score,\nbob,12,5\n", "Line 2, cell '5'"),
        ("player;score\nbob;1.000\n", "--decimal-mark"),
        ("player;score\nada;1,0\nbob;2.0\n", "Line 3, score '2.0': The file's decimal mark is ','"),
        ("player,score\nbob,1.23457E+11\n", "shortened"),
        ('player,score\nada,1\n"bob,2\ncy,3\n', "Line 3, row"),
        ("player,score,achieved_at\nbob,1,01/02/2024\n", "Line 2, achieved_at '01/02/2024'"),
        ("player,score,metadata\nbob,1,{}}\n", "Line 2, metadata '{}}'"),
        ("player,score,metadata\nbob,1,[]\n", "Line 2, metadata '[]'"),
        ("name,points\nbob,1\n", "'name', 'points'"),
        ("player,score,score\nbob,1,2\n", "Two columns"),
        ("player,score\nada,1\nbob,2\nTotal,3\n", "Line 4, player 'Total'"),
        ('# scores\n{"player": "bob", "score": 1}\n', "Line 1, text '# scores'"),
        ("", "no header"),
        (b"player,score\nZo\xeb,1\n", "Line 2 is not text in utf-8"),
        ('{"player": 7, "score": 1}\n{"player": "bob"}\n', "Line 2"),
        ('{"player": 7, "score": 1}\n{"player": "bob", "score": true}\n', "Line 2, score"),
        ('[{"player": "bob", "score": 1}]', "one JSON array"),
    ]:
        assert message in await run.failure("import", "arena", "-", input=content)
    assert "There is no board" in await run.failure("import", "other", "-", input=many)
    assert "Nothing was written" in await run("import", "arena", "-", "--dry-run", input=many)
    assert await api.entries() == []


async def test_import_sets_entries_and_skips_feeds_and_attempts(node, api, run):
    await api.make_board("fed")
    await api.make_board(operator="sum", feeds=["fed"], max_attempts=2)
    await api.submit("ada", 100, metadata={"a": 1})
    body_of(await api.put("players/cheat/hidden"), 204)
    for _ in range(2):
        await run("import", "arena", "-", input="player,score\nzed,5\ncheat,9\nada,5\nbob,5\n")
    await run("import", "arena", "-", "--if-absent", input="player,score\nada,50\ncheat,50\ncy,1\n")
    await node.restart()
    shown = [(each["player"], each["score"], each.get("attempts"), "metadata" in each) for each in await api.entries()]
    assert shown == [("zed", 5, None, False), ("ada", 5, 1, False), ("bob", 5, None, False), ("cy", 1, None, False)]
    assert await api.scores("fed") == {"ada": 100}
    body_of(await api.delete("players/cheat/hidden"), 204)
    assert (await api.scores())["cheat"] == 9


async def test_import_minds_windows_limits_and_seats(node, api, run):
    content = "player,score\nada,3\nbob,2\ncy,1\n"
    await api.make_board("best", max_entries=2)
    await api.make_board("hour", operator="sum", window={"length": "PT1H", "step": "PT1M"})
    await api.make_board(leagues=LEAGUES | {"size": 2})
    for board in ("best", "hour"):
        await run("import", board, "-", input=content)
    assert await api.scores("best") == {"ada": 3, "bob": 2}
    node.clock.advance(1800)
    assert (await api.submit("ada", 10, "hour"))["score"] == 13
    node.clock.advance(2400)
    assert await api.scores("hour", consistency="strong") == {"ada": 10}
    await run("import", "arena", "-", input="player,score,league\nada,3,bronze:1\nbob,2,bronze:1\ncy,1,bronze:1\n")
    seats = [(await api.submit(player, 0))["league"]["number"] for player in ("ada", "bob", "cy", "dee", "eve")]
    assert seats == [1, 1, 2, 2, 3]
    late = await api.post("boards/arena/import?period=7", json={"entries": [{"player": "x", "score": 1}]})
    assert_problem(late, 409, "period_closed")


@pytest.mark.both_ways
@pytest.mark.parametrize("ranking", ["ordinal", "shared", "dense"])
async def test_an_export_is_one_version_whatever_is_written_meanwhile(node, api, monkeypatch, ranking):
    monkeypatch.setattr(transfer, "SLICE_ENTRIES", 16)
    chance = random.Random(ranking)
    await api.make_board(operator="latest", ranking=ranking)
    await api.submit_all({f"p{number}": chance.randrange(40) for number in range(120)})
    before = (await api.get("boards/arena/export")).content
    exported = []
    async with aclosing(transfer.Export(await node.game(), "arena", Selection(), True).pieces()) as pieces:
        async for piece in pieces:
            exported.append(piece)
            if len(exported) < 7:
                changed = {f"p{chance.randrange(200)}": chance.randrange(40) for _ in range(20)}
                await api.submit_all(changed)
                await api.delete(f"boards/arena/entries/p{chance.randrange(120)}")
                await api.patch(f"boards/arena/entries/p{chance.randrange(120)}", json={"metadata": {"a": 1}})
            elif len(exported) == 7:
                body_of(await api.delete("boards/arena"), 204)
    assert len(exported) > 7
    assert b"".join(exported) == before


async def test_a_closed_period_is_exported_without_those_hidden_since(api, run, monkeypatch, tmp_path):
    monkeypatch.setattr(transfer, "FINAL_SLICE_ENTRIES", 2)
    await api.make_board()
    await api.submit_all({"ada": 5, "bob": 5, "cheat": 9, "dee": 1, "eve": 0})
    lines = (await run("export", "arena")).splitlines()
    await api.close_period(1)
    body_of(await api.put("players/cheat/hidden"), 204)
    await run("export", "arena", "--period", "previous", "--output", tmp_path / "last.csv")
    assert (tmp_path / "last.csv").read_text().splitlines() == [line for line in lines if "cheat" not in line]
    assert await run("export", "arena") == "rank,player,score,achieved_at,metadata\n"
    assert "no such period" in await run.failure("export", "arena", "--period", 9)


async def test_an_export_that_is_cut_short_fails_and_spares_the_old_file(api, run, monkeypatch, tmp_path):
    async def break_off(piece, transport, is_last=False):
        if is_last:
            raise ConnectionError("planted")
        await write(piece, transport)

    write = transfer_routes._write
    monkeypatch.setattr(transfer_routes, "_write", break_off)
    await api.make_board()
    (tmp_path / "old.csv").write_text("old")
    assert "cut short" in await run.failure("export", "arena", "--output", tmp_path / "old.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
    async with AsyncClient(api.url, ADMIN_KEY) as client:
        with pytest.raises(Unavailable):
            [piece async for piece in client.board("arena").export()]


async def test_rows_too_large_for_one_request_go_in_several(api, run):
    await api.make_board()
    line = {"score": 1, "achieved_at": "2030-01-01T01:00:00.1234567+01:00", "metadata": {"a": "x" * 4000}}
    await run("import", "arena", "-", input="\n".join(json.dumps({"player": n, **line}) for n in range(300)))
    assert (await run("export", "arena")).count("2030-01-01T00:00:00.123456700Z") == 300


@pytest.mark.parametrize("name", ["empty.csv", "empty.jsonl"])
async def test_an_empty_board_comes_back(api, run, tmp_path, name):
    await api.make_board()
    await run("export", "arena", "--output", tmp_path / name)
    assert json.loads(await run("import", "arena", tmp_path / name, "--json")) == {"rows": 0, "changed": 0}
