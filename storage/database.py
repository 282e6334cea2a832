"""The LMDB environment, its format version, and typed tables over it."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Generic, TypeAlias, TypeVar

import lmdb
import msgspec

from .errors import Error, NotFound, StoreError

FORMAT = 1
# Resizing would invalidate open readers. The map is address space, not disk.
MAP_SIZE = 1 << 38
MAX_KEY = 511

T = TypeVar("T")
Txn: TypeAlias = "lmdb.Transaction[bytes]"


class Database:
    """One environment. Open it once in a process; any thread may use it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._explained():
            self._env = lmdb.open(str(path), map_size=MAP_SIZE, max_readers=1024, mode=0o600)
            self._env.reader_check()
        with self.read() as txn:
            found = txn.get(b"format")
        if found is None:
            with self.write() as txn:
                txn.put(b"format", b"%d" % FORMAT)
        elif int(found) > FORMAT:
            self.close()
            raise StoreError(
                f"The store in {path} has format {int(found)}, and this version reads {FORMAT}.",
                "Upgrade Folkmoot. The store was not changed.",
            )

    @contextmanager
    def read(self) -> Generator[Txn]:
        with self._explained(), self._env.begin() as txn:
            yield txn

    @contextmanager
    def write(self) -> Generator[Txn]:
        """A transaction that is on disk when the block ends, or not at all."""
        with self._explained(), self._env.begin(write=True) as txn:
            yield txn

    def size(self) -> int:
        return (self.path / "data.mdb").stat().st_size

    def close(self) -> None:
        self._env.close()

    @contextmanager
    def _explained(self) -> Generator[None]:
        try:
            yield
        except lmdb.Error as error:
            raise StoreError(
                f"The store in {self.path} failed: {error}.",
                "If the disk is full, free some space. Nothing that was saved is lost.",
            ) from error


def numbered(number: int) -> str:
    """As a key, which sorts as the number does."""
    return f"{number:016d}"


class Table(Generic[T]):
    """Records of one type under text keys, kept in key order."""

    def __init__(self, name: str, record: type[T]) -> None:
        self.name = name
        self._prefix = name.encode() + b":"
        self._decoder = msgspec.msgpack.Decoder(record)

    def _key(self, key: str) -> bytes:
        return self._prefix + key.encode(errors="replace")

    def get(self, txn: Txn, key: str) -> T | None:
        full = self._key(key)
        data = txn.get(full) if len(full) <= MAX_KEY else None
        return None if data is None else self._decoder.decode(data)

    def put(self, txn: Txn, key: str, record: T) -> None:
        self.put_encoded(txn, key, msgspec.msgpack.encode(record))

    def put_encoded(self, txn: Txn, key: str, data: bytes) -> None:
        txn.put(self._key(key), data)

    def delete(self, txn: Txn, key: str) -> bool:
        return txn.delete(self._key(key))

    def items(self, txn: Txn, prefix: str = "", start: str = "") -> Iterator[tuple[str, T]]:
        """The records whose keys begin with `prefix`, from `prefix + start` on."""
        wanted = self._key(prefix)
        first = wanted + start.encode()
        with txn.cursor() as cursor:
            if len(first) > MAX_KEY or not cursor.set_range(first):
                return
            for key, data in cursor.iternext():
                if not key.startswith(wanted):
                    return
                yield key[len(self._prefix) :].decode(), self._decoder.decode(data)

    def backwards(self, txn: Txn, prefix: str = "", before: str = "") -> Iterator[T]:
        return (record for _, record in self.items_before(txn, prefix, before))

    def items_before(self, txn: Txn, prefix: str, before: str) -> Iterator[tuple[str, T]]:
        """The records whose keys begin with `prefix`, last first, from below `prefix + before`."""
        wanted = self._key(prefix)
        with txn.cursor() as cursor:
            found = cursor.set_range(wanted + (before.encode() or b"\xff"))
            for key, data in (
                cursor.iterprev() if (cursor.prev() if found else cursor.last()) else ()
            ):
                if not key.startswith(wanted):
                    return
                yield key[len(self._prefix) :].decode(), self._decoder.decode(data)

    def values(self, txn: Txn, prefix: str = "") -> list[T]:
        return [record for _, record in self.items(txn, prefix)]

    def find(self, txn: Txn, prefix: str, noun: str) -> T:
        """The one record that a shortened id names."""
        if (exact := self.get(txn, prefix.strip().lower())) is not None:
            return exact
        found: list[tuple[str, T]] = []
        for item in self.items(txn, prefix.strip().lower()) if prefix.strip() else ():
            found.append(item)
            if len(found) == 5:
                break
        if not found:
            raise NotFound(f"There is no {noun} {prefix!r}.")
        if len(found) > 1:
            names = ", ".join(key for key, _ in found)
            raise Error(f"More than one {noun} begins with {prefix!r}: {names}.")
        return found[0][1]
