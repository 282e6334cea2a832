"""The actor that runs a plugin's class."""

import logging
from collections.abc import Callable

import msgspec

from ...storage.content import contexts
from ...storage.db.database import Txn
from ...storage.db.store import Store
from ...storage.errors import Error
from ...storage.files.merge import merge_trees
from ..agents import assignments, budgets, steers
from ..agents.messages import ACTIVITY, PLUGIN, Assign, ResumeAgent, Steer, Stop, is_sent_ahead
from ..agents.model_call import CallModel, ModelCalled
from ..agents.tool_call import CallTool, ToolCalled
from ..board.messages import receipts_in
from ..board.subjects import START, subject_of
from ..cards import Card
from ..kernel.actor import Actor, Delivery, Hang, Turn
from ..kernel.envelope import ROUTER, Body, Crashed, Envelope, Failed
from ..kernel.instructions import Cancel, Put, Start
from ..kernel.records import ACTORS, EFFECTS, MAIL, STATES, Registration, slot_key
from . import loading
from .agent import Assignment, Result
from .channel import Code, Crash
from .handle import Handle
from .processes import LOAD_SECONDS, Processes
from .turn import ApiReader, PluginState, PluginTurn, TimerDue

log = logging.getLogger(__name__)
CALL_SLOT = "step"  # The slot of the tool or model call that is running.
MAX_STATE = 4 << 20
# The router's deadline is only a last resort: a process times its own turns, and one turn may
# have to find new code, load it, and then load the old again.
EXTRA_TIME = 5 * LOAD_SECONDS
RUNTIME = "runtime"  # The sender of what the data directory's settings ask for.
DAY = 86_400
DAILY_TOKENS = 100_000  # For a plugin outside any run, which has no run's budget to stop it.


class StartPlugin(Body, frozen=True):
    """Has a plugin start now, and not at its first message.

    From an owner or the runtime, it can offer new code. If that fails to start, the old goes on.
    """

    TOPIC = START
    plugin_code: str = ""  # The address of the `Code` to try.
    from_disk: bool = False  # Try the files as they are now, if they have changed.


def workspace_of(store: Store, address: str) -> str | None:
    """Return the tree of a plugin's files as of its last turn, or None for any other actor."""
    with store.read() as txn:
        actor = ACTORS.get(txn, address)
        state = STATES.get(txn, address)
    if not actor or actor.behaviour != PLUGIN:
        return None
    return _decode(state).activity.tree


def state_of(txn: Txn, address: str) -> PluginState:
    return _decode(STATES.get(txn, address))


def code_in_force(store: Store, card: Card, state: PluginState) -> str:
    """Return the address of the `Code` that a restart runs, or "" if it reads the files on disk."""
    address = card.plugin_code or state.plugin_code
    return address if _is_code_of(store, card, address) else ""


def _is_code_of(store: Store, card: Card, address: str) -> bool:
    """Whether there is code at `address`, and it is of the source that the card names."""
    return bool(address) and store.load(address, Code).source == card.plugin


def _decode(state: bytes | None) -> PluginState:
    return msgspec.msgpack.decode(state, type=PluginState) if state else PluginState()


