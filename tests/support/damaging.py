"""Seeded damage to the file of a real store."""

import lzma
import random
import struct
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import lmdb
from folkmoot.storage.db.store import Store
from folkmoot.storage.upkeep import pages
from folkmoot.storage.upkeep.page_format import BRANCH, LEAF, OVERFLOW

STORED = Path(__file__).parents[1] / "trust/formats/1.mdb.xz"
HARMS = ("zeros", "noise", "patch", "header bit", "pointer bit", "entry bit", "swap", "cut")
KINDS = ("branch", "leaf", "overflow", "free list", "meta 0", "meta 1")
META_BYTES = 152


class Damaged(NamedTuple):
    harm: str
    kind: str
    hit: set[int]  # The pages that have changed.
    data: bytes


class Specimen:
    """A store with real runs in it. Its upgrade on opening leaves it with free pages."""

    def __init__(self, folder):
        folder.mkdir(parents=True)
        (folder / "data.mdb").write_bytes(lzma.decompress(STORED.read_bytes()))
        with closing(Store(folder)) as store:
            store.put(random.Random(0).randbytes(20_000))
            store.flush()
            walk = pages.walk(store)
        assert not walk.damage
        self.data = (folder / "data.mdb").read_bytes()
        self.size = walk.page_size
        self.contents = contents(folder)
        self.pages = {"meta 0": [0], "meta 1": [1]}
        for name, kind in (("branch", BRANCH), ("leaf", LEAF), ("overflow", OVERFLOW)):
            self.pages[name] = [number for number, use in enumerate(walk.uses) if use == kind]
        with (folder / "data.mdb").open("rb") as file:
            self.pages["free list"] = [pages.PageWalk(file).newest_meta().free_list.root]

    def damaged(self, seed):
        """Successive seeds go through every harm to every kind of page."""
        dice = random.Random(seed)
        harm = HARMS[seed % len(HARMS)]
        kind = KINDS[seed // len(HARMS) % len(KINDS)]
        number = dice.choice(self.pages[kind])
        data = bytearray(self.data)
        start = number * self.size
        page = slice(start, start + self.size)
        hit = {number}
        if harm == "zeros":
            data[page] = bytes(self.size)
        elif harm == "noise":
            data[page] = dice.randbytes(self.size)
        elif harm == "patch":
            at = start + dice.randrange(META_BYTES if number < 2 else self.size - 32)
            data[at : at + 32] = dice.randbytes(32)
        elif harm == "swap":
            other = dice.choice(
                [n for n in self.pages[dice.choice(KINDS[:3])] if n != number] or [0]
            )
            second = slice(other * self.size, (other + 1) * self.size)
            data[page], data[second] = data[second], data[page]
            hit.add(other)
        elif harm == "cut":
            del data[start + dice.randrange(1, self.size) :]
            hit = set(range(number, len(self.data) // self.size))
        else:
            data[start + dice.choice(_span(harm, kind, data[page], dice))] ^= 1 << dice.randrange(8)
        return Damaged(harm, kind, hit, bytes(data))


def _span(harm, kind, page, dice):
    """The bytes of the page among which a bit is flipped."""
    if harm == "header bit":
        return range(16)
    if kind == "overflow":
        return range(16, len(page))
    if kind.startswith("meta"):
        return range(16, META_BYTES)
    (lower,) = struct.unpack_from("H", page, 12)
    if harm == "pointer bit":
        return range(16, lower)
    (entry,) = struct.unpack_from("H", page, dice.randrange(16, lower, 2))
    return range(entry, min(entry + 12, len(page)))  # Its header, and the start of its key.


def contents(folder):
    """Every key with its value, as a scan finds it and as a lookup does."""
    with lmdb.open(str(folder), readonly=True, lock=False) as env, env.begin() as txn:
        return [(key, value, txn.get(key)) for key, value in txn.cursor()]
