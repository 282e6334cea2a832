"""The rules for `accept`: merging a branch into another, or into the main line."""

from ....storage.db.store import Store
from ...kernel.envelope import Envelope, Refusal, Refused
from ...kernel.instructions import Send, Start
from ...meetings.records import Decide
from .. import controls
from ..records import MAIN, Acceptance, Branch, Run
from ..snapshot_tree import Steps, node
from .call_meeting import decided
from .merging import REPLACE, Merge, Merged

MERGE = "merge"
CAVEATS = {
    "pass": "",
    "unverified": ", though a criterion is unverified",
    "fail": ", though it has not passed the tests",
}


def accept(store: Store, run: Run, source: Branch, decision: Decide, asked: str) -> Steps:
    if source.stale:
        raise Refusal(
            f"{source.id} is stale: it was built for version {source.version} of the spec.",
            "Resume it to bring it up to date, or go back with adjust-requirement.",
        )
    if not (into := run.branches.get(decision.into)):
        names = ", ".join(run.branches)
        raise Refusal(f"There is no branch {decision.into!r}.", f"Merge into one of: {names}.")
    if source is into and into.id != MAIN:
        raise Refusal(f"{source.id} cannot be merged into itself.")
    if decision.test_changes and into.id != MAIN:
        raise Refusal(f"--test-change goes with accepting into {MAIN}.")
    if into.live:
        raise Refusal(f"{into.id} is still at work.", "Accept when it has stopped.")
    run.pending_acceptance = Acceptance(asked, source.id, into.id, decision.test_changes)
    # What a person accepted before is no work to keep: accepting another reverses that decision.
    reverses = into.id == MAIN and into.snapshot == run.accepted and not into.stale
    merge = Merge(
        inputs=run.test_inputs,
        parallel=run.settings.tests.parallel,
        ours=into.snapshot,
        theirs=source.snapshot,
        replace=decision.replace or reverses or source is into,
        testable=run.testable,
        tested=source.tested,
        test_changes=decision.test_changes,
    )
    yield Start(MERGE, merge)


def merged(store: Store, run: Run, result: Merged, envelope: Envelope) -> Steps:
    assert run.pending_acceptance is not None
    acceptance = run.pending_acceptance
    source, into = run.branches[acceptance.source], run.branches[acceptance.into]
    if result.tested and not result.tested.ok and source.tests_pass:
        if result.tree == source.tree:
            why = f"{source.id} does not pass as it would be delivered: {result.tested.summary()}."
            why += " Resume it to have that repaired."
        else:
            why = f"{source.id} passes alone, but not merged with {into.id}: "
            why += f"{result.tested.summary()}. {REPLACE}"
        yield from not_merged(run, why)
        return
    if source.live or into.live:
        yield from not_merged(run, "The tests changed meanwhile, so they are being run again.")
        return
    run.pending_acceptance = None
    same_files = result.tree == source.tree
    reviewed = same_files and source.review_of == source.tested
    into.tested = into.last_result = result.tested or (source.tested if same_files else None)
    into.opinions = source.opinions
    into.review_of = into.tested if reviewed else None
    if source is not into:
        yield from _take_over(run, source, into, result.tree)
    yield from _accepted(store, run, acceptance, result.delivered)


def _take_over(run: Run, source: Branch, into: Branch, tree: str) -> Steps:
    source.move("merged")
    into.move("suspended")
    into.tree, into.context, into.summary = tree, source.context, source.summary
    into.version, into.stale = source.version, False
    into.explanation, into.explained_tree = source.explanation, into.tree
    into.appraisal, into.appraisal_of, into.failure = source.appraisal, source.appraisal_of, None
    into.suspension = "review" if into.tests_pass else "technical"
    into.reason, into.suggestion = f"Merged from {source.id}.", ""
    yield from node(run, into, into.id, into.reason, into.suspension, merged=source.snapshot)


def not_merged(run: Run, why: str) -> Steps:
    assert run.pending_acceptance is not None
    asked, run.pending_acceptance = run.pending_acceptance.request_id, None
    yield Send("@chair", Refused(why), answers=asked)


def _accepted(store: Store, run: Run, acceptance: Acceptance, delivered: str) -> Steps:
    asked = acceptance.request_id
    source, into = run.branches[acceptance.source], run.branches[acceptance.into]
    source.abandoned = into.abandoned = False
    if into.id != MAIN:  # The materials have changed, so a new meeting follows.
        said = f"{source.id} is merged into {into.id}."
        yield from decided(run, asked, source.id, said, "executing")
        return
    yield from controls.halt(run, store, f"The meeting accepted {source.id}.")
    run.accepted, run.accepted_suite = into.snapshot, run.test_inputs.suite
    run.accepted_version = into.version
    run.accepted_tree = delivered
    outcome = f"{source.id} is accepted{CAVEATS[into.verdict]}."
    if acceptance.test_changes:
        outcome += f" So are its changes to {', '.join(acceptance.test_changes)}."
    yield from decided(run, asked, source.id, outcome, "suspended")
