"""The LMDB environment, its format version, and typed tables over it."""

import os
import resource
import shutil
import tempfile
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import TracebackType
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

import lmdb
import msgspec

from ..errors import DamagedStore, Error, NotFound, StoreError

# Resizing would invalidate open readers. The map is address space, not disk.
MAP_SIZE = 1 << 38
MIB = 1 << 20
MAX_KEY = 511
DATA = "data.mdb"
_COMPACTING = "compacting-"
RESTORE = "Its file is damaged. Restore a backup into a new data directory."
ACCOUNT = (
    "Run Folkmoot as the account that owns its data directory, "
    "and give that account all that is in it."
)
ADDRESS_SPACE = "It needs more address space. Raise `ulimit -v`. Nothing that was saved is lost."

T = TypeVar("T")
Txn: TypeAlias = "lmdb.Transaction[bytes]"
# The first takes a store from format 1 to 2, and so on.
MIGRATIONS: tuple[Callable[[Txn], None], ...] = ()
FORMAT = 1 + len(MIGRATIONS)


class Database:
    """One environment. Open it once in a process; any thread may use it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._explained():
            self._env = _open(path)
            self._env.reader_check()
            # LMDB may leave free pages at the end unwritten, but reading past the end of a file
            # that was cut short would kill the process. Zeros are reported as damage instead.
            whole = (self._env.info()["last_pgno"] + 1) * self._env.stat()["psize"]
            if self.size() < whole:
                os.truncate(path / DATA, whole)
        try:
            self._bring_up_to_date()
        except BaseException:
            self.close()
            raise
        for left in path.glob(f"{_COMPACTING}*"):
            shutil.rmtree(left)

    def _bring_up_to_date(self) -> None:
        found = self.get(b"format")
        if found and int(found) > FORMAT:
            raise StoreError(
                f"The store in {self.path} has format {int(found)}. This version reads {FORMAT}.",
                "Upgrade Folkmoot. The store was not changed.",
            )
        if not found or int(found) < FORMAT:
            with self.write() as txn:
                for migrate in MIGRATIONS[int(found or FORMAT) - 1 :]:
                    migrate(txn)
                txn.put(b"format", b"%d" % FORMAT)

    def read(self) -> "_Open":
        return _Open(self, write=False)

    def write(self) -> "_Open":
        """A transaction that is on disk when the block ends, or not at all."""
        return _Open(self, write=True)

    def begin(self, write: bool) -> Txn:
        try:
            return self._env.begin(write=write)
        except lmdb.Error as error:
            raise self.failure(error) from error

    def get(self, key: bytes) -> bytes | None:
        try:
            with self._env.begin() as txn:
                return txn.get(key)
        except lmdb.Error as error:
            raise self.failure(error) from error

    def size(self) -> int:
        return (self.path / DATA).stat().st_size

    def used(self) -> int:
        """The part of the file that holds something. The rest is used again before it grows."""
        with self._explained():
            pages = self._env.stat()
        return pages["psize"] * (
            pages["branch_pages"] + pages["leaf_pages"] + pages["overflow_pages"]
        )

    def copy(self, folder: Path) -> None:
        """All that is committed now, without the free pages, into an empty folder."""
        with self._explained():
            self._env.copy(str(folder), compact=True)
        (folder / DATA).chmod(0o600)
        sync(folder / DATA)

    def compact(self) -> None:
        """Swap the file for a copy. Nobody may write meanwhile. Open readers keep the old one."""
        with tempfile.TemporaryDirectory(prefix=_COMPACTING, dir=self.path) as name:
            self.copy(folder := Path(name))
            with self._explained():
                fresh = _open(folder)
            (folder / DATA).replace(self.path / DATA)
            self._env = fresh
            (folder / "lock.mdb").replace(self.path / "lock.mdb")
            sync(self.path)

    def close(self) -> None:
        self._env.close()

    def failure(self, error: lmdb.Error) -> StoreError:
        message = f"The store in {self.path} failed: {error}."
        if isinstance(error, lmdb.CorruptedError | lmdb.InvalidError | lmdb.PageNotFoundError):
            return DamagedStore(message, RESTORE)
        hint = "If the disk is full, free some space. Nothing that was saved is lost."
        if isinstance(error, lmdb.ReadonlyError):
            hint = ACCOUNT
        elif isinstance(error, lmdb.MapFullError | lmdb.MemoryError) and _address_space():
            hint = ADDRESS_SPACE
        return StoreError(message, hint)

    @contextmanager
    def _explained(self) -> Generator[None]:
        try:
            yield
        except lmdb.Error as error:
            raise self.failure(error) from error


class _Open:
    """A transaction for one block. It is a class, since every message passes through a few."""

    __slots__ = ("_database", "_txn", "_write")

    def __init__(self, database: Database, write: bool) -> None:
        self._database = database
        self._write = write

    def __enter__(self) -> Txn:
        self._txn = self._database.begin(self._write)
        return self._txn

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        try:
            self._txn.abort() if kind else self._txn.commit()
        except lmdb.Error as failed:
            error = error or failed
        if isinstance(error, lmdb.Error):
            raise self._database.failure(error) from error


def holds_store(home: Path) -> bool:
    """An empty file is what a failed copy leaves, and LMDB would take it for a new store."""
    return os.path.isfile(file := home / "store" / DATA) and file.stat().st_size > 0


def _open(path: Path) -> lmdb.Environment:
    return lmdb.open(str(path), map_size=_map_size(path), max_readers=1024, mode=0o600)


def _map_size(path: Path) -> int:
    """Under `ulimit -v` the store may grow by an eighth of the limit until it is next opened.

    The rest is for the threads, and for the second map that compacting takes.
    """
    if not (limit := _address_space()):
        return MAP_SIZE
    size = (path / DATA).stat().st_size if (path / DATA).exists() else 0
    return min(MAP_SIZE, (size + limit // 8) // MIB * MIB + MIB)


def _address_space() -> int | None:
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if limit == resource.RLIM_INFINITY else limit


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def raw(txn: Txn, prefix: bytes, start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
    """The keys that begin with `prefix`, from `prefix + start` on, with their values."""
    with txn.cursor() as cursor:
        if len(prefix + start) <= MAX_KEY and cursor.set_range(prefix + start):
            for key, data in cursor.iternext():
                if not key.startswith(prefix):
                    return
                yield key, data


def numbered(number: int) -> str:
    """As a key, which sorts as the number does."""
    return f"{number:016d}"


class Table(Generic[T]):
    """Records of one type under text keys, kept in key order."""

    ALL: ClassVar[dict[str, "Table[Any]"]] = {}  # Those of the modules imported so far.

    def __init__(self, name: str, record: type[T]) -> None:
        self.name = name
        self.ALL[name] = self
        self._prefix = name.encode() + b":"
        self.decode: Callable[[bytes], T] = msgspec.msgpack.Decoder(record).decode

    def _key(self, key: str) -> bytes:
        return self._prefix + key.encode("utf-8", "replace")

    def get(self, txn: Txn, key: str) -> T | None:
        data = self.get_encoded(txn, key)
        return None if data is None else self.decode(data)

    def get_encoded(self, txn: Txn, key: str) -> bytes | None:
        full = self._key(key)
        return txn.get(full) if len(full) <= MAX_KEY else None

    def put(self, txn: Txn, key: str, record: T) -> None:
        txn.put(self._key(key), msgspec.msgpack.encode(record))

    def put_encoded(self, txn: Txn, key: str, data: bytes) -> None:
        txn.put(self._key(key), data)

    def delete(self, txn: Txn, key: str) -> bool:
        return txn.delete(self._key(key))

    def items(self, txn: Txn, prefix: str = "", start: str = "") -> Iterator[tuple[str, T]]:
        """The records whose keys begin with `prefix`, from `prefix + start` on."""
        for key, data in raw(txn, self._key(prefix), start.encode()):
            yield key[len(self._prefix) :].decode(), self.decode(data)

    def first(self, txn: Txn, prefix: str) -> tuple[str, T] | None:
        wanted, cursor = self._key(prefix), txn.cursor()
        if cursor.set_range(wanted[:MAX_KEY]) and (key := cursor.key()).startswith(wanted):
            return key[len(self._prefix) :].decode(), self.decode(cursor.value())
        return None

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
                yield key[len(self._prefix) :].decode(), self.decode(data)

    def values(self, txn: Txn, prefix: str = "") -> list[T]:
        return [record for _, record in self.items(txn, prefix)]

    def completed(self, txn: Txn, start: str, noun: str) -> str:
        """The key that a shortened id stands for or, if there is none, the id itself.

        A key does not have to be told from those that continue it after a dot.
        """
        start, found = start.strip().lower(), list[str]()
        if not start or self.get_encoded(txn, start) is not None:
            return start
        for whole, _ in raw(txn, self._key(start)):
            key = whole[len(self._prefix) :].decode()
            found += [] if key.startswith(tuple(f"{other}." for other in found)) else [key]
            if len(found) == 5:
                break
        if len(found) > 1:
            raise Error(f"More than one {noun} begins with {start!r}: {', '.join(found)}.")
        return found[0] if found else start

    def find(self, txn: Txn, start: str, noun: str) -> T:
        """The one record that a shortened id names."""
        if (found := self.get(txn, self.completed(txn, start, noun))) is None:
            raise NotFound(f"There is no {noun} {start!r}.")
        return found
