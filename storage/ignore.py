"""`.gitignore` rules, nested as git nests them."""

import functools
import re

import pathspec


class Rules:
    """The rules in force in one folder: its own, then those of the folders above."""

    def __init__(self, layers: tuple[tuple[int, pathspec.GitIgnoreSpec], ...] = ()) -> None:
        self._layers = layers

    def within(self, folder: bytes, gitignore: bytes) -> "Rules":
        skip = len(folder) + 1 if folder else 0
        return Rules(((skip, _compile(gitignore)), *self._layers))

    def ignores(self, path: bytes, is_folder: bool) -> bool:
        for skip, spec in self._layers:
            name = path[skip:].decode(errors="replace") + ("/" if is_folder else "")
            if (verdict := spec.check_file(name).include) is not None:
                return verdict
        return False


@functools.lru_cache(maxsize=256)
def _compile(gitignore: bytes) -> pathspec.GitIgnoreSpec:
    lines = gitignore.decode("utf-8-sig", errors="replace").splitlines()
    return pathspec.GitIgnoreSpec.from_lines(filter(_valid, lines))


def _valid(line: str) -> bool:
    """Git passes over a pattern that it cannot read, where pathspec raises."""
    try:
        pathspec.GitIgnoreSpec.from_lines([line], backend="simple")
    except (ValueError, re.error):
        return False
    return True
