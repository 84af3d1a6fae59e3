"""Requests and responses, apart from how they travel."""

from collections.abc import Coroutine
from http import HTTPStatus
from typing import Any

from leaderboard import codec
from leaderboard.engine.access import key_in
from leaderboard.errors import Problem, Unauthorized, Unavailable
from leaderboard.model import Request as Request

JSON = b"content-type: application/json\r\n"

# The status, whole header lines, and the body.
Response = tuple[int, bytes, bytes]
Answer = Response | Coroutine[Any, Any, Response]


def bearer_key(request: Request) -> bytes:
    return key_in(request.headers.get(b"authorization", b""))


def json_response(value: Any, status: int = 200, headers: bytes = b"") -> Response:
    return status, JSON + headers, codec.encode(value)


def problem_response(problem: Problem, headers: bytes = b"") -> Response:
    document = {
        "type": "about:blank",
        "title": HTTPStatus(problem.status).phrase,
        "status": problem.status,
        "code": problem.code,
        "detail": problem.detail,
    }
    if isinstance(problem, Unavailable):
        document["outcome"] = problem.outcome
        headers += b"retry-after: 1\r\n"
    elif isinstance(problem, Unauthorized):
        headers += b"www-authenticate: Bearer\r\n"
    return problem.status, b"content-type: application/problem+json\r\n" + headers, codec.encode(document)
