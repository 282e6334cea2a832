"""Pausing, steering and halting the work in hand, and taking it up again."""

from typing import get_args

from ...storage.db.store import Store
from ..agents.messages import (
    ACTIVITY,
    ResumeAgent,
    Steer,
    Stop,
    Understood,
    notify_people,
    spawn_agent,
)
from ..cards import Card
from ..kernel.envelope import Envelope, Refusal
from ..kernel.instructions import Announce, Cancel, Send, answer
from . import consults
from .branches import rounds
from .messages import AddSteer, CarryOnWith, Pause, ReplaceCard
from .outcome import questions
from .records import AUTHORS, MAKERS, ROLES, WORKING, Author, Branch, Purpose, Run
from .snapshot_tree import Steps
from .spec import authors

BASELINE = "baseline"
MAX_STEERS = 100


def pause(run: Run, error: str, since: float | None = None) -> None:
    """What went wrong before the last resume is tried again instead."""
    if since is not None and since < run.resumed_at:
        return
    if run.state in WORKING and not run.awaits_meeting:
        run.state_before_pause = run.state
        run.move("checkpoint")
    if run.state == "checkpoint":
        run.error = run.error or error


def asked_to_pause(run: Run, _: Pause, envelope: Envelope) -> Steps:
    require_work(run, "pause")
    pause(run, "")
    yield notify_people(f"{envelope.sender} paused the run. To carry on: folkmoot resume {run.id}")
    yield answer(envelope, Understood())


def require_work(run: Run, verb: str) -> None:
    if run.state not in (*WORKING, "checkpoint") or run.awaits_meeting:
        raise Refusal(
            f"Nobody is at work in run {run.id}, so there is nothing to {verb}.",
            "Decide in a meeting, or follow it up with `run --continue`.",
        )


def steer(run: Run, correct: AddSteer, envelope: Envelope) -> Steps:
    require_work(run, "steer")
    names = (*MAKERS, *run.branches)
    if correct.to and correct.to not in names:
        raise Refusal(f"There is no {correct.to!r} to steer.", f"Name one of: {', '.join(names)}.")
    if len(run.steers) >= MAX_STEERS:
        raise Refusal(f"A run takes at most {MAX_STEERS} steers.")
    run.steers.append(Steer(len(run.steers) + 1, correct.to, correct.text))
    yield Announce("run.steered", f"{envelope.sender} steered {correct.to or 'everyone'}.")
    yield answer(envelope, Understood())


def unpause(run: Run) -> Steps:
    """Those at work get their cards as they are now, and take up any step that had halted."""
    if run.state == "checkpoint":
        run.move(run.state_before_pause)
    run.error, run.awaits_confirmation, run.resumed_at = "", False, run.now
    for role in AUTHORS:
        if run.author(role).stage == "working":
            yield spawn_agent(run.address(role), run.cards[role])
            yield Send(run.address(role), ResumeAgent())
    for branch in run.branches.values():
        if branch.round_id:
            yield Send(run.address("branch", branch.id), CarryOnWith(run.cards["coder"]))
    yield from (Send(about.address, ResumeAgent()) for about in run.consults.values())


def recast(run: Run, recast: ReplaceCard, envelope: Envelope) -> Steps:
    if (role := recast.card.role) not in ROLES:
        raise Refusal(f"A run has no role {role!r}.")
    run.replaced_cards.setdefault(role, run.cards[role])
    take_card(run, recast.card)
    if run.state in WORKING:
        yield from unpause(run)
    yield answer(envelope, Understood())


def take_card(run: Run, card: Card) -> None:
    role = card.role
    busy = any(b.round_id for b in run.branches.values()) if role == "coder" else False
    busy |= role in AUTHORS and run.author(role).stage == "working"
    if busy and card.plugin != run.cards[role].plugin:
        raise Refusal(f"The {role} is in mid-task, which another class cannot take over.")
    run.cards[role] = card


def halt(run: Run, store: Store, reason: str) -> Steps:
    """Suspend all who are at work, each with its last finished step."""

    def catch_up(holder: Author | Branch, address: str, ticket: str) -> None:
        with store.read() as txn:
            last = ACTIVITY.get(txn, f"{run.id}|{address}")
        if (
            last
            and (holder.round_id if isinstance(holder, Branch) else holder.request_id)
            and last.assignment_id == ticket
        ):
            holder.tree, holder.context = last.tree, last.context

    run.baseline_running, run.error, run.awaits_confirmation = False, "", False
    yield Cancel(BASELINE)
    if questions.preparing(run):
        run.questioned_work = ""
    for about in (about for about in run.consults.values() if about.purpose == "explain"):
        run.branches[about.subject].explained_tree = None
    for about in (about for about in run.consults.values() if about.purpose == "review"):
        run.branches[about.subject].review_of = None
    yield from consults.dismiss(run, *get_args(Purpose))
    if run.latest_version.step == "aligning":
        run.latest_version.step = "written"
    for role in (role for role in AUTHORS if run.author(role).busy):
        catch_up(author := run.author(role), run.address(role), author.request_id)
        yield from (Send(run.address(role), Stop()), Cancel(role))
        yield from authors.suspend(run, role, reason)
    for branch in run.branches.values() if run.version else ():
        if branch.appraising:
            branch.appraising, branch.appraisal_of = False, None
            yield Cancel(f"appraise/{branch.id}")
        if branch.live:
            catch_up(branch, run.address("coder", branch.id), f"{branch.round_id}:assign")
            if branch.round_id:
                yield Send(run.address("branch", branch.id), Stop())
            if branch.tested and branch.tested.tree != branch.tree:
                branch.tested = None
            if branch.blocking_failure:
                yield from rounds.hold(run, branch, branch.blocking_failure)
            else:
                yield from rounds.suspend(run, branch, "technical", reason, "")
        branch.needs_ruling = False
