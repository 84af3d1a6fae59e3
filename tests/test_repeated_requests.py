"""A request that is asked again at the same version skips routing, and must still be answered as a new one."""

from tests.support.api import assert_problem, bearer, body_of

TOP = "boards/arena/entries"


async def ask_thrice(api, **details):
    """The first finds its route, the second keeps the page, and the third gets that."""
    responses = [await api.get(TOP, **details) for _ in range(3)]
    assert len({(each.status_code, each.content) for each in responses}) == 1
    return responses[-1]


async def test_a_kept_page_follows_writes_and_conditions(api):
    await api.make_board()
    for total, player in enumerate(("ada", "bob"), 1):
        await api.submit(player, 1)
        page = await ask_thrice(api)
        assert body_of(page)["total"] == total
    assert (await api.get(TOP, headers={"if-none-match": page.headers["etag"]})).status_code == 304
    assert (await api.get(TOP)).content == page.content


async def test_a_kept_page_is_only_for_the_key_that_asked_and_while_it_lasts(api):
    await api.make_board()
    key = body_of(await api.post("keys", json={"scopes": ["read"]}), 201)
    body_of(await ask_thrice(api, headers=bearer(key["key"])))
    assert_problem(await api.get(TOP, headers=bearer("wrong")), 401)
    body_of(await api.delete(f"keys/{key['id']}"), 204)
    assert_problem(await api.get(TOP, headers=bearer(key["key"])), 401)


async def test_a_kept_page_heeds_the_clock_before_any_commit(node, api, wire):
    await wire.pipeline("ZADD arena 1 ada", "EXPIRE arena 100")
    body_of(await ask_thrice(api))
    node.clock.advance(101)
    assert_problem(await api.get(TOP), 404)

    await api.make_board(reset={"every": "P1D"})
    await api.submit("ada", 1)
    assert body_of(await ask_thrice(api))["total"] == 1
    node.clock.advance(days=1)
    assert body_of(await api.get(TOP))["total"] == 0


async def test_a_kept_page_says_when_it_may_be_stale(node, api):
    await api.make_board()
    assert "leaderboard-stale" not in (await ask_thrice(api)).headers
    node.games.context.streaming = False
    assert (await api.get(TOP)).headers["leaderboard-stale"] == "true"
