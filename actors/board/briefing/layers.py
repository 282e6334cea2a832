"""An agent's context as data: pieces in four layers, fitted to a budget, and their log."""

from typing import Literal

import msgspec

from ....storage.text import clip
from ...kernel import documents
from ..records import ADDRESS
from ..tasks.entries import Injection
from ..tasks.records import Task
from ..transaction import BoardTransaction

# The messages are only listed here, since each follows the prompt as a steer.
Layer = Literal["rules", "role", "task", "skills", "messages"]
NEVER_CUT: tuple[Layer, ...] = ("rules", "role")
MIN_CUT = 80  # Tokens. A smaller part of a piece says nothing.


class Piece(msgspec.Struct):
    layer: Layer
    name: str
    why: str
    text: str
    lesson: str = ""
    vital: bool = False  # Without it, the agent would not know why it is at work.
    verbatim: bool = False  # It is never cut, and the budget does not count it.
    tokens: int = 0
    kept: Literal["whole", "cut", "left out"] = "whole"


class AgentContext(msgspec.Struct, frozen=True):
    """All that an agent is told when it takes a task up."""

    agent: str
    budget: int
    pieces: list[Piece]
    skipped: list[str]
    closing: str = ""  # The last line of the prompt, which says how to end the assignment.

    def text(self, *layers: Layer) -> str:
        return "\n\n".join(p.text for p in self.pieces if p.layer in layers and p.text)

    @property
    def system(self) -> str:
        return self.text("rules", "role")

    @property
    def prompt(self) -> str:
        return f"{self.text('task', 'skills')}\n\n{self.closing}".strip()

    @property
    def tokens(self) -> int:
        return sum(piece.tokens for piece in self.pieces) + tokens_in(self.closing)

    @property
    def lessons(self) -> list[str]:
        return [piece.lesson for piece in self.pieces if piece.lesson and piece.text]


def tokens_in(text: str) -> int:
    """Estimate the tokens of a text, since each model counts in its own way."""
    return (len(text.encode()) + 5) // 4 if text else 0


def fit_to_budget(pieces: list[Piece], budget: int) -> list[Piece]:
    """Cut the pieces to the budget, in place, and return those that had any text.

    The rules and the role are never cut. A vital piece gets up to a fifth of the budget, ahead of
    its turn. After any other that does not fit, nothing more goes in.
    """
    pieces = [piece for piece in pieces if piece.text]
    room = budget
    for piece in sorted(pieces, key=lambda piece: (piece.layer not in NEVER_CUT, not piece.vital)):
        needed = tokens_in(piece.text)
        if piece.verbatim:
            piece.tokens = needed
            continue
        allowed = min(room, budget // 5) if piece.vital else room
        if needed > allowed and piece.layer not in NEVER_CUT:
            _shorten(piece, allowed)
        piece.tokens = tokens_in(piece.text)
        room -= piece.tokens if piece.vital else needed
    return pieces


def _shorten(piece: Piece, tokens: int) -> None:
    if tokens < MIN_CUT or piece.lesson:
        piece.text = ""
        piece.kept = "left out"
    else:
        piece.text = _cut(piece.text, tokens)
        piece.kept = "cut"


def _cut(text: str, tokens: int) -> str:
    characters = (tokens - 30) * 4 * len(text) // len(text.encode())
    while True:
        cut = f"{clip(text, characters)}\n(read_board gives more.)"
        if tokens_in(cut) <= tokens:
            return cut
        characters = characters * 3 // 4  # Its ends may be in wider letters than its middle.


def log(board: BoardTransaction, task: Task, context: AgentContext) -> None:
    """Record in the task's thread what its agent was told, and which lessons were among that."""
    if not context.pieces:
        return
    task.learning.lessons = list(dict.fromkeys(task.learning.lessons + context.lessons))
    entry = Injection(
        text=", ".join(piece.name for piece in context.pieces if piece.text),
        agent=context.agent,
        tokens=context.tokens,
        lessons=context.lessons,
        context=documents.publish(board.store, "", "board", context),
    )
    board.add_entry(task, entry, ADDRESS)
