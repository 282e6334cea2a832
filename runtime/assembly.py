"""Putting the store, the kernel, the behaviours and the effects together."""

from collections.abc import Callable
from pathlib import Path

from ..actors.agents import loop
from ..actors.agents.steps import Steps
from ..actors.desk import desk
from ..actors.kernel.actor import Behaviour
from ..actors.kernel.kernel import Kernel
from ..actors.kernel.records import Registration
from ..actors.meetings import chair
from ..actors.runs import branch, manager, merging
from ..actors.testing.effects import Checks
from ..storage import delivery
from ..storage.store import Store
from ..storage.workspaces import Workspaces
from . import cards


class Runtime:
    """Only the process that owns `home` may make one."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.store = store = Store(home / "store")
        self.workspaces = workspaces = Workspaces(store, home / "workspaces")
        workspaces.clear()
        delivery.recover(store)
        checks = Checks(store, workspaces, home)
        self.behaviours: dict[str, Callable[[], Behaviour]] = {
            loop.BEHAVIOUR: lambda: loop.Loop(store, workspaces.release),
            branch.BEHAVIOUR: lambda: branch.BranchActor(store),
            manager.BEHAVIOUR: lambda: manager.Manager(store),
            chair.BEHAVIOUR: chair.chair,
            desk.BEHAVIOUR: desk.desk,
        }
        effects = [
            *Steps(store, workspaces, home).effects(),
            *checks.effects(),
            merging.effect(store, checks),
            *desk.Errands(store, home).effects(),
        ]
        self.kernel = Kernel(store, self.behaviours, effects)
        self.kernel.install(Registration(desk.ADDRESS, desk.BEHAVIOUR, cards.shipped("desk")))
        self.kernel.wake("")

    def close(self) -> None:
        self.kernel.stop()
        self.workspaces.clear()
        self.store.close()
