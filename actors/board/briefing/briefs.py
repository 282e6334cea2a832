"""A task in words, at three levels of detail: in full, as a summary, and as one line."""

from collections.abc import Collection, Iterator
from itertools import islice
from typing import NamedTuple

from ....storage.content import trees
from ....storage.text import clip, headline, path_text
from ..planning import goals
from ..records import ADDRESS
from ..tasks.definition import TRIAGE
from ..tasks.entries import (
    AnyEntry,
    Checkpoint,
    Comment,
    Decision,
    Move,
    Observation,
    Output,
    Review,
)
from ..tasks.records import Task
from ..transaction import BoardTransaction

MAX_ENTRY = 3000  # Characters.
MAX_BRIEF = 40_000
MAX_RELATED = 20
MAX_SAID = 12  # Entries.


class Related(NamedTuple):
    how: str  # The words that introduce it, such as "It builds on".
    task: Task


def full(board: BoardTransaction, task: Task) -> str:
    return _join(asked_for(task), progress(board, task))


def asked_for(task: Task) -> str:
    """Return the task's status, and its definition with nothing cut."""
    status = f"Task {task.id} is {task.display_status}."
    return "\n\n".join(filter(None, (status, *_definition_parts(task))))


def progress(board: BoardTransaction, task: Task) -> str:
    return _join(goal_progress(board, task) if task.is_goal else "", history(board, task))


def summary(board: BoardTransaction, task: Task) -> str:
    """Return what a collaborator builds on, and nothing of how it came about."""
    trouble = task.reason if task.status in ("escalated", "failed", "cancelled") else ""
    decisions = last_entries(board, task, 3, Decision)
    return _join(one_line(task), trouble, *decisions, *_results(board, task))


def one_line(task: Task) -> str:
    return f"{task.id} ({task.display_status}): {task.definition.title}"


def seen_from(board: BoardTransaction, held: list[Task], other: Task) -> str:
    """Describe `other` in as much detail as is due to an agent that holds the tasks `held`."""
    subjects = [board.subject_of(task) for task in held]
    sees_all = any(subject.is_goal for subject in subjects) or any(
        task.meta.internal_kind == TRIAGE for task in held
    )
    if sees_all or other in held or other in subjects:
        return full(board, other)
    if any(_are_neighbours(subject, other) for subject in subjects):
        return summary(board, other)
    return one_line(other)


def _are_neighbours(task: Task, other: Task) -> bool:
    return (
        other.id == task.hierarchy.parent
        or other.hierarchy.parent == task.id
        or (bool(task.hierarchy.parent) and other.hierarchy.parent == task.hierarchy.parent)
        or other.id in task.definition.depends_on
        or task.id in other.definition.depends_on
    )


def requirement(board: BoardTransaction, task: Task) -> str:
    """Return the text that a run gets as its requirement, and that guardrails screen."""
    others = related(board, task)
    if task.definition.about:
        others.append(Related("It is about", board.subject_of(task)))
    approach = task.gate.approach
    plan = f"The plan, which was reviewed:\n{approach}" if approach else ""
    return _join(*_definition_parts(task), plan, *_summaries(board, others))


def news(board: BoardTransaction, task: Task) -> str:
    """Return what is new, for a worker that has the rest in its context."""
    parts: list[str] = []
    if stage := task.current_stage:
        parts.append(stage.prompt)
    if task.hierarchy.child_counts and not task.is_goal:
        parts += _summaries(board, related(board, task))
    if task.pipeline:
        parts += _results(board, task)
    if task.work.news or task.unread_messages:
        return _join(*parts, task.work.news)
    return _join(*parts, "Carry on.")


def definition_text(task: Task) -> str:
    return _join(*_definition_parts(task))


def gist(task: Task) -> str:
    """Return the words that lessons and knowledge are matched against."""
    definition = task.definition
    texts = [definition.title, definition.description, definition.goal]
    return " ".join([*texts, *definition.must_haves, *definition.tags])


def history(board: BoardTransaction, task: Task, without: Collection[int] = ()) -> str:
    """Return the task's results, its author's evidence and the end of its thread.

    `without` has the numbers of entries to leave out.
    """
    parts = [] if task.is_internal else _results(board, task)
    if not task.is_goal:
        for proof in task.gate.evidence:
            parts.append(f"For must-have {proof.must_have}, its author quotes: {proof.quote}")
    said = (
        entry
        for entry in board.thread(task)
        if entry.read_marks or isinstance(entry, Comment | Decision | Observation | Review)
    )
    return _join(*parts, *_last_of(board, said, without))


def chat(board: BoardTransaction, goal: Task, without: Collection[int]) -> str:
    """Return the end of the conversation on a goal, without the board's own remarks."""
    spoken = (
        entry
        for entry in board.thread(goal, 1000)
        if entry.read_marks
        or isinstance(entry, Review)
        or (isinstance(entry, Comment | Checkpoint) and entry.by != ADDRESS)
    )
    return "\n".join(_last_of(board, spoken, without))


