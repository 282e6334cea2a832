"""Which files belong to the tests, which to the code, and which to both."""

import posixpath
import re
from collections.abc import Iterable

from ...storage.content import trees
from ...storage.db.store import Store
from ...storage.text import path_text
from ..settings.runner_profiles import RunnerProfile, matches
from . import mixed, rust_tests
from .records import Baseline
from .runners.cases import file_of

# Expected output, wherever it is kept.
SUPPORT = (
    *("__snapshots__/", "*.snap", "*.ambr", "*.golden", "golden/", "goldens/", "*.approved.*"),
    *("testdata/", "test_data/", "test-data/", "__fixtures__/", "cassettes/", "/tests/", "/test/"),
)
_TEST_FOLDER = re.compile(rb".*[-_]tests?|testing|specs?|e2e|tests?[-_][^/]*")


class Sides:
    """Says of each path whether it belongs to the tests, to the code or to both."""

    def __init__(
        self,
        profile: RunnerProfile,
        paths: Iterable[bytes],
        baseline: Baseline | None = None,
        code: Iterable[str] = (),
        included: rust_tests.Included | None = None,
    ) -> None:
        """`code` are files that the spec gives to the coder, whatever folder they are in."""
        baseline = baseline or Baseline()
        self.profile = profile
        self._code = {path.encode() for path in code}
        self._included = included or rust_tests.Included()
        self._mixed = {path.encode() for path in baseline.mixed}
        self._has_doctests = any(path.endswith(b".py") for path in self._mixed)
        collected = {file_of(test).encode() for test in baseline.cases if "::" in test}
        # Only Python's runners say whether a file that holds tests holds code too.
        self._files = {
            path
            for path in collected - self._mixed
            if profile.format == "python" or re.search(rb"test|spec", path)
        }
        self._folders: set[bytes] = set()
        for path in paths:
            if path in self._files or profile.is_test(path):
                self._folders.update(_test_folders(path))

    def belongs_to_tests(self, path: bytes) -> bool:
        """Whether all of the file is the tests'."""
        if self.profile.is_test(path) or path in self._files:
            return True
        if path in self._code:
            return False
        if posixpath.basename(path) in mixed.SETTINGS:
            return matches(self.profile.support, path)  # There it is a fixture.
        return (
            self.sets_runner(path)
            or matches((*SUPPORT, *self.profile.support), path)
            or not self._folders.isdisjoint([*trees.parents(path), path])
        )

    def sets_runner(self, path: bytes) -> bool:
        return matches(self.profile.steering, path)

    def mixture(self, path: bytes) -> mixed.Mixture | None:
        """Return how to tell the two sides apart in a file that holds both, or None."""
        if self.belongs_to_tests(path):
            return None
        if settings := mixed.SETTINGS.get(posixpath.basename(path)):
            return settings
        if path.endswith(b".rs"):
            is_for_tests = self._included.is_test_module(path_text(path))
            return mixed.RUST_TEST_MODULE if is_for_tests else mixed.RUST
        if self.profile.format == "cargo" and path_text(path) in self._included.documents:
            return mixed.RUST_PROSE
        if path.endswith(b".py"):
            return mixed.DOCSTRINGS if self._has_doctests else None
        return mixed.PROSE if path in self._mixed else None


def included_in(store: Store, tree: str) -> rust_tests.Included:
    """Return the files of `tree` that its Rust code takes tests from."""
    sources = {
        path_text(path): trees.content(store, entry)
        for path, entry in trees.files(store, tree).items()
        if path.endswith(b".rs") and entry.size <= trees.CHUNK
    }
    return rust_tests.included(sources)


def _test_folders(test_file: bytes) -> list[bytes]:
    """Return the folders around `test_file` that belong to the tests.

    A folder of another name than `tests` counts only where it holds the file itself. In Go every
    package does that.
    """
    folders = trees.parents(test_file)
    named_tests = [f for f in folders if posixpath.basename(f) in (b"tests", b"test")]
    if test_file.endswith(b".go"):
        return named_tests
    return named_tests + [folder for folder in folders[-1:] if _TEST_FOLDER.fullmatch(folder)]
