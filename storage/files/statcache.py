"""What was last seen of a directory, so that what is unchanged need not be read again."""

import os
from collections.abc import Callable
from operator import attrgetter

import msgspec

from ..content.trees import Entry

Stamp = tuple[int, int, int, int]
stamp: Callable[[os.stat_result], Stamp] = attrgetter(
    "st_size", "st_ino", "st_mtime_ns", "st_ctime_ns"
)

# File times come from a coarse clock, so a file stamped this recently could change unseen.
TICK_NS = 20_000_000
WHOLE_SECONDS_TICK_NS = 2_000_000_000


class Seen(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """A file or a folder. While its stamp holds, so does a file's `entry` or a folder's names.

    A folder's `entry` is the listing of the entries of its `names`.
    """

    entry: Entry | None = None  # None for what is left out of the tree.
    stamp: Stamp | None = None
    names: "dict[bytes, Seen] | None" = None
    rules: int | None = None  # The key of the ignore rules that `ignored` comes from.
    ignored: frozenset[bytes] = frozenset()


UNSEEN = Seen()


def if_reliable(file_stamp: Stamp, read_at: int) -> Stamp | None:
    """Return the stamp if any write from `read_at` on must change it, and otherwise None."""
    _, _, modified, changed = file_stamp
    tick = TICK_NS if changed % 1_000_000_000 else WHOLE_SECONDS_TICK_NS
    return file_stamp if max(modified, changed) < read_at - tick else None
