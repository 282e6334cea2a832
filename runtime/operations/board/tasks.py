"""Filing, listing and changing tasks."""

import heapq
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, TypeVar

import msgspec
from msgspec import Meta
from msgspec.structs import asdict, replace

from ....actors.agents.budgets import Budget
from ....actors.agents.control_tools.board_tools import Confidence, Evidence, Proof
from ....actors.board import index
from ....actors.board import messages as m
from ....actors.board.records import INDEX
from ....actors.board.reviews.records import Step
from ....actors.board.tasks import moves
from ....actors.board.tasks.definition import GENERAL, Line, Prose, TaskDefinition, Word, bare_tag
from ....actors.board.tasks.edit import REQUIREMENT_FIELDS
from ....actors.board.tasks.entries import ENTRIES, entry_key
from ....actors.board.tasks.records import TASKS, Task
from ....actors.board.tasks.states import AFRESH, MOVES, Status
from ....actors.board.transaction import BoardTransaction
from ....actors.kernel.records import HUMAN
from ....actors.runs.outcome import scratch
from ....actors.runs.records import RUNS
from ....storage.db.database import Txn, numbered
from ....storage.errors import Conflict, Error, NotFound
from ...config import workflows
from .. import scratch_edits
from ..base import Caller, Operation, Wait
from ..edits import Seen, guarded_edit
from ..paging import Page, Paged, page_by_number
from .definitions import Given
from .projects import find_project, let_board_catch_up, load_project

T = TypeVar("T")
ANY = "-"  # In the place of a project, it stands for all.
WithoutWork = Annotated[bool, Meta(description="Make it done though nobody has done any work.")]


class TaskView(TaskDefinition, frozen=True, kw_only=True):
    """`assignee` is whoever holds it or had it last, or else whoever it is meant for."""

    id: str
    number: int
    project: str
    status: Status  # For a parent, its children's most urgent.
    own_status: Status
    valid_transitions: list[Status]
    reason: str
    version: int
    parent: str
    children: dict[Status, int]
    by: str
    created: float
    updated: float
    archived: bool
    pipeline: bool
    stage: str
    progress: int
    note: str
    attempts: int
    round: int  # Of offers.
    run: str  # The one that is carrying it out, or whose work was accepted.
    checkpoint: str
    provisional: list[str]  # It builds on work of these that is not accepted yet.
    awaits: Step | None  # The step of the review gate that it is at.
    doubts: list[str]  # Why a person must look, whatever its risk.
    meeting: str  # On a deadlock.
    confidence: float  # Its author's.
    evidence: list[Proof]
    yours: bool  # It waits for a person.
    merging: bool
    merged: bool  # Its work is on the main line, or was delivered from there.
    changes: bool  # It has changed files.
    has_work: bool  # Without any, it is made done only with `without_work`.
    notice: str = ""  # In the answer to a reason or an edit: when it is read, or why it is not.


def task_view(task: Task) -> TaskView:
    holder = "" if task.status in ("pending", "blocked") else task.holder
    return TaskView(
        **asdict(replace(task.definition, assignee=holder or task.definition.assignee)),
        id=task.id,
        number=task.meta.number,
        project=task.project,
        status=task.display_status,
        own_status=task.status,
        valid_transitions=list(task.moves),
        reason=task.reason,
        version=task.meta.version,
        parent=task.hierarchy.parent,
        children={status: count for status, count in task.hierarchy.child_counts.items() if count},
        by=task.meta.filed_by,
        created=task.meta.created,
        updated=task.meta.updated,
        archived=task.meta.archived,
        pipeline=bool(task.pipeline),
        stage=task.progress.stage,
        progress=task.progress.percent,
        note=task.progress.note,
        attempts=task.history.attempts,
        round=task.routing.offer.round if task.routing.offer else 0,
        run=task.code.run or task.code.accepted_run,
        checkpoint=task.work.checkpoint,
        provisional=[] if task.status == "done" else list(task.code.early_start_trees),
        awaits=task.gate.step,
        doubts=task.gate.doubts,
        meeting=task.gate.waits_on if task.gate.step == "meeting" else "",
        confidence=task.gate.confidence,
        evidence=task.gate.evidence,
        yours=task.waits_for_a_person,
        merging=task.code.merging,
        merged=task.code.merged,
        changes=task.code.tree != task.code.base,
        has_work=task.has_work,
    )


