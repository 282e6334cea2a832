"""The agent loop: think, make the calls, think again, until a report or a limit.

Every step is a turn of its own, so every finished step survives a crash.
"""

from collections.abc import Callable, Iterator

import msgspec
import xxhash

from ...storage import contexts, trees
from ...storage.contexts import Call, Message
from ...storage.errors import Error
from ...storage.store import Store
from ...storage.text import clip, headline
from ..kernel import documents
from ..kernel.actor import Machine, Turn
from ..kernel.envelope import Body, Envelope, Failed, Priority
from ..kernel.instructions import Cancel, Instruction, Put, Send, Start
from ..kernel.records import Registration
from ..settings import setup_of
from ..tools.base import Arguments, Tool, parse
from ..tools.files import EditFile, WriteFile
from ..tools.toolbox import TOOLS, RunCommand
from . import briefing, prompts
from .messages import ACTIVITY, Activity, Assign, CarryOn, Halted, Reported, Stop, Stuck, spent
from .reports import Fork, GiveUp, Report, Todo
from .steps import KNOWN, Act, Acted, Think, Thought, announced

STEP = "step"
Steps = Iterator[Instruction]


class State(msgspec.Struct):
    shown: Activity = msgspec.field(default_factory=Activity)
    assignment: Assign | None = None
    boss: str = ""
    asked: str = ""  # The id of the envelope that brought the assignment.
    steps: int = 0
    allowance_from: int = 0
    recent: list[str] = []  # Fingerprints of calls, each with the tree that it was made on.
    idle: int = 0  # Replies in a row that did nothing new.
    slipped: bool = False  # A call of the current reply failed.
    last: str = ""  # The tool of that reply's last call.
    compacting: bool = False
    compacted: bool = False  # Nothing has happened since the last summary.
    halted: bool = False


