"""Hiding the secrets of settings and cards from everyone but an owner.

They are masked by value, in all that leaves for anyone else, since they also turn up in a test's
output, an error, or the repository's own folkmoot.toml.
"""

import dataclasses
import importlib
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple, TypeVar, cast

import msgspec
from msgspec.structs import replace

from ...storage.errors import Error

T = TypeVar("T")
MASK = "\N{BULLET}" * 3 + "secret" + "\N{BULLET}" * 3
_ASSIGNED = rb"""["']?[ \t]*[=:][ \t]*["']?"""  # As in NAME=x, "NAME": "x" and user:x.
_PATTERN_MEMORY = 1 << 30  # A bound, of which RE2 takes only what it needs.


class Secret(NamedTuple):
    value: str
    name: str = ""  # If there is one, the value is masked only where it follows this name.


class Masker:
    """Hides secrets, at a cost that follows the size of the text and not their number."""

    def __init__(self, secrets: Collection[Secret]) -> None:
        self._pattern = _pattern_of(secrets) if secrets else None

    def hide(self, value: T) -> T:
        """`value`, with a mask in the place of each secret in its text and bytes, at any depth."""
        if not self._may_hold_a_secret(value):
            return value
        return self._hidden_within(value)

    def _may_hold_a_secret(self, value: object) -> bool:
        """Searching it as a whole is far quicker than walking it."""
        if not self._pattern or value is None or isinstance(value, int | float):
            return False
        try:
            return bool(self._pattern.search(msgspec.msgpack.encode(value)))
        except (OverflowError, UnicodeError):
            return True

    def _hidden_within(self, value: Any) -> Any:
        def hidden_fields(names: Iterable[str]) -> dict[str, Any]:
            return {name: self.hide(getattr(value, name)) for name in names}

        if type(value) is str:
            return self._hidden_within(_encoded(value)).decode(errors="surrogatepass")
        if isinstance(value, bytes):
            return cast(Any, self._pattern).sub(_masked, value)
        if isinstance(value, msgspec.Struct):
            return replace(value, **hidden_fields(value.__struct_fields__))
        if dataclasses.is_dataclass(value):
            names = (field.name for field in dataclasses.fields(value))
            return dataclasses.replace(cast(Any, value), **hidden_fields(names))
        if isinstance(value, dict):
            pairs = cast(dict[Any, Any], value).items()
            return {self.hide(key): self.hide(inner) for key, inner in pairs}
        if isinstance(value, list | tuple | set | frozenset):
            kind: Any = cast(Any, value).__class__
            items = [self.hide(item) for item in cast(Iterable[Any], value)]
            return getattr(kind, "_make", kind)(items)  # A named tuple has `_make`.
        return value


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _pattern_of(secrets: Iterable[Secret]) -> Any:
    """A match is a secret, after a group that holds its name if it needs one."""
    re2: Any = importlib.import_module("re2")
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1  # It reads any bytes.
    options.longest_match = True
    options.max_mem = _PATTERN_MEMORY
    options.log_errors = False  # An error would quote the pattern.
    choices: list[bytes] = []
    for secret in sorted(secrets):
        name = b"(%s%s)" % (re2.escape(_encoded(secret.name)), _ASSIGNED) if secret.name else b""
        choices.append(name + re2.escape(_encoded(secret.value)))
    return re2.compile(b"|".join(choices), options)


def _masked(match: Any) -> bytes:
    name = match.group(match.lastindex) if match.lastindex else b""
    return name + MASK.encode()


def require_unmasked(given: object) -> None:
    """Saving what was read with a mask in it would destroy the secret."""
    text = repr(given).replace("\\\\u2022", "\N{BULLET}")  # As JSON within a field has it.
    if MASK in text:
        raise Error(
            f"It holds {MASK}, which stands for a secret that only an owner sees.",
            "Nothing was written. Leave that part out, or ask an owner to make the change.",
        )
