"""Parsers for files that anyone may have written."""

import ast
import json
import re
import threading
import tomllib
from collections.abc import Callable
from typing import Any

MAX_KEY_PARTS = 32
MAX_PYTHON = 1 << 20  # A longer file is not parsed, since its tree takes 200 times the room.
_PYTHON_PARSER = threading.RLock()
_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_LONG_KEY = re.compile(rf"(?:\.{_PART}){{{MAX_KEY_PARTS}}}")


def from_toml(text: str) -> dict[str, Any]:
    """Parse TOML with no long dotted key, whose cost in tomllib is the square of its length."""
    if _LONG_KEY.search(text):
        raise ValueError(f"A key has more than {MAX_KEY_PARTS} parts")
    return tomllib.loads(text)


def _from_json_lines(text: str) -> list[object]:
    return [json.loads(line) for line in text.split("\n") if line.strip()]


def _from_python(text: str) -> ast.Module | None:
    return python_module(text) if len(text) <= MAX_PYTHON else None


BY_SUFFIX: dict[str, Callable[[str], object]] = {
    ".json": json.loads,
    ".jsonl": _from_json_lines,
    ".toml": from_toml,
    ".py": _from_python,
}


def python_module(source: str | bytes) -> ast.Module:
    """Parse Python. In Python 3.11, two threads that do so at once can raise SystemError."""
    with _PYTHON_PARSER:
        return ast.parse(source)
