"""A host's way to its plugin's instance."""

from collections.abc import Callable

from ...storage.errors import Error
from . import loading
from .channel import Call, Crash
from .inside.instance import Instance, agent_class
from .process import Process
from .processes import Processes
from .turn import PluginTurn


class Handle:
    """Calls the methods of one plugin's instance. Only its host's thread uses it.

    The instance is in a process of its own, unless its class is one that a test has defined.
    """

    def __init__(self, processes: Processes, on_death: Callable[[str], None]) -> None:
        """`on_death` gets the address of an attached plugin whose process died between turns."""
        self._processes = processes
        self._on_death = on_death
        self._address = ""
        self._process: Process | None = None
        self._local: Instance | None = None

    def begin_turn(self) -> None:
        """Start the turn's clock. If the process has died since the last turn, this one crashes."""
        if self._process and self._process.cause:
            raise Crash(str(self._process.cause))
        if self._process:
            self._process.allow(self._processes.limits.turn, "Its turn")

    def runs(self, code: str) -> bool:
        """Whether the instance has started, from the code at that address."""
        if self._process:
            return self._process.code == code and not self._process.is_stopped
        return self._local is not None

    def start(self, turn: PluginTurn, code: str) -> None:
        """Make a new instance from `code`, or without that from the files on disk, and start it."""
        self.stop()
        source = turn.me.card.plugin
        try:
            if kind := loading.registered_class(source):
                self._local = Instance(agent_class(kind, source))
            else:
                turn.state.plugin_code = self._start_process(turn, code)
            self.call(turn, "on_start")
        except Error:
            self.stop()
            raise

    def _start_process(self, turn: PluginTurn, code: str) -> str:
        address = turn.me.address
        source = turn.me.card.plugin
        processes = self._processes
        if turn.me.run:
            process = processes.start(address, transient=True)
        else:
            process = processes.start(address, on_death=lambda: self._on_death(address))
        self._address = address
        self._process = process
        code = code or processes.store(source, processes.find(process, source))
        processes.load(process, code)
        self.begin_turn()
        return code

    def call(self, turn: PluginTurn, method: str, *arguments: object) -> None:
        """Call a method of the instance, and raise what it raises."""
        call = Call(method, arguments, turn.me.address, turn.now, turn.state.agent_state)
        if self._process:
            done = self._process.request(call, turn)
        else:
            assert self._local is not None
            done = self._local.call(call, lambda ask: ask.put_to(turn))
            if done.error:
                done.error.add_note(done.traceback)
        turn.state.agent_state = done.value or call.state
        if done.error:
            raise done.error

    def stop(self) -> None:
        if self._process:
            self._processes.stop(self._address, self._process)
        self._process = None
        self._local = None