def find_task(txn: Txn, project: str, id: str) -> Task:
    task = TASKS.get(txn, TASKS.completed(txn, id, "task"))
    if not task or (project != ANY and find_project(txn, project).id != task.project):
        hint = f"It is in the project {task.project}." if task else "See `folkmoot task list`."
        raise NotFound(f"There is no task {id[:100]!r} here.", hint)
    return task


class ListTasks(Paged[TaskView], frozen=True, kw_only=True):
    """List a project's tasks, oldest first. The project `-` stands for all."""

    ROUTE = "GET /api/projects/{project}/tasks"
    NEEDS = "board"
    project: str
    status: Annotated[str, Meta(max_length=200, description="One or more, with commas.")] = ""
    assignee: Word = ""
    type: Word = ""
    tag: Word = ""
    parent: Word = ""
    after_task: Annotated[str, Meta(max_length=100, description="Those that depend on it.")] = ""
    text: Annotated[str, Meta(max_length=500, description="Words that it must have.")] = ""
    archived: bool = False
    newest: bool = False  # Newest first.

    def perform(self, caller: Caller) -> Page[TaskView]:
        let_board_catch_up(caller)
        with caller.store.read() as txn:
            tasks = (TASKS.get(txn, id) for id in self._ids(txn))
            views = (task_view(task) for task in tasks if task)
            return page_by_number(self, filter(self._fits, views))

    @property
    def _statuses(self) -> list[str]:
        named = list(dict.fromkeys(self.status.lower().replace(",", " ").split()))
        if unknown := [status for status in named if status not in MOVES]:
            raise Error(f"{unknown[0]!r} is no status.", f"They are: {', '.join(MOVES)}.")
        return named

    def _index_prefixes(self, txn: Txn) -> list[str]:
        """Choose the lists of the index that hold all the tasks that may fit."""
        project = index.ALL_PROJECTS if self.project == ANY else find_project(txn, self.project).id
        lists = [index.ARCHIVED] if self.archived else self._statuses or [index.UNARCHIVED]
        prefixes = [index.listed(name, project) for name in lists]
        if self.parent:
            prefixes = [index.children(find_task(txn, ANY, self.parent).id)]
        if self.after_task:
            prefixes = [index.dependents(find_task(txn, ANY, self.after_task).id)]
        return prefixes

    def _ids(self, txn: Txn) -> Iterator[str]:
        prefixes = self._index_prefixes(txn)
        if self.newest:
            lists = (INDEX.items_before(txn, prefix, self.before_key) for prefix in prefixes)
        else:
            start = numbered(self.after_number + 1)
            lists = (INDEX.items(txn, prefix, start) for prefix in prefixes)
        # The last 16 characters of a key are the task's number.
        merged = heapq.merge(*lists, key=lambda item: item[0][-16:], reverse=self.newest)
        return (id for _, id in merged)

    def _fits(self, task: TaskView) -> bool:
        assignee = self.assignee.strip().lower().removeprefix("@")
        tag = bare_tag(self.tag)
        return (
            (not self.status or task.status in self._statuses)
            and (not assignee or task.assignee in (assignee, HUMAN + assignee))
            and self.type.strip().lower() in ("", task.type)
            and tag in ("", *map(bare_tag, task.tags))
            and (not self.text or self._has_the_words(task))
        )

    def _has_the_words(self, task: TaskView) -> bool:
        tags = " ".join(f"#{tag}" for tag in task.tags)
        text = f"{task.id} {task.title} {task.description} {task.goal} {tags}".casefold()
        return all(word in text for word in self.text.casefold().split())


