"""An HTTP client for tests. A path that does not start with `/` is within the default game."""

import json
from decimal import Decimal
from urllib.parse import quote

import httpx

from .waiting import until

ADMIN_KEY = "admin-key-of-the-tests"


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def once(key):
    return {"Idempotency-Key": key}


def segment(name):
    """An id as one segment of a path. Clients would resolve `.` and `..` if they were not escaped."""
    return quote(name, safe="").replace(".", "%2E")


def body_of(response, status=200):
    """The JSON of a reply with this status, with every digit kept."""
    assert response.status_code == status, response.text
    return json.loads(response.content, parse_float=Decimal) if response.content else None


def assert_problem(response, status, code=None, naming=""):
    problem = body_of(response, status)
    assert response.headers["content-type"] == "application/problem+json"
    assert problem["status"] == status
    assert code in (None, problem["code"]), problem
    assert naming in problem["detail"], problem
    return problem


async def _refuse_internal_errors(response):
    assert response.status_code != 500, f"{response.request.method} {response.request.url} was an internal error"


class Api(httpx.AsyncClient):
    """The plain verbs return responses. The helpers insist on success and return bodies."""

    def __init__(self, url, key=ADMIN_KEY):
        super().__init__(
            headers=bearer(key) if key else {},
            timeout=60,
            trust_env=False,
            verify=False,  # servers are the tests' own, and loading certificates takes longer than most tests
            event_hooks={"response": [_refuse_internal_errors]},
        )
        self.url = url

    def build_request(self, method, url, **details):
        path = url if url.startswith("/") else f"/v1/games/default/{url}"
        return super().build_request(method, self.url + path, **details)

    async def read(self, path, **query):
        return body_of(await self.get(path, params=query or None))

    async def make_board(self, board="arena", **rules):
        return body_of(await self.put(f"boards/{segment(board)}", json=rules), 201)

    async def submit(self, player, score, board="arena", **fields):
        submission = {"player": player, "score": score, **fields}
        return body_of(await self.post(f"boards/{segment(board)}/scores", json=submission))

    async def submit_all(self, scores, board="arena"):
        """One batch, from a dict of players' scores."""
        items = [{"player": player, "score": score} for player, score in scores.items()]
        return body_of(await self.post("scores", json={"board": board, "scores": items}))

    async def entries(self, board="arena", **query):
        """The whole board, by following cursors."""
        found = []
        query = {"limit": 1000, **query}
        while True:
            page = await self.read(f"boards/{segment(board)}/entries", **query)
            found += page["entries"]
            if page["next_cursor"] is None:
                return found
            query["cursor"] = page["next_cursor"]

    async def players(self, board="arena", **query):
        return [entry["player"] for entry in await self.entries(board, **query)]

    async def scores(self, board="arena", **query):
        return {entry["player"]: entry["score"] for entry in await self.entries(board, **query)}

    async def close_period(self, period, board="arena"):
        return body_of(await self.post(f"boards/{segment(board)}/periods/{period}/close"))

    async def version(self):
        return (await self.read("/v1/games/default"))["version"]

    async def checkpoint(self):
        return body_of(await self.post("checkpoints"), 201)["version"]

    async def make_key(self, *scopes, game="default"):
        return body_of(await self.post(f"/v1/games/{game}/keys", json={"scopes": scopes}), 201)["key"]

    async def is_stale(self, board="arena"):
        response = await self.get(f"boards/{segment(board)}/entries")
        body_of(response)
        return "leaderboard-stale" in response.headers

    async def submit_once(self, key, player, score, board="arena"):
        """The response to a submission with an idempotency key."""
        submission = {"player": player, "score": score}
        return await self.post(f"boards/{segment(board)}/scores", json=submission, headers=once(key))

    async def submit_until_taken(self, key, player, score):
        async def attempt():
            response = await self.submit_once(key, player, score)
            return response.status_code != 503 and body_of(response)

        return await until(attempt)
