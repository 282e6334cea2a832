"""What is stored of a trace, so that the next process carries it on. See `runtime/tracing/`."""

import msgspec

from ...actors.kernel.envelope import Facts
from ...storage.db.database import Table


class OpenSpan(msgspec.Struct):
    """A span that has begun. It is sent when it ends."""

    id: int
    parent: int  # 0 for the root.
    began: float
    name: str
    attributes: Facts
    error: str = ""  # Its `error.type`.
    caller: str = ""  # For an assignment or a round, the address that gave it.


class Outline(msgspec.Struct):
    """The spans of one trace that are still open, and those that later spans may belong to."""

    created: float  # When the run or the task was. The trace's id is derived from it.
    # By the actor's address, or by another name for what is no actor's own work.
    open_spans: dict[str, OpenSpan] = {}
    suspended: dict[str, OpenSpan] = {}  # Ended when the work stopped, to begin again with it.
    # Under the same keys, the start and the id of the latest spans, oldest first.
    history: dict[str, list[tuple[float, int]]] = {}


OUTLINES = Table("outline", Outline)  # a run's id, or task-ID
