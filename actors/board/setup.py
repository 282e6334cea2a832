"""Spawning the board with the cards that the settings give it."""

from msgspec.structs import replace

from ..cards import Card
from ..kernel.instructions import Instruction, Join, Put, Spawn
from ..kernel.routing import CRASHES, EVENTS
from . import actor
from .records import ADDRESS, BUILTIN_WORKERS


def instructions(card: Card, workers: dict[str, Card], chair: Card) -> list[Instruction]:
    """Return the instructions that store the cards, and spawn the board or give it a new card.

    The board may send a worker of any role what its own `card` lets it send a generalist.
    """
    to_workers = {worker.role: card.sends["generalist"] for worker in workers.values()}
    return [
        Put(BUILTIN_WORKERS, "", workers),
        Put(BUILTIN_WORKERS, "chair", {"chair": chair}),
        Spawn(ADDRESS, actor.BEHAVIOUR, replace(card, sends=to_workers | card.sends)),
        *(Join(EVENTS + pattern, ADDRESS) for pattern in actor.EVENTS),
        Join(CRASHES, ADDRESS),
    ]