class PluginHost(Actor):
    """The actor that turns envelopes into calls of an `Agent`'s methods, in the plugin's process.

    Receives any message, answer or event, `StartPlugin`, its own `TimerDue`, and the results of its
    tool and model calls. In a run it also receives `Assign` and `Stop`, keeps each `Steer` for the
    next assignment, and ignores pauses and recalls. Sends whatever the plugin sends, and answers an
    `Assign` with `Reported` or `AssignmentFailed`.
    """

    def __init__(
        self,
        store: Store,
        processes: Processes,
        read_api: ApiReader,
        release_workspace: Callable[[str], None],
        on_death: Callable[[str], None],
    ) -> None:
        """`on_death` is as for `Handle`."""
        super().__init__()
        self._store = store
        self._processes = processes
        self._read_api = read_api
        self._release_workspace = release_workspace
        self._agent = Handle(processes, on_death)

    def on_receive(self, message: Delivery) -> None:
        if not loading.registered_class(message.recipient.card.plugin):
            message.extra_time = EXTRA_TIME
        super().on_receive(message)

    def on_stop(self) -> None:
        self._agent.stop()

    def turn(self, me: Registration, state: bytes | None, envelope: Envelope) -> Turn:
        current = _decode(state)
        if me.run and envelope.holds(Steer):
            _keep_steer(current, envelope.open(Steer))
            return Turn(msgspec.msgpack.encode(current), resting=not current.activity.working)
        if me.run and is_sent_ahead(envelope):
            return Turn(resting=not current.activity.working)
        with self._processes.in_use(me.address):
            self._agent.begin_turn()
            turn = self._turn_with_instance(me, state, envelope)
            if turn.state.calls and self._call_is_lost(me):
                turn.state.calls.pop(0)
            _dispatch(self._agent, turn, envelope)
            _start_next_call(self._agent, turn)
        return self._finish(turn)

    def _new_turn(self, me: Registration, state: bytes | None, envelope: Envelope) -> PluginTurn:
        return PluginTurn(self._store, self._read_api, me, _decode(state), envelope, envelope.time)

    def _turn_with_instance(
        self, me: Registration, state: bytes | None, envelope: Envelope
    ) -> PluginTurn:
        """Begin a turn, and in it start an instance if there is none, or if new code is offered."""
        turn = self._new_turn(me, state, envelope)
        good_code = code_in_force(self._store, me.card, turn.state)
        if offer := self._offer_in(me, envelope):
            try:
                self._take_offer(turn, offer)
            except Error as error:
                if not good_code or good_code == offer.plugin_code:
                    raise  # There is nothing to go back to.
                turn = self._new_turn(me, state, envelope)  # All that the new code did is dropped.
                turn.state.refusal = str(error)
                log.warning("%s keeps its earlier code, since the new failed", me.address)
            else:
                turn.state.refusal = ""
                return turn
        if not self._agent.runs(good_code):
            self._agent.start(turn, good_code)
        return turn

    def _offer_in(self, me: Registration, envelope: Envelope) -> StartPlugin | None:
        """Return the envelope's offer of new code, if it has one and its sender may make one."""
        if not envelope.holds(StartPlugin):
            return None
        with self._store.read() as txn:
            sender = ACTORS.get(txn, envelope.sender)
        is_from_owner = sender and "manage" in sender.card.capabilities
        if envelope.sender != RUNTIME and not is_from_owner:
            return None
        offer = envelope.open(StartPlugin)
        if offer.from_disk or _is_code_of(self._store, me.card, offer.plugin_code):
            return offer
        return None

    def _take_offer(self, turn: PluginTurn, offer: StartPlugin) -> None:
        code = offer.plugin_code
        if offer.from_disk and self._agent.runs(turn.state.plugin_code):
            code = self._processes.keep(turn.me.card.plugin)
            if self._agent.runs(code):  # The files have not changed.
                return
        self._agent.start(turn, code)

    def _call_is_lost(self, me: Registration) -> bool:
        """Whether the result of the running call became a dead letter, or was dropped."""
        with self._store.read() as txn:
            if EFFECTS.get(txn, slot_key(me.run, me.address, CALL_SLOT)):
                return False
            mail = MAIL.items(txn, f"{me.address}|")
            return not any(envelope.slot == CALL_SLOT for _, envelope in mail)

    def _finish(self, turn: PluginTurn) -> Turn:
        """Save the plugin's own state, and show what it is doing."""
        me = turn.me
        state = turn.state
        if len(state.agent_state) > MAX_STATE:
            raise Error(
                f"A plugin's state holds at most {MAX_STATE >> 20} MiB.", "Use its workspace."
            )
        activity = state.activity
        activity.address = me.address
        activity.role = me.card.role
        activity.branch = me.branch
        activity.working = bool(state.assignment or state.calls)
        if not activity.working:
            self._release_workspace(me.address)
        if me.run:
            turn.instructions.append(Put(ACTIVITY, f"{me.run}|{me.address}", activity))
        resting = bool(me.run) and not activity.working
        return Turn(msgspec.msgpack.encode(state), turn.instructions, resting)


def _keep_steer(state: PluginState, steer: Steer) -> None:
    if steer.number > state.activity.last_read_steer and steer not in state.unheard_steers:
        state.unheard_steers = [*state.unheard_steers, steer][-steers.MAX_UNHEARD :]


def _dispatch(agent: Handle, turn: PluginTurn, envelope: Envelope) -> None:
    """Call the plugin's method that the envelope is for."""
    plays_role = bool(turn.me.run)
    if envelope.slot == CALL_SLOT:
        _finish_call(agent, turn, _take_result(turn, envelope))
    elif envelope.sender == ROUTER and envelope.holds(TimerDue):
        agent.call(turn, "on_timer", envelope.open(TimerDue).name)
    elif plays_role and envelope.holds(Stop):
        _drop_work(turn)
    elif plays_role and envelope.holds(Assign):
        _drop_work(turn)
        _begin_assignment(agent, turn, envelope)
    elif envelope.answers:
        agent.call(turn, "on_reply", envelope)
    elif not any(map(envelope.holds, (StartPlugin, ResumeAgent, Crashed))):
        turn.instructions += map(steers.announce_read, receipts_in(envelope))
        agent.call(turn, "on_message", envelope)


