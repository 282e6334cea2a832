"""One home's store, kernel and attached agents, put together."""

import os
import threading
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ...actors.agents.external.turn import BoardAccess
from ...actors.board import records as board
from ...actors.kernel.actor import Behaviour
from ...actors.kernel.effects import Effect
from ...actors.kernel.instructions import Announce
from ...actors.kernel.kernel import Kernel
from ...actors.kernel.records import Audit, Registration
from ...actors.user_files import requests as desk
from ...storage.db.store import Store
from ...storage.delivering import delivery
from ...storage.errors import Error
from ...storage.files.workspaces import Workspaces
from ..config import cards, settings
from ..config.secret_values import Secrets
from ..config.settings import Keeping, Overrides, Settings
from .identity import SignInCodes, TaskTokens
from .presence import Presence
from .roster import Roster

# Some behaviours and effects need the operations, which lie above this layer.
Wire = Callable[["Runtime"], tuple[dict[str, Callable[[], Behaviour]], list[Effect[Any]]]]


class Runtime:
    """Only the process that owns `home` may make one."""

    def __init__(self, home: Path, wire: Wire) -> None:
        self.home = home
        self.url = ""  # Where it is served, if it is.
        self.service_id = ""  # New at each start of a service.
        self.defaults = Overrides()  # A service's own flags and variables, beneath each caller's.
        self.management_lock = threading.RLock()  # Held as people or agents come and go.
        self.passwords: dict[str, str] = {}  # By request, until their one use.
        self.presence = Presence()
        self.sign_in_codes = SignInCodes()
        self.task_tokens = TaskTokens()
        self._hosting: Settings | None = None
        self.store = store = Store(home / "store")
        self.secrets = Secrets(store)
        self.workspaces = workspaces = Workspaces(store, home / "workspaces")
        workspaces.clear()
        delivery.recover(store)
        self.behaviours, effects = wire(self)
        self.kernel = Kernel(store, self.behaviours, effects)
        self._desk = Registration(desk.ADDRESS, desk.ADDRESS, cards.shipped("desk"))
        self.kernel.register(self._desk)
        self.kernel.wake("", only=desk.ADDRESS)
        self.roster = Roster(self.kernel)
        self._warned = False
        with suppress(Error):  # Faulty settings are for the commands that need them to report.
            self.apply_store_settings()
        self.kernel.observe(self._mind_quota)

    def _settings(self) -> tuple[Settings, Overrides]:
        own = self.defaults if self.url else settings.read_overrides({}, os.environ)
        return settings.load(self.store, self.home, self.home, own)[0], own

    def apply_store_settings(self) -> Keeping:
        """The store's settings as they are now, with its quota put in force."""
        found = self._settings()[0].store
        self.store.quota = int(found.quota_gb * 1e9)
        return found

    def _mind_quota(self, _: list[Audit]) -> None:
        """In the router's thread, which cannot wait for a commit."""
        warning = self.store.warning if self.url else ""
        was, self._warned = self._warned, bool(warning)
        if warning and not was:
            self.kernel.post(self._desk, [Announce("store.filling", warning)])

    def apply_settings(self) -> Settings:
        """Bring the plugins and hooks into line with the home's settings, once in a process."""
        with self.management_lock:
            if not self._hosting:
                found, own = self._settings()
                self.kernel.set_limits(
                    runs=found.service.runs, turn_deadline=found.service.turn_deadline
                )
                self.secrets.learn(found)
                self.roster.follow(found, own.endpoints)
                self._hosting = found
            return self._hosting

    @contextmanager
    def board_access(self, worker: Registration) -> Generator[BoardAccess | None]:
        """For a worker of the board. In a run, a shared task would let the two sides talk."""
        if not self.url or worker.supervisor != board.ADDRESS:
            yield None
            return
        task = worker.address.rpartition("/")[2]
        with self.task_tokens.issued(worker, task) as token:
            yield BoardAccess(self.url, token, task)

    def open_board(self) -> None:
        """Without a service, the board keeps its records and starts nothing."""
        if not self.kernel.is_awake(board.ADDRESS):
            self.apply_settings()
            self.kernel.wake("", only=board.ADDRESS)

    def start_plugins(self) -> None:
        """Set the plugins and hooks going. A command that only looks does not."""
        with self.management_lock:
            if not self.kernel.is_awake(""):
                self.apply_settings()
                self.roster.rouse()
                self.kernel.wake("")

    def close(self) -> None:
        self.kernel.stop()
        self.workspaces.clear()
        self.store.close()
