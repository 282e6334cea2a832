"""`apply` in all its forms: bringing a run's accepted work home."""

import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from ...storage import delivery, git, snapshots, trees
from ...storage.database import Table, Txn
from ...storage.errors import Conflict, Error
from ...storage.merge import merge_entry
from ...storage.store import Store
from ...storage.text import shown
from ...storage.trees import Change, Entry
from ..runs.records import RUNS, Run
from ..testing import layout
from ..testing.records import load_suite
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


APPLIED = Table("applied", list[Applied])  # run


def deliver(store: Store, request: Deliver) -> Delivered:
    with store.read() as txn:
        run, history = RUNS.find(txn, request.run, "run"), APPLIED.get(txn, request.run) or []
    if run.setup.origin and request.form != "patch":
        raise Error(
            f"Run {run.id} started from a git URL, so it has no directory to apply to.",
            f"In your own clone: folkmoot apply {run.id} --patch | git apply",
        )
    if request.form == "undo":
        if not history:
            raise Error(f"Nothing of run {run.id} is applied.")
        back = [Change(step.path, step.new, step.old) for step in history[-1].steps]
        return _write(store, run, request, back, history[:-1], None)
    tree = _accepted(store, run)
    if request.form in ("files", "markers"):
        base = history[-1].tree if history else run.grounds.start
        return _write(store, run, request, list(trees.diff(store, base, tree)), history, tree)
    changes = [
        Change(change.path, trees.leaf(change.old), trees.leaf(change.new))
        for change in trees.diff(store, run.grounds.start, tree)
        if trees.leaf(change.old) or trees.leaf(change.new)
    ]
    result = _listed(run, changes)
    if request.form == "patch":
        result.patch_base64 = git.patch(store, changes, binary=True)
        result.patch = result.patch_base64.decode(errors="replace")
    else:
        _branch(store, run, request, changes, result)
    return result


def _accepted(store: Store, run: Run) -> str:
    if not run.accepted:
        step = f"meeting decide {run.meeting} accept" if run.meeting else f"status {run.id}"
        raise Conflict(f"Run {run.id} has no accepted work.", f"Try: folkmoot {step}")
    with store.read() as txn:
        tree = snapshots.get(txn, run.accepted).tree
    suite = load_suite(store, run.accepted_suite)
    return layout.with_tests(store, tree, suite.files)


def _listed(run: Run, changes: Sequence[Change]) -> Delivered:
    summary = trees.summarise(changes)
    files = (change.path for change in changes if trees.leaf(change.old) or trees.leaf(change.new))
    return Delivered(
        run=run.id,
        folder=run.setup.repo,
        added=summary.added,
        modified=summary.modified,
        removed=summary.removed,
        flagged=[shown(path) for path in files if _RUNS_LATER.search(path)],
    )


def _write(
    store: Store,
    run: Run,
    request: Deliver,
    changes: list[Change],
    history: list[Applied],
    tree: str | None,
) -> Delivered:
    root = Path(run.setup.repo)
    plan = delivery.plan(store, root, changes)
    result = _listed(run, plan.steps)
    result.conflicts = [shown(path) for path in plan.conflicts]
    if request.dry_run or (plan.conflicts and request.form != "markers"):
        return result
    if tree is not None and changes:
        history = [*history, Applied(tree, plan.steps)]

    def record(txn: Txn) -> None:
        APPLIED.put(txn, run.id, history)

    delivery.carry_out(store, root, plan.steps, record)
    result.written = True
    return result


def _branch(
    store: Store, run: Run, request: Deliver, changes: list[Change], result: Delivered
) -> None:
    """Where the user had uncommitted work in a file, only the run's own lines are committed."""
    root = Path(run.setup.repo)
    if not run.head:
        raise Error(f"{root} had no git commit when the run began.", "Use apply, or apply --patch.")
    committed = git.committed(store, root, run.head, (change.path for change in changes))
    edits: dict[bytes, Entry | None] = {}
    for change in changes:
        if (ours := committed.get(change.path)) != change.old:
            result.overlaps.append(shown(change.path))
        merged = merge_entry(store, change.old, ours, change.new)
        edits[change.path] = change.new if merged.conflict else merged.entry
    if not request.dry_run:
        message = f"{run.title}\n\nFolkmoot run {run.id}, snapshot {run.accepted}.\n"
        result.commit = git.new_branch(store, root, request.branch, run.head, message, edits)
        result.written = True
