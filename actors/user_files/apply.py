"""`apply RUN` in all its forms: writing accepted work to a folder, a git branch or a patch."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ...storage.content import trees
from ...storage.content.trees import Change
from ...storage.db.database import Table, Txn
from ...storage.db.store import Store
from ...storage.delivering import delivery, exporting, reconciling
from ...storage.errors import Conflict, Error
from ...storage.files.partial import NotCheckedOut
from ...storage.files.user_folders import is_clutter, scan_user_folder
from ...storage.test_repository import surroundings
from ...storage.text import path_text
from ..board.main_line.records import HANDOUTS, Handout, hand_out, run_handout_key
from ..runs.outcome.merging import tree_to_deliver
from ..runs.records import MAIN, RUNS, Run
from ..settings.run import RunSettings
from ..verdicts import layout
from ..verdicts.records import load_suite
from .requests import Deliver, Delivered, Form
from .retesting import test_command

# Files that can run code later, outside any sandbox.
_RUNS_LATER = re.compile(
    rb"(^|/)(\.(github|gitlab|circleci|buildkite|ci|husky|githooks|vscode|devcontainer)/|hooks/"
    rb"|(\.gitlab-ci\.yml|\.travis\.yml|azure-pipelines\.yml|jenkinsfile|folkmoot\.toml|\.envrc"
    rb"|\.pre-commit-config\.yaml|lefthook\.yml|\.gitattributes|\.gitmodules)$)",
    re.IGNORECASE,
)


class Applied(msgspec.Struct, frozen=True):
    """One `apply`, kept so that it can be undone and so that the next one builds on it."""

    tree: str
    steps: list[Change]
    start: str | None = None  # What the work began on.
    tests_only: bool = False  # Then no later delivery builds on it.
    changes: list[int] = []  # For a project, the numbers of its main line's changes.


APPLIED = Table("applied", list[Applied])  # run


class Target(msgspec.Struct, frozen=True, kw_only=True):
    """A run or a project, and the folder that its work is for."""

    id: str
    key: str  # In `APPLIED`.
    folder: str


class Work(Target, frozen=True, kw_only=True):
    """A run's accepted work."""

    start: str
    tree: str | None  # None while nothing is accepted.
    head: str
    message: str  # For a commit.
    next_command: str  # What to try while there is no accepted work.
    settings: RunSettings | None  # That it was tested with.
    from_url: bool = False
    without_work: str | None = None  # If `start` holds earlier work of the run, `start` less that.
    # For trees of the run that were accepted before it moved on to `start`: each as built on that.
    carried: dict[str, str] = {}


def _work_of_run(store: Store, txn: Txn, request: Deliver) -> Work:
    run = RUNS.find(txn, request.run, "run")
    if run.settings.origin and request.form != "patch":
        raise Error(
            f"Run {run.id} started from a git URL, so it has no directory to apply to.",
            f"In your own clone: folkmoot apply {run.id} --patch | git apply",
        )
    project = run.settings.project
    if project and request.form != "patch":
        raise Conflict(
            f"Run {run.id} builds on the main line of {project}, and is applied from there.",
            f"Use: folkmoot apply {project}",
        )
    snapshot = run.accepted.snapshot if run.accepted else ""
    meeting = run.meetings.open
    work = Work(
        id=run.id,
        key=run.id,
        folder=run.settings.repo,
        start=run.test_inputs.start,
        tree=tree_to_deliver(store, txn, run) if run.accepted else None,
        head=run.meta.head,
        message=f"{run.meta.title}\n\nFolkmoot run {run.id}, snapshot {snapshot}.\n",
        next_command=f"meeting decide {meeting} accept" if meeting else f"status {run.id}",
        settings=run.settings,
        from_url=bool(run.settings.origin),
        without_work=run.folder.without_work,
        carried={each.accepted_as: each.delivered for each in run.folder.deliverables},
    )
    if request.tests_only:
        return _blind_tests(store, run, work)
    if run.verification:
        return _on_submitted_change(run, work, request)
    accepted = run.accepted
    if accepted and accepted.start is not None:  # A newer version is under way.
        return replace(
            work,
            start=accepted.start,
            head=accepted.head,
            without_work=accepted.without_work,
            carried={},
        )
    return work


