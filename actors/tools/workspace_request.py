"""A piece of work in a workspace, which cannot tell whether it runs here or on another machine."""

from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Self, TypeVar

import msgspec

from ...storage.db.store import Store
from ...storage.files.workspaces import Workspaces
from ..kernel.effects import Job
from ..settings.run import RunSettings

T = TypeVar("T")


@dataclass(frozen=True)
class ExecutionContext:
    """What a request is given by the machine that carries it out."""

    store: Store
    workspaces: Workspaces
    home: Path  # The data directory.
    settings: RunSettings
    job: Job


class WorkspaceRequest(msgspec.Struct, Generic[T], frozen=True):
    """A command or a test run on the files of `tree`. Its result is a `T`."""

    tree: str

    def carry_out(self, context: ExecutionContext) -> T:
        raise NotImplementedError

    def for_worker(self, context: ExecutionContext) -> Self:
        """Return the request with what it needs of this machine, which a worker cannot look up."""
        return self

    def resulting_tree(self, result: T) -> str:
        """Return the tree that the request left. By default its changes are not wanted."""
        return self.tree

    @property
    def workspace_owner(self) -> str:
        """The agent whose workspace the request uses. Empty for a throw-away workspace."""
        return ""

    @property
    def may_run_remotely(self) -> bool:
        return True
