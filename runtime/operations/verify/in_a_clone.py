"""A shell line that runs an old test on a change's code, for a reader who has only a clone."""

import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ....actors.runs.records import Run
from ....actors.runs.verifying.records import Submission
from ....actors.settings import runner_profiles
from ....actors.user_files.retesting import grouped
from ....actors.verdicts.findings import Finding
from ....actors.verdicts.submitted import reruns
from ....storage.content import trees
from ....storage.db.store import Store
from ....storage.errors import Error
from ....storage.files import commits, git
from ....storage.text import path_text

MAX_LINE = 1500  # Characters. A report would cut a longer one.


@dataclass
class InAClone:
    """Makes the lines for one change. Each works in a temporary git worktree, and removes it."""

    store: Store
    run: Run
    change: Submission

    def line(self, finding: Finding) -> str:
        """Return the line, or "" if git cannot make the files on which the test failed."""
        if finding.is_of_new_form or not (finding.tree and self.change.commit):
            return ""
        try:
            paths = self._taken_from_base(finding.tree)
            if not paths or not self._is_committed:
                return ""
            steps = [*self._checking_out, *self._environment]
        except Error:  # The repository may be gone.
            return ""
        test = "" if reruns.runs_whole_suite(finding.command) else finding.test
        command = reruns.command_by_hand(self.run.settings.tests, test)
        source = f"--source={self.run.meta.head}"
        steps.append(shlex.join(["git", "--literal-pathspecs", "restore", source, "--", *paths]))
        line = f"({' && '.join([*steps, grouped(command)])})"
        return line if command and line.isprintable() and len(line) <= MAX_LINE else ""

    @property
    def _folder(self) -> Path:
        return Path(self.run.settings.repo)

    @property
    def _base(self) -> str:
        return self.run.test_inputs.start

    def _taken_from_base(self, tree: str) -> list[str]:
        """Return the paths that make `tree` of the change, once they are as the base has them.

        There are none if a file of `tree` is neither the change's nor the base's.
        """
        paths: set[bytes] = set()
        for path in self._differing(self.change.tree, tree):
            as_at_base = [
                each
                for each in (*trees.parents(path), path)
                if trees.lookup(self.store, tree, each)
                == trees.lookup(self.store, self._base, each)
            ]
            if not as_at_base:
                return []
            paths.add(min(as_at_base, key=len))
        return sorted(map(path_text, paths))

    def _differing(self, one: str, other: str) -> set[bytes]:
        changes = trees.diff(self.store, one, other)
        return {change.path for change in changes if trees.is_file_change(change)}

    @cached_property
    def _is_committed(self) -> bool:
        """Whether the change is just its commit. A folder may hold more, or less."""
        if self.change.source == "head":
            return True
        since_base = commits.Commit(self.change.commit, self.run.meta.head, "")
        paths = self._differing(self._base, self.change.tree)
        if paths != set(commits.changed_paths(self._folder, since_base)):
            return False
        committed = commits.tree_of(self.store, self._folder, self.change.commit, paths)
        return paths.isdisjoint(self._differing(committed, self.change.tree))

    @cached_property
    def _prefix(self) -> str:
        repository = git.repository(self._folder)
        if not repository:
            raise Error(f"{self._folder} is not in a git repository.")
        return path_text(repository.prefix)

    @cached_property
    def _checking_out(self) -> list[str]:
        """The steps that end in the run's folder, in a worktree of the change."""
        merged = self._merged_for_the_check()
        start = self.run.meta.head if merged else self.change.commit
        steps = [
            "d=$(mktemp -d)",
            f'git worktree add -q --detach "$d" {start}',
            "trap 'git worktree remove --force \"$d\"' EXIT",
        ]
        if runner_profiles.of(self.run.settings.tests).format == "json":
            for folder in dict.fromkeys(("", self._prefix)):
                name = shlex.quote(f"{folder}node_modules")
                steps.append(f'ln -s "$(git rev-parse --show-toplevel)"/{name} "$d"/{name}')
        steps.append('cd "$d"')
        if merged:
            steps.append(f'git read-tree -u --reset "$(git merge-tree --write-tree HEAD {merged})"')
        if self._prefix:
            steps.append(f"cd {shlex.quote(f'./{self._prefix}')}")
        return steps

    def _merged_for_the_check(self) -> str:
        """If the change is a merge into the base that no clone has, as in CI, return its source."""
        commit = self.change.commit
        parents = git.output(self._folder, "rev-parse", f"{commit}^@").decode().split()
        if len(parents) != 2 or parents[0] != self.run.meta.head:
            return ""
        branches = ("refs/heads", "refs/remotes/origin")
        is_on_a_branch = git.output(self._folder, "for-each-ref", "--contains", commit, *branches)
        return "" if is_on_a_branch else parents[1]

    @cached_property
    def _environment(self) -> list[str]:
        """The steps that find the runner, and put the worktree's code before an installed copy."""
        kind = runner_profiles.of(self.run.settings.tests).format
        if kind == "json":
            return ['export PATH="$PWD/node_modules/.bin:$PATH"']
        source = trees.subtree(trees.lookup(self.store, self.change.tree, b"src"))
        if kind == "python" and source and not trees.lookup(self.store, source, b"__init__.py"):
            return ['export PYTHONPATH="$PWD/src"']
        return []
