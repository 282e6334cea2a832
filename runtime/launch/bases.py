"""A verification's base as a folder, from which its settings, cards and skills are read."""

import tempfile
from collections.abc import Generator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ...storage.content import trees
from ...storage.db.store import Store
from ...storage.errors import Error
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
    if _may_name_files(store, tree):
        yield cache.part(runtime.home / "caches/bases", tree, partial(checkout, store, tree))
        return
    folder = Path(tempfile.mkdtemp(prefix="folkmoot-base-"))
    try:
        checkout(store, tree, folder)
        yield folder
    finally:
        remove(bytes(folder))


def _may_name_files(store: Store, tree: str) -> bool:
    text = (trees.read(store, tree, FILE.encode()) or b"").decode("utf-8-sig", errors="replace")
    try:
        return not toml.parse(text, Settings, FILE).keys().isdisjoint(_NAMING_FILES)
    except Error:  # It may be a link. If it is wrong, reading the settings says so.
        return True
