"""Errors as HTTP answers."""

from typing import Any, NamedTuple, cast

import msgspec
from litestar import Request, Response
from litestar.exceptions import HTTPException
from litestar.types import Receive, Scope, Send

from ...storage.errors import coded
from ...storage.text import clip
from ..problems import Problem, to_problem

MAX_DETAIL = 4000
STATUSES = {
    "invalid": 400,
    "unauthenticated": 401,
    "denied": 403,
    "not_found": 404,
    "wrong_method": 405,
    "conflict": 409,
    "full": 409,
    "too_large": 413,
    "not_json": 415,
    "key_reused": 422,
    "too_fast": 429,
    "fault": 500,
    "unavailable": 503,
    "store": 507,
}
HEADERS = {"unauthenticated": {"WWW-Authenticate": "Bearer"}, "too_fast": {"Retry-After": "1"}}


class ErrorAnswer(NamedTuple):
    problem: Problem
    status: int
    headers: dict[str, str]


def as_json(
    value: object, status: int = 200, headers: dict[str, str] | None = None
) -> Response[Any]:
    content = msgspec.json.encode(value)
    return Response(content, status_code=status, media_type="application/json", headers=headers)


def to_response(error: Exception) -> Response[Any]:
    answer = describe(error, route_hint="GET /openapi.json lists the routes.")
    return as_json(answer.problem, answer.status, answer.headers)


def describe(error: Exception, route_hint: str = "") -> ErrorAnswer:
    """Return what to answer. `route_hint` is for a request that the framework itself refused."""
    headers: dict[str, str] = {}
    if isinstance(error, HTTPException) and error.status_code < 500:
        code = next((c for c, status in STATUSES.items() if status == error.status_code), "invalid")
        headers |= error.headers or {}
        error = coded(code, f"{error.detail}.", route_hint)
    problem = to_problem(error, hide_cause=True)
    return ErrorAnswer(
        problem=msgspec.structs.replace(problem, detail=clip(problem.detail, MAX_DETAIL)),
        status=STATUSES.get(problem.error, 400),
        headers=headers | HEADERS.get(problem.error, {}),
    )


async def send_response(
    response: Response[Any], scope: Scope, receive: Receive, send: Send
) -> None:
    """Answer from outside the routes, where the framework does not do so."""
    request = Request[Any, Any, Any](scope)
    await cast(Any, response).to_asgi_response(None, request)(scope, receive, send)
