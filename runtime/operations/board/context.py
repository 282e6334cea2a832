"""Showing what an agent would be told of a task, or was, and why."""

from typing import Annotated

import msgspec
from msgspec import Meta

from ....actors.board.briefing import briefs, context
from ....actors.board.briefing.layers import AgentContext, Piece
from ....actors.board.dispatching import builtin_workers
from ....actors.board.records import CODE, Task
from ....actors.board.tasks.entries import ENTRIES, Injection
from ....actors.board.transaction import BoardTransaction
from ....actors.kernel import documents
from ....actors.kernel.records import HUMAN
from ....actors.user_files.apply import current_main_line
from ....storage.db.database import numbered
from ....storage.errors import NotFound
from ...config import cards
from ..base import Caller, Operation
from ..launch import background
from ..launch.launching import configured
from ..launch.preparing import starting_point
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
        if task.holder != caller.me.address:  # It has the repository's files and docs in it.
            caller.require("view", "Another's context")
        if isinstance(entry, Injection):
            told = documents.load(caller.store, entry.context, AgentContext)
        elif self.number:
            raise NotFound(f"Task {task.id} has no injection {self.number}.")
        else:
            told = _preview(caller, task, self.agent.strip().lower())
        shown = told.system, told.prompt, told.pieces, told.skipped
        return Context(task.id, told.agent, bool(self.number), told.budget, told.tokens, *shown)


def _preview(caller: Caller, task: Task, agent: str) -> AgentContext:
    store = caller.store
    with store.read() as txn:
        board = BoardTransaction.read_only(store, txn)
        project, team = board.project(task.project), board.builtin_workers | board.attached
    repo, (settings, _, _) = configured(caller, project, [])
    if agent and agent not in team:
        raise NotFound(f"There is no agent {agent!r}.", f"The team: {', '.join(team)}.")
    if task.needed_type == CODE and not agent:
        told = background.for_a_run(caller, settings, briefs.gist(task)).experience_log
        return documents.load(store, told, AgentContext)
    if task.tree is None and project.path:
        task.base = task.tree = current_main_line(
            store, project, starting_point(caller, repo).tree
        ).tree
    found = background.for_a_worker(caller, settings, task, task.tree or "")[1]
    able = (name for name, card in team.items() if task.needed_type in card.handles)
    holder = task.holder * (task.status != "pending")
    name = next((n for n in (agent, holder, task.meant_for, *able) if n in team), "")
    with store.read() as txn:
        board = BoardTransaction.read_only(store, txn)
        ends = builtin_workers.ending_tools(board, task) if name in board.builtin_workers else ()
        card = team.get(name) or cards.shipped("worker")
        return context.compose(board, task, name or "an attached agent", card, found, ends)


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
            task, board = (
                find_task(txn, self.project, self.task),
                BoardTransaction.read_only(caller.store, txn),
            )
            if caller.me.address.startswith(HUMAN):
                return Brief(task.id, briefs.full(board, task))
            own = board.held_by(caller.me.address)
            return Brief(task.id, briefs.seen_from(board, own, task))
