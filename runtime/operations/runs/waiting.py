"""All that waits for a person. The page's "Needs you", `status` and the API show this one list."""

from collections.abc import Iterator
from typing import Literal

import msgspec

from ....actors.board import index
from ....actors.board.main_line.records import (
    HANDOUTS,
    AcceptedChange,
    open_changes,
    run_handout_key,
)
from ....actors.board.planning import standing
from ....actors.board.records import INDEX, PROJECTS, MainLine, Project
from ....actors.board.tasks.records import TASKS, Task
from ....actors.board.tasks.states import NEEDS_A_PERSON
from ....actors.kernel.kernel import Kernel
from ....actors.kernel.records import HUMAN
from ....actors.meetings.records import MEETINGS
from ....actors.runs.records import RUNS, WORKING, AcceptedWork, Run, RunMeetings, RunState
from ....actors.safety import approvals
from ....actors.user_files.apply import APPLIED
from ....storage.db.database import Txn
from ....storage.db.store import Store
from ....storage.text import counted
from ..base import Caller
from ..board.projects import let_board_catch_up
from ..paging import Page, Paged, page_by_position
from .subjects import Subject, subject_of_request, subject_of_run, subject_of_task
from .views import is_interrupted

Kind = Literal[
    "permission",  # An agent asks for a host, a path or a password.
    "question",  # A worker or the commander asks for an answer, or for approval.
    "meeting",
    "spec",  # It awaits confirmation.
    "stopped",  # An error has paused a run.
    "paused",  # A person has paused a run.
    "interrupted",
    "acceptance",  # Of a task's work, or of a goal's report.
    "task",  # It is stuck or paused, or a person holds it.
    "conflict",  # On a project's main line.
    "delivery",  # Of a run's or a project's accepted work.
]


class Waiting(msgspec.Struct, frozen=True, kw_only=True):
    kind: Kind
    id: str  # Of the request, the meeting, the run, the task or the project that waits.
    why: str
    since: float
    subject: Subject


class ListWaiting(Paged[Waiting], frozen=True, kw_only=True):
    """List all that waits for a person, the longest wait first."""

    ROUTE = "GET /api/waiting"
    NEEDS = "view"

    def perform(self, caller: Caller) -> Page[Waiting]:
        with caller.store.read() as txn:
            has_projects = any(project.path for project in PROJECTS.values(txn))
        if has_projects:  # Without any, `status` need not take the time to start the board.
            let_board_catch_up(caller)
        with caller.store.read() as txn:
            items = [*holding_up_work(txn, caller.kernel), *_deliveries(caller.store, txn)]
        return page_by_position(self, sorted(items, key=lambda item: item.since))


def holding_up_work(txn: Txn, kernel: Kernel) -> list[Waiting]:
    """Return all that waits for a person, but for work that only has to be delivered."""
    return [*_requests(txn), *_runs(txn, kernel), *_tasks(txn), *_conflicts(txn)]


def _requests(txn: Txn) -> Iterator[Waiting]:
    for request in approvals.waiting(txn):
        yield Waiting(
            kind="question" if request.task else "permission",
            id=request.id,
            why=request.command
            if request.task
            else f"It needs {request.need} for: {request.command}",
            since=request.time,
            subject=subject_of_request(txn, request),
        )


class _Standing(msgspec.Struct):
    """Enough of a run to tell that it has ended. Every page reads this of every run."""

    id: str
    state: RunState
    meetings: RunMeetings
    accepted: AcceptedWork | None = None


def _runs(txn: Txn, kernel: Kernel) -> Iterator[Waiting]:
    for each in RUNS.parts(txn, _Standing):
        if not (each.meetings.open or each.state in (*WORKING, "checkpoint")):
            continue
        run = RUNS.find(txn, each.id, "run")
        if run.meetings.open:
            yield from _meeting(txn, run.meetings.open, subject_of_run(txn, run))
        if kind := _halt_of(run, kernel):
            yield Waiting(
                kind=kind,
                id=run.id,
                why=run.controls.error,
                since=run.bookkeeping.now,
                subject=subject_of_run(txn, run),
            )


def _halt_of(run: Run, kernel: Kernel) -> Kind | None:
    """Return why the run does no work until someone resumes it, if that is so."""
    if run.state != "checkpoint":
        return "interrupted" if is_interrupted(run, kernel) else None
    if run.meetings.open and run.spec_is_suspended:
        return None  # Only its meeting can set it going.
    if run.controls.awaits_confirmation:
        return "spec"
    return "stopped" if run.controls.error else "paused"


def _meeting(txn: Txn, id: str, subject: Subject) -> Iterator[Waiting]:
    meeting = MEETINGS.get(txn, id)
    if meeting and meeting.closed is None:
        yield Waiting(
            kind="meeting", id=id, why=meeting.reason, since=meeting.opened, subject=subject
        )


