"""Merging a task's work into a project's main line and testing it there, outside a turn."""

from pathlib import Path

from msgspec.structs import replace

from ....storage.db.store import Store
from ....storage.files import git
from ....storage.files.workspaces import Workspaces
from ....storage.text import clip, headline
from ...kernel.effects import Effect, Job
from ...runs.messages import MAX_STEER
from ...settings.run import settings_of
from ...verdicts.merges import MergeCheck
from ...verdicts.runners.runner import Runner
from ..messages import Merge, MergeResult
from ..records import MainLine
from ..tasks.records import Task
from ..transaction import BoardTransaction
from . import accepting, moving, syncing
from .clashes import rename_clashing_tests
from .recognising import Search
from .records import AcceptedChange


def effect(store: Store, workspaces: Workspaces, home: Path) -> Effect[Merge]:
    def merge(request: Merge, job: Job) -> MergeResult:
        with store.read() as txn:
            board = BoardTransaction.read_only(store, txn)
            task = board.task(request.task)
            project = replace(board.project(task.project), line=request.line)
        line = syncing.sync(store, home, project)
        if line.conflicts:
            return MergeResult(request.line, request.tree, line=line)
        runner = Runner(store, workspaces, home, settings_of(store, request.settings), job)
        return replace(
            _merge_and_test(runner, task, replace(request, line=line)), onto=request.line
        )

    return Effect(Merge, merge, lambda request: ("tests", request.parallel))


def _merge_and_test(runner: Runner, task: Task, request: Merge) -> MergeResult:
    store = runner.store
    line = request.line

    def change(before: str, after: str) -> AcceptedChange:
        return accepting.change_of(
            store, runner.profile, task, number=line.epoch + 1, before=before, after=after
        )

    def merged_as(accepted: AcceptedChange, tree: str) -> MergeResult:
        return MergeResult(
            line, request.tree, tree, line=accepting.added(store, line, accepted, tree)
        )

    own = change(request.base, request.tree)
    if _was_applied(store, line, own):
        return merged_as(own.becomes("applied"), line.tree)
    work = rename_clashing_tests(
        store, runner.profile, request.base, line.tree, request.tree, request.task
    )
    moved = moving.onto(store, replace(own, after=work), line.tree)
    merged = moved.tree
    if moved.conflicts:
        problem = f"it conflicts with the main line in {moved.first_conflicts}."
    elif merged == request.tree and request.tested:
        problem = ""
    else:
        problem = _test(runner, replace(request, tree=work), merged)
    if problem:
        patch = code_patch(store, own)
        return MergeResult(line, request.tree, problem=problem, patch=patch, line=line)
    return merged_as(change(line.tree, merged), merged)


def _was_applied(store: Store, line: MainLine, change: AcceptedChange) -> bool:
    """Whether a person has applied the work of their own run, before the board came to merge it."""
    if not change.out_elsewhere:
        return False
    return bool(Search(store, [change], {change.number}, in_folder=True).held_by(line.origin))


def _test(runner: Runner, request: Merge, merged: str) -> str:
    """Return why the merged tree cannot be the main line, or nothing if it can."""
    line = request.line
    check = MergeCheck(
        runner, line.origin, request.base, line.tree, request.tree, merged, reviewed=request.tested
    )
    run = check.run_tests()
    if run.failed:
        failed = headline(", ".join(run.failed), 1000)
        return f"on the main line these tests do not pass: {failed}."
    if run.problem:
        return f"on the main line: {run.problem}"
    tests = runner.settings.tests
    for command in dict.fromkeys((*tests.verify, *tests.lint, *request.verify)):
        result = check.run_command(command)
        if not result.ok:
            output = clip(result.message, 1000)
            return f"on the main line `{command}` fails. {output}".strip()
    return ""


def code_patch(store: Store, change: AcceptedChange) -> str:
    """Return a change without its tests, short enough for a steer."""
    code = [file for file in change.files(store) if file.path not in change.tests]
    return clip(git.patch(store, code).decode(errors="replace"), MAX_STEER - 500)
