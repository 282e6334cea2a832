"""`.gitignore` rules, nested as git nests them."""

import functools
import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import xxhash

from .errors import Error
from .text import shown

if TYPE_CHECKING:
    import pathspec

    Specs = list[pathspec.GitIgnoreSpec]

MAX_RULES = 1 << 20
_CLASSES = {  # Git has them, and pathspec does not.
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": " \t",
    "digit": "0-9",
    "lower": "a-z",
    "space": " \t",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}


def read(path: Path) -> bytes:
    """Going on without its rules would store what they keep out."""
    if path.stat().st_size > MAX_RULES:
        raise Error(f"{shown(bytes(path))} is larger than {MAX_RULES >> 20} MiB.")
    return path.read_bytes()


class Rules:
    """The rules in force in one folder: its own, then those of the folders above."""

    def __init__(self, layers: tuple[tuple[int, bytes], ...] = (), key: int = 0) -> None:
        self._layers = layers
        self.key = key  # Equal for equal rules.

    def within(self, folder: bytes, gitignore: bytes) -> "Rules":
        skip = len(folder) + 1 if folder else 0
        key = xxhash.xxh3_64_intdigest(b"%d %d " % (self.key, skip) + gitignore)
        return Rules(((skip, gitignore), *self._layers), key)

    def ignores(self, path: bytes, is_folder: bool) -> bool:
        for skip, gitignore in self._layers:
            name = path[skip:].decode(errors="replace") + ("/" if is_folder else "")
            for spec in _compile(gitignore):
                if (verdict := spec.check_file(name).include) is not None:
                    return verdict
        return False


@functools.lru_cache(maxsize=256)
def _compile(gitignore: bytes) -> "Specs":
    text = gitignore.decode("utf-8-sig", errors="replace")
    return _specs(re.sub(r"\[:(\w+):\]", lambda m: _CLASSES.get(m[1], m[0]), text).splitlines())


def _specs(lines: list[str]) -> "Specs":
    """The last first. Git passes over a pattern that it cannot read, and RE2 takes only so many."""
    import pathspec  # Slow to import, and most commands scan nothing.

    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            return [pathspec.GitIgnoreSpec.from_lines(lines)]
    except Exception:  # pathspec, `re` and RE2 each raise their own.
        half = len(lines) // 2
        return _specs(lines[half:]) + _specs(lines[:half]) if half else []
