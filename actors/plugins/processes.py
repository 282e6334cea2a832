"""All the processes of one data directory's plugins and Python hooks."""

import threading
from collections import Counter
from collections.abc import Callable, Generator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ...storage.db.store import Store
from ...storage.errors import Error
from ..cards import Card
from ..kernel.envelope import new_id
from ..kernel.supervision import Limits as RouterLimits
from ..sandbox.usage import MIB, machine_memory
from . import keeping, loading
from .channel import Code, Done, Find, Found, Load
from .process import Limits, Process

MAX_TRANSIENT = 64
LOAD_SECONDS = 60  # For finding and importing a plugin's code.


class Processes:
    """Starts processes, each under a name, and stops them. Any thread may call.

    An attached plugin's process lasts. One of a role or a hook is *transient*: past
    `MAX_TRANSIENT` of those, the one that has been idle longest is stopped.
    """

    def __init__(self, store: Store, home: Path, masked: Callable[[str], str]) -> None:
        self._store = store
        self._masked = masked
        self._copies = keeping.Copies(store, home)
        self._changed = threading.Condition()
        self._lasting: dict[str, Process] = {}
        self._transient: dict[str, Process] = {}  # The one that was used last comes last.
        self._users = Counter[str]()
        self._is_closed = False
        self.set_limits(0, RouterLimits.turn_deadline)

    def set_limits(self, memory_mib: int, turn_deadline: float) -> None:
        self.limits = Limits(memory_mib * MIB or machine_memory() // 4, turn_deadline)

    def keep(self, source: str) -> str:
        """Store a plugin's code as it is on disk, and return its address. Raise unless it loads."""
        if loading.registered_class(source):
            return ""
        loading.require_file(source)
        name = f"{source.rpartition(':')[2]}/{new_id()}"
        process = self.start(name)
        try:
            self.load(process, self.store(source, self.find(process, source)))
        finally:
            self.stop(name, process)
        return process.code

    def with_code(self, card: Card) -> Card:
        """Return a role's card with the code of its plugin, if it has one, as that is now."""
        return replace(card, plugin_code=self.keep(card.plugin)) if card.plugin else card

    def find(self, process: Process, source: str) -> Found:
        """Have a new process find the code. It sees what was installed after the service began."""
        return value_of(process.request(Find(source)))

    def store(self, source: str, found: Found) -> str:
        return keeping.keep(self._store, source, found)

    def load(self, process: Process, address: str, *, is_hook: bool = False) -> None:
        code = self._store.load(address, Code)
        process.folder = str(self._copies.of(code))
        value_of(process.request(Load(code, process.folder, is_hook)))
        process.code = address

    def start(
        self, name: str, *, transient: bool = False, on_death: Callable[[], None] = lambda: None
    ) -> Process:
        """Start a process, once any other of that name has ended.

        For a transient one, call this within `in_use`.
        """
        with self._changed:
            earlier = self._lasting.get(name) or self._transient.get(name)
        if earlier:
            self.stop(name, earlier)
        with self._changed:
            if transient:
                self._changed.wait_for(self._make_room)
            if self._is_closed:
                raise Error("The runtime is shutting down.")
            process = Process(name, self.limits, self._masked, on_death)
            (self._transient if transient else self._lasting)[name] = process
        process.allow(LOAD_SECONDS, "Loading it")
        return process

    def _make_room(self) -> bool:
        if len(self._transient) < MAX_TRANSIENT or self._is_closed:
            return True
        idle = next((name for name in self._transient if name not in self._users), None)
        if idle is None:
            return False
        self._transient.pop(idle).stop()
        return True

    @contextmanager
    def in_use(self, name: str) -> Generator[None]:
        """Within the block, the process of that name is not stopped to make room."""
        with self._changed:
            self._users[name] += 1
        try:
            yield
        finally:
            with self._changed:
                self._users -= Counter([name])
                if name in self._transient:
                    self._transient[name] = self._transient.pop(name)
                self._changed.notify_all()

    def stop(self, name: str, process: Process) -> None:
        process.stop()
        with self._changed:
            for processes in (self._lasting, self._transient):
                if processes.get(name) is process:
                    del processes[name]
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            processes = [*self._lasting.values(), *self._transient.values()]
            self._changed.notify_all()
        for process in processes:
            process.stop(wait=False)
        for process in processes:
            process.stop()


def value_of(done: Done) -> Any:
    if done.error:
        raise done.error
    return done.value
