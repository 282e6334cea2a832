"""One home's store, kernel and attached agents, put together."""

import os
import threading
from collections.abc import Callable, Generator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from ...actors.agents.external.invocation import BoardAccess
from ...actors.board import records as board
from ...actors.kernel.actor import Actor
from ...actors.kernel.effects import Effect
from ...actors.kernel.instructions import Announce
from ...actors.kernel.kernel import Kernel
from ...actors.kernel.records import Audit, Registration
from ...actors.plugins.processes import Processes
from ...actors.user_files import requests as file_requests
from ...storage.db.store import Store
from ...storage.delivering import delivery
from ...storage.errors import Error
from ...storage.files.workspaces import Workspaces
from ...storage.upkeep import pages
from ..config import cards, merging, variables
from ..config.secret_values import Secrets
from ..config.settings import Overrides, Settings, StoreSettings, Tracing
from . import crashes
from .identity import SignInCodes, TaskTokens
from .presence import Presence
from .roster import Roster

# Some behaviours and effects need the operations, which lie above this layer.
Wire = Callable[["Runtime"], tuple[dict[str, Callable[[], Actor]], list[Effect[Any]]]]


class Runtime:
    """An open home, which every operation works on. Only the home's owner may make one."""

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
        self._applied_settings: Settings | None = None
        pages.require_sound_meta(home / "store")
        with ExitStack() as opened:
            opened.enter_context(crashes.watching(home))
            self.store = Store(home / "store")
            opened.callback(self.store.close)
            self._start(wire)
            self._opened = opened.pop_all()

    def _start(self, wire: Wire) -> None:
        self.secrets = Secrets(self.store)
        self.workspaces = Workspaces(self.store, self.home / "workspaces")
        self.workspaces.clear()
        delivery.recover(self.store)
        self.tracing = Tracing()
        with suppress(Error):  # Faulty settings are for the commands that need them to report.
            self.tracing = self._apply_quota().tracing
        self.on_close = ExitStack()  # Unwound once the kernel has stopped, with the store open.
        self.plugin_processes = Processes(self.store, self.home, self.secrets.hidden_in_news)
        self.on_close.callback(self.plugin_processes.close)
        self.behaviours, effects = wire(self)
        self.kernel = Kernel(self.store, self.behaviours, effects)
        address = file_requests.ADDRESS
        self._user_files = Registration(address, address, cards.shipped("desk"))
        self.kernel.register(self._user_files)
        self.kernel.wake("", only=address)
        self.roster = Roster(self.kernel)
        self._warned = False
        self.kernel.observe(self._warn_if_filling)

    def _overrides(self) -> Overrides:
        return self.defaults if self.url else variables.read_overrides({}, os.environ)

    def _load_settings(self, overrides: Overrides) -> Settings:
        return merging.load(self.store, self.home, self.home, overrides).settings

    def apply_store_settings(self) -> StoreSettings:
        """Read the store's settings afresh, put its quota in force, and return them."""
        return self._apply_quota().store

    def _apply_quota(self) -> Settings:
        settings = self._load_settings(self._overrides())
        self.store.quota = int(settings.store.quota_gb * 1e9)
        return settings

    def _warn_if_filling(self, _: list[Audit]) -> None:
        """Announce once that the store is filling.

        This runs in the router's thread, which cannot wait for a commit.
        """
        warning = self.store.warning if self.url else ""
        had_warned = self._warned
        self._warned = bool(warning)
        if warning and not had_warned:
            self.kernel.post(self._user_files, [Announce("store.filling", warning)])

    def apply_settings(self) -> Settings:
        """Bring the plugins and hooks into line with the home's settings, once in a process."""
        with self.management_lock:
            if not self._applied_settings:
                overrides = self._overrides()
                home_settings = self._load_settings(overrides)
                service = home_settings.service
                self.kernel.set_limits(runs=service.runs, turn_deadline=service.turn_deadline)
                self.plugin_processes.set_limits(service.plugin_memory_mib, service.turn_deadline)
                self.secrets.learn(home_settings)
                self.roster.follow(home_settings, overrides.endpoints)
                self._applied_settings = home_settings
            return self._applied_settings

    @contextmanager
    def board_access(self, worker: Registration) -> Generator[BoardAccess | None]:
        """Yield a board worker's way to its task in the API, and None for any other agent.

        In a run, a shared task would let the coder and the tester talk.
        """
        if not self.url or worker.parent != board.ADDRESS:
            yield None
            return
        task = worker.address.rpartition("/")[2]
        with self.task_tokens.issued(worker, task) as token:
            yield BoardAccess(self.url, token, task)

    def open_board(self) -> None:
        """Wake the board. Without a service, it keeps its records and starts nothing."""
        if not self.kernel.is_awake(board.ADDRESS):
            self.apply_settings()
            self.kernel.wake("", only=board.ADDRESS)

    def start_plugins(self) -> None:
        """Set the plugins and hooks going. A command that only looks does not."""
        with self.management_lock:
            if not self.kernel.is_awake(""):
                self.apply_settings()
                self.roster.start_earlier_plugins()
                self.kernel.wake("")

    def close(self) -> None:
        self.kernel.stop()
        self.on_close.close()
        self.workspaces.clear()
        self._opened.close()
