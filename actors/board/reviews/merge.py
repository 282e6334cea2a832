"""Merging a task's work into a project's main line and testing it there, outside a turn."""

from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ....storage.content import trees
from ....storage.db.store import Store
from ....storage.files import git
from ....storage.files.merge import merge_trees
from ....storage.files.workspaces import Workspaces
from ....storage.text import clip, headline, path_text
from ...kernel.effects import Effect, Job
from ...runs.messages import MAX_STEER
from ...settings.run import settings_of
from ...settings.runner_profiles import RunnerProfile
from ...verdicts.merges import MergeCheck
from ...verdicts.runners.runner import Runner
from ...verdicts.sides import Sides
from ..messages import Merge, MergeResult


class EarlyStart(NamedTuple):
    tree: str
    conflicts: str  # The first paths at which the work does not merge, if any.


def merge_early_work(
    store: Store, profile: RunnerProfile, tree: str, early_work: list[tuple[str, str, str]]
) -> EarlyStart:
    """Merge into `tree` the unaccepted work of each task that another starts early from."""
    for task_id, base, work in early_work:
        work = _rename_clashing_tests(store, profile, base, tree, work, task_id)
        tree, conflicts = merge_trees(store, base, tree, work)
        if conflicts:
            return EarlyStart(tree, _list_paths(conflicts))
    return EarlyStart(tree, "")


def effect(store: Store, workspaces: Workspaces, home: Path) -> Effect[Merge]:
    def merge(request: Merge, job: Job) -> MergeResult:
        runner = Runner(store, workspaces, home, settings_of(store, request.settings), job)
        return _merge_and_test(runner, request)

    return Effect(Merge, merge, lambda request: ("tests", request.parallel))


def _merge_and_test(runner: Runner, request: Merge) -> MergeResult:
    store = runner.store
    line = request.line
    work = _rename_clashing_tests(
        store, runner.profile, request.base, line.tree, request.tree, request.task
    )
    merged, conflicts = merge_trees(store, request.base, line.tree, work)
    if conflicts:
        problem = f"it conflicts with the accepted changes in {_list_paths(conflicts)}."
    elif merged == request.tree and request.tested:
        problem = ""
    else:
        problem = _test(runner, replace(request, tree=work), merged)
    if problem:
        return MergeResult(line, request.tree, problem=problem, patch=_code_patch(runner, request))
    return MergeResult(line, request.tree, tree=merged)


def _list_paths(paths: list[bytes]) -> str:
    return ", ".join(map(path_text, paths[:20]))


def _rename_clashing_tests(
    store: Store, profile: RunnerProfile, base: str, ours: str, theirs: str, task_id: str
) -> str:
    """Return `theirs` with another name for each new test file that `ours` has added too.

    Two testers who never met may have given their files one name.
    """
    _, conflicts = merge_trees(store, base, ours, theirs)
    mark = task_id.replace("-", "_").encode()
    for path in conflicts:
        if not profile.is_test(path) or trees.lookup(store, base, path):
            continue
        folder, _, name = path.rpartition(b"/")
        prefix = b"test_" if name.endswith(b".py") else b""
        new_path = trees.join(folder, prefix + mark + b"_" + name.removeprefix(prefix))
        file = trees.lookup(store, theirs, path)
        theirs = trees.update(store, theirs, {path: None, new_path: file})
    return theirs


def _test(runner: Runner, request: Merge, merged: str) -> str:
    """Return why the merged tree cannot be the main line, or nothing if it can."""
    line = request.line
    check = MergeCheck(
        runner, line.origin, request.base, line.tree, request.tree, merged, reviewed=request.tested
    )
    run = check.run_tests()
    if run.failed:
        failed = headline(", ".join(run.failed), 1000)
        return f"with the accepted changes these tests do not pass: {failed}."
    if run.problem:
        return f"with the accepted changes: {run.problem}"
    tests = runner.settings.tests
    for command in dict.fromkeys((*tests.verify, *tests.lint, *request.verify)):
        result = check.run_command(command)
        if not result.ok:
            output = clip(result.message, 1000)
            return f"with the accepted changes `{command}` fails. {output}".strip()
    return ""


def _code_patch(runner: Runner, request: Merge) -> str:
    """Return the work's changes without its tests, short enough for a steer."""
    store = runner.store
    sides = Sides(runner.profile, trees.files(store, request.tree))
    changes = trees.diff(store, request.base, request.tree)
    code = [change for change in changes if not sides.belongs_to_tests(change.path)]
    return clip(git.patch(store, code).decode(errors="replace"), MAX_STEER - 500)
