"""Carrying out `accept`: merging a branch into another, or into `main`."""

from ....storage.db.store import Store
from ...kernel.envelope import Envelope, Refusal, Refused
from ...kernel.instructions import Send, Start
from ...meetings.records import Decide
from .. import controls
from ..branches.records import Branch, ExplanationState
from ..records import MAIN, Acceptance, AcceptedWork, Run, Steps
from ..snapshot_tree import add_node
from ..spec import folder
from .call_meeting import answer_decision
from .merging import REPLACE_HINT, Merge, Merged

MERGE_SLOT = "merge"
CAVEATS = {
    "pass": "",
    "unverified": ", though a criterion is unverified",
    "fail": ", though it has not passed the tests",
}


def start_merge(run: Run, source: Branch, decision: Decide, request_id: str) -> Steps:
    """Start merging `source`. The chair's request is answered when the merge ends."""
    if source.stale:
        raise Refusal(
            f"{source.id} is stale: it was built for version {source.version} of the spec.",
            "Resume it to bring it up to date, or go back with adjust-requirement.",
        )
    if decision.into == MAIN and MAIN not in run.branches:
        run.branches[MAIN] = _empty_main(run)
    into = run.branches.get(decision.into)
    if not into:
        names = ", ".join(run.branches)
        raise Refusal(f"There is no branch {decision.into!r}.", f"Merge into one of: {names}.")
    if into.submission:
        raise Refusal(f"{into.id} was submitted, and stays as it is.", f"Accept into {MAIN}.")
    if source is into and into.id != MAIN:
        raise Refusal(f"{source.id} cannot be merged into itself.")
    if decision.test_changes and into.id != MAIN:
        raise Refusal(f"--test-change goes with accepting into {MAIN}.")
    if into.live:
        raise Refusal(f"{into.id} is still at work.", "Accept when it has stopped.")
    run.pending_acceptance = Acceptance(
        request_id=request_id, source=source.id, into=into.id, test_changes=decision.test_changes
    )
    # What a person accepted before is no work to keep: accepting another reverses that decision.
    is_accepted = run.accepted is not None and run.accepted.snapshot == into.snapshot
    reverses = into.id == MAIN and is_accepted and (not into.stale or bool(run.verification))
    # The snapshots of a branch from before the folder changed would bring the old files back.
    is_outdated = run.start_of(into.version) != run.test_inputs.start and into.stale
    merge = Merge(
        inputs=run.test_inputs,
        parallel=run.settings.tests.parallel,
        ours=into.snapshot,
        theirs=source.snapshot,
        replace=decision.replace or reverses or is_outdated or source is into,
        testable=run.testable,
        tested=source.tested,
        test_changes=decision.test_changes,
        submitted=run.submitted_under(source),
    )
    yield Start(MERGE_SLOT, merge)


def _empty_main(run: Run) -> Branch:
    """Return the branch that takes the first work that a verification accepts."""
    return Branch(
        id=MAIN,
        state="suspended",
        version=run.version,
        snapshot=run.meta.root,
        tree=run.test_inputs.start,
    )


def on_merged(store: Store, run: Run, merged: Merged, envelope: Envelope) -> Steps:
    acceptance = run.pending_acceptance
    assert acceptance is not None
    source = run.branches[acceptance.source]
    into = run.branches[acceptance.into]
    if problem := _problem_with(merged, source, into):
        yield from refuse_acceptance(run, problem)
        return
    run.pending_acceptance = None
    _take_test_result(into, source, merged)
    if source is not into:
        yield from _take_work(run, into, source, merged.tree)
    source.abandoned = False
    into.abandoned = False
    if into.id == MAIN:
        yield from _accept_main(store, run, acceptance, merged.delivered)
    else:  # The materials have changed, so a new meeting follows.
        outcome = f"{source.id} is merged into {into.id}."
        yield from answer_decision(run, acceptance.request_id, source.id, outcome, "executing")


def _problem_with(merged: Merged, source: Branch, into: Branch) -> str:
    """Return why the merge cannot be accepted, or "" if it can."""
    if merged.tested and not merged.tested.ok and source.tests_pass:
        summary = merged.tested.summary()
        if merged.tree == source.tree:
            return (
                f"{source.id} does not pass as it would be delivered: {summary}. "
                "Resume it to have that repaired."
            )
        return f"{source.id} passes alone, but not merged with {into.id}: {summary}. {REPLACE_HINT}"
    if source.live or into.live:
        return "The tests changed meanwhile, so they are being run again."
    return ""


def refuse_acceptance(run: Run, why: str) -> Steps:
    assert run.pending_acceptance is not None
    request_id = run.pending_acceptance.request_id
    run.pending_acceptance = None
    if run.verification and not run.accepted:
        run.branches.pop(MAIN, None)
    yield Send("@chair", Refused(why), answers=request_id)


def _take_test_result(into: Branch, source: Branch, merged: Merged) -> None:
    """The test result and the review of `source` hold only if the merge has just its files."""
    same_files = merged.tree == source.tree
    review_holds = same_files and source.review.of == source.tested
    tested = merged.tested
    if not tested and same_files:
        tested = source.tested
    into.tested = tested
    into.coder.last_result = tested
    into.review.opinions = source.review.opinions
    into.review.of = tested if review_holds else None


def _take_work(run: Run, into: Branch, source: Branch, tree: str) -> Steps:
    """Give `into` the merged files, with the context and the evidence of `source`."""
    source.move("merged")
    into.move("suspended")
    into.tree = tree
    into.repairs = source.id if source.submission else source.repairs
    into.context = source.context
    into.coder.summary = source.coder.summary
    into.version = source.version
    into.stale = False
    into.explanation = ExplanationState(tree=tree, ref=source.explanation.ref)
    into.appraisal.ref = source.appraisal.ref
    into.appraisal.of = source.appraisal.of
    into.stoppage.failure = None
    into.stoppage.suspension = "review" if into.tests_pass else "technical"
    into.stoppage.reason = f"Merged from {source.id}."
    into.stoppage.suggestion = ""
    yield from add_node(
        run, into, into.stoppage.reason, into.stoppage.suspension, merged=source.snapshot
    )


def _accept_main(store: Store, run: Run, acceptance: Acceptance, delivered_tree: str) -> Steps:
    """Stop all work, and make the main branch what `apply` delivers."""
    main = run.branches[MAIN]
    yield from controls.halt(run, store, f"The meeting accepted {acceptance.source}.")
    run.accepted = AcceptedWork(
        snapshot=main.snapshot,
        tree=delivered_tree,
        suite=run.test_inputs.suite,
        version=main.version,
        verdict=main.verdict,
    )
    folder.note_acceptance(run, store, main.tree, delivered_tree)
    outcome = f"{acceptance.source} is accepted{CAVEATS[main.verdict]}."
    if acceptance.test_changes:
        outcome += f" So are its changes to {', '.join(acceptance.test_changes)}."
    yield from answer_decision(run, acceptance.request_id, acceptance.source, outcome, "suspended")
