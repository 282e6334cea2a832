"""What passes between the service and a plugin's process.

The service sends one request at a time. The process answers with `Done`, and before that may send
any number of `Ask`, each of which gets an `Answer`. No class of the plugin's own ever crosses.
"""

import pickle
import signal
import socket
from typing import Any

import msgspec

from ...storage.errors import Error

DUMP_SIGNAL = signal.SIGRTMAX - 1  # Has the process write its threads' stacks, and end.


class Code(msgspec.Struct, frozen=True):
    """One version of a plugin's own code, as the store keeps it."""

    source: str
    tree: str  # Laid out as a folder on Python's path.
    # Where the tree's files and packages came from. Empty for an installed distribution.
    originals: dict[str, str]
    release: str  # The version of its distribution, if it has one.

    @property
    def version(self) -> str:
        digest = self.tree[:8]
        return f"{self.release} ({digest})" if self.release else digest


class Find(msgspec.Struct, frozen=True):
    """Asks for the `Found` of a source. None of its code is run."""

    source: str


class Found(msgspec.Struct, frozen=True):
    parts: dict[str, str]  # The files and folders to keep, by their paths in the tree.
    release: str = ""
    is_installed: bool = False


class Load(msgspec.Struct, frozen=True):
    """Has the process import the code, of which `folder` is a copy."""

    code: Code
    folder: str
    is_hook: bool


class Call(msgspec.Struct, frozen=True):
    """Calls a method of the agent. `on_start` first makes a new instance."""

    method: str
    arguments: tuple[object, ...]
    address: str
    now: float
    state: bytes  # `Agent.state`, as JSON. `Done` brings it back.


class Notify(msgspec.Struct, frozen=True):
    """Calls a hook's function."""

    event: dict[str, Any]


Request = Find | Load | Call | Notify


class Ask(msgspec.Struct, frozen=True):
    """Calls a method of the host's `PluginTurn`."""

    method: str
    arguments: tuple[object, ...]
    keywords: dict[str, object]

    def put_to(self, host: object) -> Any:
        return getattr(host, self.method)(*self.arguments, **self.keywords)


class Answer(msgspec.Struct, frozen=True):
    value: Any = None
    error: Exception | None = None


class Crash(Error):
    """The plugin's process has ended, or its code raised something other than an `Error`."""


class Done(msgspec.Struct, frozen=True):
    value: Any = None
    error: Error | None = None
    traceback: str = ""


class Channel:
    """One end of the socket between the two."""

    def __init__(self, end: socket.socket) -> None:
        self.socket = end
        self._reader = end.makefile("rb")

    def send(self, message: Request | Ask | Answer | Done) -> None:
        self.socket.sendall(pickle.dumps(message))

    def receive(self) -> Any:
        """Return the next message, or raise `EOFError` if the other side has gone."""
        try:
            return pickle.load(self._reader)
        except (pickle.UnpicklingError, ConnectionError) as error:
            raise EOFError from error

    def close(self) -> None:
        self._reader.close()
        self.socket.close()
