"""Reading the TOML files that people write into typed structs, with errors that help."""

import difflib
import functools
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
    data = stream.read(limit + 1)
    if len(data) > limit:
        raise Error(f"{source} is larger than {limit >> 20} MiB.")
    try:
        return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeError as error:
        raise Error(f"{source} is not UTF-8 text.", "Save it as UTF-8.") from error


def read(path: Path, kind: type[msgspec.Struct]) -> Values:
    return parse(read_text(path), kind, path)


def parse(text: str, kind: type[msgspec.Struct], source: object) -> Values:
    """Return the values in `text`, normalised for `kind`. `source` names the text in errors."""
    try:
        values = from_toml(text)
    except (ValueError, RecursionError) as error:
        raise Error(
            f"{source} is not valid TOML: {error}.", _odd_character_hint(text, error)
        ) from error
    return normalise(values, kind, source)


def _odd_character_hint(text: str, error: Exception) -> str:
    """Name the character at fault if it may look right, as a curly quote does."""
    position = re.search(r"at line (\d+), column (\d+)\)$", str(error))
    if not position:
        return ""
    line, column = map(int, position.groups())
    character = text.split("\n")[line - 1][column - 1 : column]
    if character.isascii():
        return ""
    return f"The character there is: {unicodedata.name(character, ascii(character)).lower()}."


def normalise(
    values: Values, kind: type[msgspec.Struct], source: object, prefix: str = ""
) -> Values:
    """Return `values` with keys and choices spelt as `kind` spells them. Refuse any other key.

    `prefix` is the dotted name of the section that they are in.
    """
    fields = fields_of(kind)
    result: Values = {}
    for written, value in values.items():
        key = written.strip().lower().replace("-", "_")
        if key not in fields:
            message = f"{source} has an unknown key {prefix + written[:100]!r}."
            raise Error(message, _suggest_key(key, fields, prefix))
        if key in result:
            raise Error(f"{source} gives {prefix + key!r} twice.")
        result[key] = _normalise_value(value, fields[key], source, f"{prefix}{key}.")
    return result


def _suggest_key(key: str, fields: Mapping[str, inspect.Type], prefix: str) -> str:
    valid = [prefix + name for name in fields]
    for name, field in fields.items():
        if inner := section(field):
            valid += [f"{name}.{inner_name}" for inner_name in fields_of(inner)]

    def likeness(dotted_name: str) -> float:
        return difflib.SequenceMatcher(None, key[:100], dotted_name.rpartition(".")[2]).ratio()

    nearest = max(valid, key=likeness)
    hint = f"Did you mean {nearest!r}?"
    if prefix and likeness(nearest) < 0.7:
        hint += " A key that belongs to no section goes above them all."
    return hint


def _normalise_value(value: object, field: inspect.Type, source: object, prefix: str) -> object:
    inner = section(field)
    if inner and isinstance(value, dict):
        return normalise(cast(Values, value), inner, source, prefix)
    if isinstance(field, inspect.VarTupleType) and isinstance(value, list):
        return [
            _normalise_value(item, field.item_type, source, prefix)
            for item in cast(list[Any], value)
        ]
    if isinstance(field, inspect.DictType) and isinstance(value, dict):
        return {
            key: _normalise_value(item, field.value_type, source, prefix)
            for key, item in cast(Values, value).items()
        }
    name = prefix.removesuffix(".")
    if isinstance(value, int) and value.bit_length() > 63:
        raise Error(f"{source} has too large a number in {name!r}.")
    if not isinstance(value, str):
        return value
    if "\0" in value:
        raise Error(f"{source} has a NUL in {name!r}.")
    return value.strip().lower() if _ignores_case(value, field) else value


def _ignores_case(value: str, field: inspect.Type) -> bool:
    """Whether `value` is a choice, or a name that the field takes only in lower case."""
    pattern = field.pattern if isinstance(field, inspect.StrType) else None
    if pattern and not re.search(pattern, value):
        return bool(re.search(pattern, value.strip().lower()))
    return isinstance(field, inspect.LiteralType)


@functools.cache
def fields_of(kind: type[msgspec.Struct]) -> Mapping[str, inspect.Type]:
    return {f.name: f.type for f in cast(inspect.StructType, inspect.type_info(kind)).fields}


def section(field: inspect.Type) -> type[msgspec.Struct] | None:
    """Return the struct that `field` holds, if it holds one."""
    return field.cls if isinstance(field, inspect.StructType) else None


def convert(values: Values, kind: type[S], source: object) -> S:
    try:
        return msgspec.convert(values, kind, strict=False)
    except msgspec.ValidationError as error:
        raise Error(f"{source} is not valid: {str(error).replace('`$.', '`')}.") from error


def overlaid(below: Mapping[str, Any], above: Mapping[str, Any]) -> Values:
    """Return `below` with the values of `above`. Tables are merged, and all else is replaced."""
    result = dict(below)
    for key, value in above.items():
        under = result.get(key)
        if isinstance(value, dict) and isinstance(under, dict):
            result[key] = overlaid(cast(Values, under), cast(Values, value))
        else:
            result[key] = value
    return result
