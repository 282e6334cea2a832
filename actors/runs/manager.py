"""The manager of a run. Rules record what happened, and `advance` starts what is then due."""

from collections.abc import Callable

from msgspec.structs import replace

from ...storage import snapshots
from ...storage.snapshots import SNAPSHOTS, Snapshot, snapshot_id
from ...storage.store import Store
from ..agents.messages import CarryOn, Halted, Reported, Stop, Stuck, hire
from ..kernel import documents
from ..kernel.actor import Machine
from ..kernel.cards import Card
from ..kernel.envelope import Envelope, Escalation, Failed, Refusal, Refused
from ..kernel.instructions import Announce, Put, Send, Start, answer
from ..meetings.records import Convene, Decide, Opened
from ..settings import SETUPS
from ..testing.effects import Grounds, Measure, Measured, Rejected, SpecSettled, SuiteSettled
from . import authoring, branching, deciding
from .common import Steps, tell
from .merging import Merged
from .messages import Begin, CallMeeting, CarryOnWith, Proceed, Recast, RoundOver, Understood
from .records import MAIN, RUNS, WORKING, Branch, Run

BEHAVIOUR = "manager"
BASELINE = "baseline"


class Manager(Machine[Run]):
    """The shell around the rules. It alone touches the store."""

    def __init__(self, store: Store) -> None:
        rules = {
            Begin: _begin,
            Proceed: _proceed,
            Recast: _recast,
            CallMeeting: self._call_meeting,
            Measured: _measured,
            Reported: authoring.reported,
            Rejected: authoring.rejected,
            SpecSettled: _spec_settled,
            SuiteSettled: authoring.suite_settled,
            Stuck: _stuck,
            RoundOver: branching.round_over,
            Halted: _halted,
            Failed: _failed,
            Refused: _refused,
            Escalation: _escalated,
            Opened: _opened,
            Decide: self._decide,
            Merged: deciding.merged,
        }
        super().__init__(Run, rules, lambda run: run.state not in WORKING)
        self._store = store

    def before(self, state: Run, envelope: Envelope) -> None:
        state.now = envelope.time

    def after(self, state: Run, envelope: Envelope) -> Steps:
        yield from advance(state, self._freeze)
        if state.announced != state.state:
            state.announced = state.state
            yield Announce(f"run.{state.state}", state.error or state.title)
        yield Put(SETUPS, state.id, state.setup)
        yield Put(RUNS, state.id, state)

    def _freeze(self, run: Run) -> str:
        return documents.publish(self._store, run.id, "evidence", run)

    def _decide(self, run: Run, decision: Decide, envelope: Envelope) -> Steps:
        with self._store.read() as txn:
            origin = snapshots.get(txn, envelope.ref) if envelope.ref else None
        yield from deciding.decide(run, decision, envelope, origin)

    def _call_meeting(self, run: Run, _: CallMeeting, envelope: Envelope) -> Steps:
        if run.state in ("suspended", "aborted") and not run.convening:
            yield from _convene(run, f"{envelope.sender} called it.", self._freeze)
        elif run.state != "meeting" and not run.convening:
            raise Refusal(f"Run {run.id} is still at work.", "It opens a meeting when it stops.")
        yield answer(envelope, Understood())


def advance(run: Run, freeze: Callable[[Run], str]) -> Steps:
    if run.state not in WORKING or run.convening:
        return
    if not run.grounds.baseline:
        if not run.measuring:
            run.measuring = True
            yield Start(BASELINE, Measure(run.grounds, run.setup.tests.parallel))
        return
    if run.state == "created":
        run.move("planning")
        yield from authoring.assign(run, "pm", "write-spec", {})
    if run.state == "planning" and run.pm.stage == "done":
        run.move("executing")
        branching.start_main(run)
        if run.kind != "docs":
            yield from authoring.assign(run, "tester", "write-tests", {})
    for role in authoring.ROLES:
        if run.author(role).stage == "handed_in":
            yield from authoring.check(run, role)
    if run.state == "executing":
        yield from branching.schedule(run)
    coding = run.state == "executing" and any(branch.live for branch in run.branches.values())
    if not (coding or run.pm.busy or run.tester.busy):
        yield from _convene(run, _why_meet(run), freeze)


def _why_meet(run: Run) -> str:
    if stuck := [role for role in authoring.ROLES if run.author(role).stage == "stuck"]:
        return f"the {stuck[0]} cannot go on."
    passing = [branch.id for branch in run.branches.values() if branch.passes]
    return f"{', '.join(passing)} passed." if passing else "no branch passed."


def _convene(run: Run, reason: str, freeze: Callable[[Run], str]) -> Steps:
    run.convening = True
    invited = [run.by, *(run.address(r) for r in authoring.ROLES if run.author(r).stage != "idle")]
    invited += [run.address("coder", b.id) for b in run.branches.values() if b.context]
    call = Convene(snapshot_id(run.ticket())[:10], reason, invited, run.setup.limits.remind_after)
    yield Send("@chair", call, freeze(run))


def _opened(run: Run, opened: Opened, envelope: Envelope) -> Steps:
    run.move("meeting")
    run.convening, run.meeting = False, opened.meeting
    run.last_meeting = opened.meeting
    yield from ()


