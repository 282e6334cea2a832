"""The knowledge supervisor: a copy for each asker, which reads with that asker's rights."""

from msgspec.structs import replace

from ....storage.content import trees
from ...agents.control_tools.reports import Advise, RaiseQuestions, Ruling
from ...agents.messages import Advised, Assign, NeedsAdvice, notify_people
from ...kernel.envelope import Envelope, Refusal
from ...kernel.instructions import Announce, Send
from .. import consults
from ..records import MAKERS, Branch, Consult, Run
from ..snapshot_tree import Steps, archive
from . import rounds

POWERS = {"resume": "technical", "allow": "risk", "abandon": "life"}


def _consult(run: Run, role: str, name: str, assign: Assign, about: Consult) -> Steps:
    asker = run.cards[role]
    card = replace(run.cards["supervisor"], reads=asker.reads)
    tree = run.test_inputs.start if asker.may_read("start") else trees.EMPTY
    yield from consults.consult(run, card, name, replace(assign, tree=tree), about)


def blocked(run: Run, block: NeedsAdvice, envelope: Envelope) -> Steps:
    role = envelope.sender.partition("/")[0]
    if role not in MAKERS or not run.settings.suspension.cognitive:
        raise Refusal("The supervisor is not taking questions.")
    name = envelope.branch or role
    assign = Assign(
        task="advise" if block.attempt == 1 else "advise-again",
        values={"role": role, "question": block.question},
        context="" if block.attempt == 1 else None,
        ends=(Advise.NAME,),
        area="evidence",
    )
    yield from consults.dismiss(run, "advice", about=name)
    about = Consult("advice", name, envelope.sender, envelope.id, block.question)
    yield from _consult(run, role, name, assign, about)


def advised(run: Run, about: Consult, said: Advise | str) -> Steps:
    text = "" if isinstance(said, str) else f"{said.answer}\nSources: {'; '.join(said.sources)}"
    yield Send(about.asker, Advised(text), answers=about.request_id)
    if text:  # Filed where the asker's side can find it again, and the other side cannot.
        area = {"tester": "tests", "pm": "spec"}.get(about.subject, "feedback")
        branch = about.subject if about.subject in run.branches else ""
        yield archive(run, "advice", area, about.address, f"{about.text}\n{text}", branch)


def inquire(run: Run, branch: Branch) -> Steps:
    """It is told counts alone, since a failure's message could carry code to the tester."""
    tested = (b for b in run.branches.values() if not b.stale)
    lines = (
        f"- {b.id}: {b.tested.passed} passed, {b.tested.failed} failed" for b in tested if b.tested
    )
    assign = Assign(
        task="inquire",
        documents={"spec": run.spec_text},
        values={"branches": "\n".join(lines), "branch": branch.id},
        tree=trees.EMPTY,
        context="",
        ends=(RaiseQuestions.NAME,),
        area="evidence",
    )
    card = replace(run.cards["supervisor"], reads=("requirement", "spec"))
    yield from consults.consult(run, card, "meeting", assign, Consult("inquiry", branch.id))


def _choices(run: Run, branch: Branch) -> list[str]:
    powers = run.settings.suspension.powers
    if branch.state != "suspended" or branch.abandoned or branch.stale or run.escalated:
        return []
    return [
        decision
        for decision, power in POWERS.items()
        if power in powers and power in (branch.suspension, "life")
    ]


def advance(run: Run) -> Steps:
    """A branch that has just stopped goes to the supervisor first, if that has a power over it."""
    for branch in (branch for branch in run.branches.values() if branch.needs_ruling):
        branch.needs_ruling = False
        if branch.ruling_count < run.settings.suspension.tries and (
            choices := _choices(run, branch)
        ):
            branch.ruling_count += 1
            tested = {"feedback": branch.tested.feedback} if branch.tested else {}
            values = {"reason": branch.reason, "choices": ", ".join(choices), "feedback": ""}
            assign = Assign(
                task="rule",
                documents={"spec": run.spec_text, **tested},
                values=values,
                context="",
                ends=(Ruling.NAME,),
                area="evidence",
            )
            about = Consult("ruling", branch.id, text=branch.snapshot)
            yield from _consult(run, "coder", branch.id, assign, about)


def ruled(run: Run, about: Consult, said: Ruling | str) -> Steps:
    """The power is checked now, since a person may have taken it back."""
    branch = run.branches[about.subject]
    if isinstance(said, str) or said.decision == "leave" or branch.snapshot != about.text:
        return
    if said.decision not in _choices(run, branch):
        yield notify_people(
            f"The supervisor has no power to {said.decision} {branch.id}, which waits."
        )
        return
    if said.decision == "abandon":
        branch.abandoned = True
    else:
        rounds.revive(run, branch, "hint", said.reason, allow=said.decision == "allow")
    text = f"The supervisor decided to {said.decision} {branch.id}: {said.reason}"
    yield notify_people(text)
    yield Announce("supervisor.ruled", text, {"decision": said.decision}, branch=branch.id)
    yield archive(run, "decision", "evidence", about.address, text, branch.id, branch.snapshot)
