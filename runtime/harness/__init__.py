"""Testing a plugin on the real runtime, in a data directory of its own. These names are public."""

from .assignments import Work
from .harness import Harness
from .tasks import Entry, Task

__all__ = ["Entry", "Harness", "Task", "Work"]
