"""Compiled Python extensions, when a submitted change edits what they are built from."""

from msgspec.structs import replace

from ...actors.runs.verifying.records import Submission
from ...actors.settings import runner_profiles
from ...actors.settings.run import RunSettings
from ...storage.content import trees
from ...storage.db.store import Store
from ...storage.text import headline, path_text

_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".pyx", ".pxd", ".pxi", ".rs", ".f90")


def edited_sources(store: Store, base: str, changes: list[Submission]) -> list[str]:
    """Return the files in compiled languages that `changes` edit, outside the tests' folders."""
    edits = (edit for change in changes for edit in trees.diff(store, base, change.tree))
    paths = {path_text(edit.path) for edit in edits if trees.leaf(edit.old)}
    sources = (path for path in paths if path.endswith(_COMPILED))
    return sorted(path for path in sources if {"test", "tests"}.isdisjoint(path.split("/")))


def without_builds(settings: RunSettings) -> RunSettings:
    """Lend no extension, since one build cannot be both the base's and the change's."""
    kept = tuple(name for name in settings.dependency_dirs if not name.endswith(".so"))
    return replace(settings, dependency_dirs=kept, has_stale_builds=True)


def obstacle(settings: RunSettings, sources: list[str]) -> str:
    """Say that `sources` go untested, if the folder has builds and the test runner makes none."""
    has_builds = any(name.endswith(".so") for name in settings.dependency_dirs)
    if not (sources and has_builds) or runner_profiles.of(settings.tests).format != "python":
        return ""
    listed = headline(", ".join(sources), 300)
    return f"The tests build nothing, so they do not test {listed}. Set a tests.command that does."
