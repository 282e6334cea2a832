"""Having the clock fire the stored timers. Runs in the router's thread."""

from collections.abc import Callable

from ...storage.db.database import Txn
from .clock import Clock
from .records import TIMERS, Timer


class Timers:
    """Keeps one alarm on the clock for each stored timer that has been set.

    `post` has a function called in the router's thread. `fire` is called there when a timer is
    due, with its slot key.
    """

    def __init__(
        self,
        clock: Clock,
        post: Callable[[Callable[[], None]], None],
        fire: Callable[[str, Timer], None],
    ) -> None:
        self._clock = clock
        self._post = post
        self._fire = fire
        self._alarms: dict[str, int] = {}  # The clock's number for each timer, by slot key.

    def set(self, key: str, timer: Timer) -> None:
        self.cancel(key)
        seconds = timer.due - self._clock.now()
        if seconds > 0 and not self._clock.is_running:
            return  # Setting the clock sets the timers again.

        def ring() -> None:
            if self._alarms.get(key) == alarm:
                del self._alarms[key]
            self._fire(key, timer)

        alarm = self._clock.after(seconds, lambda: self._post(ring))
        self._alarms[key] = alarm

    def set_stored(self, txn: Txn, key_prefix: str = "") -> None:
        for key, timer in TIMERS.items(txn, key_prefix):
            self.set(key, timer)

    def cancel(self, key: str) -> None:
        if key in self._alarms:
            self._clock.cancel(self._alarms.pop(key))
