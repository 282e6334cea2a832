"""The tools with which a built-in worker may end its assignment."""

from ...agents.control_tools import board_tools, commander_tools
from ...agents.control_tools.reports import Reply
from ..planning.state import GoalState
from ..tasks.definition import DISTIL, REPLY
from ..tasks.records import Task
from ..transaction import BoardTransaction


def for_task(board: BoardTransaction, task: Task) -> tuple[str, ...]:
    """Return the tools that may end the worker's assignment. The first is the usual one."""
    if task.goal_state:
        return _for_commander(task, task.goal_state)
    if task.meta.internal_kind == DISTIL:
        return (commander_tools.Distil.NAME,)
    if task.ends_in_review and task.is_internal:
        return (board_tools.SubmitReview.NAME,)
    if task.ends_in_review:
        return (board_tools.SubmitReview.NAME, board_tools.AskPerson.NAME)
    if task.is_internal or task.definition.type == REPLY:
        return (Reply.NAME,)
    names = [board_tools.Finish.NAME, board_tools.HandOver.NAME, board_tools.AskPerson.NAME]
    if task.hierarchy.depth < board.limits.depth:
        names.append(board_tools.Delegate.NAME)
    if task.gate.rebuttable and not task.pipeline:
        names.append(board_tools.Rebut.NAME)
    return tuple(names)


def _for_commander(goal: Task, state: GoalState) -> tuple[str, ...]:
    """Return the tools that may end the commander's assignment.

    After a briefing the commander waits, so one is allowed only if something is bound to wake it.
    """
    if state.phase == "explore":
        return (commander_tools.Frame.NAME,)
    if state.phase == "challenge":
        return (commander_tools.KeepPlan.NAME, commander_tools.Propose.NAME)
    names = [commander_tools.Propose.NAME, board_tools.AskPerson.NAME]
    if goal.open_children or state.proposed_plan:
        return (commander_tools.Briefing.NAME, *names)
    if state.has_unanswered_message:
        names.append(commander_tools.Briefing.NAME)
    if goal.gate.rebuttable:
        names.append(board_tools.Rebut.NAME)
    return (commander_tools.Conclude.NAME, *names) if state.active_plan else tuple(names)
