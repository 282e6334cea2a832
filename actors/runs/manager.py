"""The manager of a run. Rules record what happened, and `advance` starts what is then due."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import replace

from ...storage.snapshots import SNAPSHOTS, Snapshot, snapshot_id
from ...storage.store import Store
from ..agents.messages import (
    ORDERS,
    Blocked,
    Halted,
    Orders,
    Reported,
    Stop,
    Stuck,
    Turned,
    Understood,
    tell,
)
from ..agents.reports import (
    Advise,
    Examples,
    Expect,
    Explain,
    Raise,
    Reply,
    Report,
    ReviewCriteria,
    Ruling,
    Supersede,
    Uphold,
)
from ..evidence.appraisal import Appraised
from ..kernel import documents
from ..kernel.actor import Machine
from ..kernel.envelope import Envelope, Escalation, Failed, Refusal, Refused
from ..kernel.instructions import Announce, Put, Send, Start, answer
from ..meetings.records import Ask, Decide, Opened
from ..meetings.strategy import Strategy
from ..settings import SETUPS
from ..testing.effects import Grounds, Measure, Measured, Rejected, SpecSettled, SuiteSettled
from . import (
    accepting,
    authoring,
    branching,
    consulting,
    convening,
    deciding,
    disputes,
    pausing,
    planning,
    questioning,
    scheduling,
    supervising,
    verifying,
)
from .common import Steps, archive
from .merging import Merged
from .messages import (
    Abort,
    Begin,
    CallMeeting,
    Correct,
    FollowUp,
    GoOn,
    Pause,
    Proceed,
    Recast,
    RoundOver,
    Waited,
)
from .pausing import BASELINE
from .records import AUTHORS, MAIN, RUNS, WORKING, Branch, Purpose, Run

BEHAVIOUR = "manager"
# The reports that can end a consult, by their tools' names.
REPORTS = {
    report.NAME: report
    for report in (
        *(Examples, Expect, Advise, Ruling, Explain, Raise, Reply),
        *(ReviewCriteria, Supersede, Uphold),
    )
}
# A provider's error ends these, and pauses the run for any other.
DISPENSABLE: tuple[Purpose, ...] = ("examples", "explain", "inquiry", "question", "review")


class Manager(Machine[Run]):
    """Rules that need the store only read it, or add documents to it."""

    def __init__(self, store: Store) -> None:
        rules = {
            Begin: partial(_begin, store),
            FollowUp: partial(_follow_up, store),
            Proceed: _proceed,
            Pause: pausing.asked_to_pause,
            GoOn: _go_on,
            Abort: _abort,
            Correct: pausing.steer,
            Recast: pausing.recast,
            CallMeeting: partial(convening.called, store),
            Ask: partial(questioning.ask, store),
            Measured: _measured,
            Reported: partial(_reported, store),
            Rejected: authoring.rejected,
            SpecSettled: planning.settled,
            SuiteSettled: disputes.suite_settled,
            Stuck: partial(_stuck, store),
            Blocked: supervising.blocked,
            Turned: scheduling.turned,
            RoundOver: branching.round_over,
            Appraised: scheduling.appraised,
            Waited: branching.overdue,
            Halted: partial(_halted, store),
            Failed: _failed,
            Refused: partial(_refused, store),
            Escalation: partial(_escalated, store),
            Opened: convening.opened,
            Decide: partial(deciding.decide, store),
            Merged: partial(accepting.merged, store),
        }
        super().__init__(Run, rules, lambda run: run.state not in WORKING)
        self._store = store

    def before(self, state: Run, envelope: Envelope) -> None:
        state.now, state.cause = envelope.time, envelope.id

    def after(self, state: Run, envelope: Envelope) -> Steps:
        yield from advance(state, self._store)
        if state.announced != state.state:
            state.announced = state.state
            yield Announce(f"run.{state.state}", state.error or state.title)
        yield Put(ORDERS, state.id, Orders(state.state == "checkpoint", state.steers))
        yield Put(SETUPS, state.id, state.setup)
        yield Put(RUNS, state.id, state)


def advance(run: Run, store: Store) -> Steps:
    if run.doomed and not (run.accepting or run.convening):
        yield from _terminate(run, store)
    if run.state not in WORKING or run.convening or run.accepting:
        return
    if not run.grounds.baseline:
        if not run.measuring:
            run.measuring = True
            yield Start(BASELINE, Measure(run.grounds, run.setup.tests.parallel))
        return
    if run.state == "created":
        run.move("planning")
    if run.state == "planning":
        yield from planning.advance(run)
    for role in AUTHORS:
        if run.author(role).stage == "handed_in":
            yield from authoring.check(run, role)
    if run.state == "executing":
        yield from disputes.advance(run, store)
        yield from scheduling.schedule(run)
        yield from supervising.advance(run)
        for branch in run.branches.values():
            if branch.tests_pass and not (branch.live or branch.abandoned):
                yield from verifying.review(run, store, branch)
                yield from questioning.explain(run, store, branch)
        if not _busy(run):
            yield from verifying.ask_for_new_cases(run)
        if not _busy(run):
            yield from questioning.prepare(run, store)
    if run.state in WORKING and not _busy(run):
        yield from convening.convene(run, store, convening.why(run))


def _busy(run: Run) -> bool:
    coding = run.state == "executing" and any(b.live or b.appraising for b in run.branches.values())
    awaited: tuple[Purpose, ...] = ("examples", "align", "ruling", "dispute", "review")
    asking = consulting.out(run, *awaited) or questioning.preparing(run)
    return coding or asking or run.pm.busy or run.tester.busy


def _terminate(run: Run, store: Store) -> Steps:
    """For a guardrail, or for the board."""
    reason, run.doomed = run.doomed, ""
    if run.state == "suspended":
        return
    yield from pausing.halt(run, store, reason)
    run.move("aborted")
    yield archive(run, "decision", "evidence", run.address("manager"), f"Aborted. {reason}")
    yield tell(f"The run is aborted. {reason}")
    yield from deciding.adjourn(store, run, reason)


def _begin(store: Store, run: Run, begin: Begin, envelope: Envelope) -> Steps:
    if run.id:
        raise Refusal(f"Run {run.id} has begun already.")
    run.id, run.by, run.created = envelope.run, envelope.sender, envelope.time
    run.title, run.asked_kind = begin.title, begin.kind
    run.setup, run.cards, run.head = begin.setup, begin.cards, begin.head
    run.grounds, run.root = Grounds(begin.tree), snapshot_id(run.ticket())
    run.given = Strategy.of(run.setup)
    run.branches[MAIN] = Branch(id=MAIN, snapshot=run.root, tree=begin.tree)
    root = Snapshot(
        id=run.root,
        kind="root",
        tree=begin.tree,
        run=run.id,
        author=run.by,
        time=run.now,
        reason="The starting point",
    )
    yield Put(SNAPSHOTS, root.id, root)
    yield from planning.open_version(run, store, run.by, documents.load(store, envelope.ref, str))
    yield answer(envelope, Understood())


def _take_settings(run: Run, proceed: Proceed | FollowUp) -> None:
    """What a meeting set outlasts the settings, until the setting itself changes."""
    given = Strategy.of(proceed.setup)
    run.strategy, run.given = run.strategy.where_same(run.given, given), given
    run.setup = run.strategy.applied(proceed.setup)
    for role, card in proceed.cards.items():
        if run.swapped.get(role) != card:
            run.swapped.pop(role, None)
            pausing.take_card(run, card)


def _follow_up(store: Store, run: Run, follow_up: FollowUp, envelope: Envelope) -> Steps:
    if run.accepting or run.convening:
        raise Refusal(f"Run {run.id} is between two steps.", "Try again in a moment.")
    change = documents.load(store, envelope.ref, str)
    yield from pausing.halt(run, store, planning.CHANGED)
    _take_settings(run, follow_up)
    yield from planning.open_version(run, store, envelope.sender, change)
    yield from deciding.adjourn(store, run, f"{envelope.sender} followed the run up.")
    yield answer(envelope, Understood())


def _measured(run: Run, measured: Measured, envelope: Envelope) -> Steps:
    run.grounds, run.measuring = replace(run.grounds, baseline=measured.baseline), False
    if measured.passed or measured.others:
        yield tell(f"The repository's own tests: {measured.summary()}.")


def _proceed(run: Run, proceed: Proceed, envelope: Envelope) -> Steps:
    _take_settings(run, proceed)
    if (proceed.objection or proceed.confirmed) and not run.confirming:
        raise Refusal("No spec is waiting to be confirmed.")
    if run.latest.state != "suspended":  # That waits for its meeting.
        yield from pausing.unpause(run)
    if proceed.objection:
        yield from planning.rewrite(run, "resume", {"feedback": "", "prompt": proceed.objection})
    elif proceed.confirmed:
        run.latest.step = "confirmed"
    yield answer(envelope, Understood())


def _go_on(run: Run, _: GoOn, envelope: Envelope) -> Steps:
    if run.state == "checkpoint" and not run.confirming and run.latest.state != "suspended":
        yield from pausing.unpause(run)
    yield answer(envelope, Understood())


def _abort(run: Run, abort: Abort, envelope: Envelope) -> Steps:
    run.doomed = "" if run.state in ("suspended", "aborted") else abort.why
    yield from ()


def _consulted(store: Store, run: Run, ticket: str, said: Report | str) -> Steps:
    """`said` is text where there is no report, and says why."""
    rules: dict[Purpose, Callable[[Run, Any, Any], Steps]] = {
        "examples": planning.exemplified,
        "align": planning.expected,
        "advice": supervising.advised,
        "ruling": supervising.ruled,
        "explain": questioning.explained,
        "inquiry": questioning.raised,
        "question": questioning.replied,
        "dispute": partial(disputes.pm_answered, store),
        "review": verifying.reviewed,
    }
    about = run.consults.pop(ticket)
    yield from rules[about.purpose](run, about, said)


def _reported(store: Store, run: Run, report: Reported, envelope: Envelope) -> Steps:
    if about := run.consults.get(envelope.answers):
        said = documents.load(store, envelope.ref, REPORTS[report.tool])
        if isinstance(said, Explain):
            run.branches[about.about].explanation = envelope.ref
        yield from _consulted(store, run, envelope.answers, said)
    elif role := authoring.role_of(run, envelope):
        author = run.author(role)
        author.stage, author.handed_in = "handed_in", envelope.ref
        author.tree, author.context = report.tree, report.context
        if report.tool == Uphold.NAME:
            yield from disputes.upheld(
                run, store, documents.load(store, envelope.ref, Uphold).reason
            )


def _stuck(store: Store, run: Run, stuck: Stuck, envelope: Envelope) -> Steps:
    if envelope.answers in run.consults:
        yield from _consulted(store, run, envelope.answers, stuck.reason)
    elif role := authoring.role_of(run, envelope):
        author = run.author(role)
        author.tree, author.context, author.action = stuck.tree, stuck.context, stuck.action
        run.heed(stuck)
        yield from authoring.suspend(
            run, role, f"{stuck.reason} {stuck.suggestion}".strip(), stuck.kind
        )


def _ticket_of(run: Run, address: str) -> str:
    return next((ticket for ticket, about in run.consults.items() if about.address == address), "")


def _halted(store: Store, run: Run, halted: Halted, envelope: Envelope) -> Steps:
    ticket = _ticket_of(run, envelope.sender)
    if ticket and run.consults[ticket].purpose in DISPENSABLE:
        yield Send(envelope.sender, Stop())
        yield from _consulted(store, run, ticket, halted.error)
    else:
        pausing.pause(run, halted.error, halted.since)


def _failed(run: Run, failed: Failed, envelope: Envelope) -> Steps:
    """One of the manager's own effects."""
    slot = envelope.slot
    if slot == accepting.MERGE:
        yield from accepting.not_merged(run, failed.error)
    elif slot.startswith("appraise/"):
        yield from scheduling.not_appraised(run, slot, failed.error)
    elif slot == BASELINE:
        run.measuring = False
        pausing.pause(run, failed.error, envelope.time)
    elif failed.cause == "error":
        run.author(slot).stage = "handed_in"
        pausing.pause(run, failed.error, envelope.time)
    else:
        yield from authoring.suspend(run, slot, f"Its work could not be checked: {failed.error}")


def _refused(store: Store, run: Run, refused: Refused, envelope: Envelope) -> Steps:
    if envelope.answers in run.consults:
        yield from _consulted(store, run, envelope.answers, refused.reason)
    elif role := authoring.role_of(run, envelope):
        yield from authoring.suspend(run, role, refused.reason)
    elif branch := branching.answered(run, envelope):
        yield from branching.crashed(run, branch, refused.reason)


def _escalated(store: Store, run: Run, escalation: Escalation, envelope: Envelope) -> Steps:
    reason = f"It keeps crashing: {escalation.error}"
    if ticket := _ticket_of(run, escalation.child):
        yield Send(escalation.child, Stop())
        yield from _consulted(store, run, ticket, reason)
    for role in AUTHORS:
        if escalation.child == run.address(role) and run.author(role).stage == "working":
            yield Send(escalation.child, Stop())
            yield from authoring.suspend(run, role, reason)
    for branch in run.branches.values():
        if escalation.child == run.address("branch", branch.id) and branch.ticket:
            yield from branching.crashed(run, branch, reason)
