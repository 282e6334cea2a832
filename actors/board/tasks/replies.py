"""Asking a built-in worker to answer a mention, a mail or a question about a goal."""

from ...kernel.records import HUMAN
from .. import messages as m
from ..transaction import BoardTransaction
from . import create
from .definition import REPLY, TaskDefinition
from .records import Task


def ask_for_reply(
    board: BoardTransaction, worker: str, text: str, about: Task | None
) -> Task | None:
    """File the small task in which a built-in worker replies to the sender.

    A built-in worker gets no reply from another, since the two could loop.
    """
    if board.actor in board.builtin_workers:
        return None
    definition = TaskDefinition(
        title=f"Reply to {board.actor.removeprefix(HUMAN)}",
        description=text[:20_000],
        type=REPLY,
        assignee=worker,
        about=about.id if about else "",
        retries=0,
    )
    filing = m.FileTask(definition=definition, project=about.project if about else "")
    return create.file_task(board, filing, board.actor)
