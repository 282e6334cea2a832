"""Composing what an agent is told of its task: four layers under a budget, cut from the last."""

from collections.abc import Iterator

from msgspec.structs import replace

from ...agents.prompts import prompt
from ...cards import Card
from ..hearing import sending
from ..messages import Background
from ..planning import plan_checks
from ..planning.state import GoalState
from ..tasks.definition import DISTIL, REPLY, TRIAGE
from ..tasks.entries import Comment
from ..tasks.records import Message, Task
from ..transaction import BoardTransaction
from . import briefs
from .layers import AgentContext, Piece, fit_to_budget, tokens_in


def compose(
    board: BoardTransaction,
    task: Task,
    agent: str,
    card: Card,
    background: Background,
    ending_tools: tuple[str, ...],
) -> AgentContext:
    """Return all that `agent` is told when it takes the task up afresh."""
    messages = _messages_for(task, agent)
    pieces = [
        *_rules(background),
        Piece(layer="role", name=agent, why="From its card.", text=card.prompt),
        *_about_the_task(board, task, background, {message.entry for message in messages}),
    ]
    if "load_skill" in card.tools:
        pieces += _skills(background)
    if task.goal_state:
        # This comes last, apart from the person's words, which a small model would mistake it for.
        pieces.append(_phase(board, task, task.goal_state, background))
    for message in messages:
        text = sending.text_of(board, message)
        why = "It is for whoever does the work."
        pieces.append(Piece(layer="messages", name="message", why=why, text=text, verbatim=True))
    closing = _closing(task, ending_tools)
    budget = board.limits.context
    return AgentContext(
        agent=agent,
        budget=budget,
        pieces=fit_to_budget(pieces, budget - tokens_in(closing)),
        skipped=background.skipped,
        closing=closing,
    )


def _messages_for(task: Task, agent: str) -> list[Message]:
    """Return the messages that follow the prompt, but for mail. A goal's chat has the read ones."""
    messages = [message for message in sending.for_agent(task, agent) if not message.mail_id]
    return [message for message in messages if not (task.is_goal and message.is_read)]


def for_a_run(background: Background, budget: int) -> AgentContext:
    """Return what a run's coder gets beside the requirement and spec, which are never cut."""
    pieces = fit_to_budget([*_lessons(background), *_skills(background)], budget)
    return AgentContext(agent="run", budget=budget, pieces=pieces, skipped=background.skipped)


def for_a_pm(background: Background, coders: AgentContext) -> str:
    """Return the part of what a run's coder gets that its pm gets too.

    The tester may fork the pm's context, and a lesson that was learned may tell how a coder went
    about this very requirement.
    """
    learned = {match.id for match in background.lessons if not match.by_hand}
    return replace(coders, pieces=[p for p in coders.pieces if p.lesson not in learned]).prompt


def uses_lessons(task: Task) -> bool:
    """Whether lessons and knowledge are looked up for the task."""
    return task.meta.internal_kind in ("", "approach") and task.definition.type != REPLY


def _rules(background: Background) -> Iterator[Piece]:
    yield Piece(
        layer="rules", name="common rules", why="Every agent gets them.", text=prompt("rules")
    )
    guardrails = ", ".join(f"{name} ({action})" for name, action in background.guardrails.items())
    if guardrails:
        text = f"These guardrails watch each step: {guardrails}."
        yield Piece(layer="rules", name="guardrails", why="From the settings.", text=text)


def _piece(name: str, why: str, text: str, heading: str = "", *, vital: bool = False) -> Piece:
    """Make a piece of the task layer. With no text it gets no heading, and is left out later."""
    if text:
        text = f"{heading}\n{text}".strip()
    return Piece(layer="task", name=name, why=why, text=text, vital=vital)