def _blind_tests(store: Store, run: Run, work: Work) -> Work:
    """Return the blind tests alone, in the place of the run's `work`."""
    files = load_suite(store, run.test_inputs.suite).files
    if not files:
        raise Conflict(f"Run {run.id} has no blind tests.", "They are written for a requirement.")
    commits = {branch.submission.commit for branch in run.submitted if branch.submission}
    return replace(
        work,
        tree=layout.overlay(store, work.start, files),
        head=(commits.pop() if len(commits) == 1 else "") or work.head,
        message=f"Test: {run.meta.title}\n\nThe blind tests of Folkmoot run {run.id}.\n",
        without_work=None,
    )


def _on_submitted_change(run: Run, work: Work, request: Deliver) -> Work:
    """Return what a verification adds to the change that it has accepted.

    A folder or a commit that lacks that change gets it too, as it would get earlier work of a run.
    """
    main = run.branches.get(MAIN)
    change = run.branches[main.repairs].submission if main and main.repairs else None
    if not change:
        return replace(work, next_command=f"meeting decide {run.id} accept")
    head = change.commit or work.head
    is_there = change.source == "folder" and request.form != "git-branch"
    without_work = None if is_there else work.start
    return replace(work, start=change.tree, head=head, without_work=without_work, carried={})


def _earlier_trees(history: list[Applied], start: str) -> list[str]:
    """The tree that the work began on, and then each that was delivered of it."""
    return [start, *(applied.tree for applied in history if applied.start in (None, start))]


def _trees_to_look_for(history: list[Applied], work: Work) -> list[str]:
    """Return what the folder may have been made from, oldest first."""
    if work.without_work is None:
        return _earlier_trees(history, work.start)
    earlier = [work.without_work, work.start]
    for applied in history:
        if applied.start == work.start:
            earlier.append(applied.tree)
        elif applied.tree in work.carried:
            earlier.append(work.carried[applied.tree])
    return earlier


def deliver(store: Store, home: Path, request: Deliver) -> Delivered:
    """Carry out a request to apply, export or undo, and report what it changes."""
    with store.read() as txn:
        run = RUNS.find(txn, request.run, "run")
    result = _carry_out(store, home, request)
    has_left = result.written or request.form == "patch"
    if run.accepted and has_left and not (request.dry_run or request.tests_only):
        # The store may be full, and `apply` must work all the same.
        with suppress(Error), store.write() as txn:
            _record_handout(txn, run_handout_key(run.id, run.accepted.snapshot), request.form)
    return result


def _record_handout(txn: Txn, key: str, form: Form) -> None:
    if form != "undo":
        hand_out(txn, key, Handout(only_to_folder=form in ("files", "markers")))
    elif (handout := HANDOUTS.get(txn, key)) and handout.only_to_folder:
        HANDOUTS.delete(txn, key)


def _carry_out(store: Store, home: Path, request: Deliver) -> Delivered:
    with store.read() as txn:
        work = _work_of_run(store, txn, request)
        history = APPLIED.get(txn, work.key) or []
    if request.form == "undo":
        if not history:
            raise Error(f"Nothing of run {work.id} is applied.")
        return undo(store, work, request, history)
    tree = work.tree
    if tree is None:
        raise Conflict(f"Run {work.id} has no accepted work.", f"Try: folkmoot {work.next_command}")
    if request.form in ("files", "markers"):
        return _apply_to_folder(store, home, work, tree, request, history)
    export = exporting.Work(
        folder=Path(work.folder),
        head=work.head,
        old=work.start,
        new=tree,
        from_url=work.from_url,
        in_repository=bool(work.settings and work.settings.in_repository),
    )
    if request.form == "patch":
        return patch(store, work, export)
    return _new_branch(store, work, export, request)


def patch(store: Store, work: Target, export: exporting.Work) -> Delivered:
    result = report(work, exporting.file_changes(store, export))
    result.patch_base64 = exporting.patch(store, export)
    result.patch = result.patch_base64.decode(errors="replace")
    return result


def _new_branch(store: Store, work: Work, export: exporting.Work, request: Deliver) -> Delivered:
    if work.without_work is not None:
        export = exporting.with_uncommitted_work(store, export, work.without_work)
    name = None if request.form == "commits" else request.branch
    committed = exporting.new_branch(store, export, name, work.message, dry_run=request.dry_run)
    changed = set(committed.changed)
    changes = [change for change in exporting.file_changes(store, export) if change.path in changed]
    result = report(work, changes)
    result.commit = committed.commit
    result.overlaps = as_text(committed.overlaps)
    result.untested = as_text(committed.untested)
    if work.settings and committed.untested:
        result.test_command = test_command(work.settings, request.branch)
    result.written = not request.dry_run
    return result


