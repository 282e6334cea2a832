"""Waiting until the actors have nothing left to do, and skipping the time until they have."""

import time

from ...actors.kernel.kernel import Kernel
from ...actors.kernel.records import ACTORS, EFFECTS, MAIL, TIMERS
from ...storage.db.database import Txn
from ...storage.errors import Error


def until_idle(kernel: Kernel, timeout: float) -> None:
    if not kernel.wait(lambda txn: None if _has_work(txn, kernel.now()) else True, timeout):
        raise Error(f"The plugin is still busy after {timeout:g} s.")


def _has_work(txn: Txn, now: float) -> bool:
    recipients = (ACTORS.get(txn, envelope.recipient) for _, envelope in MAIL.items(txn))
    return (
        any(actor and not actor.is_outside for actor in recipients)
        or any(EFFECTS.items(txn))
        or _next_timer(txn) <= now
    )


def _next_timer(txn: Txn) -> float:
    return min((timer.due for _, timer in TIMERS.items(txn)), default=float("inf"))


def skip(kernel: Kernel, seconds: float, timeout: float) -> None:
    """Move the clock from timer to timer. It stands still at each, so that none rings late."""
    give_up_at = time.monotonic() + timeout
    now = kernel.now()
    end = now + seconds
    try:
        while True:
            kernel.set_time(now, running=False)
            until_idle(kernel, timeout)
            if now == end:
                return
            if time.monotonic() > give_up_at:
                raise Error(
                    f"Timers kept ringing for {timeout:g} s, with {end - now:,.0f} s left to skip.",
                    "Skip less, or give the harness a longer timeout.",
                )
            with kernel.store.read() as txn:
                now = min(_next_timer(txn), end)
    finally:
        kernel.set_time(now, running=True)
