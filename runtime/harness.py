"""Testing a plugin on the real runtime, in a home of its own. `Harness` is public."""

import json
import tempfile
from pathlib import Path
from typing import Any, Self

import msgspec

from ..actors import Agent
from ..actors.kernel import records
from ..actors.models import catalog
from ..actors.plugins import loading
from ..actors.plugins.turn import PluginState
from ..storage.db.database import Txn
from ..storage.errors import Error
from .client import Message
from .config import cards
from .connection.local import LocalConnection
from .home.runtime import Runtime
from .operations.admin.agents import AddAgent
from .operations.admin.messages import AcknowledgeMail, AwaitReply, Receive, SendMessage

__all__ = ["Harness"]
ID = "plugin"


class Harness:
    """`card` is a shipped card's name or a path, and `model` is as for `--model`.

    Each call waits until the plugin has nothing left to do, and raises if it crashed.
    """

    def __init__(
        self, agent: type[Agent], *, card: str = "plugin", model: str = "", timeout: float = 30
    ) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="folkmoot-harness-")
        self._link, self._timeout = LocalConnection(Path(self._folder.name).resolve()), timeout
        try:
            given = msgspec.to_builtins(cards.load(cards.locate(card, Path.cwd())))
            given["model"] = (model and catalog.normalise(model, Path.cwd())) or given["model"]
            self._link.call(AddAgent(ID, given, loading.register_class(agent)))
            self._settle()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._link.close()
        self._folder.cleanup()

    def tell(self, text: str = "", *, topic: str = "text", **fields: Any) -> str:
        """Send it a message as a person, and return the message's id."""
        id = self._link.call(SendMessage(ID, text, topic, fields)).id
        self._settle()
        return id

    def ask(self, text: str = "", *, topic: str = "text", **fields: Any) -> str:
        """The text of its reply."""
        id = self.tell(text, topic=topic, **fields)
        reply = self._link.call(AwaitReply(id, min(self._timeout, 60))).reply
        if reply is None:
            raise Error(f"The plugin did not reply within {self._timeout:g} s.")
        return reply

    def received(self, wait: float = 0) -> list[Message]:
        """What it has sent to that person unasked, since the last call."""
        messages = self._link.call(Receive(wait, 1000)).items
        self._link.call(AcknowledgeMail([message.id for message in messages]))
        return messages

    @property
    def state(self) -> dict[str, Any]:
        with self._runtime.store.read() as txn:
            stored = records.STATES.get(txn, ID)
        return (
            json.loads(msgspec.msgpack.decode(stored, type=PluginState).agent_state)
            if stored
            else {}
        )

    def restart(self) -> None:
        """Stop the runtime and start it again. Only what is durable is left."""
        self._link.close()
        self._runtime.start_plugins()
        self._settle()

    @property
    def _runtime(self) -> Runtime:
        owner = self._link.try_to_own()
        assert owner is not None
        return owner.runtime

    def _settle(self) -> None:
        kernel = self._runtime.kernel

        def idle(txn: Txn) -> bool | None:
            busy = any(records.MAIL.items(txn, f"{ID}|")) or any(
                records.EFFECTS.items(txn, f"|{ID}|")
            )
            return not busy or None

        if not kernel.wait(idle, self._timeout):
            raise Error(f"The plugin is still busy after {self._timeout:g} s.")
        if (pulse := kernel.pulse(ID)).state == "failing":
            raise Error(f"The plugin crashed: {pulse.error}")
