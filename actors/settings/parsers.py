"""Parsers for files that anyone may have written."""

import ast
import json
import re
import tomllib
from collections.abc import Callable
from typing import Any

MAX_KEY_PARTS = 32
MAX_PYTHON = 1 << 20  # A longer one is not parsed, since its tree takes 200 times the room.
_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_LONG_KEY = re.compile(rf"(?:\.{_PART}){{{MAX_KEY_PARTS}}}")


def from_toml(text: str) -> dict[str, Any]:
    """tomllib takes time and memory by the square of a dotted key's length."""
    if _LONG_KEY.search(text):
        raise ValueError(f"A key has more than {MAX_KEY_PARTS} parts")
    return tomllib.loads(text)


BY_SUFFIX: dict[str, Callable[[str], object]] = {
    ".json": json.loads,
    ".jsonl": lambda text: [json.loads(line) for line in text.split("\n") if line.strip()],
    ".toml": from_toml,
    ".py": lambda text: len(text) > MAX_PYTHON or ast.parse(text),
}
