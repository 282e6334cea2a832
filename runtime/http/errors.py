"""Errors as HTTP answers."""

import logging
from typing import Any

import msgspec
from litestar import Response
from litestar.exceptions import HTTPException

from ...storage.errors import Error, coded, explain
from ...storage.text import clean, clip

log = logging.getLogger(__name__)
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


class Problem(msgspec.Struct, frozen=True, omit_defaults=True):
    error: str  # A code, for programs.
    detail: str
    hint: str
    valid_transitions: list[str] | None = None  # After an illegal move of a task.


def as_json(
    value: object, status: int = 200, headers: dict[str, str] | None = None
) -> Response[Any]:
    content = msgspec.json.encode(value)
    return Response(content, status_code=status, media_type="application/json", headers=headers)


def answer(error: Exception) -> Response[Any]:
    return as_json(*described(error))


def described(error: Exception) -> tuple[Problem, int, dict[str, str]]:
    headers: dict[str, str] = {}
    if isinstance(error, HTTPException) and error.status_code < 500:
        code = next((c for c, status in STATUSES.items() if status == error.status_code), "invalid")
        headers |= error.headers or {}
        error = coded(code, f"{error.detail}.", "GET /openapi.json lists the routes.")
    elif isinstance(error, OSError):
        error = Error(f"{explain(error)}.")
    elif not isinstance(error, Error):
        log.error("A request failed", exc_info=error)
        error = coded("fault", "This is a fault in Folkmoot.", "The service's log has the cause.")
    problem = Problem(
        error.code, clip(clean(error.message), 4000), clean(error.hint), **error.facts
    )
    return problem, STATUSES.get(error.code, 400), headers | HEADERS.get(error.code, {})
