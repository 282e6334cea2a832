"""The OpenAPI document, made from the operations' own types."""

import importlib.metadata
import inspect
from typing import Any

import msgspec

from ...actors.kernel.envelope import Event, snake_case
from ..client import Message
from ..operations.catalog import OPERATIONS, Kind, route_of
from .errors import Problem

Json = dict[str, Any]
TEXT = {"type": "string"}
REF = "#/components/schemas/{name}"


def document() -> Json:
    kinds = list(OPERATIONS.values())
    types: list[Any] = [Problem, Event, Message, *(kind.result_type() for kind in kinds)]
    (problem, _, _, *rest), schemas = msgspec.json.schema_components(
        [*types, *kinds], ref_template=REF
    )
    paths: dict[str, Json] = {}
    for kind, result, own in zip(kinds, rest, rest[len(kinds) :], strict=False):
        method, path, _ = route_of(kind)
        fields = schemas.pop(own["$ref"].rpartition("/")[2])
        responses = _responses("application/json", result, problem)
        paths.setdefault(path, {})[method.lower()] = _operation(kind, fields) | responses

    stream = _responses("text/event-stream", TEXT, problem)
    cursor = {"type": "integer", "minimum": 0}
    filters = [_parameter(name, "query", TEXT) for name in ("run", "type")]
    filters += [_parameter("after", "query", cursor), _parameter("Last-Event-ID", "header", cursor)]
    others: dict[str, Json] = {
        "/api/events": {
            "summary": "Follow events. Each `data` is an Event.",
            "parameters": filters,
            **stream,
        },
        "/api/inbox/stream": {
            "summary": "Follow your messages. Each `data` is a Message.",
            **stream,
        },
        "/healthz": {"summary": "Whether the store takes commits.", "security": []}
        | _responses("application/json", {"type": "object"}, problem),
        "/metrics": {"summary": "Prometheus metrics.", "security": []}
        | _responses("text/plain", TEXT, problem),
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Folkmoot", "version": importlib.metadata.version("folkmoot")},
        "security": [{"token": []}],
        "paths": paths | {path: {"get": entry} for path, entry in others.items()},
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(kind: Kind, fields: Json) -> Json:
    method, path, named = route_of(kind)
    properties: Json = fields["properties"]
    required = [name for name in fields["required"] if name not in named]
    parameters = [_parameter(name, "path", properties.pop(name), required=True) for name in named]
    needs = "what your card may send and read" if kind.NEEDS == "gate" else f"`{kind.NEEDS}`"
    entry: Json = {
        "operationId": snake_case(kind.public_name()),
        "summary": inspect.getdoc(kind),
        "description": f"Takes {needs}.",
        "tags": [path.split("/")[2]],
    }
    if method == "POST":
        parameters.append(_parameter("Idempotency-Key", "header", TEXT))
        body = {"type": "object", "properties": properties, "required": required}
        content = {"application/json": {"schema": body | {"additionalProperties": False}}}
        entry["requestBody"] = {"required": bool(required), "content": content}
    else:
        parameters += [_parameter(n, "query", s, n in required) for n, s in properties.items()]
    return entry | {"parameters": parameters}


def _parameter(name: str, place: str, schema: Json, required: bool = False) -> Json:
    parameter = {"name": name, "in": place, "required": required}
    if schema.get("type") == "object":
        return parameter | {"content": {"application/json": {"schema": schema}}}
    return parameter | {"schema": schema}


def _responses(media: str, schema: Json, problem: Json) -> Json:
    failed = {"description": "An error.", "content": {"application/json": {"schema": problem}}}
    done = {"description": "Done.", "content": {media: {"schema": schema}}}
    return {"responses": {"200": done, "default": failed}}
