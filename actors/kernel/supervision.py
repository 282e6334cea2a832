"""The router's limits, each actor's record of crashes, and the limiter of rates."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple


@dataclass(frozen=True)
class Limits:
    """The router's limits. Times are in seconds."""

    attempts: int = 3  # Crashes on one envelope before it is a dead letter.
    restarts: int = 10  # Crashes within `window` before the parent hears of them.
    window: float = 60
    backoff: float = 0.05  # Doubles with each crash in the window.
    max_backoff: float = 5
    turn_deadline: float = 30  # A longer turn counts as a hang.
    mailbox: int = 1000  # Envelopes in one mailbox. Answers are let in beyond this.
    batch: int = 512  # Turns in one commit.
    runs: int = 1_000_000  # Runs with effects going at once. The others are queued.


@dataclass
class Bucket:
    """A leaky bucket, which allows a rate, and a burst of a few seconds' worth."""

    BURST_SECONDS = 5
    debt: float = 0
    drained_at: float = 0

    def delay(self, rate: float, now: float) -> float:
        """Pay off the debt up to `now`, and return how long it is until more may be spent."""
        self.debt = max(self.debt - (now - self.drained_at) * rate, 0)
        self.drained_at = now
        return max(self.debt / rate - self.BURST_SECONDS, 0)

    def spend(self, cost: float, rate: float, now: float) -> float:
        """Add `cost` to the debt, and return the delay that follows."""
        self.delay(rate, now)
        self.debt += cost
        return self.delay(rate, now)


class Remedy(NamedTuple):
    """What the router does about a crash."""

    delay: float  # Before the restart.
    dead_letter: bool  # Whether it gives up on the envelope.
    escalate: bool  # Whether it tells the actor's parent.


@dataclass
class Health:
    """What the router remembers of one actor's crashes and rate. It is not stored."""

    restarts: int = 0
    error: str = ""  # That of the last crash.
    failing: bool = False  # Its last turn crashed.
    recent_crashes: list[float] = field(default_factory=list[float])
    envelope_id: str = ""  # The envelope that it last crashed on.
    attempts: int = 0  # Crashes in a row on that envelope.
    throttled: int = 0
    bucket: Bucket = field(default_factory=Bucket)

    def record_crash(self, envelope_id: str, error: str, now: float, limits: Limits) -> Remedy:
        self.restarts += 1
        self.error = error
        self.failing = True
        earlier = [at for at in self.recent_crashes if now - at < limits.window]
        self.recent_crashes = [*earlier, now]
        self.attempts = self.attempts + 1 if envelope_id == self.envelope_id else 1
        dead_letter = self.attempts >= limits.attempts
        self.envelope_id = "" if dead_letter else envelope_id
        return Remedy(
            delay=min(limits.backoff * 2 ** min(len(earlier), 20), limits.max_backoff),
            dead_letter=dead_letter,
            # A lost envelope is lost work, which only the parent can make up for.
            escalate=dead_letter or len(self.recent_crashes) == limits.restarts,
        )


class Pulse(NamedTuple):
    """How an actor has fared since this process began."""

    state: Literal["idle", "working", "throttled", "failing"]
    seconds: float  # For how long its present turn has run.
    restarts: int
    throttled: int
    error: str
