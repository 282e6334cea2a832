"""Reading the TOML files that people write into typed structs, with errors that help."""

import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec
from msgspec import inspect

from ..storage.errors import Error, explain

MAX_FILE = 1 << 20
Values = dict[str, Any]
S = TypeVar("S", bound=msgspec.Struct)


def read_text(path: Path, limit: int = MAX_FILE) -> str:
    try:
        if path.exists() and not path.is_file():
            raise Error(f"{path} is not a file.")
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(limit + 1)
    except OSError as error:
        raise Error(f"{explain(error)}.") from error
    except UnicodeError as error:
        raise Error(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from error
    if len(text) > limit:
        raise Error(f"{path} is larger than {limit >> 20} MiB.")
    return text


def parse(text: str, kind: type[msgspec.Struct], source: object) -> Values:
    try:
        return known(tomllib.loads(text), kind, source)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise Error(f"{source} is not valid TOML: {error}.") from error


def known(values: Values, kind: type[msgspec.Struct], source: object, above: str = "") -> Values:
    """`values` with the keys of `kind` in their own letter case. Any other key is an error."""
    fields = fields_of(kind)
    result: Values = {}
    for written, value in values.items():
        key = written.lower().replace("-", "_")
        if key not in fields:
            valid = [above + name for name in fields]
            valid += [
                f"{n}.{i}" for n, t in fields.items() if (s := section(t)) for i in fields_of(s)
            ]
            near = max(valid, key=lambda name: _likeness(key, name.rpartition(".")[2]))
            hint = f"Did you mean {near!r}?"
            if above and _likeness(key, near.rpartition(".")[2]) < 0.7:
                hint += " A key that belongs to no section goes above them all."
            raise Error(f"{source} has an unknown key {above + written!r}.", hint)
        if key in result:
            raise Error(f"{source} gives {above + key!r} twice.")
        result[key] = _settled(value, fields[key], source, f"{above}{key}.")
    return result


def _settled(value: object, field: inspect.Type, source: object, above: str) -> object:
    if (inner := section(field)) and isinstance(value, dict):
        return known(cast(Values, value), inner, source, above)
    if isinstance(field, inspect.VarTupleType) and isinstance(value, list):
        return [_settled(item, field.item_type, source, above) for item in cast(list[Any], value)]
    if isinstance(field, inspect.LiteralType) and isinstance(value, str):
        return value.strip().lower()
    return value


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
