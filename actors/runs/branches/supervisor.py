"""The supervisor, which advises an agent that lacks knowledge and rules on suspended branches.

Each asker gets a copy of its own, which reads with that asker's rights.
"""

from msgspec.structs import replace

from ....storage.content import trees
from ...agents.control_tools.reports import Advise, Ruling
from ...agents.messages import Advised, Assign, NeedsAdvice, notify_people
from ...kernel.envelope import Envelope, Refusal
from ...kernel.instructions import Announce, Send
from .. import consults
from ..decision_log import add_to_decision_log
from ..records import MAKERS, Consult, Run, Steps
from ..snapshot_tree import AREAS
from . import assignments, siblings
from .records import Branch

# The power that each decision needs. All but "life" are named after the suspension they are over.
POWERS = {"resume": "technical", "allow": "risk", "abandon": "life"}


def _consult(run: Run, assignment: Assign, consult: Consult, *, reads_as: str) -> Steps:
    """Consult a copy of the supervisor that may read just what the role `reads_as` may."""
    reader = run.cards[reads_as]
    card = replace(run.cards["supervisor"], reads=reader.reads)
    tree = run.test_inputs.start if reader.may_read("start") else trees.EMPTY
    yield from consults.start(run, card, consult.subject, replace(assignment, tree=tree), consult)


def on_needs_advice(run: Run, request: NeedsAdvice, envelope: Envelope) -> Steps:
    role = envelope.sender.partition("/")[0]
    if role not in MAKERS or not run.settings.suspension.cognitive:
        raise Refusal("The supervisor is not taking questions.")
    is_first_attempt = request.attempt == 1
    assignment = Assign(
        task="advise" if is_first_attempt else "advise-again",
        values={"role": role, "question": request.question},
        context="" if is_first_attempt else None,
        ends=(Advise.NAME,),
        area="evidence",
    )
    consult = Consult(
        "advice",
        subject=envelope.branch or role,
        asker=envelope.sender,
        request_id=envelope.id,
        text=request.question,
    )
    yield from consults.dismiss(run, "advice", subject=consult.subject)
    yield from _consult(run, assignment, consult, reads_as=role)


def take_advice(run: Run, consult: Consult, report: Advise | str) -> Steps:
    if isinstance(report, str):
        yield Send(consult.asker, Advised(""), answers=consult.request_id)
        return
    advice = f"{report.answer}\nSources: {'; '.join(report.sources)}"
    yield Send(consult.asker, Advised(advice), answers=consult.request_id)
    yield add_to_decision_log(
        run,
        "advice",
        f"{consult.text}\n{advice}",
        by=consult.address,
        # Filed where the asker's side can find it again, and the other side cannot.
        area=AREAS.get(consult.subject, "feedback"),
        branch=consult.subject if consult.subject in run.branches else "",
    )


def _allowed_decisions(run: Run, branch: Branch) -> list[str]:
    if branch.state != "suspended" or branch.abandoned or branch.stale or run.meetings.escalated:
        return []
    return [
        decision
        for decision, power in POWERS.items()
        if power in run.settings.suspension.powers and power in (branch.stoppage.suspension, "life")
    ]


def ask_for_rulings(run: Run) -> Steps:
    """A branch that has just stopped goes to the supervisor first, if that has a power over it."""
    for branch in run.branches.values():
        if not branch.stoppage.needs_ruling:
            continue
        branch.stoppage.needs_ruling = False
        if siblings.is_unneeded(run, branch):
            continue
        decisions = _allowed_decisions(run, branch)
        if decisions and branch.stoppage.ruling_count < run.settings.suspension.tries:
            branch.stoppage.ruling_count += 1
            yield from _ask_for_ruling(run, branch, decisions)


def _ask_for_ruling(run: Run, branch: Branch, decisions: list[str]) -> Steps:
    documents = {"spec": run.spec_text}
    if branch.tested:
        documents["feedback"] = branch.tested.feedback
    assignment = Assign(
        task="rule",
        documents=documents,
        values={"reason": branch.stoppage.reason, "choices": ", ".join(decisions), "feedback": ""},
        context="",
        ends=(Ruling.NAME,),
        area="evidence",
    )
    consult = Consult("ruling", subject=branch.id, text=branch.snapshot)
    yield from _consult(run, assignment, consult, reads_as="coder")


def take_ruling(run: Run, consult: Consult, ruling: Ruling | str) -> Steps:
    """Carry out the ruling. The power is checked now, since a person may have taken it back."""
    branch = run.branches[consult.subject]
    has_moved_on = branch.snapshot != consult.text
    if isinstance(ruling, str) or ruling.decision == "leave" or has_moved_on:
        return
    decision = ruling.decision
    if decision not in _allowed_decisions(run, branch):
        yield notify_people(f"The supervisor has no power to {decision} {branch.id}, which waits.")
        return
    if decision == "abandon":
        branch.abandoned = True
    else:
        assignments.resume(run, branch, "hint", ruling.reason, allow=decision == "allow")
    text = f"The supervisor decided to {decision} {branch.id}: {ruling.reason}"
    yield notify_people(text)
    yield Announce("supervisor.ruled", text, {"decision": decision}, branch=branch.id)
    yield add_to_decision_log(
        run, "decision", text, by=consult.address, branch=branch.id, snapshot=branch.snapshot
    )
