"""Secrets in settings and cards, which only an owner sees.

They are masked by value, in all that leaves for anyone else, since they also turn up in a test's
output, an error, or the repository's own folkmoot.toml.
"""

import dataclasses
from collections.abc import Iterable
from typing import Any, TypeVar, cast

import msgspec
from msgspec.structs import replace

from ...storage.errors import Error

T = TypeVar("T")
MASK = "\N{BULLET}" * 3 + "secret" + "\N{BULLET}" * 3


def hide(value: T, secrets: frozenset[str]) -> T:
    """`value`, with a mask in the place of each secret in its text and bytes, at any depth."""
    if not secrets:
        return value
    try:  # Searching it as a whole is far quicker than walking it.
        packed = msgspec.msgpack.encode(value)
        found = [secret for secret in secrets if _encoded(secret) in packed]
    except (OverflowError, UnicodeError):
        found = list(secrets)
    return _hidden(value, sorted(found, key=len, reverse=True)) if found else value


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _hidden(value: Any, secrets: list[str]) -> Any:
    def with_fields(names: Iterable[str]) -> dict[str, Any]:
        return {name: _hidden(getattr(value, name), secrets) for name in names}

    if type(value) is str:
        for secret in secrets:
            value = value.replace(secret, MASK)
    elif isinstance(value, bytes):
        for secret in secrets:
            value = value.replace(_encoded(secret), MASK.encode())
    elif isinstance(value, msgspec.Struct):
        return replace(value, **with_fields(value.__struct_fields__))
    elif dataclasses.is_dataclass(value):
        names = (field.name for field in dataclasses.fields(value))
        return dataclasses.replace(cast(Any, value), **with_fields(names))
    elif isinstance(value, dict):
        pairs = cast(dict[Any, Any], value).items()
        return {_hidden(key, secrets): _hidden(inner, secrets) for key, inner in pairs}
    elif isinstance(value, list | tuple | set | frozenset):
        kind: Any = cast(Any, value).__class__
        items = [_hidden(item, secrets) for item in cast(Iterable[Any], value)]
        return getattr(kind, "_make", kind)(items)
    return value


def require_unmasked(given: object) -> None:
    """Saving what was read with a mask in it would destroy the secret."""
    text = repr(given).replace("\\\\u2022", "\N{BULLET}")  # As JSON within a field has it.
    if MASK in text:
        raise Error(
            f"It holds {MASK}, which stands for a secret that only an owner sees.",
            "Nothing was written. Leave that part out, or ask an owner to make the change.",
        )
