"""`.gitignore` rules, nested as git nests them."""

import functools
import re
from typing import TYPE_CHECKING

import xxhash

if TYPE_CHECKING:
    import pathspec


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
            if (verdict := _compile(gitignore).check_file(name).include) is not None:
                return verdict
        return False


@functools.lru_cache(maxsize=256)
def _compile(gitignore: bytes) -> "pathspec.GitIgnoreSpec":
    import pathspec  # Slow to import, and most commands scan nothing.

    lines = gitignore.decode("utf-8-sig", errors="replace").splitlines()
    return pathspec.GitIgnoreSpec.from_lines(filter(_valid, lines))


def _valid(line: str) -> bool:
    """Git passes over a pattern that it cannot read, where pathspec raises."""
    import pathspec

    try:
        pathspec.GitIgnoreSpec.from_lines([line], backend="simple")
    except (ValueError, re.error):
        return False
    return True
