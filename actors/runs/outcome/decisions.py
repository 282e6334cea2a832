"""Carrying out a meeting's decision on the whole run, on the spec or on a specifier.

Decisions on a branch are in `branch_decisions`.
"""

import copy
import json

from msgspec.structs import replace

from ....storage.db.store import Store
from ...agents.messages import notify_people
from ...kernel.envelope import Envelope, Priority, Refusal, encode, topic_of
from ...kernel.instructions import Announce
from ...kernel.records import HUMAN
from ...meetings.records import Decide
from .. import controls
from ..branches import suspension
from ..records import SPECIFIERS, Run, Steps
from ..spec import folder, specifiers, versions
from . import branch_decisions
from .decision_turn import SPEC, DecisionTurn, WorkGuard

VERBS_FOR_A_SPEC = (
    "accept, resume, abandon, adjust-requirement, adjust-strategy, escalate, terminate"
)


def on_decide(
    store: Store, guard_work: WorkGuard, run: Run, decision: Decide, envelope: Envelope
) -> Steps:
    is_current = decision.meeting == run.meetings.open == run.meetings.called
    if not is_current or run.pending_acceptance:
        raise Refusal(f"Meeting {decision.meeting} takes no decision now.")
    turn = DecisionTurn(store, run, decision, envelope, guard_work)
    if run.meetings.escalated:
        turn.require_right("escalated", "This meeting is escalated")
    _check_options(decision)
    _change_strategy(turn)
    match decision.verb:
        case "adjust-strategy":
            yield from _adjust_strategy(turn)
        case "adjust-requirement":
            yield from _adjust_requirement(turn)
        case "escalate":
            yield from _escalate(turn)
        case "terminate":
            yield from _terminate(turn)
        case _:
            yield from _decide_on_target(turn)


def rehearse(store: Store, concluded: Run, decision: Decide, ref: str) -> None:
    """Raise the `Refusal` that a decision would get once a concluded run has a meeting again.

    The rules work on a copy of the run, and their instructions are thrown away.
    """
    run = copy.deepcopy(concluded)
    run.move("meeting")
    run.meetings.open = decision.meeting
    run.meetings.called = decision.meeting
    envelope = Envelope(
        id="rehearsal",
        time=run.bookkeeping.now,
        sender=run.address("chair"),
        recipient=run.address("manager"),
        kind=Decide.KIND,
        topic=topic_of(Decide),
        body=encode(decision),
        ref=ref,
        run=run.id,
    )
    list(on_decide(store, _no_work_on_the_board, run, decision, envelope))


def _no_work_on_the_board(*_: object) -> None:
    """The `WorkGuard` of a verification, which is never a task."""


def _check_options(decision: Decide) -> None:
    if decision.allow and decision.verb != "resume":
        raise Refusal("--allow goes with resume.")
    if decision.test_changes and decision.verb != "accept":
        raise Refusal("--test-change goes with accept.")
    if decision.edits and decision.allow:
        raise Refusal("--edits goes with resuming or forking a branch, and not with --allow.")
    if decision.edits and decision.verb not in ("resume", "fork"):
        raise Refusal("--edits goes with resuming or forking a branch.")


def _change_strategy(turn: DecisionTurn) -> None:
    """Take the changes to the strategy, which can come with any verb."""
    run = turn.run
    if changes := turn.decision.strategy.changes:
        turn.require_right("run", "The strategy concerns the whole run")
        run.adjustments.strategy = replace(run.adjustments.strategy, **changes)
        run.settings = run.adjustments.strategy.apply_to(run.settings)


def _adjust_strategy(turn: DecisionTurn) -> Steps:
    strategy = turn.decision.strategy
    if not strategy.changes:
        keys = ", ".join(strategy.__struct_fields__)
        raise Refusal("Nothing is changed.", f"Pass --set KEY=VALUE, with any of: {keys}.")
    changes = ", ".join(f"{key} = {json.dumps(value)}" for key, value in strategy.changes.items())
    yield from turn.answer(f"The strategy is changed: {changes}.")


def _adjust_requirement(turn: DecisionTurn) -> Steps:
    turn.require_right(SPEC, "That changes the spec")
    source_branch = ""
    if turn.decision.target not in ("", SPEC):
        source_branch = branch_decisions.target_branch(turn, may_have_moved_on=True).id
    change = turn.require_prompt("A new version needs the change")
    yield from _open_version(turn, change, source_branch)


