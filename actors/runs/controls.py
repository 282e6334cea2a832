"""Pausing, steering and halting the work under way, and taking it up again.

A pause only keeps new steps from starting. A halt ends the agents' assignments. The rules here
record a pause or a steer, and `agent_controls` then sends it to the agents.
"""

from typing import get_args

from ...storage.db.store import Store
from ..agents.messages import ResumeAgent, Steer, Stop, Understood, notify_people, spawn_agent
from ..cards import Card
from ..kernel.envelope import Envelope, Refusal
from ..kernel.instructions import Announce, Cancel, Send, answer
from . import consults
from .activity import coder_assignment_id, last_finished_step
from .branches import appraisals, suspension
from .branches.records import Branch
from .messages import AddSteer, Pause, ReplaceCard, ResumeRound, Unpause
from .records import MAKERS, ROLES, SPECIFIERS, WORKING, Purpose, Run, Steps
from .spec import baseline, folder, specifiers

MAX_STEERS = 100


def on_pause(run: Run, _: Pause, envelope: Envelope) -> Steps:
    _require_work(run, "pause")
    pause(run)
    yield notify_people(f"{envelope.sender} paused the run. To carry on: folkmoot resume {run.id}")
    yield answer(envelope, Understood())


def pause(run: Run, error: str = "", *, since: float | None = None) -> None:
    """Pause the run, unless `error` dates from before the last resume and is being tried again."""
    if since is not None and since < run.controls.resumed_at:
        return
    if run.state in WORKING and not run.meetings.awaited:
        run.controls.state_before_pause = run.state
        run.move("checkpoint")
    if run.state == "checkpoint" and not run.controls.error:
        run.controls.error = error


def on_unpause(run: Run, _: Unpause, envelope: Envelope) -> Steps:
    if (
        run.state == "checkpoint"
        and not run.controls.awaits_confirmation
        and not run.spec_is_suspended
    ):
        yield from unpause(run)
    yield answer(envelope, Understood())


def unpause(run: Run) -> Steps:
    """Give the agents at work their cards as they are now, and resume any step that had halted."""
    if run.state == "checkpoint":
        run.move(run.controls.state_before_pause)
    run.controls.error = ""
    run.controls.awaits_confirmation = False
    run.controls.resumed_at = run.bookkeeping.now
    for role in SPECIFIERS:
        if run.specifier(role).stage == "working":
            yield spawn_agent(run.address(role), run.cards[role])
            yield Send(run.address(role), ResumeAgent())
    for branch in run.branches.values():
        if branch.round.id:
            yield Send(run.address("branch", branch.id), ResumeRound(run.cards["coder"]))
    for consult in run.consults.values():
        yield Send(consult.address, ResumeAgent())


def on_add_steer(run: Run, steer: AddSteer, envelope: Envelope) -> Steps:
    if not steer.receipt:
        _require_work(run, "steer")
    names = (*MAKERS, *run.branches)
    if steer.to and steer.to not in names:
        raise Refusal(f"There is no {steer.to!r} to steer.", f"Name one of: {', '.join(names)}.")
    if len(run.controls.steers) >= MAX_STEERS and not steer.receipt:  # The board checks its own.
        raise Refusal(f"A run takes at most {MAX_STEERS} steers.")
    yield add_steer(run, steer, envelope.sender)
    yield answer(envelope, Understood())


def add_steer(run: Run, request: AddSteer, sender: str) -> Announce:
    number = len(run.controls.steers) + 1
    steer = Steer(
        number=number,
        to=request.to,
        text=request.text,
        by=request.by or sender,
        receipt=request.receipt or f"{run.id}|{number}",
    )
    run.controls.steers.append(steer)
    text = f"{steer.by} steered {steer.to or 'everyone'}."
    return Announce("run.steered", text, {"steer": number})


def _require_work(run: Run, verb: str) -> None:
    if run.state not in (*WORKING, "checkpoint") or run.meetings.awaited:
        raise Refusal(
            f"Nobody is at work in run {run.id}, so there is nothing to {verb}.",
            f"Decide in a meeting, or use `folkmoot run --continue {run.id} TEXT`.",
        )


def on_replace_card(run: Run, message: ReplaceCard, envelope: Envelope) -> Steps:
    role = message.card.role
    if role not in ROLES:
        raise Refusal(f"A run has no role {role!r}.")
    run.adjustments.replaced_cards.setdefault(role, run.cards[role])
    take_card(run, message.card)
    if run.state in WORKING:
        yield from unpause(run)  # That hands the card to the agents at work.
    yield answer(envelope, Understood())


def take_card(run: Run, card: Card) -> None:
    if _is_in_mid_task(run, card.role) and card.plugin != run.cards[card.role].plugin:
        raise Refusal(f"The {card.role} is in mid-task, which another class cannot take over.")
    run.cards[card.role] = card


def _is_in_mid_task(run: Run, role: str) -> bool:
    if role == "coder":
        return any(branch.round.id for branch in run.branches.values())
    return role in SPECIFIERS and run.specifier(role).stage == "working"


def halt(run: Run, store: Store, reason: str) -> Steps:
    """Suspend all who are at work, each with its last finished step."""
    run.controls.error = ""
    run.controls.awaits_confirmation = False
    yield from folder.cancel(run)
    yield from baseline.cancel(run)
    yield from _halt_consults(run)
    for role in SPECIFIERS:
        if run.specifier(role).busy:
            yield from _halt_specifier(run, store, role, reason)
    if not run.version:  # The main branch has not started.
        return
    for branch in run.branches.values():
        yield from appraisals.cancel(branch)
        if branch.live:
            yield from _halt_branch(run, store, branch, reason)
        branch.stoppage.needs_ruling = False


def _halt_consults(run: Run) -> Steps:
    """Dismiss the copies, and forget that they were asked, so that they are asked again later."""
    for consult in run.consults.values():
        if consult.purpose == "review":
            run.branches[consult.subject].review.of = None
    yield from consults.dismiss(run, *get_args(Purpose))


def _halt_specifier(run: Run, store: Store, role: str, reason: str) -> Steps:
    specifier = run.specifier(role)
    if step := last_finished_step(store, run.id, run.address(role), specifier.request_id):
        specifier.tree = step.tree
        specifier.context = step.context
    yield Send(run.address(role), Stop())
    yield Cancel(role)  # The check of its work.
    yield from specifiers.suspend(run, role, reason)


def _halt_branch(run: Run, store: Store, branch: Branch, reason: str) -> Steps:
    if branch.round.id:
        coder = run.address("coder", branch.id)
        if step := last_finished_step(store, run.id, coder, coder_assignment_id(branch.round.id)):
            branch.tree = step.tree
            branch.context = step.context
        yield Send(run.address("branch", branch.id), Stop())
    if branch.tested and branch.tested.tree != branch.tree:
        branch.tested = None
    if branch.blocking_failure:
        yield from suspension.suspend_for_failure(run, branch, branch.blocking_failure)
    else:
        yield from suspension.suspend(run, branch, "technical", reason, suggestion="")