class Loop(Machine[State]):
    def __init__(self, store: Store, release: Callable[[str], None]) -> None:
        rules = {
            Assign: self._assigned,
            Thought: self._thought,
            Acted: self._acted,
            Failed: self._failed,
            CarryOn: self._carry_on,
            Stop: self._stop,
        }
        super().__init__(State, rules, lambda state: state.halted or not state.assignment)
        self._store = store
        self._release = release
        self._me: Registration

    def turn(self, me: Registration, state: bytes | None, envelope: Envelope) -> Turn:
        self._me = me
        return super().turn(me, state, envelope)

    def after(self, state: State, envelope: Envelope) -> Steps:
        me, shown = self._me, state.shown
        shown.address, shown.role, shown.branch = me.address, me.card.role, me.branch
        shown.working = bool(state.assignment) and not state.halted
        if not shown.working:
            shown.doing = ""
            self._release(me.address)
        yield Put(ACTIVITY, f"{me.run}|{me.address}", shown)

    def _assigned(self, state: State, assign: Assign, envelope: Envelope) -> Steps:
        shown = state.shown
        yield from briefing.take_up(self._store, self._me, assign, shown).reads
        state.assignment, state.boss, state.asked = assign, envelope.sender, envelope.id
        state.steps = state.idle = 0
        state.recent = []
        state.halted = state.compacting = state.compacted = False
        if assign.renew:
            state.allowance_from = shown.usage.tokens
        self._phase(state, "start")
        yield from self._next(state)

    def _thought(self, state: State, thought: Thought, envelope: Envelope) -> Steps:
        shown = state.shown
        shown.context, shown.usage = thought.context, shown.usage + thought.usage
        state.steps += thought.usage.calls
        if thought.usage.calls:
            yield announced(thought, self._me.card.role)
        if thought.no_reply:
            yield from self._stuck(state, thought.no_reply)
            return
        if thought.overflow and (state.compacting or state.compacted):
            reason = "Its task does not fit the model's context, even after a summary."
            yield from self._stuck(state, reason, "Use a larger model, or raise models.context.")
            return
        state.compacted, state.compacting = state.compacting, thought.overflow
        if not state.compacted and not state.compacting:
            self._weigh(state, contexts.last(self._store, shown.context), thought.cut)
        yield from self._next(state)

    def _weigh(self, state: State, reply: Message, cut: bool) -> None:
        """Count a reply that does nothing new. Text alone never ends an assignment."""
        marks = [
            xxhash.xxh3_64_hexdigest(f"{call.name}{call.arguments}{state.shown.tree}".encode())
            for call in reply.calls
        ]
        state.idle = 0 if set(marks) - set(state.recent) else state.idle + 1
        state.recent = (state.recent + marks)[-50:]
        state.slipped, state.last = False, reply.calls[-1].name if reply.calls else ""
        if not reply.calls:
            values = {"ends": " or ".join(state.assignment.ends if state.assignment else ())}
            self._say(state, Message("user", prompts.prompt("cut" if cut else "no-call", values)))

    def _acted(self, state: State, acted: Acted, envelope: Envelope) -> Steps:
        state.shown.context, state.shown.tree = acted.context, acted.tree
        state.slipped |= not acted.ok
        yield announced(acted, self._me.card.role)
        yield from self._next(state)

    def _failed(self, state: State, failed: Failed, envelope: Envelope) -> Steps:
        calls = contexts.unanswered(self._store, state.shown.context)
        if failed.cause == "interrupted" and calls:
            lost = "Interrupted, outcome unknown. Your files are as they were before this call."
            self._result(state, calls[0], lost, failed=True)
            yield from self._next(state)
        elif failed.cause == "error":
            state.halted = True
            yield Send("@manager", Halted(failed.error, envelope.time), priority=Priority.HIGH)
        else:
            yield from self._stuck(state, f"A step failed: {failed.error}")

    def _carry_on(self, state: State, _: CarryOn, envelope: Envelope) -> Steps:
        if state.halted:
            state.halted = False
            yield from self._next(state)

    def _stop(self, state: State, _: Stop, envelope: Envelope) -> Steps:
        state.assignment, state.halted = None, False
        yield Cancel(STEP)

    def _next(self, state: State) -> Steps:
        """Make the next call that waits, or else ask the model."""
        shown = state.shown
        while calls := contexts.unanswered(self._store, shown.context):
            try:
                arguments = self._admit(state, calls[0])
            except Error as error:
                self._result(state, calls[0], str(error), failed=True)
                continue
            if isinstance(arguments, Tool):
                self._phase(state, arguments.RIGHT or "")
                detail = getattr(arguments, "command", "") or getattr(arguments, "path", "")
                shown.doing = headline(f"{arguments.NAME} {detail}", 80)
                yield Start(STEP, Act(arguments.NAME, shown.context, shown.tree))
                return
            self._result(state, calls[0], "Noted.")
            if isinstance(arguments, Todo):
                shown.todo = arguments.items[:100]
            else:
                yield from self._report(state, arguments)
                return
        if reached := self._limit(state):
            yield from self._stuck(state, *reached)
            return
        if state.idle and contexts.last(self._store, shown.context).role == "tool":
            self._say(state, Message("user", prompts.prompt("repeated")))
        shown.doing = "thinking"
        yield Start(
            STEP, Think(shown.context, self._offered(state), shown.usage.calls, state.compacting)
        )

    def _offered(self, state: State) -> tuple[str, ...]:
        """What a schema-constrained reply may call: nothing that is sure to lead nowhere."""
        assert state.assignment is not None
        tree, pointless = state.shown.tree, set[str]()
        if tree == state.assignment.untouched:
            pointless.update((*state.assignment.ends, GiveUp.NAME, RunCommand.NAME))
        if state.last == Todo.NAME:
            pointless.add(Todo.NAME)
        if tree == trees.EMPTY:
            pointless.update(
                n for n, tool in TOOLS.items() if tool.RIGHT == "read" or n == EditFile.NAME
            )
        if (state.idle or state.slipped) and state.last not in (
            *state.assignment.ends,
            WriteFile.NAME,
        ):
            pointless.add(state.last)
        allowed = self._allowed(state)
        return tuple(name for name in allowed if name not in pointless) or allowed

    def _allowed(self, state: State) -> tuple[str, ...]:
        assign, card = state.assignment, self._me.card
        assert assign is not None
        allowed: list[str] = []
        for name in card.tools:
            tool = KNOWN[name]
            in_rights = tool.RIGHT is None or tool.RIGHT in card.workspace
            in_turn = name in assign.ends or tool is GiveUp or not issubclass(tool, Report)
            if in_rights and in_turn and not (assign.read_only and tool.RIGHT in ("write", "run")):
                allowed.append(name)
        return tuple(allowed)

    def _admit(self, state: State, call: Call) -> Arguments:
        allowed = self._allowed(state)
        if call.name not in allowed:
            why = ": a fork follows a failed test, when asked for" if call.name == Fork.NAME else ""
            raise Error(f"{call.name} is refused{why}.", f"You may call: {', '.join(allowed)}.")
        arguments = parse(KNOWN[call.name], call.arguments)
        width = state.assignment.width if state.assignment else 0
        if isinstance(arguments, Fork) and len(arguments.directions) > width:
            raise Error(f"A fork has at most {width} directions.")
        if isinstance(arguments, Report) and state.slipped:
            raise Error("Not handed in, because an earlier call of this reply failed.")
        assign = state.assignment
        if assign and call.name in assign.ends and state.shown.tree == assign.untouched:
            raise Error("Not handed in: you have changed no file.", "Write your work first.")
        return arguments

    def _limit(self, state: State) -> tuple[str, str] | None:
        """Checked before each model call."""
        temperament, used = self._me.card.temperament, state.shown.usage.tokens
        resume = "Resume it with a hint, or fork."
        if state.steps >= temperament.steps:
            return f"It reached its limit of {temperament.steps} steps.", resume
        if state.idle >= temperament.give_up_after:
            return f"{state.idle} replies in a row did nothing new.", resume
        if used - state.allowance_from >= temperament.tokens:
            return f"It used its budget of {temperament.tokens:,} tokens.", resume
        run, budget = self._me.run, setup_of(self._store, self._me.run).limits.tokens
        with self._store.read() as txn:
            recorded = ACTIVITY.get(txn, f"{run}|{self._me.address}") or Activity()
            total = spent(txn, run).tokens - recorded.usage.tokens + used
        if total >= budget:
            return (
                f"The run used its budget of {budget:,} tokens.",
                "Resume with a larger --budget.",
            )
        return None

    def _report(self, state: State, report: Arguments) -> Steps:
        assert state.assignment is not None
        self._close_calls(state, "Not run: you had already handed in.")
        if isinstance(report, GiveUp):
            yield from self._stuck(state, f"It gave up: {report.tried}", report.suggestion)
            return
        self._phase(state, "report")
        ref = documents.publish(self._store, self._me.run, state.assignment.area, report)
        yield from self._end(
            state, Reported(report.NAME, state.shown.tree, state.shown.context), ref
        )

    def _stuck(self, state: State, reason: str, suggestion: str = "") -> Steps:
        self._close_calls(state, "Not run.")
        shown = state.shown
        stuck = Stuck(clip(reason, 1000), clip(suggestion, 1000), shown.tree, shown.context)
        yield from self._end(state, stuck)

    def _end(self, state: State, body: Body, ref: str = "") -> Steps:
        state.assignment = None
        yield Cancel(STEP)
        yield Send(state.boss, body, ref, state.asked)

    def _phase(self, state: State, moment: str) -> None:
        state.shown.phase = self._me.card.phases.get(moment, state.shown.phase)

    def _say(self, state: State, message: Message) -> None:
        state.shown.context = contexts.extend(self._store, state.shown.context, message)

    def _result(self, state: State, call: Call, text: str, *, failed: bool = False) -> None:
        state.slipped |= failed
        self._say(state, Message("tool", text, answers=call.id, failed=failed))

    def _close_calls(self, state: State, text: str) -> None:
        state.shown.context = briefing.closed(self._store, state.shown.context, text)
