"""How any agent, built in or a plugin, takes up an assignment."""

from typing import NamedTuple

from ...storage.content import contexts
from ...storage.content.contexts import ChatMessage
from ...storage.db.store import Store
from ..kernel import documents
from ..kernel.instructions import Note
from ..kernel.records import Registration
from ..settings.run import settings_of
from . import prompts
from .messages import Activity, Assign

BOARD_TASK = "task"  # The prompt for a task on the board, which describes the workspace itself.


class Brief(NamedTuple):
    """What an agent is told of its assignment."""

    prompt: str
    values: dict[str, str]  # The assignment's values, with the texts of its documents.
    reads: list[Note]  # For the audit trail, one for each document.


def take_up(store: Store, me: Registration, assignment: Assign, activity: Activity) -> Brief:
    """Move `activity` to the assignment's files and context, and add the task to that context."""
    values = dict(assignment.values)
    reads: list[Note] = []
    for name, ref in assignment.documents.items():
        text, read = documents.pull(store, me, ref, str)
        values[name] = text
        reads.append(read)
    if assignment.tree is not None:
        activity.tree = assignment.tree
    activity.aside = assignment.aside
    context = activity.context if assignment.context is None else assignment.context
    stopped = "Stopped. Your files are as they were before this call."
    context = fail_open_calls(store, context, stopped)

    workspace = ""
    if not context and assignment.task != BOARD_TASK:
        workspace = prompts.describe_workspace(store, activity.tree)
    settings = settings_of(store, me.run)
    placeholders = {
        "news": "",
        **values,
        "workspace": workspace,
        "experience": settings.experience,
        **prompts.about_test_runner(settings),
    }
    prompt = prompts.prompt(assignment.task, placeholders)
    activity.context = contexts.extend(store, context, ChatMessage("user", prompt, brief=True))
    return Brief(prompt, values, reads)


def fail_open_calls(store: Store, context: str, text: str) -> str:
    """Return `context` with `text` as the failed result of each call that has no result.

    A provider refuses a history with such a call in it.
    """
    for call in contexts.unanswered(store, context):
        message = ChatMessage("tool", text, answers=call.id, failed=True)
        context = contexts.extend(store, context, message)
    return context
