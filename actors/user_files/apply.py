"""`apply` in all its forms: bringing accepted work home."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from ...storage.content import trees
from ...storage.content.trees import Change
from ...storage.db.database import Table, Txn
from ...storage.db.store import Store
from ...storage.delivering import delivery, exporting, reconciling
from ...storage.errors import Conflict, Error
from ...storage.files import git
from ...storage.files.merge import merge_trees
from ...storage.files.partial import NotCheckedOut
from ...storage.files.user_folders import is_clutter, scan_user_folder
from ...storage.test_repository import surroundings
from ...storage.text import counted, path_text
from ..board.records import PROJECTS, MainLine, Project
from ..runs.outcome.merging import tree_to_deliver
from ..runs.records import RUNS
from ..settings.run import RunSettings
from .requests import Deliver, Delivered
from .retesting import test_command

_RUNS_LATER = re.compile(
    rb"(^|/)(\.(github|gitlab|circleci|buildkite|ci|husky|githooks|vscode|devcontainer)/|hooks/"
    rb"|(\.gitlab-ci\.yml|\.travis\.yml|azure-pipelines\.yml|jenkinsfile|folkmoot\.toml|\.envrc"
    rb"|\.pre-commit-config\.yaml|lefthook\.yml|\.gitattributes|\.gitmodules)$)",
    re.IGNORECASE,
)


class Applied(msgspec.Struct, frozen=True):
    tree: str
    steps: list[Change]
    start: str | None = None  # What the work began on. A main line can start afresh.


APPLIED = Table("applied", list[Applied])  # run


class Work(msgspec.Struct, frozen=True, kw_only=True):
    """A run's accepted work, or a project's main line."""

    id: str
    key: str  # In `APPLIED`.
    folder: str
    start: str
    tree: str | None
    head: str
    message: str
    step: str  # What to try while there is none.
    settings: RunSettings | None  # That it was tested with.
    from_url: bool = False


def _of_run(store: Store, txn: Txn, request: Deliver) -> Work:
    run = RUNS.find(txn, request.run, "run")
    if run.settings.origin and request.form != "patch":
        raise Error(
            f"Run {run.id} started from a git URL, so it has no directory to apply to.",
            f"In your own clone: folkmoot apply {run.id} --patch | git apply",
        )
    if (project := run.settings.project) and request.form != "patch":
        raise Conflict(
            f"Run {run.id} builds on the accepted changes of {project}, and is applied with them.",
            f"Use: folkmoot apply {project}",
        )
    return Work(
        id=run.id,
        key=run.id,
        folder=run.settings.repo,
        start=run.test_inputs.start,
        tree=tree_to_deliver(store, txn, run) if run.accepted else None,
        head=run.head,
        message=f"{run.title}\n\nFolkmoot run {run.id}, snapshot {run.accepted}.\n",
        step=f"meeting decide {run.meeting} accept" if run.meeting else f"status {run.id}",
        settings=run.settings,
        from_url=bool(run.settings.origin),
    )


def _earlier(history: list[Applied], start: str) -> list[str]:
    """The tree that the work began on, and then each that was delivered of it."""
    return [start, *(applied.tree for applied in history if applied.start in (None, start))]


def current_main_line(store: Store, project: Project, now: str) -> MainLine:
    """Once the directory has all of the line, and has moved on, the line starts afresh from it."""
    if line := project.line:
        with store.read() as txn:
            delivered = [
                _earlier(APPLIED.get(txn, project.applied_as) or [], line.origin)[-1],
                *(applied.tree for applied in APPLIED.get(txn, line.run) or ()),
            ]
        bases = {
            line.origin if reconciling.is_taken_back(store, line.origin, tree, now) else tree
            for tree in delivered
        }
        merges = (merge_trees(store, base, now, line.tree) for base in bases)
        if line.tree == now or (now, []) not in merges:
            return line
    return MainLine(now, now, line.epoch + 1 if line else 1, git.head(Path(project.path)))


def _of_project(txn: Txn, request: Deliver) -> Work:
    project = PROJECTS.get(txn, request.run) or Project(id=request.run)
    line = project.line or MainLine("", "", 0)
    last_run = RUNS.get(txn, line.run)
    return Work(
        id=project.id,
        key=project.applied_as,
        folder=project.path,
        start=line.origin,
        tree=line.tree if line.tasks else None,
        head=line.head,
        message=f"Merge {counted(line.tasks, 'task')} of the project {project.id}\n",
        step=f"task list --project {project.id}",
        settings=last_run.settings if last_run else None,
    )


def deliver(store: Store, home: Path, request: Deliver) -> Delivered:
    with store.read() as txn:
        work = _of_project(txn, request) if request.line else _of_run(store, txn, request)
        history = APPLIED.get(txn, work.key) or []
    name = f"{'Project' if request.line else 'Run'} {work.id}"
    if request.form == "undo":
        if not history:
            raise Error(f"Nothing of {name.lower()} is applied.")
        return _undo(store, work, request, history)
    if (tree := work.tree) is None:
        raise Conflict(f"{name} has no accepted work.", f"Try: folkmoot {work.step}")
    if request.form in ("files", "markers"):
        return _apply(store, home, work, tree, request, history)
    export = exporting.Work(Path(work.folder), work.head, work.start, tree, work.from_url)
    if request.form == "patch":
        return _patch(store, work, export)
    return _branch(store, work, export, request)


def _patch(store: Store, work: Work, export: exporting.Work) -> Delivered:
    result = _listed(work, exporting.file_changes(store, export))
    result.patch_base64 = exporting.patch(store, export)
    result.patch = result.patch_base64.decode(errors="replace")
    return result


def _branch(store: Store, work: Work, export: exporting.Work, request: Deliver) -> Delivered:
    done = exporting.new_branch(
        store, export, request.branch, work.message, dry_run=request.dry_run
    )
    changed = set(done.changed)
    changes = [change for change in exporting.file_changes(store, export) if change.path in changed]
    result = _listed(work, changes)
    result.commit = done.commit
    result.overlaps = [path_text(path) for path in done.overlaps]
    result.untested = [path_text(path) for path in done.untested]
    if work.settings and done.untested:
        result.test_command = test_command(work.settings, request.branch)
    result.written = not request.dry_run
    return result


def _files_in(changes: Iterable[Change]) -> list[bytes]:
    return [change.path for change in changes if trees.leaf(change.old) or trees.leaf(change.new)]


def _listed(work: Work, changes: Sequence[Change]) -> Delivered:
    summary = trees.summarise(changes)
    return Delivered(
        run=work.id,
        folder=work.folder,
        added=summary.added,
        modified=summary.modified,
        removed=summary.removed,
        flagged=[path_text(path) for path in _files_in(changes) if _RUNS_LATER.search(path)],
    )


def _undo(store: Store, work: Work, request: Deliver, history: list[Applied]) -> Delivered:
    back = [Change(step.path, step.new, step.old) for step in history[-1].steps]
    NotCheckedOut(Path(work.folder)).refuse(_files_in(back))
    plan = delivery.plan(store, Path(work.folder), back)
    result = _listed(work, plan.steps)
    result.conflicts = [path_text(path) for path in plan.conflicts]
    if not request.dry_run and not plan.conflicts:
        _write(store, work, plan.steps, history[:-1])
        result.written = True
    return result


def _apply(
    store: Store, home: Path, work: Work, tree: str, request: Deliver, history: list[Applied]
) -> Delivered:
    root = Path(work.folder)
    folder = None
    unchecked = ""
    changed_outside: list[bytes] = []
    try:
        folder = scan_user_folder(store, home, root, is_clutter).tree
        if work.settings and work.settings.surroundings:
            changed_outside = surroundings.changed_since(
                store, home, root, work.settings.surroundings
            )
    except Error as error:  # The store may be full, and `apply` must work all the same.
        unchecked = error.message
    earlier = _earlier(history, work.start)
    due = reconciling.due(store, root, earlier, tree, folder)
    absent = NotCheckedOut(root)
    undelivered = trees.diff(store, earlier[-1], tree)
    absent.refuse([*_files_in([*undelivered, *due.changes]), *due.renamed, *due.conflicts])
    plan = delivery.plan(store, root, due.changes)
    written = {step.path for step in plan.steps}
    unmarkable = {*due.conflicts, *(path for path in plan.conflicts if path not in written)}

    result = _listed(work, plan.steps)
    result.conflicts = [path_text(path) for path in sorted({*plan.conflicts, *unmarkable})]
    result.unmarkable = [path_text(path) for path in sorted(unmarkable)]
    result.renamed = {path_text(old): path_text(new) for old, new in due.renamed.items()}
    result.unchecked = unchecked
    if folder is not None:
        differing = _untested(store, root, tree, folder, plan.steps)
        result.untested = [path_text(path) for path in differing if path not in absent]
        result.untested += map(path_text, changed_outside)
    if work.settings and (result.untested or unchecked):
        result.test_command = test_command(work.settings)

    if request.dry_run or unmarkable or (plan.conflicts and request.form != "markers"):
        return result
    if plan.steps or earlier[-1] != tree:
        _write(store, work, plan.steps, [*history, Applied(tree, plan.steps, work.start)])
    result.written = True
    return result


def _untested(
    store: Store, root: Path, tested: str, folder: str, steps: list[Change]
) -> list[bytes]:
    """The files in which `folder`, after `steps`, differs from `tested`."""
    merged = trees.update(store, folder, {step.path: step.new for step in steps})
    paths: list[bytes] = []
    for change in trees.diff(store, tested, merged):
        left_out = not change.new and os.path.lexists(trees.join(bytes(root), change.path))
        if (trees.leaf(change.old) or trees.leaf(change.new)) and not left_out:
            paths.append(change.path)
    return paths


def _write(store: Store, work: Work, steps: list[Change], history: list[Applied]) -> None:
    def record(txn: Txn) -> None:
        APPLIED.put(txn, work.key, history)

    delivery.carry_out(store, Path(work.folder), steps, record)
