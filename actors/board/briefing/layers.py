"""An agent's context as data: pieces in four layers, fitted to a budget, and their log."""

from typing import Literal

import msgspec

from ....storage.text import clip
from ...kernel import documents
from ..records import ADDRESS, Task
from ..tasks.entries import Injection
from ..transaction import BoardTransaction

Layer = Literal["rules", "role", "task", "skills"]
FIXED: tuple[Layer, ...] = ("rules", "role")
MIN_CUT = 80  # Tokens. A smaller part of a piece says nothing.


class Piece(msgspec.Struct):
    layer: Layer
    name: str
    why: str
    text: str
    lesson: str = ""
    vital: bool = False  # Without it, the agent would not know why it is at work.
    tokens: int = 0
    kept: Literal["whole", "cut", "left out"] = "whole"


class AgentContext(msgspec.Struct, frozen=True):
    agent: str
    budget: int
    pieces: list[Piece]
    skipped: list[str]
    closing: str = ""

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
    """An estimate, since each model counts in its own way."""
    return (len(text.encode()) + 5) // 4 if text else 0


def _cut(text: str, tokens: int) -> str:
    part = (tokens - 30) * 4 * len(text) // len(text.encode())
    while tokens_in(cut := f"{clip(text, part)}\n(read_board gives more.)") > tokens:
        part = part * 3 // 4  # Its ends may be in wider letters than its middle.
    return cut


def fitted(pieces: list[Piece], budget: int) -> list[Piece]:
    """The rules and the role are never cut. A vital piece gets up to a fifth of the budget, ahead
    of its turn. After any other that does not fit, nothing more goes in."""
    pieces, room = [piece for piece in pieces if piece.text], budget
    for piece in sorted(pieces, key=lambda p: (p.layer not in FIXED, not p.vital)):
        needs, allowed = tokens_in(piece.text), min(room, budget // 5) if piece.vital else room
        if needs > allowed and piece.layer not in FIXED:
            cut = allowed >= MIN_CUT and not piece.lesson
            piece.text, piece.kept = (_cut(piece.text, allowed), "cut") if cut else ("", "left out")
        piece.tokens = tokens_in(piece.text)
        room -= piece.tokens if piece.vital else needs
    return pieces


def log(board: BoardTransaction, task: Task, told: AgentContext) -> None:
    if not told.pieces:
        return
    task.lessons = [*dict.fromkeys(task.lessons + told.lessons)]
    entry = Injection(
        text=", ".join(piece.name for piece in told.pieces if piece.text),
        agent=told.agent,
        tokens=told.tokens,
        lessons=told.lessons,
        context=documents.publish(board.store, "", "board", told),
    )
    board.note(task, entry, ADDRESS)
