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
from .messages import Advised, Asks, NeedsAdvice, tell
from .state import STEP, AgentTurn, Steps, Trying
from .tool_call import Act, Acted

LAPSE = "lapse"
MAX_REQUESTS = 10  # For one call.
POLICY = "policy"


class Lapsed(SystemMessage, frozen=True):
    pass


def request(now: AgentTurn, denied: Acted) -> Steps:
    """The failed try is set aside. A second one starts from the same files."""
    assert denied.need is not None
    now.state.trying.denied = denied
    now.state.trying.asked += 1
    yield from _ask(now, now.fresh_id()[:10], denied.line, denied.need, denied.denial)


def for_program(now: AgentTurn, asks: Asks) -> Steps:
    """The program waits in its turn, and reads the answer from the queue."""
    yield from close(now, "withdrawn", now.me.address)
    if now.state.delegated:
        yield from _ask(now, asks.id, asks.line, asks.need, asks.said)


def _ask(now: AgentTurn, id: str, line: str, need: Need, said: str) -> Steps:
    me, trying = now.me, now.state.trying
    if now.assign.private:  # Everyone can read a request, so it says nothing, and is denied.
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
        time=now.envelope.time,
    )
    text = f"The {me.card.role} needs {asked.need} for `{headline(asked.command, 80)}`."
    yield Announce("approval.requested", text, {"approval": asked.id, "need": asked.need.kind})
    if now.assign.private:
        yield from answered(now, Answer(request=asked.id, verdict="denied"), POLICY)
    yield from by_policy(now)
    if trying.request:
        now.state.shown.doing = f"waiting for approval {asked.id}"
        yield Put(REQUESTS, asked.id, asked)
        yield Put(WAITING, f"{me.run}|{asked.id}", asked.id)
        yield Remind(LAPSE, now.setup.approvals.timeout, Lapsed())
        notice = f"Approval {asked.id}: {text} See `folkmoot approvals`."
        yield tell(notice, Priority.HIGH, Kind.PERMISSION_REQUEST)


def by_policy(now: AgentTurn) -> Steps:
    """Answer the request in hand, if nobody is there to."""
    policy, asked = now.setup.approvals.unattended, now.state.trying.request
    if asked and not now.setup.attended and policy != "wait":
        verdict = "allowed" if policy == "allow-network" and _is_routine(now, asked) else "denied"
        yield tell(f"`{headline(asked.command, 80)}` needs {asked.need}: {verdict}, unattended.")
        yield from answered(now, Answer(request=asked.id, verdict=verdict), POLICY)


def _is_routine(now: AgentTurn, asked: Request) -> bool:
    """A coding agent's request never is, since its commands can read its credentials."""
    denied = now.state.trying.denied
    if not denied:
        return False
    return network_grants.is_routine(asked.need, denied.tool, asked.command, now.me.card, now.setup)


def answered(now: AgentTurn, answer: Answer, by: str) -> Steps:
    """Make the call again or, after a no, give the agent its error."""
    state, trying = now.state, now.state.trying
    asked, denied, shown = trying.request, trying.denied, state.shown
    if not asked or asked.id != answer.request:
        with now.store.read() as txn:
            past = REQUESTS.get(txn, answer.request)
        outcome = f"was {past.state} by {past.by}" if past else "is not waiting"
        raise Refusal(f"Request {answer.request[:40]} {outcome}.")
    yield from close(now, answer.verdict, by)
    if answer.verdict == "allowed" and asked.need.kind != "password":
        trying.allowed += [asked.need] * bool(denied)
        if answer.scope != "once":
            grant = approvals.grant_for(asked, answer, now.setup.repo, by, now.envelope.time)
            yield Put(GRANTS, grant.id, grant)
    if denied and answer.verdict == "denied":
        said = contexts.last(now.store, denied.context).text
        now.result(now.calls()[0], f"{said}\n[It needs {asked.need}: denied.]", failed=True)
        state.trying = Trying()
    elif denied:
        shown.doing = headline(f"{denied.tool} {asked.command}", 80)
        yield Start(STEP, Act(denied.tool, shown.context, shown.tree, trying.allowed, asked.id))


def close(now: AgentTurn, outcome: Standing, by: str) -> Steps:
    if asked := now.state.trying.request:
        now.state.trying.request, asked.state, asked.by = None, outcome, by
        text = f"{asked.need} for `{headline(asked.command, 200)}`: {outcome} by {by}."
        yield Cancel(LAPSE)
        yield Put(REQUESTS, asked.id, asked)
        yield Delete(WAITING, f"{asked.run}|{asked.id}")
        yield Announce("approval.answered", text, {"approval": asked.id, "outcome": outcome})
        entry = ArchiveEntry(
            run=asked.run,
            branch=asked.branch,
            time=now.envelope.time,
            kind="approval",
            area="evidence",
            by=by,
            text=text,
            message=now.envelope.id,
        )
        yield Append(ARCHIVE, entry)


def for_help(now: AgentTurn, ask: AskForHelp) -> Steps:
    """Refuse it, pass it to the supervisor, or suspend if that has had its tries."""
    if not now.setup.suspension.cognitive:
        said = "Refused: this run's policy gives no help. Press on with your best judgement."
        now.result(now.calls()[0], said, failed=True)
        yield Announce("block.ended", "", {"outcome": "refused"})
        return
    if not ask.still_stuck:
        yield from unblocked(now)
    yield from _try(now, ask)


def _try(now: AgentTurn, ask: AskForHelp) -> Steps:
    state = now.state
    if state.tally.tries >= now.setup.suspension.tries:
        yield Announce("block.ended", "", {"outcome": "unsolved"})
        reason = f"The supervisor could not answer in {state.tally.tries} tries: “{ask.question}”"
        yield from now.stuck(reason, "Resume it with the answer.", "cognitive")
        return
    state.tally.tries += 1
    state.awaits, state.shown.doing = now.fresh_id(), "waiting for the supervisor"
    yield Send("@manager", NeedsAdvice(ask.question, state.tally.tries), id=state.awaits)


def advised(now: AgentTurn, advice: Advised) -> Steps:
    call = now.calls()[0]
    if advice.text:
        now.result(call, advice.text)
    else:
        yield from _try(now, parse(AskForHelp, call.arguments))


def unblocked(now: AgentTurn) -> Steps:
    """A block counts as solved when its agent hands in, or moves on to another."""
    if now.state.tally.tries:
        now.state.tally.tries = 0
        yield Announce("block.ended", "", {"outcome": "solved"})
