"""Role cards: what an agent is, and all that it may do.

The kernel stores a card with each actor. It reads only `role`, `reads`, `sends`, `capabilities`
and `temperament.rate`. The rest is for the behaviours and the effects.
"""

from typing import Annotated, Literal

import msgspec

Positive = Annotated[int, msgspec.Meta(ge=1)]
Name = Annotated[str, msgspec.Meta(pattern=r"^[a-z][a-z0-9_-]{0,39}$")]
Right = Literal["read", "write", "run", "fork"]


class Temperament(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    attempts: Positive = 2  # Tries at one piece of work before it is suspended or forks.
    fork_width: Annotated[int, msgspec.Meta(ge=1, le=16)] = 3
    # Without these two, the run's budget decides.
    steps: Positive | None = None  # Model calls for one assignment.
    tokens: Positive | None = None  # Output and uncached input, on one branch.
    give_up_after: Positive = 5  # Replies in a row that do nothing new.
    tasks: Positive = 3  # On the board at once.
    on_call: bool = True  # Whether it is offered tasks. If not, it only claims them.
    priority: int = 0  # Breaks a tie for a task. Higher wins.
    rate: Annotated[int, msgspec.Meta(ge=0)] = 0  # Turns and instructions a second. 0 is any.


class Access(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A program that runs in the sandbox, and all that it gets beyond a plain command."""

    command: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    network: bool = False  # Whether an external agent may ask for other hosts.
    read: tuple[str, ...] = ()  # Further paths that it may read.
    credentials: tuple[str, ...] = ()  # Writable too, since signing in renews them.
    env: dict[str, str] = {}
    pass_env: tuple[str, ...] = ()  # The names of the user's variables that it gets.


class Program(Access, frozen=True):
    """A coding agent of someone else's making, which plays the role."""

    name: str = ""  # A shipped agent of this name supplies all that the card leaves out.
    protocol: Literal["acp", "command"] = "acp"
    timeout: Annotated[float, msgspec.Meta(gt=0, le=5 * 3600)] = 1800  # For one turn.
    # What it may do without asking a person, by the protocol's kinds of tool.
    allow: tuple[str, ...] = ("read", "search", "think", "edit", "move", "execute")
    mode: str = ""  # One of the agent's own modes, for each session.
    auth_method: str = ""  # One of the agent's own, tried if it says that it is not signed in.
    # The oldest version of Node.js that it runs on.
    node: Annotated[str, msgspec.Meta(pattern=r"^([0-9]{1,4}(\.[0-9]{1,4}){0,2})?$")] = ""
    install: str = ""  # The command that the user is told to install it with.
    sign_in: str = ""  # What the user is told about signing in.
    known_by: str = ""  # A command that shows that the user has it, where `command` is an adapter.


class Server(Access, frozen=True, kw_only=True):
    """An MCP server, some of whose tools the agent gets, each as NAME__TOOL."""

    name: Annotated[str, msgspec.Meta(pattern=r"^[a-z][a-z0-9-]{0,19}$")]
    tools: tuple[Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9_./-]{1,128}$")], ...]
    ask: tuple[str, ...] = ()  # The tools for which a person must approve each call.
    writes: bool = False  # Whether what it changes in the workspace is kept.
    url: Annotated[str, msgspec.Meta(pattern=r"^(https?://.+)?$")] = ""
    token_env: str = ""  # The variable that holds the bearer token for `url`.
    timeout: Annotated[float, msgspec.Meta(gt=0, le=3600)] = 120

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("An MCP server needs exactly one of command and url")
        if unknown := set(self.ask) - set(self.tools):
            raise ValueError(f"`ask` names {min(unknown)!r}, which is not among its tools")


class Card(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Whatever a card does not grant is denied."""

    role: Name
    description: str = ""
    plugin: str = ""  # A class that plays the role, as FILE.py:CLASS or MODULE:CLASS.
    plugin_code: str = ""  # The address of that class's code. The runtime sets it for a run.
    program: Program = Program()
    model: str = ""
    prompt: str = ""
    short_prompt: str = ""  # In the place of `prompt`, for a small model.
    tools: tuple[str, ...] = ()
    mcp: tuple[Server, ...] = ()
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

    @property
    def needs_model(self) -> bool:
        """Whether the agent relies on the model of the settings."""
        return not (self.model or self.plugin or self.program.command)

    def may_read(self, area: str) -> bool:
        return area in self.reads or "*" in self.reads

    def may_send(self, role: str, kind: str, topic: str) -> bool:
        allowed = self.sends.get(role, ()) + self.sends.get("*", ())
        return kind in allowed or topic in allowed or "*" in allowed