class ShowTask(Operation[TaskView], frozen=True):
    """Show a task. With `wait`, wait while it is being checked, or merged."""

    ROUTE = "GET /api/projects/{project}/tasks/{task}"
    FOR_TASK_TOKENS = True
    NEEDS = "board"
    project: str
    task: str
    wait: Wait = 0

    def perform(self, caller: Caller) -> TaskView:
        let_board_catch_up(caller)
        if self.wait and not caller.wait_until(self._is_at_rest, 0):
            caller.runtime.open_board()
            caller.wait_until(self._is_at_rest, self.wait)
        with caller.store.read() as txn:
            return task_view(find_task(txn, self.project, self.task))

    def _is_at_rest(self, txn: Txn) -> bool:
        task = find_task(txn, self.project, self.task)
        merging = task.code.merging and find_project(txn, task.project).merging
        return not (merging or task.gate.step == "checks")


class AddTask(Operation[TaskView], Given, frozen=True, kw_only=True):
    """File a task. A worker can file only subtasks of one that it holds."""

    ROUTE = "POST /api/projects/{project}/tasks"
    NEEDS = "board"
    project: str
    id: Annotated[str, Meta(max_length=100, description="By default, t and a number.")] = ""
    parent: Word = ""
    template: Word = ""

    def perform(self, caller: Caller) -> TaskView:
        return self.file(caller)

    def file(self, caller: Caller, budget: Budget | None = None) -> TaskView:
        with caller.store.read() as txn:
            default = find_task(txn, ANY, self.parent).project if self.parent else GENERAL
            project = find_project(txn, default if self.project == ANY else self.project)
        definition, pipeline = self.resolve(caller, project, self.template)
        proposal = m.FileTask(
            definition=definition,
            id=self.id,
            project=project.id,
            parent=self.parent,
            pipeline=pipeline,
            budget=budget,
        )
        return ShowTask(ANY, caller.propose(proposal).id).perform(caller)


class TaskOperation(Operation[T], frozen=True, kw_only=True):
    """An operation that makes the proposal `MESSAGE`, out of its own fields of the same names."""

    MESSAGE: ClassVar[type[m.OnTask]]
    NEEDS = "board"
    project: str
    task: Word
    version: Annotated[
        int, Meta(ge=0, le=10**12, description="Refuse it if the task has changed.")
    ] = 0
    seen: Seen = {}

    def propose(self, caller: Caller, ref: str = "", **instead: Any) -> m.Committed:
        """Make the proposal, with the values in `instead` in the place of the operation's."""
        if earlier := caller.earlier_outcome():
            return earlier
        with caller.store.read() as txn:
            task = find_task(txn, self.project, self.task)
        own = (name for name in self.MESSAGE.__struct_fields__ if name not in instead)
        fields = {name: getattr(self, name) for name in own} | instead
        with guarded_edit(caller, f"task {task.id}", self.seen, ShowTask(ANY, task.id).perform):
            if "version" in self.seen:  # The board moves tasks by itself too, so it looks again.
                fields["version"] = self.version or task.meta.version
            return caller.propose(self.MESSAGE(**fields), ref)


class TaskChange(TaskOperation[TaskView], frozen=True, kw_only=True):
    def perform(self, caller: Caller) -> TaskView:
        return _changed_task(caller, self.propose(caller))


def _changed_task(caller: Caller, committed: m.Committed) -> TaskView:
    view = ShowTask(ANY, committed.id).perform(caller)
    with caller.store.read() as txn:
        entry = ENTRIES.get(txn, entry_key(view.id, committed.number))
    return replace(view, notice=entry.notice) if entry else view


