"""The harness itself, which plays the person, the service and the run around one plugin."""

import json
import math
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import msgspec
from msgspec.structs import replace

from ...actors import Agent
from ...actors.agents.control_tools.reports import HANDS_IN
from ...actors.agents.messages import PLUGIN
from ...actors.board.messages import Serve
from ...actors.board.records import PROJECTS
from ...actors.board.tasks.definition import GENERAL
from ...actors.board.tasks.states import Status
from ...actors.cards import Card
from ...actors.kernel import records
from ...actors.kernel.envelope import Facts, new_id
from ...actors.kernel.instructions import Announce, Put, Send, Spawn
from ...actors.kernel.kernel import answer_to
from ...actors.kernel.records import Registration
from ...actors.models import catalog
from ...actors.plugins import loading
from ...actors.plugins.host import workspace_of
from ...actors.plugins.inside.instance import agent_class
from ...actors.plugins.turn import PluginState
from ...actors.settings.run import HOME, RUN_SETTINGS, settings_of
from ...storage.errors import Error
from ..client import Message
from ..config import cards
from ..connection.local import LocalConnection
from ..home.identity import local_person
from ..home.runtime import Runtime
from ..operations.admin.agents import AddAgent
from ..operations.admin.messages import AcknowledgeMail, AwaitReply, Receive, SendMessage
from ..operations.base import Caller
from ..operations.board.projects import AddProject
from ..operations.board.tasks import ANY, AddTask, SetStatus
from ..operations.catalog import build
from . import assignments, tasks, waiting
from .assignments import Work
from .tasks import Task

PLUGIN_ID = "plugin"
RUN = "harness"  # The run of a plugin that plays a role.
SETTINGS = """\
[board]
workers = []
officers = []
distil = 0
free_mib = 0
"""


