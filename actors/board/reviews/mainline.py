"""Accepted work going onto its project's main line: merged, and tested there."""

from pathlib import Path

import msgspec
from msgspec.structs import replace

from ....storage.content import trees
from ....storage.db.store import Store
from ....storage.files import git
from ....storage.files.merge import merge_trees
from ....storage.files.workspaces import Workspaces
from ....storage.text import clip, headline, path_text
from ...kernel.effects import Effect, Job
from ...kernel.envelope import Body, SystemMessage
from ...kernel.instructions import Start
from ...runs.messages import MAX_STEER
from ...settings.run import RUN_SETTINGS, settings_of
from ...settings.runner_profiles import RunnerProfile
from ...verdicts.merges import MergeCheck
from ...verdicts.runners.runner import Runner
from ...verdicts.sides import Sides
from ..records import MainLine, Project
from ..tasks import lifecycle
from ..transaction import BoardTransaction


class Land(Body, frozen=True, kw_only=True):
    task: str
    settings: str = msgspec.field(
        name="setup"
    )  # The run or the scope whose settings the tests run under.
    parallel: int
    line: MainLine
    base: str
    tree: str
    tested: bool  # `tree` is as its meeting saw it.
    verify: list[str]


class Landed(SystemMessage, frozen=True):
    onto: MainLine
    work: str
    tree: str = ""
    problem: str = ""
    earlier: str = ""  # Its change to the code, for the coder who makes it again.


def advance(board: BoardTransaction) -> None:
    """One at a time for each project, each after its dependencies."""
    for task in board.found("landing|"):
        project = board.project(task.project)
        if task.merging and not project.merging and not board.unmet(task):
            base, source = task.base or "", task.accepted_run or task.scope
            project.merging, project.line = task.id, project.line or MainLine(base, base, 1)
            settings = RUN_SETTINGS.get(board.txn, source)
            request = Land(
                task=task.id,
                settings=source,
                parallel=settings.tests.parallel if settings else 1,
                line=project.line,
                base=base,
                tree=task.tree or "",
                tested=task.candidate == task.tree,
                verify=task.definition.verify,
            )
            board.out.append(Start(f"land/{project.id}", request))


def landed(board: BoardTransaction, project: Project, result: Landed | str) -> None:
    """`result` is text if it could not be tried, and says why."""
    task, project.merging = board.task(project.merging), ""
    if not task.merging or task.status != "review":
        return
    if isinstance(result, str):
        board.move(task, "escalated", f"It could not be tested with the accepted changes: {result}")
    elif (project.line, task.tree) != (result.onto, result.work):
        return  # It is tried again.
    elif result.problem:
        board.announce("line.refused", task, result.problem)
        task.base, task.tree, task.early_start_trees, task.unmerged_patch = (
            None,
            None,
            {},
            result.earlier,
        )
        task.stage = next(iter(task.definition.stages), "")
        lifecycle.fail(board, task, f"It was accepted, but {result.problem}")
    else:
        project.line = replace(
            result.onto, tree=result.tree, tasks=result.onto.tasks + 1, run=task.accepted_run
        )
        task.merged = True
        board.announce("line.merged", task)
        board.move(task, "done", "It is merged into the accepted changes.")


def merge_early_work(
    store: Store, profile: RunnerProfile, tree: str, over: list[tuple[str, str, str]]
) -> tuple[str, str]:
    """`tree` with each task's provisional work merged in, and the first conflicts, if any."""
    for name, base, work in over:
        work = _set_apart(store, profile, base, tree, work, name)
        tree, conflicts = merge_trees(store, base, tree, work)
        if conflicts:
            return tree, ", ".join(map(path_text, conflicts[:20]))
    return tree, ""


def _set_apart(
    store: Store, profile: RunnerProfile, base: str, ours: str, theirs: str, name: str
) -> str:
    """Two testers who never met may have given their files one name. Then `theirs` gets another."""
    conflicts = merge_trees(store, base, ours, theirs)[1]
    twins = [p for p in conflicts if profile.is_test(p) and not trees.lookup(store, base, p)]
    for path in twins:
        folder, _, file = path.rpartition(b"/")
        mark, lead = name.replace("-", "_").encode(), b"test_" * file.endswith(b".py")
        apart = trees.join(folder, b"%s%s_%s" % (lead, mark, file.removeprefix(lead)))
        theirs = trees.update(store, theirs, {path: None, apart: trees.lookup(store, theirs, path)})
    return theirs


def effect(store: Store, workspaces: Workspaces, home: Path) -> Effect[Land]:
    def land(request: Land, job: Job) -> Landed:
        line, base, work = request.line, request.base, request.tree
        runner = Runner(store, workspaces, home, settings_of(store, request.settings), job)
        profile = runner.profile
        request = replace(
            request, tree=_set_apart(store, profile, base, line.tree, work, request.task)
        )
        tree, conflicts = merge_trees(store, base, line.tree, request.tree)
        if conflicts:
            paths = ", ".join(map(path_text, conflicts[:20]))
            problem = f"it conflicts with the accepted changes in {paths}."
        elif tree == work and request.tested:
            problem = ""
        else:
            problem = _test(runner, request, tree)
        if not problem:
            return Landed(line, work, tree)
        sides = Sides(profile, trees.files(store, work))
        code = [
            change
            for change in trees.diff(store, base, work)
            if not sides.belongs_to_tests(change.path)
        ]
        patch = clip(git.patch(store, code).decode(errors="replace"), MAX_STEER - 500)
        return Landed(line, work, problem=problem, earlier=patch)

    return Effect(Land, land, lambda request: ("tests", request.parallel))


def _test(runner: Runner, request: Land, tree: str) -> str:
    """Why the merged `tree` cannot be the main line, if it cannot."""
    line = request.line
    check = MergeCheck(
        runner, line.origin, request.base, line.tree, request.tree, tree, reviewed=request.tested
    )
    run = check.run_tests()
    if run.failed:
        failed = headline(", ".join(run.failed), 1000)
        return f"with the accepted changes these tests do not pass: {failed}."
    if run.problem:
        return f"with the accepted changes: {run.problem}"
    tests = runner.settings.tests
    for command in dict.fromkeys((*tests.verify, *tests.lint, *request.verify)):
        if not (checked := check.run_command(command)).ok:
            output = clip(checked.message, 1000)
            return f"with the accepted changes `{command}` fails. {output}".strip()
    return ""
