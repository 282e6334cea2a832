"""Which calls an agent may make now."""

import posixpath

from ...storage.content import contexts, trees
from ...storage.content.contexts import Call
from ...storage.errors import Error
from ..tools import mcp_servers
from ..tools.base import Arguments, parse
from ..tools.files import EditFile, WriteFile
from ..tools.toolbox import TOOLS, RunCommand
from . import knowledge
from .control_tools.board_tools import Finish
from .control_tools.reports import (
    Advise,
    AskForHelp,
    Dispute,
    Expect,
    Explain,
    Fork,
    GiveUp,
    Report,
    Todo,
)
from .messages import EXTERNAL_PREFIX
from .model_call import BUILTIN_TOOLS, tools_of
from .state import AgentTurn
from .tool_call import KeepChanges, tool_of


def allowed(turn: AgentTurn) -> tuple[str, ...]:
    assign, card, names = turn.assign, turn.me.card, list[str]()
    for name in tools_of(card, turn.settings):
        if not (tool := BUILTIN_TOOLS.get(name)):
            names += [name] * (keeps(turn) or not mcp_servers.listed(card)[name][0].writes)
            continue
        in_rights = tool.RIGHT is None or tool.RIGHT in card.workspace
        in_turn = (
            name in (*assign.ends, *assign.also) or tool is GiveUp or not issubclass(tool, Report)
        )
        if in_rights and in_turn and not (assign.read_only and tool.RIGHT in ("write", "run")):
            names.append(name)
    return tuple(name for name in names if not (assign.aside and name == AskForHelp.NAME))


def keeps(turn: AgentTurn) -> bool:
    return "write" in turn.me.card.workspace and not turn.assign.read_only


def offered(turn: AgentTurn) -> tuple[str, ...]:
    """What a schema-constrained reply may call: nothing that is sure to lead nowhere."""
    state, assign, policy = turn.state, turn.assign, turn.settings.suspension
    tree, pointless = state.shown.tree, set[str]()
    if tree == assign.untouched:
        pointless.update((assign.ends[0], GiveUp.NAME, RunCommand.NAME))
    if tree == assign.untouched and 2 * state.tally.steps >= turn.me.card.temperament.steps:
        pointless.update(name for name, tool in TOOLS.items() if tool.RIGHT == "read")
    if assign.untouched == trees.EMPTY:  # There is no test yet.
        pointless.add(Dispute.NAME)
    if state.last == Todo.NAME:
        pointless.add(Todo.NAME)
    if not policy.cognitive:
        pointless.add(AskForHelp.NAME)
    if not policy.technical and not assign.aside:
        pointless.add(GiveUp.NAME)
    if tree == trees.EMPTY or (assign.bare and tree == assign.untouched):
        pointless.update(n for n, t in TOOLS.items() if t.RIGHT == "read" or n == EditFile.NAME)
    if (state.tally.idle or state.slipped) and state.last not in (*assign.ends, WriteFile.NAME):
        pointless.add(state.last)
    names = allowed(turn)
    return tuple(name for name in names if name not in pointless) or names


def admit(turn: AgentTurn, call: Call) -> Arguments:
    assign, names = turn.assign, allowed(turn)
    # It is the first call of a program's reply. Any later one follows a result, and is refused.
    if call.name == KeepChanges.NAME and _follows_a_program(turn):
        return tool_of(turn.me.card, call)
    if call.name not in names:
        why = ": a fork follows a failed test, when asked for" if call.name == Fork.NAME else ""
        raise Error(f"{call.name} is refused{why}.", f"You may call: {', '.join(names)}.")
    kind = BUILTIN_TOOLS.get(call.name)
    arguments = parse(kind, call.arguments) if kind else tool_of(turn.me.card, call)
    if isinstance(arguments, Report) and turn.state.slipped:
        raise Error("Not handed in, because an earlier call of this reply failed.")
    if call.name == assign.ends[0] and turn.state.shown.tree == assign.untouched:
        raise Error("Not handed in: you have changed no file.", "Write your work first.")
    match arguments:
        case Fork(directions=directions) if len(directions) > assign.width:
            raise Error(f"A fork has at most {assign.width} directions.")
        case Expect(answers=answers) if len(answers) != assign.width:
            raise Error(f"Give {assign.width} answers, one for each example, in order.")
        case Explain(modules=told) if left := set(assign.subjects) - {m.path for m in told}:
            raise Error(f"Explain every module. These are missing: {', '.join(sorted(left))}")
        case Finish(outputs=paths) if missing := [p for p in paths if not _exists(turn, p)]:
            raise Error(f"Not handed in: there is no file {missing[0]}.", "Write it first.")
        case GiveUp() if not (turn.settings.suspension.technical or assign.aside):
            raise Error("This run's policy does not let you give up.", "Press on.")
        case Advise(sources=sources) if unseen := set(sources) - _sources(turn):
            raise Error(f"No search gave the source {min(unseen)!r}.", "Copy its Source line.")
        case _:
            return arguments


def _follows_a_program(turn: AgentTurn) -> bool:
    return contexts.last(turn.store, turn.state.shown.context).model.startswith(EXTERNAL_PREFIX)


def _exists(turn: AgentTurn, path: str) -> bool:
    found = trees.lookup(turn.store, turn.state.shown.tree, posixpath.normpath(path).encode())
    return bool(trees.leaf(found))


def _sources(turn: AgentTurn) -> set[str]:
    results = (m for m in contexts.since(turn.store, turn.state.shown.context) if m.role == "tool")
    return {source for result in results for source in knowledge.SOURCE.findall(result.text)}
