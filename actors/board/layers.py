"""An agent's context as data: pieces in four layers, fitted to a budget, and their log."""

from typing import Literal

import msgspec

from ...storage.text import clip
from ..kernel import documents
from .entries import Injection
from .records import ADDRESS, Task
from .sheet import Sheet

Layer = Literal["rules", "role", "task", "skills"]
MIN_CUT = 100  # Tokens. A smaller part of a piece says nothing.


class Piece(msgspec.Struct):
    layer: Layer
    name: str
    why: str
    text: str
    lesson: str = ""
    tokens: int = 0
    kept: Literal["whole", "cut", "left out"] = "whole"


class Told(msgspec.Struct, frozen=True):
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


def fitted(pieces: list[Piece], room: int) -> list[Piece]:
    """The rules and the role are never cut. After a piece that is, nothing more goes in."""
    for piece in (pieces := [piece for piece in pieces if piece.text]):
        if (needs := tokens_in(piece.text)) > room and piece.layer in ("task", "skills"):
            cut = room >= MIN_CUT and not piece.lesson
            part = (room - 15) * 4 * len(piece.text) // len(piece.text.encode())
            while (
                cut and tokens_in(clip(piece.text, part)) > room
            ):  # Its ends may be in wider letters.
                part = part * 3 // 4
            piece.text, piece.kept = (clip(piece.text, part), "cut") if cut else ("", "left out")
        piece.tokens, room = tokens_in(piece.text), room - needs
    return pieces


def log(sheet: Sheet, task: Task, told: Told) -> None:
    if not told.pieces:
        return
    task.lessons = [*dict.fromkeys(task.lessons + told.lessons)]
    entry = Injection(
        text=", ".join(piece.name for piece in told.pieces if piece.text),
        agent=told.agent,
        tokens=told.tokens,
        lessons=told.lessons,
        context=documents.publish(sheet.store, "", "board", told),
    )
    sheet.note(task, entry, ADDRESS)
