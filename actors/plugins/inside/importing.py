"""Importing a plugin from the copy of its code, whatever is on disk now."""

import importlib
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path

from ....storage.errors import Error, explain
from ..channel import Code
from ..loading import file_of, module_of


def load(code: Code, copy: Path) -> object:
    """Import the file or module of the code's source, and return what the source names there."""
    location, _, name = code.source.rpartition(":")
    # The finder goes ahead of any folder that the plugin puts on the path.
    sys.meta_path.insert(0, _CopyFinder(code, copy))
    # For namespace packages, the distribution's metadata and the children of `multiprocessing`.
    sys.path.insert(0, str(copy))
    if file := file_of(code.source):
        sys.path.append(str(file.parent))  # For a sibling whose name is worked out as it runs.
    try:
        module = importlib.import_module(module_of(code.source))
    except (Exception, SystemExit) as error:
        raise Error(f"{location} cannot be loaded: {explain(error)}") from error
    if not hasattr(module, name):
        raise Error(f"{location} has no {name}.")
    return getattr(module, name)


class _CopyFinder:
    """Finds the modules that the copy holds."""

    def __init__(self, code: Code, copy: Path) -> None:
        self._originals = code.originals
        self._copy = copy

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        folder = self._copy.joinpath(*name.split(".")[:-1])
        spec = PathFinder.find_spec(name, [str(folder)]) if folder.is_dir() else None
        if spec is None or spec.origin is None:  # A namespace package may have parts elsewhere.
            return None
        if isinstance(spec.loader, SourceFileLoader):
            spec.origin = self._shown_path(spec.origin)
        return spec

    def _shown_path(self, kept: str) -> str:
        """Return a module's `__file__`: where it came from, so that it finds the files beside it.

        If that place is gone, or was an installed distribution's, it is the path in the copy.
        """
        path = Path(kept).relative_to(self._copy)
        for part in (path, *path.parents):
            if original := self._originals.get(str(part)):
                shown = Path(original, path.relative_to(part))
                return str(shown) if os.path.isdir(shown.parent) else kept
        return kept