def _last_of(
    board: BoardTransaction, newest_first: Iterator[AnyEntry], without: Collection[int]
) -> list[str]:
    entries = (entry for entry in newest_first if entry.number not in without)
    return [_entry_text(board, entry) for entry in islice(entries, MAX_SAID)][::-1]


def goal_progress(board: BoardTransaction, goal: Task) -> str:
    """Return how a goal's tasks and must-haves stand, and its last plan if that is not active."""
    state = goal.goal_state
    assert state
    parts: list[str] = []
    if lines := [
        _plan_line(task) for task in board.children_of(goal) if not task.hierarchy.dropped
    ]:
        parts.append("\n".join([f"The tasks, by plan {state.active_plan}:", *lines]))
    if state.active_plan:
        parts.append("\n".join(["The must-haves:", *map(str, goals.must_haves(board, goal))]))
    plan = goals.plan_of(board, goal, state.plan_count)
    if plan and plan.state != "active":
        heading = f"This plan is {plan.state}, and not in force. {plan}"
        lines = [f"{id}: {plan.tasks[id].description}" for id in (*plan.added, *plan.changed)]
        parts.append("\n".join([heading, *lines]))
    return _join(*parts)


def _plan_line(task: Task) -> str:
    definition = task.definition
    after = " ".join(definition.depends_on) or "none"
    facts = f"{definition.type}, {definition.risk} risk, after {after}"
    return f"- {one_line(task)} [{facts}] {headline(task.reason, 200)}".strip()


def team(board: BoardTransaction) -> str:
    cards = board.builtin_workers | board.on_call
    return "\n".join(
        f"{name} handles {', '.join(card.handles) or 'anything'}" for name, card in cards.items()
    )


def related(board: BoardTransaction, task: Task) -> list[Related]:
    """Return the task's dependencies, and then its subtasks with the newest results first."""
    others = [Related("It builds on", board.task(id)) for id in task.definition.depends_on]
    for child in sorted(board.children_of(task), key=lambda child: -child.meta.updated):
        if child.status == "done" or not task.is_goal:
            others.append(Related("Its subtask is", child))
    return others[:MAX_RELATED]


def last_entries(
    board: BoardTransaction, task: Task, limit: int, *kinds: type[AnyEntry]
) -> list[str]:
    """Return the task's last entries of these kinds as text, oldest first."""
    entries = (entry for entry in board.thread(task) if isinstance(entry, kinds))
    newest_first = [_entry_text(board, entry) for entry in islice(entries, limit)]
    return list(reversed(newest_first))


def _summaries(board: BoardTransaction, others: list[Related]) -> list[str]:
    return [f"{other.how} {summary(board, other.task)}" for other in others]


def _definition_parts(task: Task) -> Iterator[str]:
    definition = task.definition
    description = definition.description.strip()
    if not description.lstrip("# ").startswith(definition.title.removesuffix("…")):
        yield definition.title
    yield description
    lines = {
        "Goal": definition.goal,
        "Intent": definition.intent,
        "End state": definition.end_state,
    }
    for label, text in lines.items():
        if text:
            yield f"{label}: {text}"
    lists = {
        "Constraints": [f"- {text}" for text in definition.constraints],
        "Must-haves": [f"{n}. {text}" for n, text in enumerate(definition.must_haves, 1)],
        "These must succeed on the work": [f"- `{command}`" for command in definition.verify],
    }
    for label, items in lists.items():
        if items:
            yield "\n".join([f"{label}:", *items])
    stage = task.current_stage
    if stage and stage.prompt:
        yield f"This stage, {stage.name}: {stage.prompt}"


def _results(board: BoardTransaction, task: Task) -> list[str]:
    """Return the task's three newest outputs, and the names of the files that it has changed."""
    newest = sorted(board.outputs(task), key=lambda output: output.number)[-3:]
    parts = [_entry_text(board, output) for output in newest]
    changes = islice(trees.diff(board.store, task.code.base or "", task.code.tree or ""), 100)
    if paths := [path_text(change.path) for change in changes if trees.leaf(change.new)]:
        parts.append(f"Files that it has changed: {headline(', '.join(paths), 2000)}")
    return parts


def _entry_text(board: BoardTransaction, entry: AnyEntry) -> str:
    text = clip(entry.text, MAX_ENTRY)
    match entry:
        case Output():
            is_large = entry.file.size >= 1 << 20
            data = b"(large)" if is_large else trees.content(board.store, entry.file)
            return f"Output {entry.title!r}:\n{clip(data.decode(errors='replace'), MAX_ENTRY)}"
        case Comment() if entry.kind != "general":
            return f"{entry.by}, {entry.kind.replace('_', ' ')}: {text}"
        case Comment() | Decision() | Checkpoint() | Move():
            return f"{entry.by}: {text}"
        case Observation():
            return f"{entry.by} observed ({entry.severity}): {text}"
        case Review():
            return f"{entry.by} reviewed it, {entry.outcome}. {text}".strip()
        case _:
            return ""


def _join(*parts: str) -> str:
    """Join the parts that are not empty as paragraphs, within the limit of a brief."""
    return clip("\n\n".join(filter(None, parts)), MAX_BRIEF)
