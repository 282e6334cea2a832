"""The rules for carrying out a meeting's decisions."""

from collections.abc import Callable

from msgspec.structs import replace

from ...storage.snapshots import Snapshot
from ..kernel.envelope import Envelope, Refusal, Refused
from ..kernel.instructions import Send, Start
from ..meetings.records import Decide, Decided
from . import authoring, branching
from .common import Steps, node, tell
from .merging import REPLACE, Merge, Merged
from .records import MAIN, Acceptance, Branch, Run, RunState

MERGE = "merge"


def decide(run: Run, decision: Decide, envelope: Envelope, origin: Snapshot | None) -> Steps:
    """`origin` is the snapshot that the decision refers to, if any."""
    if decision.meeting != run.meeting or run.accepting:
        raise Refusal(f"Meeting {decision.meeting} takes no decision now.")
    if decision.budget:
        run.granted = decision.budget
        run.setup = replace(run.setup, limits=replace(run.setup.limits, tokens=decision.budget))
    match decision.verb:
        case "accept":
            yield from _accept(run, decision, envelope)
        case "resume":
            yield from _resume(run, decision, envelope)
        case "fork":
            yield from _fork(run, decision, envelope, origin)
        case "abandon":
            branch = _target(run, decision, lambda branch: not branch.abandoned)
            if branch.abandoned:
                raise Refusal(f"{branch.id} was abandoned already.")
            branch.abandoned = True
            yield from _done(run, envelope.id, branch.id, f"{branch.id} is abandoned.", "meeting")
        case "terminate":
            yield from _done(
                run, envelope.id, "", "The run is aborted. Its records stay.", "aborted"
            )


def _target(run: Run, decision: Decide, likely: Callable[[Branch], bool]) -> Branch:
    """The branch that was named, or else the only likely one."""
    names = ", ".join(run.branches)
    if not run.spec_text:
        raise Refusal("There is no spec yet, and so no code.", "Resume the pm, or terminate.")
    if decision.target:
        if decision.target not in run.branches:
            raise Refusal(f"There is no branch {decision.target!r}.", f"The branches: {names}.")
        return run.branches[decision.target]
    candidates = [branch for branch in run.branches.values() if likely(branch)]
    if len(candidates) != 1:
        raise Refusal(
            f"Say which branch to {decision.verb}.", f"Pass --target with one of: {names}."
        )
    return candidates[0]


def _done(run: Run, asked: str, target: str, outcome: str, state: RunState) -> Steps:
    run.move(state)
    run.meeting = run.meeting if state == "meeting" else ""
    yield Send("@chair", Decided(target, outcome, closes=state != "meeting"), answers=asked)
    yield tell(outcome)


def _resume(run: Run, decision: Decide, envelope: Envelope) -> Steps:
    prompt = decision.prompt.strip() or "Carry on."
    stuck = [role for role in authoring.ROLES if run.author(role).stage == "stuck"]
    if (role := decision.target or next(iter(stuck), "")) in authoring.ROLES:
        if role not in stuck:
            raise Refusal(f"The {role} is not suspended.")
        values = {"feedback": run.author(role).reason, "prompt": prompt}
        yield from authoring.assign(run, role, "resume", values, renew=True)
        state = "planning" if role == "pm" else "executing"
        yield from _done(run, envelope.id, role, f"The {role} is back at work.", state)
        return
    branch = _target(run, decision, lambda branch: branch.suspension != "fork")
    branch.move("active")
    branch.suspension, branch.abandoned = None, False
    branch.lap, branch.allowance = 0, branching.rounds(run)
    branching.send_to_work(run, branch, "resume", renew=True, prompt=prompt)
    yield from _done(run, envelope.id, branch.id, f"{branch.id} is back at work.", "executing")


def _fork(run: Run, decision: Decide, envelope: Envelope, origin: Snapshot | None) -> Steps:
    if not (prompt := decision.prompt.strip()):
        raise Refusal("A fork needs a strategy.", "Give one with --prompt.")
    if origin is None or not run.spec_text:
        source = _target(run, decision, lambda branch: True)
    elif origin.run != run.id or not (origin.branch or origin.id == run.root):
        raise Refusal(f"Snapshot {origin.id} is not of this run's code.")
    else:
        held = run.branches[origin.branch or MAIN]
        tested = held.inherited if held.snapshot == origin.id else None
        source = replace(
            held, snapshot=origin.id, tree=origin.tree, context=origin.context, inherited=tested
        )
    branch = branching.sprout(run, "f", source, prompt)
    branching.send_to_work(run, branch, "resume", prompt=prompt)
    yield from _done(
        run, envelope.id, branch.id, f"{branch.id} forks from {source.id}.", "executing"
    )


def _accept(run: Run, decision: Decide, envelope: Envelope) -> Steps:
    source = _target(run, decision, lambda branch: branch.passes and not branch.abandoned)
    if not (into := run.branches.get(decision.into)):
        raise Refusal(f"There is no branch {decision.into!r} to merge into.")
    if source is into and into.id != MAIN:
        raise Refusal(f"{source.id} cannot be merged into itself.")
    if source is into:
        yield from _accepted(run, envelope.id, source, into)
        return
    run.accepting = Acceptance(envelope.id, source.id, into.id)
    parallel = run.setup.tests.parallel
    yield Start(
        MERGE,
        Merge(
            run.grounds, parallel, into.snapshot, source.snapshot, decision.replace, run.testable
        ),
    )


def merged(run: Run, result: Merged, envelope: Envelope) -> Steps:
    assert run.accepting is not None
    asked = run.accepting.asked
    source, into = run.branches[run.accepting.source], run.branches[run.accepting.into]
    if result.tested and not result.tested.ok and source.passes:
        why = f"{source.id} passes alone, but not merged with {into.id}: {result.tested.summary()}."
        yield from not_merged(run, f"{why} {REPLACE}")
        return
    run.accepting = None
    source.move("merged")
    into.move("suspended")
    into.tree, into.context, into.summary = result.tree, source.context, source.summary
    into.tested = into.inherited = result.tested or (
        source.tested if result.tree == source.tree else None
    )
    into.suspension = "review" if into.passes else "technical"
    into.reason, into.suggestion = f"Merged from {source.id}.", ""
    yield node(run, into, into.id, into.reason, into.suspension, merged=source.snapshot)
    yield from _accepted(run, asked, source, into)


def not_merged(run: Run, why: str) -> Steps:
    assert run.accepting is not None
    asked, run.accepting = run.accepting.asked, None
    yield Send("@chair", Refused(why), answers=asked)


def _accepted(run: Run, asked: str, source: Branch, into: Branch) -> Steps:
    source.abandoned = into.abandoned = False
    if into.id != MAIN:  # The materials have changed, so a new meeting follows.
        yield from _done(
            run, asked, source.id, f"{source.id} is merged into {into.id}.", "executing"
        )
        return
    run.accepted = into.snapshot
    caveat = "" if into.passes else ", though it has not passed the tests"
    yield from _done(run, asked, source.id, f"{source.id} is accepted{caveat}.", "suspended")
