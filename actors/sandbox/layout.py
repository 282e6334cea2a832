"""Where a workspace is on this machine, and where a command in the sandbox finds it."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ...storage.test_repository import enclosing
from ...storage.test_repository.repository import Repository
from ..settings import runner_profiles
from ..settings.run import RunSettings
from . import sandboxes


@dataclass(frozen=True)
class Layout:
    """The paths of one workspace.

    Bubblewrap mounts it at the repository's own path. An editable install names that path, so it
    then finds the workspace's code.
    """

    settings: RunSettings
    folder: Path  # The workspace.
    home: Path  # The data directory.
    side: str = "person"  # A build cache holds what it compiled, so each side has its own.
    git: Repository | None = None  # The one that a command finds, if any.

    @cached_property
    def kind(self) -> str:
        """The name of the sandbox that commands run in."""
        return sandboxes.require(self.settings)

    @property
    def can_mount(self) -> bool:
        """Whether the sandbox has namespaces, and so its own mounts, /tmp and loopback."""
        return self.kind == "bubblewrap"

    @cached_property
    def profile(self) -> runner_profiles.RunnerProfile:
        return runner_profiles.of(self.settings.tests)

    @property
    def repo(self) -> Path:
        """The user's folder, which the workspace stands in for."""
        return Path(self.settings.repo)

    @property
    def is_users_folder(self) -> bool:
        return self.folder == self.repo

    @property
    def is_blind(self) -> bool:
        """Whether the command is the pm's or the tester's, who must not see the work."""
        return self.side.partition(".")[0] in ("pm", "tester")

    @property
    def prefix(self) -> Path:
        """The way from the top of the git repository to the workspace."""
        return self.git.prefix if self.git else Path()

    @cached_property
    def original_top(self) -> Path:
        """The top of the user's git repository, or else their folder."""
        return [self.repo, *self.repo.parents][len(self.prefix.parts)]

    @property
    def real_top(self) -> Path:
        """The top of the git repository that encloses the workspace, or else the workspace."""
        return enclosing.top_of(self.folder, self.prefix)

    @property
    def real_folder(self) -> Path:
        """Where the workspace is while a command runs."""
        return self.real_top / self.prefix

    @property
    def seen_top(self) -> Path:
        """Where a command finds `real_top`."""
        return self.original_top if self.can_mount else self.real_top

    @property
    def seen_as(self) -> Path:
        """Where a command finds the workspace."""
        return self.repo if self.can_mount else self.real_folder

    @property
    def configured_reads(self) -> list[Path]:
        """The paths that `sandbox.read` lists."""
        return [self.repo / os.path.expanduser(path) for path in self.settings.sandbox.read]