def _begin(run: Run, begin: Begin, envelope: Envelope) -> Steps:
    if run.id:
        raise Refusal(f"Run {run.id} has begun already.")
    run.id, run.by, run.created = envelope.run, envelope.sender, envelope.time
    run.title, run.requirement, run.asked_kind = begin.title, envelope.ref, begin.kind
    run.setup, run.cards, run.head = begin.setup, begin.cards, begin.head
    run.grounds, run.root = Grounds(begin.tree), snapshot_id(run.ticket())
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
    yield answer(envelope, Understood())


def _measured(run: Run, measured: Measured, envelope: Envelope) -> Steps:
    run.grounds, run.measuring = replace(run.grounds, baseline=measured.baseline), False
    if measured.passed or measured.others:
        yield tell(f"The repository's own tests: {measured.summary()}.")


def _spec_settled(run: Run, settled: SpecSettled, envelope: Envelope) -> Steps:
    yield from authoring.spec_settled(run, settled, envelope)
    if run.setup.confirm:
        _pause(run, "", envelope.time)


def _pause(run: Run, error: str, since: float) -> None:
    """What went wrong before the last resume is tried again instead."""
    if run.state in WORKING and not run.convening and not (error and since < run.resumed):
        run.paused_in, run.error = run.state, error
        run.move("checkpoint")


def _halted(run: Run, halted: Halted, envelope: Envelope) -> Steps:
    _pause(run, halted.error, halted.since)
    yield from ()


def _proceed(run: Run, proceed: Proceed, envelope: Envelope) -> Steps:
    run.setup, run.resumed = proceed.setup, envelope.time
    for role, card in proceed.cards.items():
        if run.swapped.get(role) != card:
            run.swapped.pop(role, None)
            _take_card(run, card)
    if run.state == "checkpoint":
        run.move(run.paused_in)
        run.error = ""
    if proceed.objection:
        if run.state != "planning" or run.pm.stage != "done":
            raise Refusal("No spec is waiting to be confirmed.")
        values = {"feedback": "", "prompt": proceed.objection}
        yield from authoring.assign(run, "pm", "resume", values, renew=True)
    yield from _carry_on(run)
    yield answer(envelope, Understood())


def _recast(run: Run, recast: Recast, envelope: Envelope) -> Steps:
    if (role := recast.card.role) not in (*authoring.ROLES, "coder"):
        raise Refusal(f"A run has no role {role!r}.")
    run.swapped.setdefault(role, run.cards[role])
    _take_card(run, recast.card)
    if run.state in WORKING:
        yield from _carry_on(run)
    yield answer(envelope, Understood())


def _take_card(run: Run, card: Card) -> None:
    role = card.role
    busy = any(b.ticket for b in run.branches.values()) if role == "coder" else False
    busy |= role in authoring.ROLES and run.author(role).stage == "working"
    if busy and card.plugin != run.cards[role].plugin:
        raise Refusal(f"The {role} is in mid-task, which another class cannot take over.")
    run.cards[role] = card


def _carry_on(run: Run) -> Steps:
    """Those at work get their cards as they are now, and take up any step that had halted."""
    for role in authoring.ROLES:
        if run.author(role).stage == "working":
            yield hire(run.address(role), run.cards[role])
            yield Send(run.address(role), CarryOn())
    for branch in run.branches.values():
        if branch.ticket:
            yield Send(run.address("branch", branch.id), CarryOnWith(run.cards["coder"]))


def _stuck(run: Run, stuck: Stuck, envelope: Envelope) -> Steps:
    if role := authoring.role_of(run, envelope):
        author = run.author(role)
        author.tree, author.context = stuck.tree, stuck.context
        yield from authoring.suspend(run, role, stuck.reason)


def _failed(run: Run, failed: Failed, envelope: Envelope) -> Steps:
    """One of the manager's own effects."""
    if envelope.slot == deciding.MERGE:
        yield from deciding.not_merged(run, failed.error)
    elif envelope.slot == BASELINE:
        run.measuring = False
        _pause(run, failed.error, envelope.time)
    elif failed.cause == "error":
        run.author(envelope.slot).stage = "handed_in"
        _pause(run, failed.error, envelope.time)
    else:
        yield from authoring.suspend(
            run, envelope.slot, f"Its work could not be checked: {failed.error}"
        )


def _refused(run: Run, refused: Refused, envelope: Envelope) -> Steps:
    if role := authoring.role_of(run, envelope):
        yield from authoring.suspend(run, role, refused.reason)
    elif branch := branching.answered(run, envelope):
        yield from branching.crashed(run, branch, refused.reason)


def _escalated(run: Run, escalation: Escalation, envelope: Envelope) -> Steps:
    reason = f"It keeps crashing: {escalation.error}"
    for role in authoring.ROLES:
        if escalation.child == run.address(role) and run.author(role).stage == "working":
            yield Send(escalation.child, Stop())
            yield from authoring.suspend(run, role, reason)
    for branch in run.branches.values():
        if escalation.child == run.address("branch", branch.id) and branch.ticket:
            yield from branching.crashed(run, branch, reason)
