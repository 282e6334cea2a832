"""`apply` in all its forms: bringing accepted work home."""

import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from ...storage import delivery, git, trees
from ...storage.database import Table, Txn
from ...storage.errors import Conflict, Error
from ...storage.merge import merge_entry, merge_trees
from ...storage.store import Store
from ...storage.text import counted, shown
from ...storage.trees import Change, Entry
from ..board.records import PROJECTS, MainLine, Project
from ..runs.merging import delivered
from ..runs.records import RUNS
from .errands import Deliver, Delivered

_RUNS_LATER = re.compile(
    rb"(^|/)(\.(github|gitlab|circleci|buildkite|ci|husky|githooks|vscode|devcontainer)/|hooks/"
    rb"|(\.gitlab-ci\.yml|\.travis\.yml|azure-pipelines\.yml|jenkinsfile|folkmoot\.toml|\.envrc"
    rb"|\.pre-commit-config\.yaml|lefthook\.yml|\.gitattributes|\.gitmodules)$)",
    re.IGNORECASE,
)


class Applied(msgspec.Struct, frozen=True):
    tree: str  # The base of the next apply.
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


def _of_run(store: Store, txn: Txn, request: Deliver) -> Work:
    run = RUNS.find(txn, request.run, "run")
    if run.setup.origin and request.form != "patch":
        raise Error(
            f"Run {run.id} started from a git URL, so it has no directory to apply to.",
            f"In your own clone: folkmoot apply {run.id} --patch | git apply",
        )
    if (project := run.setup.project) and request.form != "patch":
        raise Conflict(
            f"Run {run.id} builds on the main line of {project}, so it is delivered with that.",
            f"Use: folkmoot apply {project}",
        )
    return Work(
        id=run.id,
        key=run.id,
        folder=run.setup.repo,
        start=run.grounds.start,
        tree=delivered(store, txn, run) if run.accepted else None,
        head=run.head,
        message=f"{run.title}\n\nFolkmoot run {run.id}, snapshot {run.accepted}.\n",
        step=f"meeting decide {run.meeting} accept" if run.meeting else f"status {run.id}",
    )


def _base(history: list[Applied], start: str) -> str:
    return history[-1].tree if history and history[-1].start in (None, start) else start


def _last_applied(txn: Txn, project: Project) -> str:
    """What the project's directory last had of its main line."""
    return _base(
        APPLIED.get(txn, project.applied_as) or [], project.line.origin if project.line else ""
    )


def line_of(store: Store, project: Project, now: str) -> MainLine:
    """Once the directory has all of the line, and has moved on, the line starts afresh from it."""
    if line := project.line:
        with store.read() as txn:
            bases = {
                _last_applied(txn, project),
                *(a.tree for a in APPLIED.get(txn, line.run) or ()),
            }
        merges = (merge_trees(store, base, now, line.tree) for base in bases)
        if line.tree == now or (now, []) not in merges:
            return line
    return MainLine(now, now, line.epoch + 1 if line else 1, git.head(Path(project.path)))


def _of_project(txn: Txn, request: Deliver) -> Work:
    project = PROJECTS.get(txn, request.run) or Project(id=request.run)
    line = project.line or MainLine("", "", 0)
    return Work(
        id=project.id,
        key=project.applied_as,
        folder=project.path,
        start=line.origin,
        tree=line.tree if line.tasks else None,
        head=line.head,
        message=f"Merge {counted(line.tasks, 'task')} of the project {project.id}\n",
        step=f"task list --project {project.id}",
    )


def deliver(store: Store, request: Deliver) -> Delivered:
    with store.read() as txn:
        work = _of_project(txn, request) if request.line else _of_run(store, txn, request)
        history = APPLIED.get(txn, work.key) or []
    name = f"{'Project' if request.line else 'Run'} {work.id}"
    if request.form == "undo":
        if not history:
            raise Error(f"Nothing of {name.lower()} is applied.")
        back = [Change(step.path, step.new, step.old) for step in history[-1].steps]
        return _write(store, work, request, back, history[:-1], None)
    if (tree := work.tree) is None:
        raise Conflict(f"{name} has no accepted work.", f"Try: folkmoot {work.step}")
    if request.form in ("files", "markers"):
        base = _base(history, work.start)
        return _write(store, work, request, list(trees.diff(store, base, tree)), history, tree)
    changes = [
        Change(change.path, trees.leaf(change.old), trees.leaf(change.new))
        for change in trees.diff(store, work.start, tree)
        if trees.leaf(change.old) or trees.leaf(change.new)
    ]
    result = _listed(work, changes)
    if request.form == "patch":
        result.patch_base64 = git.patch(store, changes, binary=True)
        result.patch = result.patch_base64.decode(errors="replace")
    else:
        _branch(store, work, request, changes, result)
    return result


def _listed(work: Work, changes: Sequence[Change]) -> Delivered:
    summary = trees.summarise(changes)
    files = (change.path for change in changes if trees.leaf(change.old) or trees.leaf(change.new))
    return Delivered(
        run=work.id,
        folder=work.folder,
        added=summary.added,
        modified=summary.modified,
        removed=summary.removed,
        flagged=[shown(path) for path in files if _RUNS_LATER.search(path)],
    )


def _write(
    store: Store,
    work: Work,
    request: Deliver,
    changes: list[Change],
    history: list[Applied],
    tree: str | None,
) -> Delivered:
    root = Path(work.folder)
    plan = delivery.plan(store, root, changes)
    result = _listed(work, plan.steps)
    result.conflicts = [shown(path) for path in plan.conflicts]
    if request.dry_run or (plan.conflicts and request.form != "markers"):
        return result
    if tree is not None and changes:
        history = [*history, Applied(tree, plan.steps, work.start)]

    def record(txn: Txn) -> None:
        APPLIED.put(txn, work.key, history)

    delivery.carry_out(store, root, plan.steps, record)
    result.written = True
    return result


def _branch(
    store: Store, work: Work, request: Deliver, changes: list[Change], result: Delivered
) -> None:
    """Where the user had uncommitted work in a file, only the run's own lines are committed."""
    root = Path(work.folder)
    if not work.head:
        raise Error(f"{root} had no git commit when the run began.", "Use apply, or apply --patch.")
    committed = git.committed(store, root, work.head, (change.path for change in changes))
    edits: dict[bytes, Entry | None] = {}
    for change in changes:
        if (ours := committed.get(change.path)) != change.old:
            result.overlaps.append(shown(change.path))
        merged = merge_entry(store, change.old, ours, change.new)
        edits[change.path] = change.new if merged.conflict else merged.entry
    if not request.dry_run:
        result.commit = git.new_branch(store, root, request.branch, work.head, work.message, edits)
        result.written = True
