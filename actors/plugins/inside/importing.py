"""Importing a plugin from the copy of its code, whatever is on disk now."""

import importlib
import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType

from ....storage.errors import Error, explain
from ..channel import FILE_FOLDER, Code
from ..loading import file_of

FILE_MODULE = "folkmoot_plugin"  # The name of the module that a plugin's file becomes.


def load(code: Code, copy: Path) -> object:
    """Import the file or module of the code's source, and return what the source names there."""
    location, _, name = code.source.rpartition(":")
    finder = _CopyFinder(code, copy)
    sys.meta_path.insert(0, finder)  # Ahead of any folder that the plugin puts on the path.
    sys.path.insert(0, str(copy))  # For namespace packages, and the distribution's metadata.
    try:
        file = file_of(code.source)
        module = _import_file(file, copy, finder) if file else importlib.import_module(location)
    except (Exception, SystemExit) as error:
        raise Error(f"{location} cannot be loaded: {explain(error)}") from error
    if not hasattr(module, name):
        raise Error(f"{location} has no {name}.")
    return getattr(module, name)


def _import_file(file: Path, copy: Path, finder: "_CopyFinder") -> ModuleType:
    sys.path.append(str(file.parent))  # For a sibling whose name is worked out as it runs.
    kept = str(copy / FILE_FOLDER / file.name)
    loader = SourceFileLoader(FILE_MODULE, kept)
    spec = ModuleSpec(FILE_MODULE, loader, origin=finder.shown_path(kept))
    spec.has_location = True
    module = importlib.util.module_from_spec(spec)
    sys.modules[FILE_MODULE] = module
    loader.exec_module(module)
    return module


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
            spec.origin = self.shown_path(spec.origin)
        return spec

    def shown_path(self, kept: str) -> str:
        """Return a module's `__file__`: where it came from, so that it finds the files beside it.

        If that place is gone, or was an installed distribution's, it is the path in the copy.
        """
        path = Path(kept).relative_to(self._copy)
        for part in (path, *path.parents):
            if original := self._originals.get(str(part)):
                shown = Path(original, path.relative_to(part))
                return str(shown) if os.path.isdir(shown.parent) else kept
        return kept
