"""The behaviour that runs a plugin's class as an actor."""

import json
from collections.abc import Callable

import msgspec

from ...storage.content import contexts
from ...storage.db.store import Store
from ...storage.errors import Error
from ...storage.files.merge import merge_trees
from ..agents import assignments
from ..agents.budgets import over_budget
from ..agents.messages import ACTIVITY, PLUGIN, Assign, ResumeAgent, Stop
from ..agents.model_call import CallModel, ModelCalled
from ..agents.tool_call import Act, Acted
from ..kernel.actor import Turn
from ..kernel.envelope import ROUTER, Body, Envelope, Failed
from ..kernel.instructions import Cancel, Put, Start
from ..kernel.records import ACTORS, EFFECTS, MAIL, STATES, Registration, slot_key
from . import loading
from .agent import Agent, Assignment, Result
from .turn import PluginState, PluginTurn, Reader, Ring

STEP = "step"
MAX_STATE = 4 << 20
DAY = 86_400


class StartPlugin(Body, frozen=True):
    """Has a plugin start now, and not at its first message."""

    TOPIC = "rouse"


def workspace_of(store: Store, address: str) -> str | None:
    """A plugin's files, as of its last turn."""
    with store.read() as txn:
        actor, state = ACTORS.get(txn, address), STATES.get(txn, address)
    if not actor or actor.behaviour != PLUGIN:
        return None
    return msgspec.msgpack.decode(state, type=PluginState).shown.tree if state else ""


class PluginHost:
    def __init__(self, store: Store, reader: Reader, release: Callable[[str], None]) -> None:
        self._store = store
        self._reader = reader
        self._release = release
        self._agent: Agent | None = None
        self._source = ""

    def turn(self, me: Registration, state: bytes | None, envelope: Envelope) -> Turn:
        now = PluginState() if state is None else msgspec.msgpack.decode(state, type=PluginState)
        turn = PluginTurn(self._store, self._reader, me, now, envelope, json.loads(now.kept))
        fresh = self._agent is None or self._source != me.card.plugin or envelope.holds(StartPlugin)
        agent = loading.agent_class(me.card.plugin)() if fresh or not self._agent else self._agent
        vars(agent)["_turn"] = turn
        if fresh:
            agent.on_start()
        self._agent, self._source = agent, me.card.plugin
        if now.errands and self._lost(me):
            now.errands.pop(0)
        self._hand_over(agent, turn, envelope)
        self._next_errand(agent, turn)

        now.kept = json.dumps(turn.kept).encode()
        if len(now.kept) > MAX_STATE:
            raise Error(
                f"A plugin's state holds at most {MAX_STATE >> 20} MiB.", "Use its workspace."
            )
        shown = now.shown
        shown.address, shown.role, shown.branch = me.address, me.card.role, me.branch
        shown.working = bool(now.assignment or now.errands)
        if not shown.working:
            self._release(me.address)
        if me.run:
            turn.instructions.append(Put(ACTIVITY, f"{me.run}|{me.address}", shown))
        return Turn(
            msgspec.msgpack.encode(now), turn.instructions, bool(me.run) and not shown.working
        )

    def _lost(self, me: Registration) -> bool:
        """Whether the result of the errand in hand became a dead letter, or was dropped."""
        with self._store.read() as txn:
            mail = (envelope for _, envelope in MAIL.items(txn, f"{me.address}|"))
            running = EFFECTS.get(txn, slot_key(me.run, me.address, STEP))
            return not running and not any(envelope.slot == STEP for envelope in mail)

    def _hand_over(self, agent: Agent, turn: PluginTurn, envelope: Envelope) -> None:
        state, in_role = turn.state, bool(turn.me.run)
        if envelope.slot == STEP:
            self._finish_errand(agent, turn, self._result(turn, envelope))
        elif envelope.sender == ROUTER and envelope.holds(Ring):
            agent.on_timer(envelope.open(Ring).name)
        elif in_role and (envelope.holds(Assign) or envelope.holds(Stop)):
            state.assignment, state.assigned, state.errands = None, None, []
            turn.add(Cancel(STEP))
            if envelope.holds(Assign):
                state.assignment, state.assigned = (assign := envelope.open(Assign)), envelope
                brief = assignments.take_up(self._store, turn.me, assign, state.shown)
                turn.instructions += brief.reads
                state.shown.assignment_id = envelope.id
                state.allowance_from = state.shown.usage.tokens
                try:
                    agent.on_assignment(
                        Assignment(assign.task, brief.prompt, brief.values, assign.ends)
                    )
                except Error as error:  # A class need not know the tasks that go to a copy.
                    if not assign.aside:
                        raise
                    turn.give_up(str(error), "")
        elif envelope.answers:
            agent.on_reply(envelope)
        elif not (envelope.holds(StartPlugin) or envelope.holds(ResumeAgent)):
            agent.on_message(envelope)

    def _result(self, turn: PluginTurn, envelope: Envelope) -> Result:
        store, shown = self._store, turn.state.shown
        if envelope.holds(Failed):
            return Result(False, envelope.open(Failed).error)
        step = envelope.open(Acted) if envelope.holds(Acted) else envelope.open(ModelCalled)
        if isinstance(step, Acted):  # It may have written a file itself meanwhile.
            turn.add(step.announced())
            began = turn.state.errands[0].tree or ""
            shown.tree = merge_trees(store, began, shown.tree, step.tree)[0]
            return Result(step.ok, contexts.last(store, step.context).text)
        turn.add(step.announced(turn.me.card.role))
        shown.usage += step.usage
        if step.overflow or step.no_reply:
            return Result(False, step.no_reply or "The prompt does not fit the model's context.")
        return Result(True, contexts.last(store, step.context).text)

    def _finish_errand(self, agent: Agent, turn: PluginTurn, result: Result) -> None:
        errand = turn.state.errands.pop(0)
        turn.cause = errand.cause
        getattr(agent, errand.then)(errand.cause, result)

    def _next_errand(self, agent: Agent, turn: PluginTurn) -> None:
        state = turn.state
        while state.errands and (errand := state.errands[0]).tree is None:
            if not errand.tool and (why := self._over_budget(turn)):
                self._finish_errand(agent, turn, Result(False, why))
                continue
            errand.tree = state.shown.tree
            ask = CallModel(errand.context, (), state.shown.usage.calls)
            turn.add(
                Start(STEP, Act(errand.tool, errand.context, errand.tree) if errand.tool else ask)
            )

    def _over_budget(self, turn: PluginTurn) -> str:
        """Its card's tokens are for one assignment or, outside a run, for one day."""
        me, state = turn.me, turn.state
        if not me.run and state.day != (today := int(turn.cause.time // DAY)):
            state.day, state.allowance_from = today, state.shown.usage.tokens
        if state.shown.usage.tokens - state.allowance_from >= me.card.temperament.tokens:
            return f"It used its budget of {me.card.temperament.tokens:,} tokens."
        return " ".join((me.run and over_budget(self._store, me, state.shown.usage)) or ())
