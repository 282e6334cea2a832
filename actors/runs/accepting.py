"""The rules for `accept`: merging a branch into another, or into the main line."""

from ...storage.store import Store
from ..kernel.envelope import Envelope, Refusal, Refused
from ..kernel.instructions import Send, Start
from ..meetings.records import Decide
from . import pausing
from .common import Steps, node
from .convening import decided
from .merging import REPLACE, Merge, Merged
from .records import MAIN, Acceptance, Branch, Run

MERGE = "merge"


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
    if into.live:
        raise Refusal(f"{into.id} is still at work.", "Accept when it has stopped.")
    if source is into:
        yield from _accepted(store, run, asked, source, into)
        return
    run.accepting = Acceptance(asked, source.id, into.id)
    # What a person accepted before is no work to keep: accepting another reverses that decision.
    reverses = into.id == MAIN and into.snapshot == run.accepted and not into.stale
    plain, parallel = decision.replace or reverses, run.setup.tests.parallel
    yield Start(
        MERGE, Merge(run.grounds, parallel, into.snapshot, source.snapshot, plain, run.testable)
    )


def merged(store: Store, run: Run, result: Merged, envelope: Envelope) -> Steps:
    assert run.accepting is not None
    asked = run.accepting.asked
    source, into = run.branches[run.accepting.source], run.branches[run.accepting.into]
    if result.tested and not result.tested.ok and source.passes:
        why = f"{source.id} passes alone, but not merged with {into.id}: {result.tested.summary()}."
        yield from not_merged(run, f"{why} {REPLACE}")
        return
    if source.live or into.live:
        yield from not_merged(run, "The tests changed meanwhile, so they are being run again.")
        return
    run.accepting = None
    source.move("merged")
    into.move("suspended")
    into.tree, into.context, into.summary = result.tree, source.context, source.summary
    into.tested = into.inherited = result.tested or (
        source.tested if result.tree == source.tree else None
    )
    into.version, into.stale = source.version, False
    into.explanation, into.explained = source.explanation, into.tree
    into.appraisal, into.appraisal_of, into.stuck = source.appraisal, source.appraisal_of, None
    into.suspension = "review" if into.passes else "technical"
    into.reason, into.suggestion = f"Merged from {source.id}.", ""
    yield from node(run, into, into.id, into.reason, into.suspension, merged=source.snapshot)
    yield from _accepted(store, run, asked, source, into)


def not_merged(run: Run, why: str) -> Steps:
    assert run.accepting is not None
    asked, run.accepting = run.accepting.asked, None
    yield Send("@chair", Refused(why), answers=asked)


def _accepted(store: Store, run: Run, asked: str, source: Branch, into: Branch) -> Steps:
    source.abandoned = into.abandoned = False
    if into.id != MAIN:  # The materials have changed, so a new meeting follows.
        said = f"{source.id} is merged into {into.id}."
        yield from decided(run, asked, source.id, said, "executing")
        return
    yield from pausing.halt(run, store, f"The meeting accepted {source.id}.")
    run.accepted, run.accepted_suite = into.snapshot, run.grounds.suite
    run.accepted_version = into.version
    caveat = "" if into.passes else ", though it has not passed the tests"
    yield from decided(run, asked, source.id, f"{source.id} is accepted{caveat}.", "suspended")
