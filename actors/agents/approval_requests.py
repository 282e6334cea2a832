"""Asking a person to approve a call, and acting on the answer."""

from ...storage.content import contexts
from ...storage.content.decision_log import DECISION_LOG, DecisionLogEntry
from ...storage.text import headline
from ..kernel.envelope import Kind, Priority, Refusal, SystemMessage
from ..kernel.instructions import Announce, Append, Cancel, Delete, Put, Remind, Start
from ..safety import approvals
from ..safety.approvals import GRANTS, REQUESTS, WAITING, Answer, Need, Request, RequestState
from . import network_grants
from .messages import AskApproval, notify_people
from .state import STEP, AgentTurn, PendingCall, Steps
from .tool_call import CallTool, ToolCalled

TIMEOUT = "lapse"  # The slot of the timer.
MAX_REQUESTS = 10  # For one call.
POLICY = "policy"  # Who answered, when no person did.


class ApprovalTimedOut(SystemMessage, frozen=True):
    TOPIC = "lapsed"


def request_for_call(turn: AgentTurn, failed_try: ToolCalled) -> Steps:
    """Ask for what a tool call lacked. Its try is set aside, and the next has the same files."""
    assert failed_try.need is not None
    turn.state.pending.failed_try = failed_try
    turn.state.pending.request_count += 1
    id = turn.fresh_id()[:10]
    yield from _open_request(turn, id, failed_try.line, failed_try.need, failed_try.denial)


def request_for_external_agent(turn: AgentTurn, ask: AskApproval) -> Steps:
    """Ask on behalf of an external agent, whose effect waits and reads the answer in the store."""
    yield from withdraw(turn)
    if turn.state.external_running:
        yield from _open_request(turn, ask.id, ask.line, ask.need, ask.detail)


def _open_request(turn: AgentTurn, id: str, line: str, need: Need, detail: str) -> Steps:
    me = turn.me
    pending = turn.state.pending
    if turn.assignment.private:  # Everyone can read a request, so it says nothing, and is denied.
        line = "a private mail"
        need = Need("approval")
        detail = ""
    request = Request(
        id=id,
        run=me.run,
        branch=me.branch,
        agent=me.address,
        command=line,
        need=need,
        said=detail,
        time=turn.envelope.time,
    )
    pending.request = request
    text = f"The {me.card.role} needs {need} for `{headline(line, 80)}`."
    yield Announce("approval.requested", text, {"approval": id, "need": need.kind})
    if turn.assignment.private:
        yield from apply_answer(turn, Answer(request=id, outcome="denied"), by=POLICY)
    yield from answer_if_unattended(turn)
    if pending.request:
        turn.activity.doing = f"waiting for approval {id}"
        yield Put(REQUESTS, id, request)
        yield Put(WAITING, f"{me.run}|{id}", id)
        yield Remind(TIMEOUT, turn.settings.approvals.timeout, ApprovalTimedOut())
        notice = f"Approval {id}: {text} See `folkmoot approvals`."
        yield notify_people(notice, Priority.HIGH, Kind.PERMISSION_REQUEST)


def answer_if_unattended(turn: AgentTurn) -> Steps:
    """Answer the open request by the run's policy, if nobody is there to."""
    policy = turn.settings.approvals.unattended
    request = turn.state.pending.request
    if not request or turn.settings.attended or policy == "wait":
        return
    outcome = "allowed" if policy == "allow-network" and _is_routine(turn, request) else "denied"
    command = headline(request.command, 80)
    yield notify_people(f"`{command}` needs {request.need}: {outcome}, unattended.")
    yield from apply_answer(turn, Answer(request=request.id, outcome=outcome), by=POLICY)


def _is_routine(turn: AgentTurn, request: Request) -> bool:
    failed_try = turn.state.pending.failed_try
    if not failed_try:  # An external agent asks, and its commands can read its credentials.
        return False
    return network_grants.is_routine(
        request.need, failed_try.tool, request.command, turn.me.card, turn.settings
    )


def apply_answer(turn: AgentTurn, answer: Answer, by: str) -> Steps:
    """Close the request, then make the call again or, after a no, give the model its error."""
    pending = turn.state.pending
    request = pending.request
    failed_try = pending.failed_try
    if not request or request.id != answer.request:
        raise _not_waiting(turn, answer.request)
    yield from _close(turn, answer.outcome, by)
    if answer.outcome == "allowed" and request.need.kind != "password":
        if failed_try:
            pending.granted.append(request.need)
        if answer.scope != "once":
            grant = approvals.grant_for(request, answer, turn.settings.repo, by, turn.envelope.time)
            yield Put(GRANTS, grant.id, grant)
    if not failed_try:
        return
    if answer.outcome == "denied":
        error = contexts.last(turn.store, failed_try.context).text
        text = f"{error}\n[It needs {request.need}: denied.]"
        turn.add_result(turn.open_calls()[0], text, failed=True)
        turn.state.pending = PendingCall()
    else:
        turn.activity.doing = headline(f"{failed_try.tool} {request.command}", 80)
        retry = CallTool(
            tool=failed_try.tool,
            context=turn.activity.context,
            tree=turn.activity.tree,
            allowed=pending.granted,
            password=request.id,
            read_only=not turn.may_write,
        )
        yield Start(STEP, retry)


def _not_waiting(turn: AgentTurn, request_id: str) -> Refusal:
    with turn.store.read() as txn:
        closed = REQUESTS.get(txn, request_id)
    outcome = f"was {closed.state} by {closed.by}" if closed else "is not waiting"
    return Refusal(f"Request {request_id[:40]} {outcome}.")


def withdraw(turn: AgentTurn) -> Steps:
    """Withdraw the open request, if there is one."""
    yield from _close(turn, "withdrawn", by=turn.me.address)


def _close(turn: AgentTurn, outcome: RequestState, by: str) -> Steps:
    request = turn.state.pending.request
    if not request:
        return
    turn.state.pending.request = None
    request.state = outcome
    request.by = by
    text = f"{request.need} for `{headline(request.command, 200)}`: {outcome} by {by}."
    yield Cancel(TIMEOUT)
    yield Put(REQUESTS, request.id, request)
    yield Delete(WAITING, f"{request.run}|{request.id}")
    yield Announce("approval.answered", text, {"approval": request.id, "outcome": outcome})
    entry = DecisionLogEntry(
        run=request.run,
        branch=request.branch,
        time=turn.envelope.time,
        kind="approval",
        area="evidence",
        by=by,
        text=text,
        message=turn.envelope.id,
    )
    yield Append(DECISION_LOG, entry)
