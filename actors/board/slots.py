"""The names of the board's timers and effects.

A slot is a purpose and then an id, so its name says what a result or a timer is about.
"""

from enum import StrEnum


class Slot(StrEnum):
    # Effects.
    LAUNCH = "launch"
    RECOMMEND = "survey"
    CHECK = "check"
    MERGE = "land"  # Of a project.
    # Timers.
    LAPSE = "lapse"
    OFFER = "offer"
    SCHEDULE = "cron"  # Of a schedule.
    HEALTH = "health"  # Of the whole board.

    def of(self, id: str) -> str:
        """Return the slot's name for one task, unless the comments above say otherwise."""
        return f"{self}/{id}"
