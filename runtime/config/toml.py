"""Reading the TOML files that people write into typed structs, with errors that help."""

import difflib
import io
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO, TypeVar, cast

import msgspec
from msgspec import inspect

from ...actors.settings.parsers import from_toml
from ...storage.errors import Error, explain

MAX_FILE = 1 << 20
Values = dict[str, Any]
S = TypeVar("S", bound=msgspec.Struct)


def read_text(path: Path, limit: int = MAX_FILE) -> str:
    try:
        if path.exists() and not path.is_file():
            raise Error(f"{path} is not a file.")
        with path.open("rb") as file:
            return read_stream(file, path, limit)
    except OSError as error:
        raise Error(f"{explain(error)}.") from error


def read_stream(stream: BinaryIO, source: object, limit: int = MAX_FILE) -> str:
    if len(data := stream.read(limit + 1)) > limit:
        raise Error(f"{source} is larger than {limit >> 20} MiB.")
    try:
        return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeError as error:
        raise Error(f"{source} is not UTF-8 text.", "Save it as UTF-8.") from error


def parse(text: str, kind: type[msgspec.Struct], source: object) -> Values:
    try:
        values = from_toml(text)
    except (ValueError, RecursionError) as error:
        raise Error(f"{source} is not valid TOML: {error}.", _culprit(text, error)) from error
    return normalise(values, kind, source)


def _culprit(text: str, error: Exception) -> str:
    """It may look right, as a no-break space or a curly quote does."""
    if not (at := re.search(r"at line (\d+), column (\d+)\)$", str(error))):
        return ""
    found = text.split("\n")[int(at[1]) - 1][int(at[2]) - 1 :][:1]
    name = "" if found.isascii() else unicodedata.name(found, ascii(found)).lower()
    return name and f"The character there is: {name}."


def normalise(
    values: Values, kind: type[msgspec.Struct], source: object, above: str = ""
) -> Values:
    """`values` with the keys of `kind` in their own letter case. Any other key is an error."""
    fields = fields_of(kind)
    result: Values = {}
    for written, value in values.items():
        key = written.strip().lower().replace("-", "_")
        if key not in fields:
            valid = [above + name for name in fields]
            valid += [
                f"{n}.{i}" for n, t in fields.items() if (s := section(t)) for i in fields_of(s)
            ]
            near = max(valid, key=lambda name: _likeness(key, name.rpartition(".")[2]))
            hint = f"Did you mean {near!r}?"
            if above and _likeness(key, near.rpartition(".")[2]) < 0.7:
                hint += " A key that belongs to no section goes above them all."
            raise Error(f"{source} has an unknown key {above + written[:100]!r}.", hint)
        if key in result:
            raise Error(f"{source} gives {above + key!r} twice.")
        result[key] = _settled(value, fields[key], source, f"{above}{key}.")
    return result


def _settled(value: object, field: inspect.Type, source: object, above: str) -> object:
    if (inner := section(field)) and isinstance(value, dict):
        return normalise(cast(Values, value), inner, source, above)
    if isinstance(field, inspect.VarTupleType) and isinstance(value, list):
        return [_settled(item, field.item_type, source, above) for item in cast(list[Any], value)]
    if isinstance(field, inspect.DictType) and isinstance(value, dict):
        return {
            key: _settled(item, field.value_type, source, above)
            for key, item in cast(Values, value).items()
        }
    if isinstance(value, int) and value.bit_length() > 63:
        raise Error(f"{source} has too large a number in {above[:-1]!r}.")
    if not isinstance(value, str):
        return value
    if "\0" in value:
        raise Error(f"{source} has a NUL in {above[:-1]!r}.")
    return value.strip().lower() if _is_a_word(value, field) else value


def _is_a_word(value: str, field: inspect.Type) -> bool:
    """Whether it is a choice, or a name that the field takes only in lower case."""
    pattern = field.pattern if isinstance(field, inspect.StrType) else None
    if pattern and not re.search(pattern, value):
        return bool(re.search(pattern, value.strip().lower()))
    return isinstance(field, inspect.LiteralType)


def _likeness(one: str, other: str) -> float:
    return difflib.SequenceMatcher(None, one[:100], other).ratio()


def fields_of(kind: type[msgspec.Struct]) -> dict[str, inspect.Type]:
    return {f.name: f.type for f in cast(inspect.StructType, inspect.type_info(kind)).fields}


def section(field: inspect.Type) -> type[msgspec.Struct] | None:
    return field.cls if isinstance(field, inspect.StructType) else None


def convert(values: Values, kind: type[S], source: object) -> S:
    try:
        return msgspec.convert(values, kind, strict=False)
    except msgspec.ValidationError as error:
        raise Error(f"{source} is not valid: {str(error).replace('`$.', '`')}.") from error


def overlaid(below: Mapping[str, Any], above: Mapping[str, Any]) -> Values:
    result = dict(below)
    for key, value in above.items():
        under = result.get(key)
        both = isinstance(value, dict) and isinstance(under, dict)
        result[key] = overlaid(cast(Values, under), cast(Values, value)) if both else value
    return result
