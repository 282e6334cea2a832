"""Calling a meeting, and putting its questions to the agents."""

from ...storage.database import numbered
from ...storage.snapshots import snapshot_id
from ...storage.store import Store
from ..agents.messages import Assign
from ..agents.reports import Reply
from ..kernel import documents
from ..kernel.envelope import Envelope, Refusal, Refused
from ..kernel.instructions import Announce, Cancel, Put, Send, answer
from ..meetings.records import MEETINGS, QUESTIONS, Ask, Convene, Exchange, Opened
from . import authoring, consulting, pausing, planning
from .common import Steps, archive
from .messages import CallMeeting
from .records import WORKING, Consult, Run

MAX_QUESTIONS = 1000


def convene(run: Run, store: Store, reason: str, *, waits: bool = True) -> Steps:
    """Unless the run `waits` for it, the materials are frozen while the work goes on."""
    id = run.called = snapshot_id(run.ticket())[:10]
    run.convening = waits
    run.frozen = {b.id: b.snapshot for b in run.branches.values() if not b.live}
    invited = [run.by, *(run.address(r) for r in authoring.ROLES if run.author(r).context)]
    invited += [run.address("coder", b.id) for b in run.branches.values() if b.context]
    call = Convene(id, reason, invited, run.setup.limits.remind_after, run.newest or run.root)
    yield from (Cancel(f"overdue/{name}") for name in run.branches if waits)
    yield Send("@chair", call, documents.publish(store, run.id, "evidence", run))


def why(run: Run) -> str:
    if run.latest.state == "suspended":
        return "the spec is suspended."
    role = "pm" if run.state == "planning" else "tester"
    if run.author(role).stage == "stuck":
        return f"the {role} cannot go on."
    current = [b for b in run.branches.values() if not b.stale and not b.abandoned]
    held = [f"{b.id} holds a risky step" for b in current if b.suspension == "risk"]
    held += [f"{b.id} lacks knowledge" for b in current if b.suspension == "cognitive"]
    passing = ", ".join(branch.id for branch in current if branch.passes)
    return "; ".join([*held, f"{passing or 'no branch'} passed."])


def opened(run: Run, opened: Opened, envelope: Envelope) -> Steps:
    run.meeting = run.last_meeting = opened.meeting
    if run.convening and opened.meeting == run.called:
        run.move("meeting")
        run.convening = False
    yield from ()


def called(store: Store, run: Run, call: CallMeeting, envelope: Envelope) -> Steps:
    """Calling one again, while the work goes on, freezes the materials afresh."""
    if run.accepting:
        raise Refusal("A merge is under way.", "Try again in a moment.")
    if call.spec:
        if not run.latest.spec or run.latest.step == "writing":
            raise Refusal("The pm is still writing the spec.", "Steer it, or pause the run.")
        pausing.pause(run, "")
        yield from consulting.dismiss(run, "align")
        yield from planning.suspend(run, f"{envelope.sender} suspended it.")
    going = run.state in (*WORKING, "checkpoint")
    if not run.convening and (run.state != "meeting" or call.spec):
        yield from convene(run, store, f"{envelope.sender} called it.", waits=not going)
    yield answer(envelope, Opened(run.called))


def ask(store: Store, run: Run, question: Ask, envelope: Envelope) -> Steps:
    """A copy answers, from its own frozen files and context, and hears no other exchange."""
    with store.read() as txn:
        meeting = MEETINGS.get(txn, question.meeting)
    if not meeting or meeting.run != run.id:
        raise Refusal(f"This run has no meeting {question.meeting[:40]}.")
    if run.questions >= MAX_QUESTIONS:
        raise Refusal(f"A run takes at most {MAX_QUESTIONS} questions.")
    then = documents.load(store, meeting.materials, Run)
    holders = {"pm": then.pm, "tester": then.tester, **then.branches}
    holders = {name: holder for name, holder in holders.items() if holder.context}
    name = question.agent.removeprefix("coder/")
    coders = [id for id in holders if id in then.branches]
    name = coders[0] if name == "coder" and len(coders) == 1 else name
    if name not in holders:
        known = ", ".join(holders) or "nobody, since no agent has reported yet"
        raise Refusal(f"Nobody called {name!r} is in this meeting.", f"You can ask: {known}.")
    run.questions += 1
    assign = Assign(
        task="question",
        values={"question": question.text},
        tree=holders[name].tree,
        context=holders[name].context,
        ends=(Reply.NAME,),
        area="evidence",
        at_once=True,
    )
    about = Consult("question", name, envelope.sender, envelope.id, question.text, meeting.id)
    card = run.cards["coder" if name in coders else name]
    yield from consulting.consult(run, card, f"ask-{run.questions}", assign, about)


def replied(run: Run, about: Consult, said: Reply | str) -> Steps:
    if isinstance(said, str):
        yield Send(
            about.asker, Refused(f"{about.about} did not answer. {said}"), answers=about.asked
        )
        return
    exchange = Exchange(about.asker, about.about, run.now, about.text, said.text)
    run.serial += 1
    yield Put(QUESTIONS, f"{about.meeting}|{numbered(run.serial)}", exchange)
    yield Announce(
        "meeting.asked", f"{about.asker} asked {about.about}.", {"meeting": about.meeting}
    )
    branch = about.about if about.about in run.branches else ""
    text = f"{about.text}\n{said.text}"
    yield archive(run, "question", "evidence", about.asker, text, branch, meeting=about.meeting)
    yield Send(about.asker, exchange, answers=about.asked)
