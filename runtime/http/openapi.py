"""The OpenAPI document, made from the operations' own types."""

import importlib.metadata
import inspect
from typing import Any

import msgspec

from ...actors.kernel.envelope import Event, snake_case
from ..client import Message
from ..operations.catalog import OPERATIONS, OperationType, route_of
from ..problems import Problem

Json = dict[str, Any]
TEXT = {"type": "string"}
REF = "#/components/schemas/{name}"


def document() -> Json:
    kinds = list(OPERATIONS.values())
    result_types = [kind.result_type() for kind in kinds]
    types: list[Any] = [Problem, Event, Message, *result_types, *kinds]
    references, schemas = msgspec.json.schema_components(types, ref_template=REF)
    problem, _, _, *rest = references
    results = rest[: len(kinds)]
    requests = rest[len(kinds) :]
    paths: dict[str, Json] = {}
    for kind, request, result in zip(kinds, requests, results, strict=True):
        method, path, _ = route_of(kind)
        fields = schemas.pop(request["$ref"].rpartition("/")[2])
        responses = _responses("application/json", result, problem)
        paths.setdefault(path, {})[method.lower()] = _operation(kind, fields) | responses
    return {
        "openapi": "3.1.0",
        "info": {"title": "Folkmoot", "version": importlib.metadata.version("folkmoot")},
        "security": [{"token": []}],
        "paths": paths | {path: {"get": entry} for path, entry in _other_routes(problem).items()},
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _other_routes(problem: Json) -> dict[str, Json]:
    """Return the entries, by path, of the GET routes that are not operations."""
    stream = _responses("text/event-stream", TEXT, problem)
    cursor = {"type": "integer", "minimum": 0}
    filters = [_parameter(name, "query", TEXT) for name in ("run", "type")]
    filters += [_parameter("after", "query", cursor), _parameter("Last-Event-ID", "header", cursor)]
    return {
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


def _operation(kind: OperationType, fields: Json) -> Json:
    method, path, path_fields = route_of(kind)
    properties: Json = fields["properties"]
    required = [name for name in fields["required"] if name not in path_fields]
    parameters = [
        _parameter(name, "path", properties.pop(name), required=True) for name in path_fields
    ]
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


def _parameter(name: str, location: str, schema: Json, required: bool = False) -> Json:
    parameter = {"name": name, "in": location, "required": required}
    if schema.get("type") == "object":
        return parameter | {"content": {"application/json": {"schema": schema}}}
    return parameter | {"schema": schema}


def _responses(media: str, schema: Json, problem: Json) -> Json:
    failed = {"description": "An error.", "content": {"application/json": {"schema": problem}}}
    succeeded = {"description": "Done.", "content": {media: {"schema": schema}}}
    return {"responses": {"200": succeeded, "default": failed}}
