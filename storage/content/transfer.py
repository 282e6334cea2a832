"""Bringing a tree from one store to another, by the objects that the other lacks."""

from collections.abc import Iterable, Iterator, Mapping

from ..db.store import Store
from ..errors import Error, StoreError
from . import trees

MAX_MADE = 1 << 30
Objects = dict[str, bytes]


def missing_objects(store: Store, tree: str, whole: set[str]) -> list[str]:
    """Each may name more. `whole` holds trees that are known to lack nothing, and is added to."""
    if not tree or tree in whole:
        return []
    if not store.has(tree):
        return [tree]
    found: list[str] = []
    for entry in trees.listing(store, tree).values():
        if entry.kind == "dir":
            found += missing_objects(store, entry.ref, whole)
        elif store.has(entry.ref):
            found += (ref for ref in trees.chunk_refs(store, entry) if not store.has(ref))
        else:
            found.append(entry.ref)
    whole.update([] if found else [tree])
    return found


def added(store: Store, old: str, new: str) -> Iterator[str]:
    """The objects of `new`, less what it has in the same place as `old`."""
    if new and new != old:
        yield new
        before = trees.listing(store, old)
        for name, entry in trees.listing(store, new).items():
            if entry.kind == "dir":
                yield from added(store, trees.subtree(before.get(name)), entry.ref)
            elif entry != before.get(name):
                yield from (entry.ref, *trees.chunk_refs(store, entry))


def changed_objects(store: Store, old: str, new: str) -> Objects:
    """All that a worker sends back. It is measured before any of it is read."""
    files = (trees.leaf(change.new) for change in trees.diff(store, old, new))
    if sum(file.size for file in files if file) > MAX_MADE:
        raise Error(f"A command may change at most {MAX_MADE >> 30} GiB of files.")
    return {address: store.get(address) for address in added(store, old, new)}


def pack(store: Store, addresses: Iterable[str], limit: int) -> Objects:
    """The first of them, up to about `limit` bytes."""
    objects = Objects()
    for address in dict.fromkeys(addresses):
        if limit <= 0:
            break
        objects[address] = data = store.get(address)
        limit -= len(data)
    return objects


def unpack(store: Store, objects: Mapping[str, bytes]) -> None:
    for address, data in objects.items():
        if store.put(data) != address:
            raise StoreError(f"Object {address} arrived with other content than its name says.")
