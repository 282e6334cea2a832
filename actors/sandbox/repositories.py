"""Which git repository a test run or an agent's command finds."""

from pathlib import Path

from ...storage.content import trees
from ...storage.db.store import Store
from ...storage.test_repository import history, start_commit
from ...storage.test_repository.history import History
from ...storage.test_repository.repository import GitState, OwnWork, Repository
from ..settings.run import RunSettings
from .caches import caches_of


def cache_folder(settings: RunSettings, home: Path) -> Path:
    return caches_of(settings, home) / "history.git"


def history_of(settings: RunSettings, home: Path) -> History | None:
    if not settings.head:
        return None
    return history.copy_of(Path(settings.repo), settings.head, cache_folder(settings, home))


def for_tests(
    store: Store, settings: RunSettings, home: Path, state: GitState
) -> Repository | None:
    """Return the repository of a test run. It has none where the user has no commit."""
    if not settings.head:
        return None
    return Repository(store, state, history_of(settings, home), settings.surroundings)


def for_agent(
    store: Store, settings: RunSettings, home: Path, tree: str, *, sees_start: bool
) -> Repository:
    """Return the repository in which `tree` is an agent's uncommitted work.

    Unless the agent `sees_start`, it has nothing of the starting code, nor of its history.
    """
    past = None
    start = trees.EMPTY
    if sees_start:
        past = history_of(settings, home)
        start = tree if settings.start is None else settings.start
    surroundings = settings.surroundings if past else trees.EMPTY
    commit = start_commit.of(store, start, surroundings, past, cache_folder(settings, home))
    new_files = {
        change.path: file
        for change in trees.diff(store, start, tree)
        if (file := trees.leaf(change.new)) and not trees.leaf(change.old)
    }
    return Repository(store, OwnWork(commit, new_files), past, surroundings)
