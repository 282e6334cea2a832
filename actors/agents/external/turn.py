"""One turn of a program: what it is given, and the record of what it does."""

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

MAX_STEPS = 2000
MAX_TEXT = 20_000


class Trouble(Exception):
    """It cannot go on until a person acts. The message follows the program's name."""

    def __init__(self, what: str, advice: str = "") -> None:
        super().__init__(what)
        self.advice = advice


@dataclass
class Step:
    """What it said, and the one tool that it then used, if it did."""

    text: str = ""
    tool: str = ""
    title: str = ""
    input: object = None
    output: str = ""
    failed: bool = False


@dataclass(frozen=True)
class BoardAccess:
    """Lets it reach the board, for one task."""

    url: str
    token: str
    task: str


@dataclass
class Turn:
    program: Program
    job: Job
    folder: str  # The workspace, as it sees that.
    whole: str  # The prompt for a fresh session.
    news: str  # And for one that goes on.
    session: str  # One of its own that has heard all but the news.
    forks: bool  # That session is another branch's.
    badge: BoardAccess | None
    permits: Callable[[str, str], bool]  # By the kind of tool and its line. It may wait.
    interrupted: Callable[[], bool]
    steps: list[Step] = field(default_factory=lambda: [Step()])
    usage: Usage = field(default_factory=lambda: Usage(calls=1, unpriced=1))
    cut_short: bool = False
    exceeded: Exceeded | None = None  # The limit at which it was stopped.
    waited: float = 0  # For a person, which does not count against its time.
    began: float = field(default_factory=time.monotonic)

    @contextmanager
    def running(
        self, site: SandboxWorkspace, argv: list[str], extras: Extras
    ) -> Generator[Running]:
        """Start its program. However that ends, a limit that it met is noted."""
        talks = self.program.protocol != "command"
        with site.started(argv, self.job, extras, talks=talks) as running:
            try:
                yield running
            finally:
                running.stop()
                self.exceeded = running.exceeded

    @property
    def filled_the_disk(self) -> bool:
        return self.exceeded is not None and self.exceeded.resource == "disk"

    def say(self, text: str) -> None:
        step = self.steps[-1]
        step.text = clip(step.text + clean(text), MAX_TEXT) if step.text or text.strip() else ""

    def use(self, tool: str, title: str) -> Step:
        self.job.progress = headline(f"{self.program.name}: {title}", 80)
        if len(self.steps) >= MAX_STEPS:
            return Step()
        self.steps.append(Step())
        step = self.steps[-2]
        step.tool = tool
        step.title = title
        return step

    @property
    def late(self) -> bool:
        return time.monotonic() - self.began - self.waited > self.program.timeout

    def out_of_time(self) -> Trouble:
        return Trouble(
            f"was stopped after {self.program.timeout:g} s. Its files so far are kept.",
            "Resume it to go on, or raise program.timeout in its card.",
        )

    def over_limit(self, exceeded: Exceeded) -> Trouble:
        """The program is told too, at its next turn."""
        files = "Its files so far are kept."
        if self.filled_the_disk:
            files = "None of this turn's changes were kept."
        what = f"was stopped: {exceeded.reason}. {files}"
        self.say(f"\n[{self.program.name} {what}]")
        return Trouble(what, "Resume it with a hint, or raise that limit in the settings.")

    def failed(self, how: str, output: str) -> Trouble:
        said = f" It said: {headline(output.strip()[-600:], 600)}" if output.strip() else ""
        return Trouble(f"{how}.{said}".removesuffix(".") + ".", self.advice)

    @property
    def advice(self) -> str:
        sign_in = self.program.sign_in
        signed = f" If it is not signed in: {sign_in}." if sign_in else ""
        return (
            f"Check that `{self.program.command[0]}` works for you.{signed} "
            "Its card must list the files and variables that it needs. Then resume it."
        )
