"""Starting each version that a person asks for from their folder as it is now.

The folder is read before the baseline. It becomes the run's starting snapshot, and `carrying`
moves the work over to it.
"""

import msgspec
from msgspec.structs import replace

from ....storage.content import snapshots, trees
from ....storage.content.trees import Change
from ....storage.db.store import Store
from ....storage.text import clip, counted, headline
from ...agents.messages import notify_people
from ...kernel import documents
from ...kernel.envelope import Body, SystemMessage
from ...kernel.instructions import Cancel, Start
from ...settings.run import RunSettings
from ...verdicts import layout
from ...verdicts.records import Suite, load_suite
from ..outcome.merging import tree_to_deliver
from ..records import MAIN, Run, Steps
from .carrying import Carried, CarriedWork, RunTrees
from .records import Deliverable

SLOT = "folder"
MAX_DELIVERABLES = 10
MAX_LISTED = 2000  # Characters of file names, in one sentence.
MAX_NEWS = 8000
APPLIED = (
    "The earlier work has been applied: it is now part of the project's files, and its tests are "
    "existing tests."
)
APPLIED_FOR_PM = (
    "Leave out the criteria that the files already meet, and supersede the tests that no longer "
    "hold."
)


class ReadFolder(Body, frozen=True):
    """Read the run's folder, and carry its work over to that. `FolderRead` answers."""

    work: RunTrees


class FolderFacts(msgspec.Struct, frozen=True, kw_only=True):
    """The fields of `RunSettings` that are found by reading the folder."""

    in_repository: bool
    head: str
    surroundings: str
    dependency_dirs: tuple[str, ...]

    @classmethod
    def of(cls, settings: RunSettings) -> "FolderFacts":
        return cls(**{name: getattr(settings, name) for name in cls.__struct_fields__})

    def put_in(self, settings: RunSettings) -> RunSettings:
        return replace(settings, **msgspec.structs.asdict(self))


class FolderRead(SystemMessage, frozen=True, kw_only=True):
    tree: str
    facts: FolderFacts
    carried: CarriedWork
    warnings: list[str] = []  # For people.


def require_reading(run: Run) -> None:
    """Have the folder read before the next step.

    A project's runs build on its main line instead, and a verification on its base.
    """
    if not (run.settings.project or run.verification):
        run.folder.reading = "due"


def start(run: Run, store: Store) -> Steps:
    if run.folder.reading == "running":
        return
    run.folder.reading = "running"
    if run.accepted and run.accepted.start is None and not run.folder.deliverables:
        with store.read() as txn:  # An earlier release accepted it.
            tree = snapshots.get(txn, run.accepted.snapshot).tree
            delivered = tree_to_deliver(store, txn, run)
        note_acceptance(run, store, tree, delivered)
    start = run.test_inputs.start
    work = RunTrees(
        start=start,
        without_work=start if run.folder.without_work is None else run.folder.without_work,
        branches={branch.id: branch.tree for branch in run.branches.values()},
        tests=layout.overlay(store, start, _blind_files(store, run.checks.last_suite)),
        deliverables=run.folder.deliverables,
    )
    yield Start(SLOT, ReadFolder(work))


def cancel(run: Run) -> Steps:
    if run.folder.reading == "running":
        run.folder.reading = "due"
        yield Cancel(SLOT)


def note_acceptance(run: Run, store: Store, tree: str, delivered: str) -> None:
    """Remember the accepted work, so that it can be recognised in the folder."""
    accepted = run.accepted
    assert accepted is not None
    tests = layout.overlay(store, run.test_inputs.start, _blind_files(store, accepted.suite))
    run.folder.deliverables.append(Deliverable(delivered, tree, tests, delivered))
    del run.folder.deliverables[:-MAX_DELIVERABLES]


def _blind_files(store: Store, suite: str) -> list[Change]:
    return [change for change in load_suite(store, suite).files if change.old != change.new]


def conflict_to_settle(run: Run, read: FolderRead) -> str:
    """Say what a person must know before the run goes on, or return "" if they know it."""
    origin = run.next_origin
    conflicts = read.carried.branches[origin].conflicts
    if set(conflicts) <= set(run.folder.known_conflicts):
        return ""
    run.folder.known_conflicts = conflicts
    settle = "Take those edits back"
    if run.accepted and origin == MAIN:
        settle += f", or merge the two yourself with `folkmoot apply {run.id} --markers`"
    return (
        f"Your edits to {_listed(conflicts)} conflict with {origin}'s work, which is not applied. "
        f"{settle}. Or change nothing: the coder then makes its change again, on your version."
    )


