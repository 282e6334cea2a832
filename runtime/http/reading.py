"""Turning a request into an operation, within the limits on size and nesting."""

from codecs import BOM_UTF8
from typing import Any, cast

import msgspec
from litestar import Request

from ...actors.kernel.records import Registration
from ...storage.errors import Error, coded
from ..operations.base import Operation
from ..operations.catalog import OperationType, build

MAX_BODY = 8 << 20
MAX_NESTING = 32

Incoming = Request[Registration, Any, Any]


async def operation_of(request: Incoming, kind: OperationType) -> Operation[Any]:
    if request.method != "POST":
        query: dict[str, Any] = dict(request.query_params)
        if request.method == "DELETE" and "seen" in query:
            query["seen"] = _fields(query["seen"].encode(errors="replace"), "`seen`")
        return build(kind, query | request.path_params, strict=False)
    return build(kind, await fields_of(request) | request.path_params, strict=True)


async def fields_of(request: Incoming) -> dict[str, Any]:
    if request.query_params:
        raise Error("A POST takes its fields as a JSON body, and no query.")
    body = await _body(request)
    media_type = request.content_type[0]
    if (body or media_type) and media_type != "application/json":
        raise coded("not_json", "A body must be JSON.", "Send `Content-Type: application/json`.")
    return _fields(body or b"{}", "The body")


async def _body(request: Incoming) -> bytes:
    too_large = coded("too_large", f"A body holds at most {MAX_BODY >> 20} MiB.")
    if (request.content_length or 0) > MAX_BODY:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY:
            raise too_large
    return bytes(body)


def _fields(body: bytes, what: str) -> dict[str, Any]:
    too_deep = Error(f"JSON may be nested at most {MAX_NESTING} deep.")
    try:
        fields = msgspec.json.decode(body.removeprefix(BOM_UTF8), type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Error(f"{what} is not a JSON object: {error}.") from error
    except RecursionError:
        raise too_deep from None
    if _is_too_deep(fields):
        raise too_deep
    return fields


def _is_too_deep(fields: dict[str, Any]) -> bool:
    level: list[Any] = [fields]  # The objects and arrays at one depth.
    for _ in range(MAX_NESTING):
        inner = (cast(Any, v).values() if isinstance(v, dict) else v for v in level)
        level = [value for values in inner for value in values if isinstance(value, dict | list)]
        if not level:
            return False
    return True
