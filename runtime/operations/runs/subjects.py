"""Naming the work that something belongs to, so that a person can tell it from other work."""

import msgspec
from msgspec.structs import replace

from ....actors.board.records import PROJECTS, TASK_OF_RUN
from ....actors.board.tasks.records import TASKS, Task
from ....actors.runs.records import RUNS, Run
from ....actors.safety.approvals import Request
from ....actors.settings.run import TASK_SCOPE_PREFIX
from ....storage.db.database import Txn


class Subject(msgspec.Struct, frozen=True, kw_only=True):
    """A run or a task. A code task is both."""

    title: str = ""
    repo: str = ""  # A folder or a git URL. A task of the project `general` has none.
    run: str = ""
    task: str = ""
    project: str = ""
    is_goal: bool = False


def subject_of_run(txn: Txn, run: Run) -> Subject:
    return Subject(
        title=run.meta.title,
        repo=run.settings.origin or run.settings.repo,
        run=run.id,
        task=TASK_OF_RUN.get(txn, run.id) or "",
        project=run.settings.project,
    )


def subject_of_task(txn: Txn, task: Task) -> Subject:
    project = PROJECTS.get(txn, task.project)
    subject = Subject(repo=project.path if project else "")
    if run := RUNS.get(txn, task.code.run or task.code.accepted_run):
        subject = subject_of_run(txn, run)
    return replace(
        subject,
        title=task.definition.title,
        task=task.id,
        project=task.project,
        is_goal=task.is_goal,
    )


def subject_of_request(txn: Txn, request: Request) -> Subject:
    if task := TASKS.get(txn, request.task):
        return subject_of_task(txn, task)
    if run := RUNS.get(txn, request.run):
        return subject_of_run(txn, run)
    task = TASKS.get(txn, request.run.removeprefix(TASK_SCOPE_PREFIX))
    return subject_of_task(txn, task) if task else Subject()
