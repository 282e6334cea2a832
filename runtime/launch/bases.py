"""A verification's base as a folder, from which its settings, cards and skills are read."""

import tempfile
from collections.abc import Generator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ...storage.content import trees
from ...storage.files.checkout import checkout, remove
from ...storage.test_repository import cache
from ..config import toml
from ..config.settings import FILE, Settings
from ..home.runtime import Runtime

_NAMING_FILES = ("model", "cards", "agents", "hooks", "suspension")  # Keys of the settings.


@contextmanager
def folder_of(runtime: Runtime, tree: str) -> Generator[Path]:
    """Yield a folder with the files of `tree`. It lasts if its settings may name some of them."""
    store = runtime.store
    text = (trees.read(store, tree, FILE.encode()) or b"").decode("utf-8-sig", errors="replace")
    if toml.parse(text, Settings, f"The base's {FILE}").keys() & _NAMING_FILES:
        yield cache.part(runtime.home / "caches/bases", tree, partial(checkout, store, tree))
        return
    folder = Path(tempfile.mkdtemp(prefix="folkmoot-base-"))
    try:
        checkout(store, tree, folder)
        yield folder
    finally:
        remove(bytes(folder))
