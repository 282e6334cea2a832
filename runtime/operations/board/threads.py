"""What hangs on a task: comments, handoffs, outputs, decisions, observations and reviews."""

from typing import Annotated, ClassVar, Literal

import msgspec
from msgspec import Meta

from ....actors.agents.control_tools.board_tools import Confidence, Finding
from ....actors.board import messages as m
from ....actors.board.tasks import entries as e
from ....actors.board.tasks.definition import Line, Lines, Prose, Word
from ....actors.board.tasks.entries import ENTRIES, AnyEntry
from ....actors.kernel import documents
from ....actors.kernel.instructions import Note
from ....storage.content import trees
from ....storage.db.database import numbered
from ....storage.errors import Error, NotFound
from ..admin.messages import MAX_CONTENT
from ..base import Caller, Operation
from ..files.comparing import File, file_of
from ..paging import Page, Paged, page_by_number
from .tasks import ANY, TaskOperation, WithoutWork, find_task

TASK = "/api/projects/{project}/tasks/{task}"
Number = Annotated[int, Meta(ge=1, le=10**9)]


def _entry(caller: Caller, project: str, task: str, number: int) -> AnyEntry | None:
    with caller.store.read() as txn:
        return ENTRIES.get(txn, f"{find_task(txn, project, task).id}|{numbered(number)}")


class ThreadAddition(TaskOperation[AnyEntry], frozen=True, kw_only=True):
    def perform(self, caller: Caller) -> AnyEntry:
        return self.added(caller, self.propose(caller))

    def added(self, caller: Caller, committed: m.Committed) -> AnyEntry:
        entry = _entry(caller, ANY, committed.id, committed.number)
        assert entry is not None
        return entry


class AddComment(ThreadAddition, frozen=True, kw_only=True):
    """Comment on a task, to whoever does the work or to `@name`. `read_marks` says who reads it."""

    ROUTE = f"POST {TASK}/comments"
    FOR_TASK_TOKENS = True
    MESSAGE = m.AddComment
    text: Prose
    kind: e.CommentKind = "general"


class HandOff(ThreadAddition, frozen=True, kw_only=True):
    """Pass the task that you hold to another agent, with all four fields of a handoff."""

    ROUTE = f"POST {TASK}/handoff"
    MESSAGE = m.HandOff
    done: Prose = ""
    decisions: Prose = ""
    next_steps: Prose = ""
    risks: Prose = ""
    needs: Annotated[str, Meta(max_length=100, description="What that agent must handle.")] = ""


class AddOutput(ThreadAddition, frozen=True, kw_only=True):
    """Add an output, with either its `content` or a `path` in your workspace."""

    ROUTE = f"POST {TASK}/outputs"
    MESSAGE = m.AddOutput
    title: Annotated[str, Meta(max_length=300)]
    content: str | None = None
    path: Annotated[str, Meta(max_length=4096)] = ""

    def perform(self, caller: Caller) -> AnyEntry:
        ref = ""
        if self.content is not None:
            ref = documents.publish(caller.store, "", "shared", self.content, caller.me.address)
        return self.added(caller, self.propose(caller, ref, content=None))


class AddDecision(ThreadAddition, frozen=True, kw_only=True):
    """Record a decision. It is never edited."""

    ROUTE = f"POST {TASK}/decisions"
    FOR_TASK_TOKENS = True
    MESSAGE = m.AddDecision
    text: Prose
    grounds: Prose = ""
    alternatives: Lines = []


class AddObservation(ThreadAddition, frozen=True, kw_only=True):
    """Record an observation. People are told of a critical one."""

    ROUTE = f"POST {TASK}/observations"
    FOR_TASK_TOKENS = True
    MESSAGE = m.AddObservation
    text: Prose
    severity: e.Severity = "info"
    lesson: Annotated[Literal["", Finding], Meta(description="Keep it for similar tasks.")] = ""


class ResolveObservation(ThreadAddition, frozen=True, kw_only=True):
    """Mark an observation as resolved."""

    ROUTE = f"POST {TASK}/resolutions"
    MESSAGE = m.Resolve
    number: Number


