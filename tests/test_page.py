"""The live page in real Chromium, and the demo that shows it off."""

import asyncio
import os
import re
import signal
import sys
from pathlib import Path

import pytest
from playwright.async_api import async_playwright, expect

from tests.support.api import ADMIN_KEY, Api, body_of
from tests.support.resp import program
from tests.support.waiting import PATIENCE_SECONDS, until

MARKUP = '<img src=x onerror="document.title=1">/?#'

expect.set_options(timeout=1000 * PATIENCE_SECONDS)


@pytest.fixture
async def page(node):
    """It fails the test if a script throws, the policy is broken, or anything is asked of another host."""
    faults = []
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program("chromium"))
        page = await browser.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Policy" in message.text and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(node.api.url) or faults.append(request.url))
        yield page
        await browser.close()
    assert not faults


async def enter(page, key, game="default"):
    await page.get_by_label("Key").fill(key)
    await page.locator("#key-game").fill(game)
    await page.get_by_role("button", name="Open").click()


async def find(page, player):
    await page.get_by_label("Player id").fill(player)
    await page.get_by_role("button", name="Find").click()


def column(page, number):
    return page.locator(f"#entries td:nth-child({number})")


async def test_a_moderator_watches_a_board_and_hides_a_cheater(api, page):
    await api.make_board()
    await api.submit("earlier", 5)
    await api.close_period(1)
    await api.submit_all({"ada": 10, "hidden": 7})
    await api.make_board(MARKUP, score_type="decimal", decimals=9)
    await api.submit("bob", "1234567890.123456789", MARKUP)
    await page.goto(f"{api.url}/ui")
    await enter(page, "wrong")
    await expect(page.get_by_role("alert")).to_contain_text("does not know this key")
    await enter(page, ADMIN_KEY)
    await expect(page.locator("#boards bdi")).to_have_text([MARKUP, "arena"])
    await expect(column(page, 3)).to_have_text(["1,234,567,890.123456789"])

    await page.get_by_role("button", name="arena").click()
    await expect(column(page, 2)).to_have_text(["ada", "hidden"])
    await expect(page.locator("#histogram div")).to_have_count(4)
    await api.submit(MARKUP, 3)
    await api.submit(MARKUP, 2**63 - 1, metadata={MARKUP: [2**53 + 1]})
    await expect(column(page, 3)).to_have_text(["9,223,372,036,854,775,807", "10", "7"])
    await expect(column(page, 4).first).to_have_text(f"{MARKUP}: [9007199254740993]")

    await column(page, 2).first.click()
    await expect(page.locator("#history td:nth-child(2)")).to_have_text(["9,223,372,036,854,775,807", "3"])
    await page.get_by_role("button", name="Hide", exact=True).click()
    await expect(column(page, 2)).to_have_text(["ada", "hidden"])
    await page.get_by_role("button", name="Unhide").click()
    await expect(column(page, 2)).to_have_text([MARKUP, "ada", "hidden"])
    assert await page.locator("img").count() == 0

    # As a browser resolves it, unhiding `.` would erase the player called `hidden`.
    await find(page, ".")
    await expect(page.get_by_role("alert")).to_contain_text("cannot ask for")
    await expect(page.locator("#hide")).to_be_hidden()

    await page.get_by_label("Period").select_option("1")
    await expect(column(page, 2)).to_have_text(["earlier"])
    await page.reload()
    await expect(column(page, 2)).to_have_text([MARKUP, "ada", "hidden"])


async def test_a_key_for_reading_shows_its_game_until_it_is_revoked(api, page):
    game = "/v1/games/other"
    body_of(await api.put(game), 201)
    body_of(await api.put(f"{game}/boards/arena"), 201)
    body_of(await api.post(f"{game}/boards/arena/scores", json={"player": "ada", "score": 1}))
    key = body_of(await api.post(f"{game}/keys", json={"scopes": ["read"]}), 201)
    await page.goto(f"{api.url}/ui")
    await enter(page, key["key"], "other")
    await expect(page.get_by_role("status")).to_have_text("Live")
    await find(page, "ada")
    await expect(page.locator("#standings td")).to_have_text(["arena", "1 of 1", "1"])
    await page.get_by_role("button", name="Hide", exact=True).click()
    await expect(page.get_by_role("alert")).to_contain_text("scope `admin`")
    body_of(await api.delete(f"{game}/keys/{key['id']}"), 204)
    await expect(page.get_by_label("Key")).to_be_visible()
    await expect(page.locator("#desk")).to_be_hidden()


async def test_the_policy_allows_only_the_page_itself(api):
    policy = (await api.get("/ui")).headers["content-security-policy"]
    assert policy.startswith("default-src 'none';")
    assert not re.search(r"unsafe|\*|http", re.sub(r"'sha256-\S+'", "", policy))


async def test_the_demo_plays_and_leaves_nothing_behind(tmp_path):
    script = Path(__file__).parents[1] / "examples/treasure_hunt.py"
    environment = os.environ | {"TMPDIR": str(tmp_path), "LEADERBOARD_DATABASE_URL": "not to be used"}
    demo = await asyncio.create_subprocess_exec(sys.executable, script, env=environment, stdout=asyncio.subprocess.PIPE)
    try:
        url = re.search(rb"(http://\S+)/ui", await demo.stdout.readuntil(b"Ctrl-C"))[1].decode()
        async with Api(url, key=None) as api:
            assert (await api.get("/ui")).status_code == 200
            before = await api.scores("gold-all-time")

            async def has_moved():
                return await api.scores("gold-all-time") != before

            await until(has_moved)
    finally:
        demo.send_signal(signal.SIGINT)
        assert await demo.wait() == 0
    assert not list(tmp_path.iterdir())
