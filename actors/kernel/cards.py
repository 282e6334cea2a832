"""Role cards: what an agent is, and all that it may do."""

from typing import Annotated, Literal

import msgspec

Positive = Annotated[int, msgspec.Meta(ge=1)]
Name = Annotated[str, msgspec.Meta(pattern=r"^[a-z][a-z0-9_-]{0,39}$")]
Right = Literal["read", "write", "run", "fork"]


class Temperament(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    attempts: Positive = 2  # Tries at one piece of work before it is suspended or forks.
    fork_width: Annotated[int, msgspec.Meta(ge=1, le=16)] = 3
    steps: Positive = 100  # Model calls for one assignment.
    tokens: Positive = 100_000  # Output and uncached input, on one branch.
    give_up_after: Positive = 5  # Replies in a row that do nothing new.
    tasks: Positive = 3  # On the board at once.
    priority: int = 0  # Breaks a tie for a task. Higher wins.
    rate: Annotated[int, msgspec.Meta(ge=0)] = 0  # Turns and instructions a second. 0 is any.


class Card(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Whatever a card does not grant is denied."""

    role: Name
    description: str = ""
    plugin: str = ""  # A class that plays the role, as FILE.py:CLASS or MODULE:CLASS.
    model: str = ""
    prompt: str = ""
    tools: tuple[str, ...] = ()
    workspace: tuple[Right, ...] = ()
    # Areas of content that it may pull. "*" stands for any, here and in `sends`.
    reads: tuple[str, ...] = ()
    # For each role, the kinds or topics of the envelopes that it may send to it.
    sends: dict[str, tuple[str, ...]] = {}
    capabilities: tuple[str, ...] = ()
    handles: tuple[str, ...] = ()  # The types of task that it is good for.
    # Its names for the moments "start", "read", "write", "run" and "report".
    phases: dict[str, str] = {}
    temperament: Temperament = Temperament()

    def may_read(self, area: str) -> bool:
        return area in self.reads or "*" in self.reads

    def may_send(self, role: str, kind: str, topic: str) -> bool:
        allowed = self.sends.get(role, ()) + self.sends.get("*", ())
        return kind in allowed or topic in allowed or "*" in allowed