class AddReview(ThreadAddition, frozen=True, kw_only=True):
    """Review a task. A person's review moves it, and so does that of a pipeline's review stage."""

    ROUTE = f"POST {TASK}/reviews"
    MESSAGE = m.AddReview
    verdict: e.ReviewOutcome
    text: Prose = ""
    confidence: Confidence = 1
    without_work: WithoutWork = False

    def perform(self, caller: Caller) -> AnyEntry:
        return self.added(caller, self.propose(caller, outcome=self.verdict))


class AddCheckpoint(ThreadAddition, frozen=True, kw_only=True):
    """Ask a person about the task that you hold. It waits until they answer."""

    ROUTE = f"POST {TASK}/checkpoints"
    MESSAGE = m.AddCheckpoint
    text: Line
    kind: Literal["question", "approval"] = "question"


class Thread(Page[AnyEntry], frozen=True):
    """A page of what hangs on a task."""


class Reading(Paged[AnyEntry], frozen=True, kw_only=True):
    KIND: ClassVar[type[e.Entry]] = e.Entry
    NEEDS = "board"
    project: str
    task: Word
    newest: bool = False  # Newest first.

    def perform(self, caller: Caller) -> Thread:
        with caller.store.read() as txn:
            prefix = f"{find_task(txn, self.project, self.task).id}|"
            if self.newest:
                items = ENTRIES.items_before(txn, prefix, self.before_key)
            else:
                items = ENTRIES.items(txn, prefix, numbered(self.after_number + 1))
            page = page_by_number(
                self, (entry for _, entry in items if isinstance(entry, self.KIND))
            )
        return Thread(page.items, page.next)


class ReadThread(Reading, frozen=True, kw_only=True):
    """Read all that hangs on a task, with its moves."""

    ROUTE = f"GET {TASK}/events"
    FOR_TASK_TOKENS = True


class ListComments(Reading, frozen=True, kw_only=True):
    """List a task's comments."""

    ROUTE = f"GET {TASK}/comments"
    KIND = e.Comment
    FOR_TASK_TOKENS = True


class ListOutputs(Reading, frozen=True, kw_only=True):
    """List a task's outputs."""

    ROUTE = f"GET {TASK}/outputs"
    KIND = e.Output
    FOR_TASK_TOKENS = True


class ListDecisions(Reading, frozen=True, kw_only=True):
    """List a task's decisions."""

    ROUTE = f"GET {TASK}/decisions"
    KIND = e.Decision


class ListObservations(Reading, frozen=True, kw_only=True):
    """List a task's observations."""

    ROUTE = f"GET {TASK}/observations"
    KIND = e.Observation


class ListReviews(Reading, frozen=True, kw_only=True):
    """List a task's reviews."""

    ROUTE = f"GET {TASK}/reviews"
    KIND = e.Review


class ListAttempts(Reading, frozen=True, kw_only=True):
    """List a task's attempts."""

    ROUTE = f"GET {TASK}/attempts"
    KIND = e.Attempt


class ListCheckpoints(Reading, frozen=True, kw_only=True):
    """List the questions and approvals that a task's workers asked for."""

    ROUTE = f"GET {TASK}/checkpoints"
    KIND = e.Checkpoint


class ListInjections(Reading, frozen=True, kw_only=True):
    """List what agents were told when they took a task up. Its `context` route gives each whole."""

    ROUTE = f"GET {TASK}/injections"
    KIND = e.Injection


class OutputContent(msgspec.Struct, frozen=True):
    output: e.Output
    file: File
    content: bytes


class ShowOutput(Operation[OutputContent], frozen=True):
    """Give an output's text, and its exact bytes."""

    ROUTE = f"GET {TASK}/outputs/{{number}}"
    FOR_TASK_TOKENS = True
    NEEDS = "board"
    project: str
    task: str
    number: Number

    def perform(self, caller: Caller) -> OutputContent:
        output = _entry(caller, self.project, self.task, self.number)
        if not isinstance(output, e.Output):
            raise NotFound(f"Task {self.task} has no output {self.number}.")
        if output.file.size > MAX_CONTENT:
            raise Error(f"That output is larger than {MAX_CONTENT >> 20} MiB.")
        caller.kernel.submit(caller.me, [Note("read", "board", self.task, output.file.ref)])
        return OutputContent(
            output=output,
            file=file_of(caller.store, output.name, output.file),
            content=trees.content(caller.store, output.file),
        )
