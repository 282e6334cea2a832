"""How any agent, built in or a plugin, takes up an assignment."""

from typing import NamedTuple

from ...storage.content import contexts
from ...storage.content.contexts import ChatMessage
from ...storage.db.store import Store
from ..cards import Card
from ..kernel import documents
from ..kernel.instructions import Note
from ..kernel.records import Registration
from ..models import calling
from ..models.base import Request
from ..settings.run import RunSettings, settings_of
from . import prompts, roles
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

    settings = settings_of(store, me.run)
    forks = not context and _fits(store, assignment.fork_point, me.card, settings)
    if forks:
        context = assignment.fork_point
    texts = {"role": roles.introduction(me.card, settings)}
    if not context and assignment.task != BOARD_TASK:
        topic = values.get("requirement") or values.get("spec", "")
        room = calling.room(roles.model_of(me.card, settings), settings)[0]
        texts["workspace"] = prompts.describe_workspace(store, activity.tree, settings, topic, room)
        texts["experience"] = _experience(me.card, settings)
    elif forks:
        texts["experience"] = _experience(me.card, settings)
    if "requirement" in values:
        texts["requirement"] = prompts.prompt("requirement", values)
    texts["spec"] = values.get("spec", "")
    held = contexts.standing(contexts.window(store, context))
    news = {name: text for name, text in texts.items() if text and text != held.get(name)}

    message = _compose(assignment, values, news, settings, forks=forks)
    activity.context = contexts.extend(store, context, message)
    return Brief(message.text, values, reads)


def _experience(card: Card, settings: RunSettings) -> str:
    """Return the lessons and skills that a role is told of."""
    return {"pm": settings.pm_experience, "tester": ""}.get(card.role, settings.experience)


def _fits(store: Store, context: str, card: Card, settings: RunSettings) -> bool:
    """Whether there is a context, and it leaves the agent half of its model's room to work in."""
    if not context:
        return False
    size = Request("", contexts.window(store, context)).size()
    return 2 * size <= calling.room(roles.model_of(card, settings), settings)[0]


def _compose(
    assignment: Assign,
    values: dict[str, str],
    news: dict[str, str],
    settings: RunSettings,
    *,
    forks: bool,
) -> ChatMessage:
    """Return the brief. `news` holds the standing texts that the context lacks, by name."""
    placeholders = {
        "news": "",
        "options": "",
        **values,
        "workspace": news.get("workspace", ""),
        "experience": news.get("experience", ""),
        "requirement": news.get("requirement", ""),
        "spec": news.get("spec", "The spec is the last one that you were given."),
        **prompts.about_test_runner(settings),
    }
    if forks:  # The pm's own call holds the spec.
        placeholders["spec"] = prompts.prompt("forked", values)
    text = prompts.prompt(assignment.task, placeholders)
    if assignment.postscript:
        text += f"\n\n{assignment.postscript}"
    for name in ("requirement", "role"):  # Every task gets these, wherever else it puts them.
        if news.get(name, "") not in text:
            text = f"{news[name]}\n\n{text}"
    standing = {name: part for name, part in news.items() if forks or part.strip() in text}
    return ChatMessage("user", text, brief=True, forks=forks, standing=standing)


def fail_open_calls(store: Store, context: str, text: str) -> str:
    """Return `context` with `text` as the failed result of each call that has no result.

    A provider refuses a history with such a call in it.
    """
    for call in contexts.unanswered(store, context):
        message = ChatMessage("tool", text, answers=call.id, failed=True)
        context = contexts.extend(store, context, message)
    return context