def as_text(paths: Iterable[bytes]) -> list[str]:
    return [path_text(path) for path in paths]


def files_in(changes: Iterable[Change]) -> list[bytes]:
    return [change.path for change in changes if trees.is_file_change(change)]


def flagged_in(changes: Iterable[Change]) -> list[str]:
    return [path_text(path) for path in files_in(changes) if _RUNS_LATER.search(path)]


def report(work: Target, changes: Sequence[Change]) -> Delivered:
    summary = trees.summarise(changes)
    return Delivered(
        run=work.id,
        folder=work.folder,
        added=summary.added,
        modified=summary.modified,
        removed=summary.removed,
        flagged=flagged_in(changes),
    )


def undo(store: Store, work: Target, request: Deliver, history: list[Applied]) -> Delivered:
    back = [Change(step.path, step.new, step.old) for step in history[-1].steps]
    NotCheckedOut(Path(work.folder)).refuse(files_in(back))
    plan = delivery.plan(store, Path(work.folder), back)
    result = report(work, plan.steps)
    result.conflicts = as_text(plan.conflicts)
    if not request.dry_run and not plan.conflicts:
        write(store, work, plan.steps, history[:-1])
        result.written = True
    return result


@dataclass
class _FolderState:
    """What could be read of the person's folder before applying."""

    tree: str | None = None
    changed_outside: list[bytes] = field(default_factory=list[bytes])  # In its repository.
    error: str = ""  # Why not all could be read.


def _read_folder(store: Store, home: Path, work: Work) -> _FolderState:
    root = Path(work.folder)
    state = _FolderState()
    try:
        state.tree = scan_user_folder(store, home, root, is_clutter).tree
        if work.settings and (work.settings.surroundings or work.settings.in_repository):
            state.changed_outside = surroundings.changed_since(
                store, home, root, work.settings.surroundings
            )
    except Error as error:  # The store may be full, and `apply` must work all the same.
        state.error = error.message
    return state


def _apply_to_folder(
    store: Store, home: Path, work: Work, tree: str, request: Deliver, history: list[Applied]
) -> Delivered:
    """Merge `tree` into the person's folder. A conflict stops that, unless it is marked."""
    root = Path(work.folder)
    folder = _read_folder(store, home, work)
    built_on = [] if request.tests_only else [each for each in history if not each.tests_only]
    earlier = _trees_to_look_for(built_on, work)
    due = reconciling.due(store, root, earlier, tree, folder.tree)
    not_checked_out = NotCheckedOut(root)
    undelivered = trees.diff(store, earlier[-1], tree)
    not_checked_out.refuse([*files_in([*undelivered, *due.changes]), *due.renamed, *due.conflicts])
    plan = delivery.plan(store, root, due.changes)
    written = {step.path for step in plan.steps}
    unmarkable = set(due.conflicts) | (set(plan.conflicts) - written)

    result = report(work, plan.steps)
    result.conflicts = as_text(sorted({*plan.conflicts, *unmarkable}))
    result.unmarkable = as_text(sorted(unmarkable))
    result.renamed = {path_text(old): path_text(new) for old, new in due.renamed.items()}
    result.unchecked = folder.error
    if folder.tree is not None and not request.tests_only:
        differing = _untested(store, root, tree, folder.tree, plan.steps)
        result.untested = as_text(path for path in differing if path not in not_checked_out)
        result.untested += as_text(folder.changed_outside)
    if work.settings and (result.untested or result.unchecked):
        result.test_command = test_command(work.settings)

    if request.dry_run or unmarkable or (plan.conflicts and request.form != "markers"):
        return result
    if plan.steps or earlier[-1] != tree:
        applied = Applied(tree, plan.steps, work.start, request.tests_only)
        write(store, work, plan.steps, [*history, applied])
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
        if trees.is_file_change(change) and not left_out:
            paths.append(change.path)
    return paths


def write(store: Store, work: Target, steps: list[Change], history: list[Applied]) -> None:
    """Make `steps` in the folder, and in the same commit store its new `history`."""

    def record(txn: Txn) -> None:
        APPLIED.put(txn, work.key, history)

    delivery.carry_out(store, Path(work.folder), steps, record)
