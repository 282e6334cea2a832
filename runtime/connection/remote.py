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
    """Calls operations at the service that FOLKMOOT_URL names."""

    def __init__(self) -> None:
        self._client = Client()

    def call(self, operation: Operation[T]) -> T:
        method, template, path_fields = route_of(type(operation))
        fields = {k: v for k, v in msgspec.to_builtins(operation).items() if v is not None}
        segments: dict[str, str] = {}
        for name in path_fields:
            segment = str(fields.pop(name))
            if not segment.strip(". ") or "/" in segment:
                raise Error(f"There is no {name} {segment!r}.")
            segments[name] = quote(segment)
        answer = self._client.request(method, template.format(**segments), fields)
        result_type: Any = operation.result_type()
        return msgspec.convert(answer, result_type)
