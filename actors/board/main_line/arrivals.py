"""Finding the git commits in which accepted changes were delivered.

Each new commit is looked at, and not only the last. So work that was merged and then reverted is
known to have been delivered, and does not come back.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from ....storage.content.trees import Change
from ....storage.db.store import Store
from ....storage.files import commits, git
from .recognising import Search
from .records import AcceptedChange, Handout

MAX_COMMITS = 5000  # The newest that one sync looks at.
MAX_ADDED = 200  # Of a commit's new files, those among which a renamed one is looked for.


@dataclass
class Arrivals:
    store: Store
    folder: Path
    changes: Sequence[AcceptedChange]
    handouts: Mapping[int, Handout]  # By the change's number.

    def since(self, old_head: str, head: str) -> dict[int, str]:
        """Return the commit that brought each change, of the commits that `old_head` lacked."""
        arrived: dict[int, str] = {}
        for commit in commits.between(self.folder, old_head, head, MAX_COMMITS):
            missing = [change for change in self.changes if change.number not in arrived]
            if not missing:
                break
            named = {change.number for change in missing if change.id in commit.message}
            arrived |= dict.fromkeys(named | self._by_content(commit, missing, named), commit.id)
        return arrived

    def _by_content(
        self, commit: commits.Commit, missing: list[AcceptedChange], named: set[int]
    ) -> set[int]:
        """Return the changes that a commit holds and its parent did not."""
        numbers = {change.number for change in missing}
        sought = [change for change in missing if change.reverts not in numbers - named]
        if not commit.parent or self.handouts.keys().isdisjoint(numbers - named):
            return set()
        files = [self._files[change.number] for change in sought]
        paths = {file.path for of_one in files for file in of_one}
        # Renamed in a review, a change that only adds files would touch none of its paths.
        may_have_moved = any(not any(file.old for file in of_one) for of_one in files)
        is_touched = not paths.isdisjoint(commits.changed_paths(self.folder, commit))
        if not (is_touched or may_have_moved):
            return set()
        added = commits.changed_paths(self.folder, commit, only_added=True)[:MAX_ADDED]
        if not (is_touched or added):
            return set()
        paths.update(added)
        after = commits.tree_of(self.store, self.folder, commit.id, paths)
        reviewed = [change for change in self._as_reviewed if change.number in numbers]
        searches = [Search(self.store, sought, self.handouts)]
        searches += [Search(self.store, [change]) for change in reviewed]
        brought: set[int] = set()
        for search in searches:
            if held := search.held_by(after):
                before = commits.tree_of(self.store, self.folder, commit.parent, paths)
                brought |= held - search.held_by(before)
        return brought

    @cached_property
    def _files(self) -> dict[int, list[Change]]:
        return {change.number: change.files(self.store) for change in self.changes}

    @cached_property
    def _as_reviewed(self) -> list[AcceptedChange]:
        """The changes as their git branches have them now, with what a review has made of them."""
        versions: list[AcceptedChange] = []
        for change in self.changes:
            branch = self.handouts.get(change.number, Handout()).branch
            for tip in git.tips(self.folder, branch) if branch else ():
                own = commits.naming(self.folder, tip, change.id)
                if own and own.id != tip:
                    paths = change.paths(self.store)
                    versions.append(self._between(change, own.parent, tip, paths))
        return versions

    def _between(
        self, change: AcceptedChange, old: str, new: str, paths: Collection[bytes]
    ) -> AcceptedChange:
        return replace(
            change.becomes("waiting"),
            before=commits.tree_of(self.store, self.folder, old, paths),
            after=commits.tree_of(self.store, self.folder, new, paths),
        )
