"""What a command and the home's owner say on the socket: one line of JSON each way."""

from typing import NamedTuple

import msgspec


class Call(msgspec.Struct):
    operation: str
    key: str  # The idempotency key, so that the call can be repeated to the next owner.
    arguments: msgspec.Raw
    agent: str = ""  # One from another process, in whose name and by whose card it is made.


class Failure(NamedTuple):
    code: str
    message: str
    hint: str
    facts: dict[str, list[str]]


class Answer(msgspec.Struct):
    result: msgspec.Raw = msgspec.Raw(b"null")
    error: Failure | None = None
    warning: str = ""
