"""The folder in which the parts of throw-away repositories are kept, each of them made once."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

from ..files.checkout import remove

KEEP = 7 * 24 * 3600  # Seconds after a part's last use.
_making = threading.Lock()


def part(cache: Path, name: str, fill: Callable[[Path], object]) -> Path:
    """Return the folder of a part. If there is none, `fill` is given an empty one first."""
    folder = cache / name
    if not folder.exists():
        with _making:
            if not folder.exists():
                _make(folder, fill)
    folder.touch()
    return folder


def _make(folder: Path, fill: Callable[[Path], object]) -> None:
    partial = folder.with_name("partial")
    remove(bytes(partial))
    partial.mkdir(mode=0o700, parents=True)
    fill(partial)
    for other in folder.parent.iterdir():
        if other.stat().st_mtime < time.time() - KEEP:
            remove(bytes(other))
    partial.rename(folder)