def take(store: Store, run: Run, read: FolderRead) -> Steps:
    """Make the folder the starting snapshot, if anything about it has changed."""
    run.folder.reading = ""
    run.folder.known_conflicts = []
    yield from map(notify_people, read.warnings)
    if read.tree == run.test_inputs.start and read.facts == FolderFacts.of(run.settings):
        return
    _keep_old_start(run)
    run.settings = read.facts.put_in(run.settings)
    run.meta.head = read.facts.head
    files_changed = read.tree != run.test_inputs.start
    run.test_inputs = replace(run.test_inputs, start=read.tree, baseline="")
    if not files_changed:
        return

    carried = read.carried
    run.folder.without_work = carried.without_work
    run.folder.deliverables = carried.deliverables
    _take_branches(run, carried)
    _take_tests(store, run, carried.tests)
    _tell_agents(run, carried)
    notice = "The run goes on from your folder as it is now."
    if carried.took_work:
        notice += " That holds the accepted work."
    if carried.edited:
        notice += f" You have changed {counted(len(carried.edited), 'file')}."
    yield notify_people(notice)
    if carried.tests.conflicts:
        paths = _listed(carried.tests.conflicts)
        yield notify_people(f"The tester goes on from your version of {paths}, and not its own.")


def _keep_old_start(run: Run) -> None:
    """Record what the earlier versions and the accepted work were built on."""
    start = run.test_inputs.start
    for version in run.versions[:-1]:
        if version.start is None:
            version.start = start
    if run.accepted and run.accepted.start is None:
        run.accepted = replace(
            run.accepted, start=start, head=run.meta.head, without_work=run.folder.without_work
        )


def _take_branches(run: Run, carried: CarriedWork) -> None:
    if run.version:  # Their test results, by which the best is chosen, are of their old files.
        run.latest_version.source_branch = run.next_origin
    for branch in run.branches.values():
        branch.tree = carried.branches[branch.id].tree
        branch.stale = bool(run.version)


def _take_tests(store: Store, run: Run, tests: Carried) -> None:
    """Keep the blind tests that the folder lacks, for the tester to go on from."""
    start = run.test_inputs.start
    files = [
        Change(change.path, trees.leaf(change.old), trees.leaf(change.new))
        for change in trees.diff(store, start, tests.tree)
        if trees.is_file_change(change)
    ]
    if not run.cards["tester"].may_read("start"):  # It would not find its own files there.
        changed = {change.path for change in files}
        for earlier in load_suite(store, run.checks.last_suite).files:
            file = trees.leaf(trees.lookup(store, start, earlier.path))
            if file and earlier.path not in changed:
                files.append(Change(earlier.path, file, file))
    suite = documents.publish(store, run.id, "tests", Suite(files=files)) if files else ""
    run.checks.last_suite = suite
    run.test_inputs = replace(run.test_inputs, suite="")


def _tell_agents(run: Run, carried: CarriedWork) -> None:
    """Leave news for each agent that has a context, and so remembers the files as they were."""
    applied = APPLIED if carried.took_work else ""
    edits = ""
    if carried.edited:
        edits = (
            f"The user has changed these files since you last worked: {_listed(carried.edited)}. "
            "Read one again before you rely on it, and keep the user's changes."
        )
    if run.pm.context:
        run.pm.news = _joined(run.pm.news, applied, applied and APPLIED_FOR_PM, edits)
    if run.tester.context:
        known_edits = edits if run.cards["tester"].may_read("start") else ""
        run.tester.news = _joined(run.tester.news, applied, known_edits, _lost(carried.tests))
    for branch in run.branches.values():
        if branch.context:
            lost = _lost(carried.branches[branch.id])
            branch.coder.news = _joined(branch.coder.news, applied, edits, lost)


def _lost(carried: Carried) -> str:
    if not carried.conflicts:
        return ""
    return (
        f"Your changes to {_listed(carried.conflicts)} conflicted with the user's, so your "
        "workspace has the user's version. Make them again where they are still needed."
    )


def _joined(*news: str) -> str:
    return clip("\n".join(filter(None, news)), MAX_NEWS)


def _listed(paths: list[str]) -> str:
    return headline(", ".join(paths), MAX_LISTED)
