"""The loop's waits on others: a person's approval, and the supervisor's advice."""

from ...storage.content import contexts
from ...storage.content.archive import ARCHIVE, ArchiveEntry
from ...storage.text import headline
from ..kernel.envelope import Kind, Priority, Refusal, SystemMessage
from ..kernel.instructions import Announce, Append, Cancel, Delete, Put, Remind, Send, Start
from ..safety import approvals
from ..safety.approvals import GRANTS, REQUESTS, WAITING, Answer, Need, Request, Standing
from ..tools.base import parse
from . import network_grants
from .control_tools.reports import AskForHelp
from .messages import Advised, AskApproval, NeedsAdvice, notify_people
from .state import STEP, AgentTurn, Steps, Trying
from .tool_call import Act, Acted

LAPSE = "lapse"
MAX_REQUESTS = 10  # For one call.
POLICY = "policy"


class Lapsed(SystemMessage, frozen=True):
    pass


def request(turn: AgentTurn, denied: Acted) -> Steps:
    """The failed try is set aside. A second one starts from the same files."""
    assert denied.need is not None
    turn.state.trying.denied = denied
    turn.state.trying.asked += 1
    yield from _ask(turn, turn.fresh_id()[:10], denied.line, denied.need, denied.denial)


def for_program(turn: AgentTurn, asks: AskApproval) -> Steps:
    """The program waits in its turn, and reads the answer from the queue."""
    yield from close(turn, "withdrawn", turn.me.address)
    if turn.state.delegated:
        yield from _ask(turn, asks.id, asks.line, asks.need, asks.said)


def _ask(turn: AgentTurn, id: str, line: str, need: Need, said: str) -> Steps:
    me, trying = turn.me, turn.state.trying
    if turn.assign.private:  # Everyone can read a request, so it says nothing, and is denied.
        line = "a private mail"
        need = Need("approval")
        said = ""
    trying.request = asked = Request(
        id=id,
        run=me.run,
        branch=me.branch,
        agent=me.address,
        command=line,
        need=need,
        said=said,
        time=turn.envelope.time,
    )
    text = f"The {me.card.role} needs {asked.need} for `{headline(asked.command, 80)}`."
    yield Announce("approval.requested", text, {"approval": asked.id, "need": asked.need.kind})
    if turn.assign.private:
        yield from answered(turn, Answer(request=asked.id, verdict="denied"), POLICY)
    yield from by_policy(turn)
    if trying.request:
        turn.state.shown.doing = f"waiting for approval {asked.id}"
        yield Put(REQUESTS, asked.id, asked)
        yield Put(WAITING, f"{me.run}|{asked.id}", asked.id)
        yield Remind(LAPSE, turn.settings.approvals.timeout, Lapsed())
        notice = f"Approval {asked.id}: {text} See `folkmoot approvals`."
        yield notify_people(notice, Priority.HIGH, Kind.PERMISSION_REQUEST)


def by_policy(turn: AgentTurn) -> Steps:
    """Answer the request in hand, if nobody is there to."""
    policy, asked = turn.settings.approvals.unattended, turn.state.trying.request
    if asked and not turn.settings.attended and policy != "wait":
        verdict = "allowed" if policy == "allow-network" and _is_routine(turn, asked) else "denied"
        yield notify_people(
            f"`{headline(asked.command, 80)}` needs {asked.need}: {verdict}, unattended."
        )
        yield from answered(turn, Answer(request=asked.id, verdict=verdict), POLICY)


def _is_routine(turn: AgentTurn, asked: Request) -> bool:
    """A coding agent's request never is, since its commands can read its credentials."""
    denied = turn.state.trying.denied
    if not denied:
        return False
    return network_grants.is_routine(
        asked.need, denied.tool, asked.command, turn.me.card, turn.settings
    )


def answered(turn: AgentTurn, answer: Answer, by: str) -> Steps:
    """Make the call again or, after a no, give the agent its error."""
    state, trying = turn.state, turn.state.trying
    asked, denied, shown = trying.request, trying.denied, state.shown
    if not asked or asked.id != answer.request:
        with turn.store.read() as txn:
            past = REQUESTS.get(txn, answer.request)
        outcome = f"was {past.state} by {past.by}" if past else "is not waiting"
        raise Refusal(f"Request {answer.request[:40]} {outcome}.")
    yield from close(turn, answer.verdict, by)
    if answer.verdict == "allowed" and asked.need.kind != "password":
        trying.allowed += [asked.need] * bool(denied)
        if answer.scope != "once":
            grant = approvals.grant_for(asked, answer, turn.settings.repo, by, turn.envelope.time)
            yield Put(GRANTS, grant.id, grant)
    if denied and answer.verdict == "denied":
        said = contexts.last(turn.store, denied.context).text
        turn.result(turn.calls()[0], f"{said}\n[It needs {asked.need}: denied.]", failed=True)
        state.trying = Trying()
    elif denied:
        shown.doing = headline(f"{denied.tool} {asked.command}", 80)
        yield Start(STEP, Act(denied.tool, shown.context, shown.tree, trying.allowed, asked.id))


def close(turn: AgentTurn, outcome: Standing, by: str) -> Steps:
    if asked := turn.state.trying.request:
        turn.state.trying.request, asked.state, asked.by = None, outcome, by
        text = f"{asked.need} for `{headline(asked.command, 200)}`: {outcome} by {by}."
        yield Cancel(LAPSE)
        yield Put(REQUESTS, asked.id, asked)
        yield Delete(WAITING, f"{asked.run}|{asked.id}")
        yield Announce("approval.answered", text, {"approval": asked.id, "outcome": outcome})
        entry = ArchiveEntry(
            run=asked.run,
            branch=asked.branch,
            time=turn.envelope.time,
            kind="approval",
            area="evidence",
            by=by,
            text=text,
            message=turn.envelope.id,
        )
        yield Append(ARCHIVE, entry)


def for_help(turn: AgentTurn, ask: AskForHelp) -> Steps:
    """Refuse it, pass it to the supervisor, or suspend if that has had its tries."""
    if not turn.settings.suspension.cognitive:
        said = "Refused: this run's policy gives no help. Press on with your best judgement."
        turn.result(turn.calls()[0], said, failed=True)
        yield Announce("block.ended", "", {"outcome": "refused"})
        return
    if not ask.still_stuck:
        yield from unblocked(turn)
    yield from _try(turn, ask)


def _try(turn: AgentTurn, ask: AskForHelp) -> Steps:
    state = turn.state
    if state.tally.tries >= turn.settings.suspension.tries:
        yield Announce("block.ended", "", {"outcome": "unsolved"})
        reason = f"The supervisor could not answer in {state.tally.tries} tries: “{ask.question}”"
        yield from turn.stuck(reason, "Resume it with the answer.", "cognitive")
        return
    state.tally.tries += 1
    state.awaits, state.shown.doing = turn.fresh_id(), "waiting for the supervisor"
    yield Send("@manager", NeedsAdvice(ask.question, state.tally.tries), id=state.awaits)


def advised(turn: AgentTurn, advice: Advised) -> Steps:
    call = turn.calls()[0]
    if advice.text:
        turn.result(call, advice.text)
    else:
        yield from _try(turn, parse(AskForHelp, call.arguments))


def unblocked(turn: AgentTurn) -> Steps:
    """A block counts as solved when its agent hands in, or moves on to another."""
    if turn.state.tally.tries:
        turn.state.tally.tries = 0
        yield Announce("block.ended", "", {"outcome": "solved"})