def _about_the_task(
    board: BoardTransaction, task: Task, background: Background, steered: set[int]
) -> Iterator[Piece]:
    """Yield the task layer, most important first. The entries `steered` come as steers instead."""
    lead = "A person has given you this goal" if task.is_goal else "Your task"
    yield _piece("terms", "What is asked for.", briefs.definition_text(task), f"{lead}, {task.id}:")
    if task.meta.internal_kind == DISTIL:
        return
    yield _piece("news", "Why it is back.", task.work.news, vital=True)
    if task.goal_state:
        yield from _about_the_goal(board, task, task.goal_state, steered)
    elif task.definition.about and task.is_internal:
        yield from _about_the_subject(board, board.subject_of(task))
    elif task.definition.about:
        yield _piece(
            "subject", "It is about that task.", briefs.full(board, board.subject_of(task))
        )
    has_escalated_child = task.hierarchy.child_counts.get("escalated")
    if task.meta.internal_kind == TRIAGE or (task.is_goal and has_escalated_child):
        yield _piece("team", "It may reassign a task.", briefs.team(board), "The team:")
    if not task.is_goal:
        yield _piece("plan", "It was reviewed.", task.gate.approach, "The plan:")
    yield _piece("handoff", "The previous one.", _last_handoff(board, task), "The last handoff:")
    protocol, rules = background.protocol
    heading = "The work is reviewed by these:"
    yield _piece(f"protocol {protocol}", "By the type of the task.", rules, heading)
    yield from _lessons(background)
    for how, other in briefs.related(board, task):
        yield _piece(other.id, f"{how} that task.", briefs.summary(board, other), f"{how}:")
    yield _piece("files", "Its workspace.", background.workspace)
    if not task.is_goal:
        yield _piece(
            "thread", "What was said and done.", briefs.history(board, task, steered), "So far:"
        )
    for source, text in background.knowledge:
        heading = f"This may help. Source: {source}"
        yield _piece(source, "It shares words with the task.", text, heading)


def _about_the_subject(board: BoardTransaction, subject: Task) -> Iterator[Piece]:
    """Yield what a reviewer judges: what was asked for, word for word, and what came of it."""
    yield Piece(
        layer="task",
        name="requirement",
        why="The work is judged by it.",
        text=briefs.asked_for(subject),
        verbatim=True,
    )
    yield _piece("subject", "It is about that task.", briefs.progress(board, subject))


def _about_the_goal(
    board: BoardTransaction, goal: Task, state: GoalState, steered: set[int]
) -> Iterator[Piece]:
    events = "\n".join(state.events)
    yield _piece("events", "What woke it.", events, "Since your last turn:", vital=True)
    chat = briefs.chat(board, goal, steered)
    yield _piece("chat", "What people have said.", chat, "The chat:", vital=True)
    yield _piece("tasks", "The commander sees all.", briefs.goal_progress(board, goal))


def _last_handoff(board: BoardTransaction, task: Task) -> str:
    """Return the newest handoff that the task's news does not hold already."""
    for entry in board.thread(task):
        if (
            isinstance(entry, Comment)
            and entry.kind == "handoff"
            and entry.text not in task.work.news
        ):
            return entry.text
    return ""


def _lessons(background: Background) -> Iterator[Piece]:
    for match in background.lessons:
        yield Piece(
            layer="task",
            name=f"lesson {match.id}",
            why=f"It shares these stems with the task: {', '.join(match.shared)}.",
            text=f"From earlier work. {match.text}",
            lesson=match.id,
        )


def _skills(background: Background) -> Iterator[Piece]:
    for name, description in background.skills.items():
        text = f"With load_skill, {name}: {description}"
        yield Piece(layer="skills", name=f"skill {name}", why="It is active.", text=text)


def _phase(board: BoardTransaction, goal: Task, state: GoalState, background: Background) -> Piece:
    """Return the commander's instructions for the phase that its goal is in."""
    values = {
        "types": ", ".join(plan_checks.plannable_types(board, goal, background.pipelines)),
        "most": str(board.limits.plan),
        "rounds": str(board.limits.questions - state.question_rounds),
    }
    return Piece(
        layer="task",
        name="phase",
        why=f"The commander is to {state.phase}.",
        text=prompt(f"goal-{state.phase}", values),
        vital=True,
    )


def _closing(task: Task, ending_tools: tuple[str, ...]) -> str:
    if not ending_tools:
        return ""
    has_choice = task.is_goal or task.gate.rebuttable
    names = " or ".join(ending_tools) if has_choice else ending_tools[0]
    return f"End by calling {names}."
