"""Bringing a tree from one store to another, by the objects that the other lacks."""

from collections.abc import Iterable, Iterator, Mapping

from ..db.store import Store
from ..errors import Error, StoreError
from . import trees

MAX_MADE = 1 << 30
Objects = dict[str, bytes]  # By address.


def missing_objects(store: Store, tree: str, complete: set[str]) -> list[str]:
    """Return the addresses that the store lacks for `tree`. Each may name more that it lacks.

    `complete` holds trees that are known to lack nothing, and is added to.
    """
    if not tree or tree in complete:
        return []
    if not store.has(tree):
        return [tree]
    missing: list[str] = []
    for entry in trees.listing(store, tree).values():
        if entry.kind == "dir":
            missing += missing_objects(store, entry.ref, complete)
        elif store.has(entry.ref):
            missing += (ref for ref in trees.chunk_refs(store, entry) if not store.has(ref))
        else:
            missing.append(entry.ref)
    if not missing:
        complete.add(tree)
    return missing


def _new_addresses(store: Store, old: str, new: str) -> Iterator[str]:
    """Yield the addresses in the tree `new`, less those that `old` has at the same path."""
    if new and new != old:
        yield new
        before = trees.listing(store, old)
        for name, entry in trees.listing(store, new).items():
            if entry.kind == "dir":
                yield from _new_addresses(store, trees.subtree(before.get(name)), entry.ref)
            elif entry != before.get(name):
                yield from (entry.ref, *trees.chunk_refs(store, entry))


def changed_objects(store: Store, old: str, new: str) -> Objects:
    """Return what a worker sends back to turn `old` into `new`. The size is checked first."""
    files = (trees.leaf(change.new) for change in trees.diff(store, old, new))
    if sum(file.size for file in files if file) > MAX_MADE:
        raise Error(f"A command may change at most {MAX_MADE >> 30} GiB of files.")
    return {address: store.get(address) for address in _new_addresses(store, old, new)}


def pack(store: Store, addresses: Iterable[str], limit: int) -> Objects:
    """Return the first of those objects, up to about `limit` bytes."""
    objects = Objects()
    for address in dict.fromkeys(addresses):
        if limit <= 0:
            break
        objects[address] = store.get(address)
        limit -= len(objects[address])
    return objects


def unpack(store: Store, objects: Mapping[str, bytes]) -> None:
    for address, data in objects.items():
        if store.put(data) != address:
            raise StoreError(f"Object {address} arrived with other content than its name says.")
