"""Which branch a meeting recommends, worked out from the run as the meeting froze it."""

import functools
from typing import NamedTuple

from ....storage.content import trees
from ....storage.db.store import Store
from ....storage.files import git
from ...evidence import graph, ranking
from ...evidence.appraisal import Appraisal
from ...evidence.graph import GraphModule
from ...kernel import documents
from ...meetings.records import Meeting
from ...verdicts.records import Verdict
from ..branches.records import Branch
from ..records import RUNS, Run


class Changes(NamedTuple):
    """What a branch changes in the starting tree."""

    files: trees.Summary
    lines_added: int
    lines_removed: int
    modules: list[GraphModule]

    @property
    def removed_names(self) -> list[str]:
        return [f"{module.path}: {name}" for module in self.modules for name in module.removed]


class Measured(NamedTuple):
    """All that a branch is ranked by."""

    changes: Changes
    verdict: Verdict | None  # None until it is tested against the current spec.
    appraisal: Appraisal | None  # For a branch whose tests pass.


class Recommendation(NamedTuple):
    ranking: list[str]  # The branches that pass and are not abandoned, best first.
    reason: str

    @property
    def best(self) -> str | None:
        return self.ranking[0] if self.ranking else None


def frozen_run(store: Store, meeting: Meeting) -> Run:
    """Return the meeting's materials. While it is open, they show what it has abandoned since."""
    run = documents.load(store, meeting.materials, Run)
    if meeting.closed is None:
        with store.read() as txn:
            current = RUNS.find(txn, run.id, "run")
        for branch in run.branches.values():
            branch.abandoned = current.branches[branch.id].abandoned
    return run


def measure_branches(store: Store, run: Run) -> dict[str, Measured]:
    """Measure each branch, by its id. Without a spec, none has anything to show."""
    if not run.test_inputs.spec:
        return {}
    return {branch.id: _measure(store, run, branch) for branch in run.branches.values()}


def _measure(store: Store, run: Run, branch: Branch) -> Measured:
    verdict = None
    if branch.tested and not branch.stale:
        verdict = documents.load(store, branch.tested.verdict, Verdict)
    appraisal = None
    if branch.tests_pass and branch.appraised and branch.appraisal.ref:
        appraisal = documents.load(store, branch.appraisal.ref, Appraisal)
    changes = _changes(store, run.test_inputs.start, branch.tree, branch.current_explanation)
    return Measured(changes, verdict, appraisal)


@functools.lru_cache(maxsize=256)  # An open page asks again at every event.
def _changes(store: Store, start: str, tree: str, explanation: str) -> Changes:
    diff = list(trees.diff(store, start, tree))
    modules = graph.changed_modules(store, diff, explanation)
    added, removed = git.line_counts(store, diff)
    return Changes(trees.summarise(diff), added, removed, modules)


def recommend(run: Run, measured: dict[str, Measured]) -> Recommendation:
    branches = [run.branches[id] for id in measured]
    passing = {branch.id: _measures(measured[branch.id]) for branch in branches if branch.passes}
    abandoned = [branch.id for branch in branches if branch.abandoned]
    ranked, reason = ranking.rank(passing, abandoned)
    if not ranked and any(b.verdict == "unverified" and not b.abandoned for b in branches):
        reason = "No branch is recommended: those whose tests pass have an unverified criterion."
    return Recommendation(ranked, reason)


def _measures(measured: Measured) -> ranking.Measures:
    verdict = measured.verdict or Verdict()
    return ranking.measures(
        measured.appraisal or Appraisal(),
        touched=len(verdict.touched),
        removed=len(measured.changes.removed_names),
        flaky=len(verdict.flaky),
        lines=measured.changes.lines_added + measured.changes.lines_removed,
    )
