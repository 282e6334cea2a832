"""One invocation of an external agent: what it is given, and the record of what it does."""

import time
from collections.abc import Callable, Generator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ....storage.text import clean, clip, headline
from ...cards import Program
from ...kernel.effects import Job
from ...models.base import Usage
from ...sandbox.extras import Extras
from ...sandbox.limits import Exceeded
from ...sandbox.process import Running
from ...sandbox.workspace import SandboxWorkspace
from .updates import Updates

MAX_STEPS = 2000
MAX_TEXT = 20_000


class Trouble(Exception):
    """The agent cannot go on until a person acts. The message follows the agent's name."""

    def __init__(self, what: str, advice: str = "") -> None:
        super().__init__(what)
        self.advice = advice


@dataclass
class Step:
    """What the agent said, and the one tool that it then used, if any."""

    text: str = ""
    tool: str = ""
    title: str = ""
    input: object = None
    output: str = ""
    failed: bool = False


@dataclass(frozen=True)
class BoardAccess:
    """What lets an agent reach the board, for one task."""

    url: str
    token: str
    task: str


@dataclass
class Invocation:
    """What an agent is given for an invocation, and the record that its protocol fills in."""

    program: Program
    job: Job
    folder: str  # The workspace, as the agent sees it.
    full_prompt: str  # For a fresh session.
    follow_up_prompt: str  # For a session that goes on.
    session: str  # A session of the agent's that has heard all but the follow-up, if there is one.
    must_fork: bool  # That session is another branch's.
    board_access: BoardAccess | None
    permits: Callable[[str, str], bool]  # By the kind of tool and its line. It may wait.
    should_interrupt: Callable[[], bool]
    updates: Updates
    steps: list[Step] = field(default_factory=lambda: [Step()])
    usage: Usage = field(default_factory=lambda: Usage(calls=1, unpriced=1))
    cut_short: bool = False
    exceeded: Exceeded | None = None  # The limit at which it was stopped.
    seconds_waited: float = 0  # For a person, which does not count against the timeout.
    began: float = field(default_factory=time.monotonic)

    @contextmanager
    def running(
        self, sandbox: SandboxWorkspace, argv: list[str], extras: Extras
    ) -> Generator[Running]:
        """Start the agent's program. However that ends, a limit that it met is noted."""
        talks = self.program.protocol != "command"
        with sandbox.started(argv, self.job, extras, talks=talks) as running:
            try:
                yield running
            finally:
                running.stop()
                self.exceeded = running.exceeded

    @property
    def filled_the_disk(self) -> bool:
        return self.exceeded is not None and self.exceeded.resource == "disk"

    def add_text(self, text: str) -> None:
        """Record more of the agent's words. A step does not begin with white space alone."""
        step = self.steps[-1]
        if step.text or text.strip():
            step.text = clip(step.text + clean(text), MAX_TEXT)

    def add_tool_use(self, tool: str, title: str) -> Step:
        """End the current step with a tool, and return it. Past `MAX_STEPS` nothing is kept."""
        self.job.progress = headline(self.updates.shown(f"{self.program.name}: {title}"), 80)
        if len(self.steps) >= MAX_STEPS:
            return Step()
        self.steps.append(Step())
        step = self.steps[-2]
        step.tool = tool
        step.title = title
        return step

    @property
    def is_overdue(self) -> bool:
        return time.monotonic() - self.began - self.seconds_waited > self.program.timeout

    def out_of_time(self) -> Trouble:
        return Trouble(
            f"was stopped after {self.program.timeout:g} s. Its files so far are kept.",
            "Resume it to go on, or raise program.timeout in its card.",
        )

    def over_limit(self, exceeded: Exceeded) -> Trouble:
        """Return the trouble for a limit. The agent is told too, at its next invocation."""
        files = "Its files so far are kept."
        if self.filled_the_disk:
            files = "None of this invocation's changes were kept."
        what = f"was stopped: {exceeded.reason}. {files}"
        self.add_text(f"\n[{self.program.name} {what}]")
        return Trouble(what, "Resume it with a hint, or raise that limit in the settings.")

    def failed(self, how: str, output: str) -> Trouble:
        quote = f" It said: {headline(output.strip()[-600:], 600)}" if output.strip() else ""
        return Trouble(f"{how}.{quote}".removesuffix(".") + ".", self.advice)

    @property
    def advice(self) -> str:
        sign_in = self.program.sign_in
        how_to_sign_in = f" If it is not signed in: {sign_in}." if sign_in else ""
        return (
            f"Check that `{self.program.command[0]}` works for you.{how_to_sign_in} "
            "Its card must list the files and variables that it needs. Then resume it."
        )
