"""Work in a workspace, carried out here or on another machine. It cannot tell which."""

from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Self, TypeVar

import msgspec

from ...storage.db.store import Store
from ...storage.files.workspaces import Workspaces
from ..kernel.effects import Job
from ..settings import extras
from ..settings.run import RunSettings

T = TypeVar("T")


@dataclass(frozen=True)
class ExecutionContext:
    store: Store
    workspaces: Workspaces
    home: Path
    settings: RunSettings
    job: Job


class WorkspaceRequest(msgspec.Struct, Generic[T], frozen=True):
    tree: str

    def do(self, context: ExecutionContext) -> T:
        raise NotImplementedError

    def for_worker(self, context: ExecutionContext) -> Self:
        """With what it needs of this machine, which a worker cannot look up."""
        return self

    def made(self, result: T) -> str:
        """The tree that it left, if that is wanted."""
        return self.tree

    @property
    def owned(self) -> str:
        """The agent whose workspace it uses, if it is no throw-away one."""
        return ""

    @property
    def travels(self) -> bool:
        return True


def execute(context: ExecutionContext, request: WorkspaceRequest[T]) -> T:
    if not (context.settings.cluster.scheduler and request.travels):
        return request.do(context)
    extras.require("cluster")
    from . import cluster

    return cluster.execute(context, request)
