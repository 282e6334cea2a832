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
PLUGIN_ID = "plugin"


class Harness:
    """Runs one plugin, and lets a test talk to it as a person would.

    `card` is a shipped card's name or a path, and `model` is as for `--model`. Each call waits
    until the plugin has nothing left to do, and raises if it crashed.
    """

    def __init__(
        self, agent: type[Agent], *, card: str = "plugin", model: str = "", timeout: float = 30
    ) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="folkmoot-harness-")
        self._connection = LocalConnection(Path(self._folder.name).resolve())
        self._timeout = timeout
        try:
            card_values = msgspec.to_builtins(cards.load(cards.locate(card, Path.cwd())))
            if model:
                card_values["model"] = catalog.normalise(model, Path.cwd())
            self._connection.call(AddAgent(PLUGIN_ID, card_values, loading.register_class(agent)))
            self._wait_until_idle()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()
        self._folder.cleanup()

    def tell(self, text: str = "", *, topic: str = "text", **fields: Any) -> str:
        """Send the plugin a message as a person, and return the message's id."""
        id = self._connection.call(SendMessage(PLUGIN_ID, text, topic, fields)).id
        self._wait_until_idle()
        return id

    def ask(self, text: str = "", *, topic: str = "text", **fields: Any) -> str:
        """Send the plugin a message, and return the text of its reply."""
        id = self.tell(text, topic=topic, **fields)
        reply = self._connection.call(AwaitReply(id, min(self._timeout, 60))).reply
        if reply is None:
            raise Error(f"The plugin did not reply within {self._timeout:g} s.")
        return reply

    def received(self, wait: float = 0) -> list[Message]:
        """Return what the plugin has sent to that person unasked, since the last call."""
        messages = self._connection.call(Receive(wait, 1000)).items
        self._connection.call(AcknowledgeMail([message.id for message in messages]))
        return messages

    @property
    def state(self) -> dict[str, Any]:
        with self._runtime.store.read() as txn:
            stored = records.STATES.get(txn, PLUGIN_ID)
        if not stored:
            return {}
        return json.loads(msgspec.msgpack.decode(stored, type=PluginState).agent_state)

    def restart(self) -> None:
        """Stop the runtime and start it again. Only what is durable is left."""
        self._connection.close()
        self._runtime.start_plugins()
        self._wait_until_idle()

    @property
    def _runtime(self) -> Runtime:
        owner = self._connection.try_to_own()
        assert owner is not None
        return owner.runtime

    def _wait_until_idle(self) -> None:
        kernel = self._runtime.kernel

        def idle(txn: Txn) -> bool | None:
            has_mail = any(records.MAIL.items(txn, f"{PLUGIN_ID}|"))
            has_effects = any(records.EFFECTS.items(txn, f"|{PLUGIN_ID}|"))
            return None if has_mail or has_effects else True  # The kernel waits while it is None.

        if not kernel.wait(idle, self._timeout):
            raise Error(f"The plugin is still busy after {self._timeout:g} s.")
        if (pulse := kernel.pulse(PLUGIN_ID)).state == "failing":
            raise Error(f"The plugin crashed: {pulse.error}")
