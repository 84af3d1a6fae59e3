"""`/openapi.json`, made from the route table and the types that its routes name."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

import msgspec

from leaderboard import limits

from .messages import Response, json_response
from .replies import Page, Problem
from .routing import ROUTES, Call, Freshness, Media, Route, route
from .schemas import Schema, Schemas, default_of

TEXT: Schema = {"type": "string"}
ID: Schema = TEXT | {"minLength": 1, "maxLength": limits.ID_BYTES}
HEADERS: dict[str, Schema] = {
    "Leaderboard-Version": {"description": "The game's version that was read or written.", "schema": TEXT},
    "Leaderboard-Stale": {"description": "`true` if the node cannot vouch that it is current.", "schema": TEXT},
    "Idempotent-Replayed": {"description": "`true` for a repeat, which changed nothing.", "schema": TEXT},
    "ETag": {"description": "Send it back as If-None-Match.", "schema": TEXT},
}


def _parameters(schemas: Schemas, route: Route) -> Iterator[Schema]:
    for name in re.findall(r"{(\w+)}", route.pattern):
        yield {"name": name, "in": "path", "required": True, "schema": ID}
    for query in (route.query, Freshness) if route.kind == "read" else (route.query,):
        for field in msgspec.structs.fields(query):
            schema = schemas.of(field.type, field.name)
            schema = schema["anyOf"][0] if "anyOf" in schema else schema  # a query has no null
            if isinstance(schema["type"], list):
                schema = {"type": [each for each in schema["type"] if each != "null"]}
            yield {"name": field.name, "in": "query", "required": field.required, "schema": schema} | default_of(field)
    if _is_write(route) and not route.ignores_attempt:
        schema = ID | {"maxLength": limits.IDEMPOTENCY_KEY_BYTES}
        yield {"name": "Idempotency-Key", "in": "header", "schema": schema}
    if route.reply is Page:
        yield {"name": "If-None-Match", "in": "header", "schema": TEXT}


def _is_write(route: Route) -> bool:
    return route.method != b"GET" and route.scope != "read"


def _json(schemas: Schemas, kind: Any, media_type: str = "application/json") -> Schema:
    return {"content": {media_type: {"schema": schemas.of(kind)}}}


def _responses(schemas: Schemas, route: Route) -> Schema:
    if route.reply is None:
        success: Schema = {}
    elif isinstance(route.reply, Media):
        success = {"content": {media_type: {} for media_type in route.reply.types}}
    else:
        success = _json(schemas, route.reply)
    applies = {
        "Leaderboard-Version": route.kind != "server",
        "Leaderboard-Stale": route.kind != "server" and not _is_write(route),
        "Idempotent-Replayed": _is_write(route) and not route.ignores_attempt,
        "ETag": route.reply is Page,
    }
    success["headers"] = {name: {"$ref": f"#/components/headers/{name}"} for name in HEADERS if applies[name]}
    statuses = (204,) if route.reply is None else route.statuses
    responses = {str(status): {"description": HTTPStatus(status).phrase} | success for status in statuses}
    if route.reply is Page:
        responses["304"] = {"description": "The page has not changed."}
    return responses | {
        "4XX": {"$ref": "#/components/responses/Refused"},
        "5XX": {"$ref": "#/components/responses/Failed"},
    }


def _operation(schemas: Schemas, route: Route, name: str) -> Schema:
    operation: Schema = {
        "operationId": re.sub(r"_(.)", lambda match: match[1].upper(), name),
        "summary": name.replace("_", " ").capitalize(),
        "security": [{"key": [scope]} for scope in (route.scope, route.other_scope) if scope],
        "parameters": list(_parameters(schemas, route)),
        "responses": _responses(schemas, route),
    }
    if route.body is not None:
        is_required = any(field.required for field in msgspec.structs.fields(route.body))
        operation["requestBody"] = {"required": is_required} | _json(schemas, route.body)
    return operation


@cache
def document() -> Schema:
    schemas = Schemas()
    routes = [each for by_method in ROUTES.values() for each in by_method.values()]
    uses = Counter(each.handler.__name__ for each in routes)
    paths: dict[str, Schema] = {}
    for each in sorted(routes, key=lambda each: each.pattern):
        method, name = each.method.decode().lower(), each.handler.__name__
        unique_name = name if uses[name] == 1 else f"{method}_{name.partition('_')[2]}"
        paths.setdefault(each.pattern, {})[method] = _operation(schemas, each, unique_name)
    problem = _json(schemas, Problem, "application/problem+json")
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "leaderboard-engine",
            "version": version("leaderboard-engine"),
            "description": "Scores are exact. Where a language would round one, send it as a string.",
        },
        "paths": paths,
        "components": {
            "schemas": dict(sorted(schemas.components.items())),
            "headers": HEADERS,
            "responses": {
                "Refused": {"description": "The request is at fault, and changed nothing."} | problem,
                "Failed": {"description": "A 503 says whether a write was refused or may have happened."} | problem,
            },
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


@route("GET /openapi.json", None, "server", reply=dict[str, Any])
def get_openapi(call: Call) -> Response:
    return json_response(document())
