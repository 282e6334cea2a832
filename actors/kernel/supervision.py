"""Restart policy, as data, and the count of crashes that it is applied to."""

from dataclasses import dataclass, field
from typing import NamedTuple


@dataclass(frozen=True)
class Limits:
    attempts: int = 3  # Crashes on one envelope before it is a dead letter.
    restarts: int = 10  # Crashes within `window` before the supervisor hears of them.
    window: float = 60
    backoff: float = 0.05  # Doubles with each crash in the window.
    max_backoff: float = 5
    turn_deadline: float = 30  # A longer turn counts as a hang.
    mailbox: int = 1000
    batch: int = 512  # Turns in one commit.
    runs: int = 1_000_000  # With effects going at once. The others wait their turn.


@dataclass
class Bucket:
    """Allows a rate, and a burst of a few seconds' worth."""

    BURST = 5
    debt: float = 0
    at: float = 0

    def delay(self, rate: float, now: float) -> float:
        """How long until more may be spent."""
        self.debt, self.at = max(self.debt - (now - self.at) * rate, 0), now
        return max(self.debt / rate - self.BURST, 0)


class Remedy(NamedTuple):
    delay: float
    bury: bool
    escalate: bool


@dataclass
class Health:
    restarts: int = 0
    error: str = ""
    recent: list[float] = field(default_factory=list[float])
    envelope: str = ""
    attempts: int = 0
    failing: bool = False  # Its last turn crashed.
    throttled: int = 0
    bucket: Bucket = field(default_factory=Bucket)

    def crashed(self, envelope: str, error: str, now: float, limits: Limits) -> Remedy:
        self.restarts += 1
        self.error, self.failing = error, True
        self.recent = [*(at for at in self.recent if now - at < limits.window), now]
        self.attempts = self.attempts + 1 if envelope == self.envelope else 1
        self.envelope = envelope
        delay = min(limits.backoff * 2 ** min(len(self.recent) - 1, 20), limits.max_backoff)
        bury = self.attempts >= limits.attempts
        if bury:
            self.envelope = ""
        # A lost envelope is lost work, which only the supervisor can make up for.
        return Remedy(delay, bury, bury or len(self.recent) == limits.restarts)
