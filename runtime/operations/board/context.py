"""Showing what an agent would be told of a task, or was, and why."""

from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from ....actors.board.briefing import briefs, context
from ....actors.board.briefing.layers import AgentContext, Piece
from ....actors.board.dispatching import ending_tools, starting_tree
from ....actors.board.main_line import syncing
from ....actors.board.tasks.definition import CODE
from ....actors.board.tasks.entries import ENTRIES, Injection
from ....actors.board.tasks.records import Task
from ....actors.board.transaction import BoardTransaction
from ....actors.cards import Card
from ....actors.kernel import documents
from ....actors.kernel.records import HUMAN
from ....storage.db.database import numbered
from ....storage.errors import NotFound
from ...config import cards
from ...launch import background
from ...launch.configuring import configure_project
from ...launch.preparing import scan_repository
from ..base import Caller, Operation
from .tasks import find_task


class Context(msgspec.Struct, frozen=True):
    task: str
    agent: str
    logged: bool  # It was told this. Otherwise it would be, if it started afresh now.
    budget: int
    tokens: int
    system: str
    prompt: str
    pieces: list[Piece]
    skipped: list[str]


class ShowContext(Operation[Context], frozen=True):
    """Show what an agent would be told if it took a task up now, piece by piece, and why."""

    ROUTE = "GET /api/projects/{project}/tasks/{task}/context"
    NEEDS = "board"
    project: str
    task: str
    agent: Annotated[str, Meta(max_length=100, description="By default, the likeliest.")] = ""
    number: Annotated[int, Meta(ge=0, le=10**9, description="That of a logged injection.")] = 0

    def perform(self, caller: Caller) -> Context:
        caller.runtime.apply_settings()
        with caller.store.read() as txn:
            task = find_task(txn, self.project, self.task)
            entry = ENTRIES.get(txn, f"{task.id}|{numbered(self.number)}")
        if task.holder != caller.me.address:  # A context holds the repository's files and docs.
            caller.require("view", "Another's context")
        if isinstance(entry, Injection):
            composed = documents.load(caller.store, entry.context, AgentContext)
        elif self.number:
            raise NotFound(f"Task {task.id} has no injection {self.number}.")
        else:
            composed = _preview(caller, task, self.agent.strip().lower())
        return Context(
            task=task.id,
            agent=composed.agent,
            logged=bool(self.number),
            budget=composed.budget,
            tokens=composed.tokens,
            system=composed.system,
            prompt=f"{composed.prompt}\n\n{composed.text('messages')}".strip(),
            pieces=composed.pieces,
            skipped=composed.skipped,
        )


def _preview(caller: Caller, task: Task, agent: str) -> AgentContext:
    """Compose what `agent`, or else the likeliest one, would be told if it took the task now."""
    runtime = caller.runtime
    store = caller.store
    with store.read() as txn:
        board = BoardTransaction.read_only(store, txn)
        project = board.project(task.project)
        team = board.builtin_workers | board.attached
    settings = configure_project(runtime, project, verify=[]).settings
    if agent and agent not in team:
        raise NotFound(f"There is no agent {agent!r}.", f"The team: {', '.join(team)}.")
    if task.needed_type == CODE and not agent:
        log = background.for_a_run(runtime, settings, briefs.gist(task)).experience_log
        return documents.load(store, log, AgentContext)
    if task.code.tree is None and project.path:
        scan = scan_repository(runtime, Path(settings.repo))
        starting_tree.put_on_line(task, syncing.sync_with(store, project, scan.tree))
    gathered = background.for_a_worker(runtime, settings, task, task.code.tree or "")
    agent = agent or _likeliest_agent(task, team)
    card = team.get(agent) or cards.shipped("worker")
    with store.read() as txn:
        board = BoardTransaction.read_only(store, txn)
        is_builtin = agent in board.builtin_workers
        ends = ending_tools.for_task(board, task) if is_builtin else ()
        name = agent or "an attached agent"
        return context.compose(board, task, name, card, gathered.background, ends)


def _likeliest_agent(task: Task, team: dict[str, Card]) -> str:
    holder = "" if task.status == "pending" else task.holder
    able = [name for name, card in team.items() if task.needed_type in card.handles]
    return next((name for name in (holder, task.meant_for, *able) if name in team), "")


class Brief(msgspec.Struct, frozen=True):
    task: str
    text: str


class ShowBrief(Operation[Brief], frozen=True):
    """Read a task in words: in full if it is yours, in summary if it is near one of yours, and
    otherwise as one line. A person reads it in full."""

    ROUTE = "GET /api/projects/{project}/tasks/{task}/brief"
    NEEDS = "board"
    project: str
    task: str

    def perform(self, caller: Caller) -> Brief:
        with caller.store.read() as txn:
            task = find_task(txn, self.project, self.task)
            board = BoardTransaction.read_only(caller.store, txn)
            if caller.me.address.startswith(HUMAN):
                return Brief(task.id, briefs.full(board, task))
            held = board.held_by(caller.me.address)
            return Brief(task.id, briefs.seen_from(board, held, task))
