"""Which calls an agent may make now."""

import posixpath

from ...storage.content import contexts, trees
from ...storage.content.contexts import Call
from ...storage.errors import Error
from ..tools import mcp_servers
from ..tools.base import Arguments, parse
from ..tools.files import EditFile, WriteFile
from ..tools.toolbox import TOOLS, RunCommand
from .control_tools.board_tools import Finish
from .control_tools.reports import (
    Advise,
    AskForHelp,
    Dispute,
    Fork,
    GiveUp,
    Report,
    Todo,
)
from .messages import EXTERNAL_PREFIX
from .model_call import BUILTIN_TOOLS
from .prompts import prompt
from .roles import tools_of, wants_short_prompts
from .state import AgentTurn
from .tool_call import KeepChanges, tool_of

STEPS_BEFORE_WRITING = 30  # For schema-constrained replies, unless the card limits the steps.
_READING_TOOLS = {name for name, tool in TOOLS.items() if tool.RIGHT == "read"}


def allowed(turn: AgentTurn) -> tuple[str, ...]:
    """Return the names of the card's tools that this assignment allows."""
    return tuple(name for name in tools_of(turn.me.card, turn.settings) if _is_allowed(turn, name))


def _is_allowed(turn: AgentTurn, name: str) -> bool:
    assignment = turn.assignment
    card = turn.me.card
    tool = BUILTIN_TOOLS.get(name)
    if not tool:
        server, _ = mcp_servers.listed(card)[name]
        return turn.may_write or not server.writes
    if tool.RIGHT is not None and tool.RIGHT not in card.workspace:
        return False
    if assignment.read_only and tool.RIGHT in ("write", "run"):
        return tool is RunCommand  # What it writes is dropped.
    if tool is AskForHelp:
        return not assignment.aside
    if issubclass(tool, Report):
        return tool is GiveUp or name in (*assignment.ends, *assignment.also)
    return True


def worth_offering(turn: AgentTurn) -> tuple[str, ...]:
    """Return what a schema-constrained reply may call: nothing that is sure to lead nowhere."""
    names = allowed(turn)
    pointless = _pointless_on_these_files(turn) | _pointless_after_last_reply(turn)
    policy = turn.settings.suspension
    if not policy.cognitive:
        pointless.add(AskForHelp.NAME)
    if not _may_give_up(turn):
        pointless.add(GiveUp.NAME)
    return tuple(name for name in names if name not in pointless) or names


def _pointless_on_these_files(turn: AgentTurn) -> set[str]:
    assignment = turn.assignment
    tree = turn.activity.tree
    is_untouched = tree == assignment.untouched
    pointless: set[str] = set()
    if is_untouched:
        pointless |= {assignment.ends[0], GiveUp.NAME, RunCommand.NAME}
    most_steps = turn.me.card.temperament.steps or 2 * STEPS_BEFORE_WRITING
    if is_untouched and 2 * turn.state.tally.steps >= most_steps:
        pointless |= _READING_TOOLS
    if not assignment.subjects and wants_short_prompts(turn.me.card, turn.settings):
        pointless.add(Dispute.NAME)  # A small model disputes only once a test has failed.
    if tree == trees.EMPTY or (assignment.bare and is_untouched):
        pointless |= {*_READING_TOOLS, EditFile.NAME}
    return pointless


def _pointless_after_last_reply(turn: AgentTurn) -> set[str]:
    state = turn.state
    led_nowhere = state.tally.idle_replies or state.call_failed
    is_worth_repeating = state.last_tool in (*turn.assignment.ends, WriteFile.NAME)
    if state.last_tool == Todo.NAME or (led_nowhere and not is_worth_repeating):
        return {state.last_tool}
    return set()


def _may_give_up(turn: AgentTurn) -> bool:
    return turn.settings.suspension.technical or turn.assignment.aside


def admit(turn: AgentTurn, call: Call) -> Arguments:
    """Return the parsed arguments of `call`, or raise the error that the model gets instead."""
    # This is the first call of an external agent's reply. A later one follows a result instead.
    if call.name == KeepChanges.NAME and turn.last_message().model.startswith(EXTERNAL_PREFIX):
        return tool_of(turn.me.card, call)
    names = allowed(turn)
    if call.name not in names:
        why = ": a fork follows a failed test, when it is offered" if call.name == Fork.NAME else ""
        raise Error(f"{call.name} is refused{why}.", f"You may call: {', '.join(names)}.")
    builtin = BUILTIN_TOOLS.get(call.name)
    arguments = parse(builtin, call.arguments) if builtin else tool_of(turn.me.card, call)
    if isinstance(arguments, Report):
        _require_earlier_success(turn)
        if turn.state.has_new_steer and call.id != turn.state.permitted_call_id:
            raise Error(prompt("came-meanwhile"))
    if call.name == turn.assignment.ends[0] and turn.activity.tree == turn.assignment.untouched:
        raise Error("Not handed in: you have changed no file.", "Write your work first.")
    _check_report(turn, arguments)
    return arguments


def _require_earlier_success(turn: AgentTurn) -> None:
    """Raise if a call of this reply has failed, since the model handed in without knowing that."""
    if failed := contexts.failed_calls(turn.store, turn.activity.context):
        raise Error(
            f"Not handed in, because an earlier call of this reply failed: {failed[0].name}.",
            "The other calls stand. Fix that or, if you expected it, just hand in again.",
        )


def _check_report(turn: AgentTurn, report: Arguments) -> None:
    """Raise if a report does not give what the assignment asked for."""
    assignment = turn.assignment
    match report:
        case Fork() if len(report.directions) > assignment.width:
            raise Error(f"A fork has at most {assignment.width} directions.")
        case GiveUp() if not _may_give_up(turn):
            raise Error("This run's policy does not let you give up.", "Press on.")
        case Finish():
            for path in report.outputs:
                if not _is_file(turn, path):
                    raise Error(f"Not handed in: there is no file {path}.", "Write it first.")
        case Advise():
            unseen = set(report.sources) - _sources_seen(turn)
            if unseen:
                raise Error(f"No search gave the source {min(unseen)!r}.", "Copy its Source line.")
        case _:
            pass


def _is_file(turn: AgentTurn, path: str) -> bool:
    entry = trees.lookup(turn.store, turn.activity.tree, posixpath.normpath(path).encode())
    return bool(trees.leaf(entry))


def _sources_seen(turn: AgentTurn) -> set[str]:
    messages = contexts.since(turn.store, turn.activity.context)
    return {source for message in messages for source in message.sources}
