"""Turning a request into an operation, within the limits on size and nesting."""

import hashlib
from typing import Any, cast

import msgspec
from litestar import Request

from ...actors.kernel.envelope import new_id
from ...actors.kernel.instructions import Put
from ...actors.kernel.records import Registration
from ...storage.errors import Error, coded
from ..home.identity import KEYS
from ..home.runtime import Runtime
from ..operations.base import Caller, Operation
from ..operations.catalog import Kind, build

MAX_BODY = 8 << 20
MAX_NESTING = 32

Incoming = Request[Registration, Any, Any]


async def operation_of(request: Incoming, kind: Kind) -> Operation[Any]:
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
    if (body or request.content_type[0]) and request.content_type[0] != "application/json":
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
        fields = msgspec.json.decode(body.removeprefix(b"\xef\xbb\xbf"), type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Error(f"{what} is not a JSON object: {error}.") from error
    except RecursionError:
        raise too_deep from None
    level: list[Any] = [fields]
    for _ in range(MAX_NESTING):
        inner = (cast(Any, v).values() if isinstance(v, dict) else v for v in level)
        level = [value for values in inner for value in values if isinstance(value, dict | list)]
    if level:
        raise too_deep
    return fields


def perform(runtime: Runtime, me: Registration, operation: Operation[Any], header: str) -> object:
    """In a worker thread. `header` is the idempotency key, which is each caller's own."""
    if not header:
        return Caller(runtime, me, new_id()).perform(operation)
    key = hashlib.sha256(f"{me.address} {header}".encode()).hexdigest()[:24]
    public = msgspec.structs.replace(operation, **dict.fromkeys(operation.SECRETS, ""))
    asked = msgspec.json.encode([operation.ROUTE, public], order="deterministic")
    digest = hashlib.sha256(asked).hexdigest()[:24]
    runtime.kernel.submit(me, [Put(KEYS, key, digest)], f"{key}:first")
    with runtime.store.read() as txn:
        if KEYS.get(txn, key) != digest:
            raise coded("key_reused", "That Idempotency-Key was used for another request.")
    return Caller(runtime, me, key).perform(operation)