class ChangeTask(TaskChange, frozen=True, kw_only=True):
    """Change a task's definition."""

    ROUTE = "POST /api/projects/{project}/tasks/{task}"
    MESSAGE = m.ChangeTask
    changes: Given
    drop_edits: scratch_edits.DropEdits = False

    def perform(self, caller: Caller) -> TaskView:
        task = ShowTask(self.project, self.task).perform(caller)
        new_type = self.changes.type
        if new_type and new_type != task.type:
            project = load_project(caller, task.project)
            if workflows.pipeline_for(caller.runtime.home, project, new_type):
                raise Conflict(
                    f"The type {new_type} is a pipeline, which only a new task can enter."
                )
        if not (self.drop_edits or caller.already_committed):
            self._require_no_scratch_edits(caller, task)
        return _changed_task(caller, self.propose(caller, changes=self.changes.values))

    def _require_no_scratch_edits(self, caller: Caller, task: TaskView) -> None:
        """A new requirement closes the meeting of the task's run."""
        with caller.store.read() as txn:
            run = RUNS.get(txn, task.run)
        if run and run.meetings.open and REQUIREMENT_FIELDS & self.changes.values.keys():
            scratch_edits.require_none(scratch.edited_in(caller.store, run.meetings.open))


class ClaimTask(TaskChange, frozen=True, kw_only=True):
    """Claim a pending task. The first claim wins, and every other is a conflict."""

    ROUTE = "POST /api/projects/{project}/tasks/{task}/claim"
    MESSAGE = m.Claim


class DeclineTask(TaskChange, frozen=True, kw_only=True):
    """Decline a task that is on offer to you."""

    ROUTE = "POST /api/projects/{project}/tasks/{task}/decline"
    MESSAGE = m.Decline


class SetStatus(TaskChange, frozen=True, kw_only=True):
    """Move a task. An illegal move is a conflict, with `valid_transitions`."""

    ROUTE = "POST /api/projects/{project}/tasks/{task}/status"
    MESSAGE = m.SetStatus
    status: Status
    reason: Prose = ""
    confidence: Annotated[Confidence, Meta(description="In work that is handed in.")] = 1
    evidence: Annotated[Evidence, Meta(description="A quote for each must-have.")] = []
    without_work: WithoutWork = False
    keep_merged: Annotated[bool, Meta(description="Cancel it, and keep its merged subtasks.")] = (
        False
    )
    drop_edits: scratch_edits.DropEdits = False

    def perform(self, caller: Caller) -> TaskView:
        if self.status in AFRESH and not (self.drop_edits or caller.already_committed):
            for meeting in self._meetings_that_close(caller):
                scratch_edits.require_none(scratch.edited_in(caller.store, meeting))
        return super().perform(caller)

    def _meetings_that_close(self, caller: Caller) -> list[str]:
        with caller.store.read() as txn:
            task = find_task(txn, self.project, self.task)
            board = BoardTransaction.read_only(caller.store, txn)
            return moves.meetings_closed_by(board, task, self.status)


class ReportProgress(TaskChange, frozen=True, kw_only=True):
    """Say how far the task that you hold is. With nothing in it, this is a heartbeat."""

    ROUTE = "POST /api/projects/{project}/tasks/{task}/progress"
    FOR_TASK_TOKENS = True
    MESSAGE = m.Progress
    percent: Annotated[int, Meta(ge=0, le=100)] | None = None
    stage: Word = ""
    note: Line = ""


class ArchiveTask(TaskChange, frozen=True, kw_only=True):
    """Archive a task that is done or cancelled, with its subtasks, or bring it back."""

    ROUTE = "POST /api/projects/{project}/tasks/{task}/archive"
    MESSAGE = m.ArchiveTask
    archived: bool = True


class MoveTask(TaskChange, frozen=True, kw_only=True):
    """Move a task, with its subtasks, to another project."""

    ROUTE = "POST /api/projects/{project}/tasks/{task}/move"
    MESSAGE = m.MoveTask
    to: Word


class Archived(msgspec.Struct, frozen=True):
    archived: int


class ArchiveDone(Operation[Archived], frozen=True):
    """Archive all of a project's tasks that are done."""

    ROUTE = "POST /api/projects/{project}/archive"
    NEEDS = "decide"
    project: str

    def perform(self, caller: Caller) -> Archived:
        one_batch = m.ArchiveDone(project=load_project(caller, self.project).id)
        total = 0
        while count := caller.for_step(total).propose(one_batch).number:
            total += count
        return Archived(total)
