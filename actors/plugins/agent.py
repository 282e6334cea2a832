"""The class that a plugin extends."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..kernel.envelope import Envelope

if TYPE_CHECKING:
    from .turn import PluginTurn

    class _Turn(PluginTurn):
        """What `TurnProxy` offers: the host's methods, and two values of its own."""

        address: str
        agent_state: dict[str, Any]


@dataclass(frozen=True)
class Result:
    """What a tool or a model call gave."""

    ok: bool
    output: str


@dataclass(frozen=True)
class Assignment:
    """Work for the pm, the coder or the tester. It ends with `hand_in` or `give_up`."""

    step: str  # Such as "write-spec", "build" or "repair".
    prompt: str  # What the built-in agent would be told.
    inputs: dict[str, str]  # The parts of that, such as "requirement", "spec" or "feedback".
    ends: tuple[str, ...]  # The tools that it may hand in with.


Then = Callable[[Envelope, Result], None]


class Agent:
    """The base class of a plugin, which overrides the `on_` methods.

    One of those runs at a time, and should return within seconds. What it does through `self`
    commits when it returns, all together, or not at all if it raises.
    """

    _turn: "_Turn"

    def on_start(self) -> None:
        """Called before the first message of each instance, so again after every restart."""

    def on_message(self, envelope: Envelope) -> None:
        """Called for a message or an event."""

    def on_reply(self, envelope: Envelope) -> None:
        """Called for the answer to something that it sent. A refusal has the topic "refused"."""

    def on_timer(self, name: str) -> None:
        """Called when a timer of `remind` is due."""

    def on_assignment(self, assignment: Assignment) -> None:
        """Called with new work, if the plugin plays a role in a run."""
        self.give_up(f"{type(self).__name__} has no on_assignment.")

    @property
    def address(self) -> str:
        return self._turn.address

    @property
    def state(self) -> dict[str, Any]:
        """A dict of JSON values that outlives restarts, as other attributes do not."""
        return self._turn.agent_state

    @property
    def now(self) -> float:
        """The time of this turn's envelope or timer, in seconds since 1970. A test can skip it."""
        return self._turn.now

    def text(self, envelope: Envelope) -> str:
        """Return the body's text, or nothing if it has none."""
        return str(envelope.data.get("text", ""))

    def reply(self, envelope: Envelope, text: str = "", *, ref: str = "", **fields: Any) -> None:
        self._turn.reply(envelope, {"text": text, **fields}, ref)

    def send(
        self, to: str, text: str = "", *, topic: str = "text", ref: str = "", **fields: Any
    ) -> str:
        """Send to an address or a `#group`, and return the id that a reply will answer."""
        return self._turn.send(to, topic, {"text": text, **fields}, ref)

    def join(self, group: str) -> None:
        """Join any `#name`. The group `#events/PATTERN` gets the events whose type fits."""
        self._turn.join(group, leave=False)

    def leave(self, group: str) -> None:
        self._turn.join(group, leave=True)

    def remind(self, name: str, seconds: float) -> None:
        """Set a durable timer, in the place of any of that name."""
        self._turn.set_timer(name, seconds)

    def cancel(self, name: str) -> None:
        """Cancel a timer of `remind`."""
        self._turn.cancel_timer(name)

    def get(self, path: str, /, **query: str | int | bool) -> Any:
        """Return what the HTTP API answers to `GET path`, under this agent's card."""
        return self._turn.get(path, query)

    def pull(self, ref: str) -> Any:
        """Return the content behind a reference, if its card may read that."""
        return self.get("/api/content", ref=ref)["content"]

    def note(
        self, meeting: str, text: str, *, branch: str = "", path: str = "", line: int = 0
    ) -> None:
        """Leave a note in a meeting, on a line of a branch's file if one is named."""
        self._turn.note(meeting, text, branch, path, line)

    def files(self) -> list[str]:
        """Return the paths in its workspace, which is durable too."""
        return self._turn.files()

    def read(self, path: str) -> str:
        return self._turn.read(path)

    def write(self, path: str, text: str) -> None:
        self._turn.write(path, text)

    def use(self, tool: str, *, then: Then, **args: Any) -> None:
        """Use a tool of its card. The method `then` later gets this envelope and the result."""
        self._turn.use(tool, args, self._name_of(then))

    def ask_model(self, prompt: str, *, then: Then) -> None:
        """Ask the model of its card. The method `then` later gets this envelope and the result."""
        self._turn.ask_model(prompt, self._name_of(then))

    def hand_in(self, tool: str, **args: Any) -> None:
        """End the assignment, with the workspace as it is now."""
        self._turn.hand_in(tool, args)

    def give_up(self, reason: str, suggestion: str = "") -> None:
        """End the assignment with a technical suspension."""
        self._turn.give_up(reason, suggestion)

    def _name_of(self, then: Then) -> str:
        name = getattr(then, "__name__", "")
        if getattr(self, name, None) != then:
            raise TypeError("`then` must be a method of the agent, so that it outlives a restart.")
        return name