def _tasks(txn: Txn) -> Iterator[Waiting]:
    statuses = (*NEEDS_A_PERSON, "failed", "paused", "blocked")
    prefixes = [index.listed(status, index.ALL_PROJECTS) for status in statuses]
    prefixes.append(index.ALL_HELD + HUMAN)
    for id in dict.fromkeys(id for prefix in prefixes for id in INDEX.values(txn, prefix)):
        task = TASKS.get(txn, id)
        if not task or not _is_an_item(txn, task):
            continue
        subject = subject_of_task(txn, task)
        if task.gate.step == "meeting":
            yield from _meeting(txn, task.gate.waits_on, subject)
            continue
        awaits_acceptance = task.status == "review"
        why = task.reason or f"Its status is {task.status}."
        if awaits_acceptance:
            why = " ".join(["Its work waits for your acceptance.", *task.gate.doubts])
        yield Waiting(
            kind="acceptance" if awaits_acceptance else "task",
            id=task.id,
            why=why,
            since=task.meta.updated,
            subject=subject,
        )


def _conflicts(txn: Txn) -> Iterator[Waiting]:
    for project in PROJECTS.values(txn):
        if project.conflicts and project.state == "active":
            yield Waiting(
                kind="conflict",
                id=project.id,
                why=f"{', '.join(project.conflicts[:10])} conflicts with the folder.",
                since=project.conflict_since,
                subject=_subject_of_project(project),
            )


def _deliveries(store: Store, txn: Txn) -> Iterator[Waiting]:
    """Yield the accepted work that is neither applied nor taken in another form."""
    for each in RUNS.parts(txn, _Standing):
        if each.state != "suspended" or not each.accepted:
            continue
        if HANDOUTS.get(txn, run_handout_key(each.id, each.accepted.snapshot)):
            continue
        run = RUNS.find(txn, each.id, "run")
        if not (run.settings.project or run.verification or run.meetings.open):
            yield Waiting(
                kind="delivery",
                id=run.id,
                why="Its work is accepted, and has not been applied.",
                since=run.bookkeeping.now,
                subject=subject_of_run(txn, run),
            )
    for project in PROJECTS.values(txn):
        if project.state == "active" and not project.conflicts:
            yield from _delivery_of_project(store, txn, project)


def _delivery_of_project(store: Store, txn: Txn, project: Project) -> Iterator[Waiting]:
    line = project.line
    if not line:
        return
    due = [
        change
        for change in open_changes(store, line)
        if change.state == "waiting" and not _is_on_its_way(txn, change)
    ]
    if due:
        why = f"It has {counted(len(due), 'accepted change')} to deliver."
    elif not line.open and _was_never_applied(txn, project, line):
        why = "It has accepted work that was not applied. A sync tells what its folder lacks."
    else:
        return
    first = TASKS.get(txn, due[0].task) if due else None
    yield Waiting(
        kind="delivery",
        id=project.id,
        why=why,
        since=first.meta.updated if first else project.created,
        subject=_subject_of_project(project),
    )


def _was_never_applied(txn: Txn, project: Project, line: MainLine) -> bool:
    """Judge a line that an earlier release stored, which lists no changes until its first sync."""
    keys = (project.applied_as, line.run)
    applied = {each.tree for key in keys for each in APPLIED.get(txn, key) or ()}
    return line.tree not in {line.origin, *applied}


def _is_on_its_way(txn: Txn, change: AcceptedChange) -> bool:
    """Whether a person has the change outside the folder, or their own run waits to deliver it."""
    handout = HANDOUTS.get(txn, change.id)
    if handout and not handout.only_to_folder:
        return True
    run = RUNS.get(txn, change.run) if change.out_elsewhere else None
    return run is not None and not run.settings.project


def _subject_of_project(project: Project) -> Subject:
    return Subject(title=f"The main line of {project.id}", repo=project.path, project=project.id)


def _is_an_item(txn: Txn, task: Task) -> bool:
    """Whether the task waits for a person, in a way that no request or run of its own shows."""
    if task.work.checkpoint and task.status != "paused":
        return False
    if task.code.run and task.status in ("waiting_human", "paused"):
        return False
    if task.status == "paused":
        return not task.wait.paused_with_parent
    if task.status in ("failed", "blocked") and not task.is_goal:
        parent = TASKS.get(txn, task.hierarchy.parent)
        has_commander = parent is not None and parent.is_goal
        return not (has_commander or task.wait.blocked_by_board or task.gate.blocks_task)
    return task.waits_for_a_person or (task.is_goal and bool(standing.waits_for(txn, task)))
