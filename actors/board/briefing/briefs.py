"""A task in words, at three fidelities: in full, as a summary, and as a signal."""

from collections.abc import Iterator
from itertools import islice

from ....storage.content import trees
from ....storage.text import clip, headline, path_text
from ..planning import goals
from ..records import Task
from ..tasks.entries import AnyEntry, Checkpoint, Comment, Decision, Observation, Output, Review
from ..transaction import BoardTransaction

MAX_OUTPUT = 3000
MAX_BRIEF = 40_000


def _terms(task: Task) -> Iterator[str]:
    terms = task.definition
    if not terms.description.strip().lstrip("# ").startswith(terms.title.removesuffix("…")):
        yield terms.title
    yield terms.description.strip()
    for name, text in (
        ("Goal", terms.goal),
        ("Intent", terms.intent),
        ("End state", terms.end_state),
    ):
        yield text and f"{name}: {text}"
    for name, items in (
        ("Constraints", [f"- {text}" for text in terms.constraints]),
        ("Must-haves", [f"{n}. {text}" for n, text in enumerate(terms.must_haves, 1)]),
        ("These must succeed on the work", [f"- `{command}`" for command in terms.verify]),
    ):
        yield "\n".join([f"{name}:", *items]) if items else ""
    if (stage := task.current_stage) and stage.prompt:
        yield f"This stage, {stage.name}: {stage.prompt}"


def said(board: BoardTransaction, entry: AnyEntry) -> str:
    text = clip(entry.text, MAX_OUTPUT)
    match entry:
        case Output():
            data = (
                trees.content(board.store, entry.file) if entry.file.size < 1 << 20 else b"(large)"
            )
            return f"Output {entry.title!r}:\n{clip(data.decode(errors='replace'), MAX_OUTPUT)}"
        case Comment() if entry.kind != "general":
            return f"{entry.by}, {entry.kind.replace('_', ' ')}: {text}"
        case Comment() | Decision() | Checkpoint():
            return f"{entry.by}: {text}"
        case Observation():
            return f"{entry.by} observed ({entry.severity}): {text}"
        case Review():
            return f"{entry.by} reviewed it, {entry.verdict}. {text}".strip()
        case _:
            return ""


def _joined(*parts: str) -> str:
    return clip("\n\n".join(filter(None, parts)), MAX_BRIEF)


def _last(board: BoardTransaction, task: Task, most: int, *kinds: type[AnyEntry]) -> list[str]:
    entries = (entry for entry in board.thread(task) if isinstance(entry, kinds))
    return [said(board, entry) for entry in islice(entries, most)][::-1]


def _results(board: BoardTransaction, task: Task) -> list[str]:
    changes = trees.diff(board.store, task.base or "", task.tree or "")
    names = ", ".join(path_text(c.path) for c in islice(changes, 100) if trees.leaf(c.new))
    newest = sorted(board.outputs(task), key=lambda output: output.number)[-3:]
    files = names and f"Files that it has changed: {headline(names, 2000)}"
    return [*(said(board, output) for output in newest), files]


def asked(task: Task) -> str:
    return _joined(*_terms(task))


def gist(task: Task) -> str:
    """What lessons and knowledge are matched against."""
    terms = task.definition
    return " ".join([terms.title, terms.description, terms.goal, *terms.must_haves, *terms.tags])


def history(board: BoardTransaction, task: Task) -> str:
    quotes = [
        f"For must-have {p.must_have}, its author quotes: {p.quote}" for p in task.gate.evidence
    ]
    thread = _last(board, task, 12, Comment, Decision, Observation, Review)
    return _joined(
        *_results(board, task) * (not task.internal_kind), *quotes * (not task.goal_state), *thread
    )


def chat(board: BoardTransaction, goal: Task) -> str:
    entries = (e for e in board.thread(goal, 1000) if isinstance(e, Comment | Checkpoint | Review))
    spoken = (e for e in entries if e.by != "board" or isinstance(e, Review))
    return "\n".join([said(board, entry) for entry in islice(spoken, 12)][::-1])


def signal(task: Task) -> str:
    return f"{task.id} ({task.display_status}): {task.definition.title}"


def summary(board: BoardTransaction, task: Task) -> str:
    """What a collaborator builds on, and nothing of how it came about."""
    trouble = task.reason * (task.status in ("escalated", "failed", "cancelled"))
    return _joined(signal(task), trouble, *_last(board, task, 3, Decision), *_results(board, task))


def full(board: BoardTransaction, task: Task) -> str:
    plan = standing(board, task) if task.goal_state else ""
    return _joined(
        f"Task {task.id} is {task.display_status}.", *_terms(task), plan, history(board, task)
    )


def standing(board: BoardTransaction, goal: Task) -> str:
    assert goal.goal_state
    command, tasks = goal.goal_state, board.found(f"under|{goal.id}|")
    lines = [
        f"- {signal(task)} [{task.definition.type}, {task.definition.risk} risk, after "
        f"{' '.join(task.definition.depends_on) or 'none'}] {headline(task.reason, 200)}".strip()
        for task in tasks
        if not task.dropped
    ]
    parts = ["\n".join([f"The tasks, by plan {command.active_plan}:", *lines])] if lines else []
    if command.active_plan:
        parts.append("\n".join(["The must-haves:", *map(str, goals.must_haves(board, goal))]))
    last = goals.plan_of(board, goal, command.plan_count)
    if last and last.state != "active":
        described = (f"{id}: {last.tasks[id].description}" for id in (*last.added, *last.changed))
        parts.append(
            "\n".join([f"This plan is {last.state}, and not in force. {last}", *described])
        )
    return _joined(*parts)


def team(board: BoardTransaction) -> str:
    cards = (board.builtin_workers | board.on_call).items()
    return "\n".join(
        f"{name} handles {', '.join(card.handles) or 'anything'}" for name, card in cards
    )


def related(board: BoardTransaction, task: Task) -> list[tuple[str, Task]]:
    """The newest results first, where there are many."""
    others = [("It builds on", board.task(id)) for id in task.definition.depends_on]
    children = sorted(board.found(f"under|{task.id}|"), key=lambda child: -child.updated)
    others += [("Its subtask is", c) for c in children if c.status == "done" or not task.goal_state]
    return others[:20]


def seen_from(board: BoardTransaction, held: list[Task], other: Task) -> str:
    """At the fidelity that an agent is due, for the tasks that it holds."""
    near = False
    for own in held:
        subject = board.task(own.definition.about) if own.definition.about else own
        if other in (own, subject) or subject.goal_state or own.internal_kind == "triage":
            return full(board, other)
        near |= other.id in (subject.parent, *subject.definition.depends_on)
        near |= other.parent in {subject.id, subject.parent} - {""}
        near |= subject.id in other.definition.depends_on
    return summary(board, other) if near else signal(other)


def requirement(board: BoardTransaction, task: Task) -> str:
    others = [
        *related(board, task),
        *[("It is about", board.task(id)) for id in [task.definition.about] if id],
    ]
    plan = task.gate.approach and f"The plan, which was reviewed:\n{task.gate.approach}"
    return _joined(
        *_terms(task), plan, *(f"{how} {summary(board, o)}" for how, o in others), task.news
    )


def news(board: BoardTransaction, task: Task) -> str:
    """For a worker that has the rest in its context."""
    stage = task.current_stage and task.current_stage.prompt
    others = related(board, task) if task.child_counts and not task.goal_state else ()
    results = _results(board, task) if task.pipeline else ()
    told = (f"{how} {summary(board, other)}" for how, other in others)
    return _joined(stage or "", *told, *results, task.news or "Carry on.")