class Harness:
    """Runs one plugin, and lets a test play everyone else.

    `card` is a shipped card's name or a path, and `model` is as for `--model`. Each call waits
    until the plugin and the board have nothing left to do, and raises if the plugin crashed.
    """

    def __init__(
        self, agent: type[Agent], *, card: str = "plugin", model: str = "", timeout: float = 30
    ) -> None:
        agent_class(agent, repr(agent))
        self._folder = tempfile.TemporaryDirectory(prefix="folkmoot-harness-")
        home = Path(self._folder.name).resolve()
        self._connection = LocalConnection(home)
        self._timeout = timeout
        self._crashes_raised: set[str] = set()  # The keys of their dead letters.
        self._assignment_id = ""
        try:
            (home / "folkmoot.toml").write_text(SETTINGS)
            loaded = cards.load(cards.locate(card, Path.cwd()))
            if model:
                loaded = replace(loaded, model=catalog.normalise(model, Path.cwd()))
            self._serve()
            self._attach(loading.register_class(agent), loaded)
            self._settle()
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

    # Messages and events.

    def tell(self, text: str = "", *, topic: str = "text", **fields: Any) -> str:
        """Send the plugin a message as a person, and return the message's id."""
        id = self._connection.call(SendMessage(PLUGIN_ID, text, topic, fields)).id
        self._settle()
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

    def send_event(self, type: str, text: str = "", **data: str | int | float) -> None:
        """Announce an event. The plugin gets it only if it has joined a group that fits `type`."""
        try:
            facts = msgspec.convert(data, Facts)
        except msgspec.ValidationError as error:
            raise Error(f"An event's data is text and numbers: {error}.") from error
        self._runtime.kernel.submit(self._person, [Announce(type, text, facts)])
        self._settle()

    # The board.

    def file_task(self, title: str, *, folder: Path | str | None = None, **fields: Any) -> Task:
        """File a task as a person, in the project of `folder` if one is given.

        `fields` are those of the HTTP API, such as `description`, `type`, `risk` and `assignee`.
        """
        if "claim" not in self._plugin.card.capabilities:
            raise Error(
                "The plugin's card lacks the capability claim, so it is offered no task.",
                'Give the harness a card that has it, such as card="worker".',
            )
        project = GENERAL if folder is None else self._project_of(Path(folder).resolve())
        filing = build(AddTask, {"title": title, "project": project, **fields}, strict=True)
        id = self._connection.call(filing).id
        self._settle()
        return self.task(id)

    def move_task(self, id: str, status: Status, reason: str = "") -> Task:
        """Change a task's status as a person, such as to accept its work or send it back."""
        fields = {"project": ANY, "task": id, "status": status, "reason": reason}
        self._connection.call(build(SetStatus, fields, strict=True))
        self._settle()
        return self.task(id)

    def task(self, id: str) -> Task:
        """Return a task as it is now."""
        return tasks.read(self._runtime.store, id)

    # A role in a run.

    def assign(
        self,
        step: str,
        *,
        files: Mapping[str, str] | None = None,
        ends: Sequence[str] = (),
        **inputs: str,
    ) -> Work:
        """Give the plugin an assignment of its card's role, and return what came of it.

        `files` replace those of its workspace, and `ends` the tools that usually end the step.
        """
        runtime = self._runtime
        assignment = assignments.make(runtime.store, self._plugin, step, inputs, files, ends)
        self._assignment_id = new_id()
        runtime.kernel.submit(self._person, [Send(PLUGIN_ID, assignment, id=self._assignment_id)])
        self._settle()
        return self.work()

    def work(self) -> Work:
        """Return what has come of the last assignment by now."""
        if not self._assignment_id:
            raise Error("The plugin has had no assignment.", "Call `assign` first.")
        store = self._runtime.store
        with store.read() as txn:
            answer = answer_to(txn, self._assignment_id)
        return assignments.work_of(store, answer, workspace_of(store, PLUGIN_ID) or "")

    # Time and state.

    def skip(self, seconds: float) -> None:
        """Let time pass without waiting. Each timer rings at its own time, the board's too."""
        if not 0 <= seconds < math.inf:
            raise Error(f"{seconds} s cannot be skipped.", "Give a finite number, 0 or more.")
        waiting.skip(self._runtime.kernel, seconds, self._timeout)
        self._settle()

    @property
    def now(self) -> float:
        """The time that the plugin sees, in seconds since 1970."""
        return self._runtime.kernel.now()

    @property
    def state(self) -> dict[str, Any]:
        with self._runtime.store.read() as txn:
            stored = records.STATES.get(txn, PLUGIN_ID)
        if not stored:
            return {}
        return json.loads(msgspec.msgpack.decode(stored, type=PluginState).agent_state)

    def restart(self) -> None:
        """Stop the runtime and start it again. Only what is durable is left."""
        skipped = self.now - time.time()
        self._connection.close()
        self._runtime.kernel.set_time(time.time() + skipped, running=True)
        self._serve()
        self._settle()

    @property
    def _runtime(self) -> Runtime:
        owner = self._connection.try_to_own()
        assert owner is not None
        return owner.runtime

    @property
    def _person(self) -> Registration:
        return self._runtime.kernel.register_person(local_person(), cards.shipped("owner"))

    @property
    def _plugin(self) -> Registration:
        with self._runtime.store.read() as txn:
            return records.ACTORS.find(txn, PLUGIN_ID, "agent")

    def _serve(self) -> None:
        """Start the plugins and the board as a service does, but retry a crashed turn at once."""
        runtime = self._runtime
        runtime.kernel.set_limits(backoff=0)
        runtime.start_plugins()
        runtime.kernel.recover()
        runtime.service_id = new_id()
        Caller(runtime, self._person, runtime.service_id).propose(Serve())

    def _attach(self, source: str, card: Card) -> None:
        if card.role not in HANDS_IN:
            self._connection.call(AddAgent(PLUGIN_ID, msgspec.to_builtins(card), source))
            return
        runtime = self._runtime
        branch = "main" if card.role == "coder" else ""
        settings = Put(RUN_SETTINGS, RUN, settings_of(runtime.store, HOME))
        spawn = Spawn(PLUGIN_ID, PLUGIN, replace(card, plugin=source), RUN, branch)
        runtime.kernel.submit(self._person, [settings, spawn])

    def _project_of(self, folder: Path) -> str:
        """Return the id of the folder's project, which is added if there is none."""
        with self._runtime.store.read() as txn:
            ids = {project.path: project.id for project in PROJECTS.values(txn)}
        if str(folder) in ids:
            return ids[str(folder)]
        return self._connection.call(AddProject(id=f"p{len(ids) + 1}", path=str(folder))).id

    def _settle(self) -> None:
        """Wait until nothing is left to do, and raise the first crash that is new."""
        waiting.until_idle(self._runtime.kernel, self._timeout)
        with self._runtime.store.read() as txn:
            letters = dict(records.DEAD.items(txn))
        new = [letters[key] for key in letters.keys() - self._crashes_raised]
        self._crashes_raised.update(letters)
        if new:
            first = min(new, key=lambda letter: letter.envelope.time)
            raise Error(f"The {first.envelope.recipient} crashed: {first.error}")