def _open_version(turn: DecisionTurn, change: str, source_branch: str = "") -> Steps:
    run = turn.run
    yield from versions.open_version(run, turn.store, turn.decision.by, change, source_branch)
    folder.require_reading(run)
    outcome = f"The pm writes version {run.latest_version.number}."
    # The run is planning now, or paused if a guardrail caught the change.
    yield from turn.answer(outcome, target=SPEC, next_state=run.state)


def _escalate(turn: DecisionTurn) -> Steps:
    decision = turn.decision
    if "escalated" in decision.may:
        raise Refusal("No level is above an owner's.", "Decide, or leave a note.")
    turn.run.meetings.escalated = True
    outcome = f"{decision.by.removeprefix(HUMAN)} hands the meeting over to an owner."
    yield Announce("meeting.escalated", outcome, {"meeting": decision.meeting})
    notice = f"Meeting {decision.meeting} needs an owner. {decision.prompt}"
    yield notify_people(notice, Priority.HIGH)
    yield from turn.answer(outcome)


def _terminate(turn: DecisionTurn) -> Steps:
    turn.require_right("run", "Ending the run concerns all of it")
    turn.require_work_can_be_given_up("terminate")
    yield from controls.halt(turn.run, turn.store, "The run was terminated.")
    yield from turn.answer("The run is aborted. Its records stay.", next_state="aborted")


def _decide_on_target(turn: DecisionTurn) -> Steps:
    """Carry out accept, resume, abandon or fork, on the spec, a specifier or a branch."""
    verb = turn.decision.verb
    # Edits are always to a branch, whatever else waits.
    if not turn.decision.edits:
        turn.decision = replace(turn.decision, target=turn.decision.target or _usual_target(turn))
        if turn.decision.target == SPEC:
            yield from _decide_on_spec(turn)
            return
        if verb == "resume" and turn.decision.target in SPECIFIERS:
            yield from _resume_specifier(turn, turn.decision.target)
            return
    yield from branch_decisions.RULES[verb](turn)


def _usual_target(turn: DecisionTurn) -> str:
    """Return what a decision that names no target is on, or "" to leave it to a branch's rule."""
    run = turn.run
    if run.spec_is_suspended:
        return SPEC
    if turn.decision.allow:
        if len(run.holding) != 1:
            names = ", ".join(run.holding) or "nobody"
            raise Refusal("Say whose step to allow, with --target.", f"A step is held by: {names}.")
        return run.holding[0]
    if turn.decision.verb == "resume" and run.stuck_specifiers:
        return run.stuck_specifiers[0]
    return ""


def _decide_on_spec(turn: DecisionTurn) -> Steps:
    run = turn.run
    turn.require_right(SPEC, "That is a decision on the spec")
    if not run.spec_is_suspended:
        raise Refusal("The spec is not suspended.", "Use adjust-requirement to change it.")
    match turn.decision.verb:
        case "accept":
            yield from _accept_spec(turn)
        case "resume":
            yield from _open_version(turn, turn.require_prompt("The pm needs your clarification"))
        case "abandon":
            yield from _open_version(turn, turn.decision.prompt.strip())
            run.pm.context = ""  # So that it starts again from the requirement.
        case _:
            raise Refusal("A spec cannot be forked.", f"On a spec: {VERBS_FOR_A_SPEC}.")


def _accept_spec(turn: DecisionTurn) -> Steps:
    run = turn.run
    version = run.latest_version
    yield from controls.unpause(run)
    version.state = "active"
    version.reason = ""
    if version.number != run.version:
        yield from versions.activate(run)
    else:
        suspension.retest_outdated_branches(run)
    outcome = f"Version {version.number} is active."
    yield from turn.answer(outcome, target=SPEC, next_state="executing")


def _resume_specifier(turn: DecisionTurn, role: str) -> Steps:
    specifier = turn.run.specifier(role)
    if specifier.stage == "stuck":
        matter = specifier.suspension
    elif role == "tester" and specifier.stage == "done":
        # Finished tests can be sent back too, as when a person sides with a coder's dispute.
        matter = SPEC
    else:
        raise Refusal(f"The {role} is not suspended.", turn.targets_hint)
    if role == "tester":
        turn.require_active_spec()
    turn.require_right(matter, f"The {role}'s suspension is {matter}")
    turn.require_held_step_if_allowing(role, matter)
    yield from specifiers.resume(turn.run, role, turn.hint, allow=turn.decision.allow)
    next_state = "planning" if role == "pm" else "executing"
    yield from turn.answer(f"The {role} is back at work.", target=role, next_state=next_state)
