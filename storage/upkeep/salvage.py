"""Copying what can still be read of a damaged store, without giving its file to LMDB."""

import os
from pathlib import Path
from typing import BinaryIO

from ..db.database import DATA, MAX_KEY, write_copy
from ..errors import DamagedStore
from . import pages
from .page_format import Meta
from .pages import PageWalk


def salvage(source: Path, folder: Path) -> list[str]:
    """Copy every record in a sound page into the empty `folder`. Return a line for each loss.

    Nobody may write to `source` meanwhile.
    """
    with (source / DATA).open("rb") as file:
        meta, losses = _best_commit(file, source)
        walk = PageWalk(file)
        records = (
            (entry.key, os.pread(file.fileno(), entry.size, entry.offset))
            for entry in walk.entries(meta)
            if 0 < len(entry.key) <= MAX_KEY
        )
        write_copy(source, records, folder)
    return losses + [f"page {page.number}: {page}" for page in walk.damage]


def _best_commit(file: BinaryIO, source: Path) -> tuple[Meta, list[str]]:
    """The file holds the last two commits. The older serves if the damage has spared more of it."""
    newest = PageWalk(file).newest_meta()
    metas = PageWalk(file).sound_metas()
    counts = {meta: sum(1 for _ in PageWalk(file).entries(meta)) for meta in reversed(metas)}
    if not any(counts.values()):
        raise DamagedStore(f"No record in {source} can be reached.", pages.RESTORE)
    if newest and counts[newest] == newest.records.entries:
        return newest, []
    best = max(counts, key=lambda meta: counts[meta])
    if best == newest:
        return best, []
    return best, ["The last commit may be missing, since its pages are damaged."]
