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

BOARD_TASK = "task"  # The prompt of a task of the board's, which says all itself.


class Brief(NamedTuple):
    prompt: str
    values: dict[str, str]
    reads: list[Note]


def take_up(store: Store, me: Registration, assign: Assign, shown: Activity) -> Brief:
    """Move `shown` to the assignment's files and context, and add the task to that context."""
    values, reads = dict(assign.values), list[Note]()
    for name, ref in assign.documents.items():
        values[name], read = documents.pull(store, me, ref, str)
        reads.append(read)
    shown.tree = shown.tree if assign.tree is None else assign.tree
    context = shown.context if assign.context is None else assign.context
    shown.aside = assign.aside
    context = closed(store, context, "Stopped. Your files are as they were before this call.")
    workspace = (
        ""
        if context or assign.task == BOARD_TASK
        else prompts.describe_workspace(store, shown.tree)
    )
    settings = settings_of(store, me.run)
    given = {
        "workspace": workspace,
        "experience": settings.experience,
        **prompts.for_stack(settings),
    }
    prompt = prompts.prompt(assign.task, {"news": "", **values, **given})
    shown.context = contexts.extend(store, context, ChatMessage("user", prompt, brief=True))
    return Brief(prompt, values, reads)


def closed(store: Store, context: str, result: str) -> str:
    """A provider refuses a history in which a call has no result."""
    for call in contexts.unanswered(store, context):
        message = ChatMessage("tool", result, answers=call.id, failed=True)
        context = contexts.extend(store, context, message)
    return context