def _drop_work(turn: PluginTurn) -> None:
    turn.state.assignment = None
    turn.state.assignment_envelope = None
    turn.state.calls = []
    turn.add(Cancel(CALL_SLOT))


def _begin_assignment(agent: Handle, turn: PluginTurn, envelope: Envelope) -> None:
    state = turn.state
    assign = envelope.open(Assign)
    state.assignment = assign
    state.assignment_envelope = envelope
    brief = assignments.take_up(turn.store, turn.me, assign, state.activity)
    turn.instructions += brief.reads
    state.activity.assignment_id = envelope.id
    state.tokens_before_budget = state.activity.usage.tokens
    unheard = state.unheard_steers
    state.unheard_steers = []
    state.activity.context = steers.add_to_context(turn.store, state.activity.context, unheard)
    turn.instructions += steers.mark_read(state.activity, unheard)
    prompt = "\n\n".join([brief.prompt, *map(steers.as_prompt, unheard)])
    assignment = Assignment(step=assign.task, prompt=prompt, inputs=brief.values, ends=assign.ends)
    try:
        agent.call(turn, "on_assignment", assignment)
    except Error as error:  # A class need not know the tasks that go to a copy.
        if not assign.aside or isinstance(error, Crash | Hang):
            raise
        turn.give_up(str(error), "")


def _start_next_call(agent: Handle, turn: PluginTurn) -> None:
    """Start the first queued call, unless it is running. A model call over budget fails at once."""
    state = turn.state
    while state.calls and state.calls[0].start_tree is None:
        call = state.calls[0]
        if call.tool:
            read_only = "write" not in turn.me.card.workspace
            request = CallTool(call.tool, call.context, state.activity.tree, read_only=read_only)
        elif why := _why_over_budget(turn):
            _finish_call(agent, turn, Result(ok=False, output=why))
            continue
        else:
            request = CallModel(call.context, (), state.activity.usage.calls)
        call.start_tree = state.activity.tree
        turn.add(Start(CALL_SLOT, request, about=subject_of(call.cause)))


def _take_result(turn: PluginTurn, envelope: Envelope) -> Result:
    """Return the running call's result, and take over the files or the usage that came with it."""
    if envelope.holds(Failed):
        return Result(ok=False, output=envelope.open(Failed).error)
    if envelope.holds(ToolCalled):
        return _take_tool_result(turn, envelope.open(ToolCalled))
    return _take_model_result(turn, envelope.open(ModelCalled))


def _take_tool_result(turn: PluginTurn, outcome: ToolCalled) -> Result:
    activity = turn.state.activity
    turn.add(outcome.announced())
    # A merge, since the plugin may have written a file itself meanwhile.
    start_tree = turn.state.calls[0].start_tree or ""
    activity.tree, _ = merge_trees(turn.store, start_tree, activity.tree, outcome.tree)
    return Result(ok=outcome.ok, output=contexts.last(turn.store, outcome.context).text)


def _take_model_result(turn: PluginTurn, outcome: ModelCalled) -> Result:
    turn.add(outcome.announced(turn.me.card.role))
    turn.state.activity.usage += outcome.usage
    turn.state.activity.last_call = outcome.usage
    if outcome.no_reply:
        return Result(ok=False, output=outcome.no_reply)
    if outcome.overflow:
        return Result(ok=False, output="The prompt does not fit the model's context.")
    return Result(ok=True, output=contexts.last(turn.store, outcome.context).text)


def _finish_call(agent: Handle, turn: PluginTurn, result: Result) -> None:
    """Pass the first queued call's result to the method that the plugin named for it."""
    call = turn.state.calls.pop(0)
    turn.cause = call.cause
    agent.call(turn, call.then, call.cause, result)


def _why_over_budget(turn: PluginTurn) -> str:
    """Return why the plugin may not call its model, or "".

    Its card's tokens are for one assignment or, outside a run, for one day.
    """
    me = turn.me
    state = turn.state
    usage = state.activity.usage
    today = int(turn.cause.time // DAY)
    if not me.run and state.budget_day != today:
        state.budget_day = today
        state.tokens_before_budget = usage.tokens
    limit = me.card.temperament.tokens or (None if me.run else DAILY_TOKENS)
    if limit and usage.tokens - state.tokens_before_budget >= limit:
        return f"It used its budget of {limit:,} tokens."
    if not me.run:
        return ""
    for account in budgets.accounts(turn.store, me, state.activity):
        if reason := account.why_spent():
            return f"{reason} {account.remedy}"
    return ""
