"""Taking files out of every tree in a store.

An object's address is that of its content, so all that leads to one which changes is written anew.
As in a sweep, whatever looks like an address counts as one. Nobody else may have the store open.
"""

from collections.abc import Callable, Collection
from typing import Any

import msgspec

from ..content import trees
from ..db.store import Store
from ..files.user_folders import LAST_SCANS
from .garbage import digests, records, sweep

Edit = Callable[[bytes], bytes]
File = tuple[bytes, str]  # A path, and the address of a content that it has.


def remove_files(store: Store, files: Collection[File], edit: Edit) -> None:
    """Take `files` out of every tree, and free their content.

    `edit` may change each object that is neither a tree nor plainly a file's content.
    """
    with store.write() as txn:
        for key, _ in list(LAST_SCANS.items(txn)):  # They are caches, which name files too.
            LAST_SCANS.delete(txn, key)
    rewriter = _Rewriter(store, files, edit)
    changed: list[tuple[bytes, bytes, bytes]] = []
    with store.read() as txn:
        for key, data in records(txn):
            new_key = rewriter.readdress(key)
            new_data = rewriter.readdress(data)
            if (new_key, new_data) != (key, data):
                changed.append((key, new_key, new_data))
    with store.write() as txn:
        for key, new_key, new_data in changed:
            txn.delete(key)
            txn.put(new_key, new_data)
    store.uses.forget()  # No work is under way that could need them.
    sweep(store)
    store.compact()  # Free pages keep what they held.


class _Rewriter:
    def __init__(self, store: Store, files: Collection[File], edit: Edit) -> None:
        self._store = store
        self._files = set(files)
        self._folders = {folder for path, _ in files for folder in trees.parents(path)}
        self._edit = edit
        self._new: dict[str, str] = {}  # Each object's address afterwards.

    def readdress(self, data: bytes) -> bytes:
        """Put the new addresses in `data`. They are as long as the old, so any encoding holds."""
        for address in self._addresses_in(data):
            self._rewrite(address)
            data = data.replace(address.encode(), self._new[address].encode())
        return data

    def _addresses_in(self, data: bytes) -> set[str]:
        return set(filter(self._store.has, set(digests(data))))

    def _rewrite(self, first: str) -> None:
        """Rewrite an object, after all that it names.

        A context is too long a chain for recursion.
        """
        pending = [first]
        while pending:
            address = pending[-1]
            if address in self._new:
                pending.pop()
                continue
            data = self._store.peek(address)
            if _decodes(data, trees.LISTING):
                self._new[address] = self._rewrite_tree(address, b"") or self._store.save([])
            elif not _decodes(data, _ANYTHING):  # A file's content.
                self._new[address] = address
            elif waiting := [inner for inner in self._addresses_in(data) if inner not in self._new]:
                pending += waiting
            else:
                new = self._edit(self.readdress(data))
                self._new[address] = address if new == data else self._store.put(new)

    def _rewrite_tree(self, tree: str, folder: bytes) -> str:
        before = trees.listing(self._store, tree)
        after: trees.Listing = {}
        for name, entry in before.items():
            path = trees.join(folder, name)
            if trees.subtree(entry) and path in self._folders:
                if inner_tree := self._rewrite_tree(entry.ref, path):
                    after[name] = trees.Entry("dir", inner_tree)
            elif (path, entry.ref) not in self._files:
                after[name] = entry
        return tree if after == before else trees.put_listing(self._store, after)


_ANYTHING = msgspec.msgpack.Decoder(msgspec.Raw)


def _decodes(data: bytes, decoder: "msgspec.msgpack.Decoder[Any]") -> bool:
    try:
        decoder.decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return False
    return True
