"""What was last seen of a directory, so that what is unchanged need not be read again."""

import os
import stat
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


def has_more_names(seen: Seen, limit: int) -> bool:
    """Whether a folder holds more than `limit` names, at any depth."""
    count = 0
    pending = [seen]
    while pending and count <= limit:
        names = pending.pop().names or {}
        count += len(names)
        pending += names.values()
    return count > limit


def unchanged_folders(
    root: bytes, seen: Seen, also_ignore: Callable[[bytes], bool]
) -> dict[bytes, int]:
    """Find the folders in which, at any depth, every stamp holds and nothing is ignored.

    Return how many files each holds, by its path from `root`, which has a closing slash.
    Under the same rules, a scan would find in them just what it found before.
    """
    unchanged: dict[bytes, int] = {}

    def visit(prefix: bytes, names: dict[bytes, Seen]) -> int | None:
        """Note the unchanged folders in this one. Return its file count, or None if it changed."""
        files = 0
        has_changed = False
        for name, old in names.items():
            path = prefix + name
            if old.entry is None or also_ignore(path):
                has_changed = True
                continue
            try:
                status = os.lstat(root + path)
            except OSError:
                has_changed = True
                continue
            if stamp(status) != old.stamp or old.ignored:
                has_changed = True
                if old.names and stat.S_ISDIR(status.st_mode):
                    visit(path + b"/", old.names)
            elif old.names is None:
                files += 1
            elif (files_within := visit(path + b"/", old.names)) is None:
                has_changed = True
            else:
                unchanged[path] = files_within
                files += files_within
        return None if has_changed else files

    visit(b"", seen.names or {})
    return unchanged
