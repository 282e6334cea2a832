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


def read_text(path: Path) -> str:
    try:
        if path.exists() and not path.is_file():
            raise Error(f"{path} is not a file.")
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE + 1)
    except OSError as error:
        raise Error(f"{explain(error)}.") from error
    except UnicodeError as error:
        raise Error(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from error
    if len(text) > MAX_FILE:
        raise Error(f"{path} is larger than {MAX_FILE >> 20} MiB.")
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
        if (inner := section(fields[key])) and isinstance(value, dict):
            value = known(cast(Values, value), inner, source, f"{above}{key}.")
        elif isinstance(field := fields[key], inspect.VarTupleType) and isinstance(value, list):
            inner, items = section(field.item_type), cast(list[Any], value)
            value = [
                known(cast(Values, item), inner, source, f"{above}{key}.")
                if inner and isinstance(item, dict)
                else item
                for item in items
            ]
        result[key] = value
    return result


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
