"""How many planted faults may be tried side by side."""

import os
import threading
from collections.abc import Generator
from contextlib import ExitStack, contextmanager

from ..sandbox import sandboxes
from ..settings.run import RunSettings

_SPARE = threading.Semaphore(len(os.sched_getaffinity(0)) - 1)  # For all appraisals together.


@contextmanager
def at_once(settings: RunSettings, wanted: int) -> Generator[int]:
    """Yield how many test runs may go at once: 1, and one more for each core that is borrowed."""
    most = min(wanted, settings.tests.parallel) if _share_nothing(settings) else 1
    with ExitStack() as stack:
        count = 1
        while count < most and _SPARE.acquire(blocking=False):
            stack.callback(_SPARE.release)
            count += 1
        yield count


def _share_nothing(settings: RunSettings) -> bool:
    """Whether two runs cannot meet at a port or a database, which would pass for a fault caught."""
    tests = settings.tests
    if settings.cluster.scheduler or tests.bind or sandboxes.tests_network(tests):
        return False
    return sandboxes.require(settings) == "bubblewrap"
