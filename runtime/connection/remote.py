"""A command's way to the operations of a service, over HTTP."""

from typing import Any, TypeVar
from urllib.parse import quote

import msgspec

from ...storage.errors import Error
from ..client import Client
from ..operations.base import Operation
from ..operations.catalog import route_of

T = TypeVar("T")


class RemoteConnection:
    def __init__(self) -> None:
        self._client = Client()

    def call(self, operation: Operation[T]) -> T:
        method, path, named = route_of(type(operation))
        fields = {k: v for k, v in msgspec.to_builtins(operation).items() if v is not None}
        parts = {name: str(fields.pop(name)) for name in named}
        for name, part in parts.items():
            if not part.strip(". ") or "/" in part:
                raise Error(f"There is no {name} {part!r}.")
        path = path.format(**{name: quote(part) for name, part in parts.items()})
        result: Any = operation.result_type()
        return msgspec.convert(self._client.request(method, path, fields), result)
