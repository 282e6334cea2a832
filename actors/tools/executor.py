"""Work in a workspace, carried out here or on another machine. It cannot tell which."""

from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Self, TypeVar

import msgspec

from ...storage.store import Store
from ...storage.workspaces import Workspaces
from .. import extras
from ..kernel.effects import Job
from ..settings import Setup

T = TypeVar("T")


@dataclass(frozen=True)
class Place:
    store: Store
    workspaces: Workspaces
    home: Path
    setup: Setup
    job: Job


class Order(msgspec.Struct, Generic[T], frozen=True):
    tree: str

    def do(self, place: Place) -> T:
        raise NotImplementedError

    def for_worker(self, place: Place) -> Self:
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


def execute(place: Place, order: Order[T]) -> T:
    if not (place.setup.cluster.scheduler and order.travels):
        return order.do(place)
    extras.require("cluster")
    from . import cluster

    return cluster.execute(place, order)
