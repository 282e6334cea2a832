"""What an agent is told: four layers under a budget, trimmed from the last."""

from collections.abc import Iterator

from ...agents.prompts import prompt
from ...cards import Card
from ..messages import Background
from ..planning import plans
from ..records import REPLY, Task
from ..tasks.entries import Comment
from ..transaction import BoardTransaction
from . import briefs
from .layers import AgentContext, Piece, fitted, tokens_in

VITAL = ("news", "events", "chat")


def _experience(background: Background) -> Iterator[Piece]:
    for match in background.lessons:
        why = f"It shares these stems with the task: {', '.join(match.shared)}."
        yield Piece("task", f"lesson {match.id}", why, f"From earlier work. {match.text}", match.id)


def _skills(background: Background) -> Iterator[Piece]:
    for name, about in background.skills.items():
        yield Piece("skills", f"skill {name}", "It is active.", f"With load_skill, {name}: {about}")


def for_a_run(background: Background, budget: int) -> AgentContext:
    """What its pm and its coder get beside the requirement and the spec, which are never cut."""
    pieces = fitted([*_experience(background), *_skills(background)], budget)
    return AgentContext("run", budget, pieces, background.skipped)


def _work(board: BoardTransaction, task: Task, background: Background) -> Iterator[Piece]:
    def piece(name: str, why: str, text: str, heading: str = "") -> Piece:
        return Piece("task", name, why, text and f"{heading}\n{text}".strip(), vital=name in VITAL)

    whose = (
        f"A person has given you this goal, {task.id}:"
        if task.goal_state
        else f"Your task, {task.id}:"
    )
    yield piece("terms", "What is asked for.", briefs.asked(task), whose)
    if task.internal_kind == "distil":
        return
    yield piece("news", "Why it is back.", task.news)
    if command := task.goal_state:
        yield piece("events", "What woke it.", "\n".join(command.events), "Since your last turn:")
        yield piece("chat", "What people have said.", briefs.chat(board, task), "The chat:")
        yield piece("tasks", "The commander sees all.", briefs.standing(board, task))
    elif task.definition.about:
        subject = board.task(task.definition.about)
        yield piece("subject", "It is about that task.", briefs.full(board, subject))
    if task.internal_kind == "triage" or (task.goal_state and task.child_counts.get("escalated")):
        yield piece("team", "It may reassign a task.", briefs.team(board), "The team:")
    yield piece("plan", "It was reviewed.", task.gate.approach * (not task.goal_state), "The plan:")
    handoffs = (e for e in board.thread(task) if isinstance(e, Comment) and e.kind == "handoff")
    last = next((e.text for e in handoffs if e.text not in task.news), "")
    yield piece("handoff", "The previous one.", last, "The last handoff:")
    name, rules = background.protocol
    yield piece(
        f"protocol {name}", "By the type of the task.", rules, "The work is reviewed by these:"
    )
    yield from _experience(background)
    for how, other in briefs.related(board, task):
        yield piece(other.id, f"{how} that task.", briefs.summary(board, other), f"{how}:")
    yield piece("files", "Its workspace.", background.workspace)
    if not task.goal_state:
        yield piece("thread", "What was said and done.", briefs.history(board, task), "So far:")
    for source, text in background.knowledge:
        yield piece(
            source, "It shares words with the task.", text, f"This may help. Source: {source}"
        )


def _phase(board: BoardTransaction, goal: Task, background: Background) -> Iterator[Piece]:
    """It comes last, apart from the person's words, which a small model would mistake it for."""
    if command := goal.goal_state:
        values = {
            "types": ", ".join(plans.types(board, goal, background.pipelines)),
            "most": str(board.limits.plan),
            "rounds": str(board.limits.questions - command.question_rounds),
        }
        text = prompt(f"goal-{command.phase}", values)
        yield Piece("task", "phase", f"The commander is to {command.phase}.", text, vital=True)


def compose(
    board: BoardTransaction,
    task: Task,
    agent: str,
    card: Card,
    background: Background,
    ends: tuple[str, ...],
) -> AgentContext:
    guards = ", ".join(f"{name} ({action})" for name, action in background.guardrails.items())
    pieces = [
        Piece("rules", "iron rules", "Every agent gets them.", prompt("rules")),
        Piece(
            "rules",
            "guardrails",
            "From the settings.",
            guards and f"These guardrails watch each step: {guards}.",
        ),
        Piece("role", agent, "From its card.", card.prompt),
        *_work(board, task, background),
        *(_skills(background) if "load_skill" in card.tools else ()),
        *_phase(board, task, background),
    ]
    closing, budget = closing_for(task, ends), board.limits.context
    return AgentContext(
        agent, budget, fitted(pieces, budget - tokens_in(closing)), background.skipped, closing
    )


def closing_for(task: Task, ends: tuple[str, ...]) -> str:
    choice = task.goal_state or task.gate.rebuttable
    return f"End by calling {' or '.join(ends if choice else ends[:1])}." if ends else ""


def uses_lessons(task: Task) -> bool:
    """Whether lessons and knowledge are looked up for it."""
    return task.internal_kind in ("", "approach") and task.definition.type != REPLY
