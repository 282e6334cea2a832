"""Keeping a plugin's code in the store, and the copies on disk from which processes import it."""

import os
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from ...storage.content import trees
from ...storage.db.database import sync
from ...storage.db.store import Store
from ...storage.errors import Error, explain
from ...storage.files import secret_files
from ...storage.files.checkout import checkout, remove
from ...storage.files.user_folders import is_clutter
from .channel import Code, Found

COPIES = "plugin-code"  # The folder of the copies, in the data directory.
MAX_FILES = 20_000
MAX_BYTES = 512 << 20
MAX_DATA_FILE = 16 << 20
MODULE_ENDINGS = (".py", ".so")


def files_of(found: Found) -> dict[str, Path]:
    """Return the files that `found` stands for, by their paths in the tree."""
    files: dict[str, Path] = {}
    for name, path in found.parts.items():
        for inner_name, inner_path in _walk(name, Path(path)):
            files[inner_name] = inner_path
            if len(files) > MAX_FILES:
                raise Error(f"A plugin's own code holds at most {MAX_FILES:,} files.")
    # A distribution's record may name files in a hidden folder, which then is no mere link.
    folders = {str(parent) for name in files for parent in Path(name).parents}
    return {name: path for name, path in files.items() if name not in folders}


def _walk(name: str, path: Path) -> Iterator[tuple[str, Path]]:
    """Yield a file, or all in a folder. A folder that is no part of the code counts as one file."""
    is_foreign = path.name.startswith(".") or is_clutter(bytes(path))
    if is_foreign or not os.path.isdir(path) or not os.access(path, os.R_OK):
        yield name, path
        return
    for inner in path.iterdir():
        if inner.name != "__pycache__":
            yield from _walk(f"{name}/{inner.name}", inner)


def keep(store: Store, source: str, found: Found) -> str:
    """Store the code, and return the address of its `Code`."""
    entries: dict[bytes, trees.Entry] = {}
    size = 0
    try:
        for name, path in files_of(found).items():
            if _stays_out(name, path):
                entries[os.fsencode(name)] = trees.put_bytes(store, bytes(path), "link")
                continue
            size += path.stat().st_size
            if size > MAX_BYTES:
                raise Error(f"A plugin's own code holds at most {MAX_BYTES >> 20} MiB.")
            with path.open("rb") as file:
                kind = "exec" if os.access(path, os.X_OK) else "file"
                entries[os.fsencode(name)] = trees.put_stream(store, file.read, kind)
    except OSError as error:
        raise Error(f"The code of {source} cannot be read: {explain(error)}") from error
    tree = trees.update(store, trees.EMPTY, entries)
    originals = {} if found.is_installed else found.parts
    return store.save(Code(source, tree, originals, found.release))


def _stays_out(name: str, path: Path) -> bool:
    """Whether the tree gets only a link to `path`, which the plugin then reads where it is."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return True
    if path.name.lower().endswith(MODULE_ENDINGS):
        return False
    if path.name.startswith(".") or path.stat().st_size > MAX_DATA_FILE:
        return True
    with path.open("rb") as file:
        return secret_files.is_secret(os.fsencode(name), file.read(secret_files.HEAD))


class Copies:
    """A folder for each version of the code, named after its tree. Any thread may call."""

    def __init__(self, store: Store, home: Path) -> None:
        self._store = store
        self._folder = home.absolute() / COPIES
        self._lock = threading.Lock()
        for copy in self._folder.glob("*"):
            if not store.has(copy.name):  # `gc` has freed it, or it was never finished.
                remove(bytes(copy))

    def of(self, code: Code) -> Path:
        """Return the code's folder. One that is missing is made, whole or not at all."""
        copy = self._folder / (code.tree or "empty")
        with self._lock:
            if not copy.is_dir():
                self._folder.mkdir(mode=0o700, exist_ok=True)
                partial = Path(tempfile.mkdtemp(dir=self._folder))
                checkout(self._store, code.tree, partial)
                for path in partial.rglob("*"):
                    if not path.is_symlink():
                        sync(path)
                partial.rename(copy)
        return copy
