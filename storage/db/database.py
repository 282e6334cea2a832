"""The LMDB environment, its format version, and typed tables over it."""

import functools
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
from . import to_format_2

# Resizing would invalidate open readers. The map is address space, not disk.
MAP_SIZE = 1 << 38
MIB = 1 << 20
COPY_BATCH = 4 * MIB  # Of a copy, in one transaction.
MAX_KEY = 511  # Bytes. LMDB takes no longer key.
MAX_CANDIDATES = 5  # How many keys are named when a shortened id is ambiguous.
CACHED_RECORDS = 128  # For each table that has a cache.
DATA = "data.mdb"
LAYOUT = 0  # Of a new file: LMDB 0.9's, whose pages `check` can read.
_COMPACTING = "compacting-"
_RESTORE_HINT = (
    "Its file is damaged, and `folkmoot check` says where. "
    "Restore a backup into a new data directory."
)
_ACCOUNT_HINT = (
    "Run Folkmoot as the account that owns its data directory, "
    "and give that account all that is in it."
)
_ADDRESS_SPACE_HINT = (
    "It needs more address space. Raise `ulimit -v`. Nothing that was saved is lost."
)

T = TypeVar("T")
P = TypeVar("P")
Txn: TypeAlias = "lmdb.Transaction[bytes]"
# The first takes a store from format 1 to 2, and so on.
MIGRATIONS: tuple[Callable[[Txn], None], ...] = (to_format_2.migrate,)
FORMAT = 1 + len(MIGRATIONS)


class Database:
    """One environment. Open it once in a process; any thread may use it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._translating_errors():
            self._env = _open(path)
            self._env.reader_check()
            # LMDB may leave free pages at the end unwritten, but reading past the end of a file
            # that was cut short would kill the process. Zeros are reported as damage instead.
            expected_size = (self._env.info()["last_pgno"] + 1) * self._env.stat()["psize"]
            if self.size() < expected_size:
                os.truncate(path / DATA, expected_size)
        try:
            self._migrate()
        except BaseException:
            self.close()
            raise
        for leftover in path.glob(f"{_COMPACTING}*"):
            shutil.rmtree(leftover)

    def _migrate(self) -> None:
        stored = self.get(b"format")
        version = int(stored) if stored else FORMAT  # A new store needs no migration.
        if version > FORMAT:
            raise StoreError(
                f"The store in {self.path} has format {version}. This version reads {FORMAT}.",
                "Upgrade Folkmoot. The store was not changed.",
            )
        if not stored or version < FORMAT:
            with self.write() as txn:
                for migrate in MIGRATIONS[version - 1 :]:
                    migrate(txn)
                txn.put(b"format", b"%d" % FORMAT)

    def read(self) -> "_TransactionBlock":
        return _TransactionBlock(self, write=False)

    def write(self) -> "_TransactionBlock":
        """A transaction that is on disk when the block ends, or not at all."""
        return _TransactionBlock(self, write=True)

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
        """Return the bytes of the file that hold data. The rest is reused before it grows."""
        with self._translating_errors():
            pages = self._env.stat()
        return pages["psize"] * (
            pages["branch_pages"] + pages["leaf_pages"] + pages["overflow_pages"]
        )

    def copy(self, folder: Path) -> None:
        """Write all that is committed now into an empty folder, record by record.

        LMDB's own copy is of pages, whose unused parts can still hold what was deleted.
        """
        with self.read() as source:
            write_copy(self.path, source.cursor().iternext(), folder)

    def compact(self) -> None:
        """Swap the file for a copy. Nobody may write meanwhile. Open readers keep the old one."""
        with tempfile.TemporaryDirectory(prefix=_COMPACTING, dir=self.path) as name:
            folder = Path(name)
            self.copy(folder)
            with self._translating_errors():
                fresh = _open(folder)
            (folder / DATA).replace(self.path / DATA)
            self._env = fresh
            (folder / "lock.mdb").replace(self.path / "lock.mdb")
            sync(self.path)

    def close(self) -> None:
        self._env.close()

    def failure(self, error: lmdb.Error) -> StoreError:
        """Return the error to raise for one of LMDB's, with a hint on what to do."""
        message = f"The store in {self.path} failed: {error}."
        if isinstance(error, lmdb.CorruptedError | lmdb.InvalidError | lmdb.PageNotFoundError):
            return DamagedStore(message, _RESTORE_HINT)
        hint = "If the disk is full, free some space. Nothing that was saved is lost."
        if isinstance(error, lmdb.ReadonlyError):
            hint = _ACCOUNT_HINT
        elif isinstance(error, lmdb.MapFullError | lmdb.MemoryError) and _address_space_limit():
            hint = _ADDRESS_SPACE_HINT
        return StoreError(message, hint)

    @contextmanager
    def _translating_errors(self) -> Generator[None]:
        try:
            yield
        except lmdb.Error as error:
            raise self.failure(error) from error


class _TransactionBlock:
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
            if kind:
                self._txn.abort()
            else:
                self._txn.commit()
        except lmdb.Error as failed:
            error = error or failed
        if isinstance(error, lmdb.Error):
            raise self._database.failure(error) from error


def holds_store(home: Path) -> bool:
    """Whether the data directory `home` has a store.

    An empty file is what a failed copy leaves, and LMDB would take it for a new store.
    """
    file = home / "store" / DATA
    return os.path.isfile(file) and file.stat().st_size > 0


def write_copy(source: Path, records: Iterator[tuple[bytes, bytes]], folder: Path) -> None:
    """Make a store in the empty `folder` from records of `source`, which come in key order."""
    size = _map_size(source)
    with lmdb.open(
        str(folder), map_size=size, mode=0o600, lock=False, sync=False, lib_version=LAYOUT
    ) as target:
        while batch := _next_batch(records):
            with target.begin(write=True) as txn:
                txn.cursor().putmulti(batch, append=True)
    sync(folder / DATA)


def _next_batch(records: Iterator[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    batch: list[tuple[bytes, bytes]] = []
    size = 0
    for key, data in records:
        batch.append((key, data))
        size += len(key) + len(data)
        if size > COPY_BATCH:
            break
    return batch


def _open(path: Path) -> lmdb.Environment:
    """A file that exists keeps its layout."""
    is_new = not (path / DATA).exists() or (path / DATA).stat().st_size == 0
    layout: dict[str, Any] = {"lib_version": LAYOUT} if is_new else {}
    return lmdb.open(str(path), map_size=_map_size(path), max_readers=1024, mode=0o600, **layout)


def _map_size(path: Path) -> int:
    """Under `ulimit -v` the store may grow by an eighth of the limit until it is next opened.

    The rest is for the threads, and for the second map that compacting takes.
    """
    limit = _address_space_limit()
    if not limit:
        return MAP_SIZE
    size = (path / DATA).stat().st_size if (path / DATA).exists() else 0
    return min(MAP_SIZE, (size + limit // 8) // MIB * MIB + MIB)


def _address_space_limit() -> int | None:
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if limit == resource.RLIM_INFINITY else limit


def sync(path: Path) -> None:
    """Flush a file or a folder to disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def raw(txn: Txn, prefix: bytes, start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
    """Yield the keys that begin with `prefix`, from `prefix + start` on, and their values."""
    with txn.cursor() as cursor:
        if len(prefix + start) <= MAX_KEY and cursor.set_range(prefix + start):
            for key, data in cursor.iternext():
                if not key.startswith(prefix):
                    return
                yield key, data


def numbered(number: int) -> str:
    """Return `number` as a key that sorts as the number does."""
    return f"{number:016d}"


class Table(Generic[T]):
    """Records of one type under text keys, kept in key order.

    A table that is `cached` decodes the same bytes only once. Its readers share each record, and
    must not change it.
    """

    ALL: ClassVar[dict[str, "Table[Any]"]] = {}  # Those of the modules imported so far.

    def __init__(self, name: str, record: type[T], *, cached: bool = False) -> None:
        self.name = name
        self.record = record
        self.ALL[name] = self
        self._prefix = name.encode() + b":"
        self.decode: Callable[[bytes], T] = msgspec.msgpack.Decoder(record).decode
        if cached:
            self.decode = functools.lru_cache(CACHED_RECORDS)(self.decode)

    def _key(self, key: str) -> bytes:
        return self._prefix + key.encode("utf-8", "replace")

    def get(self, txn: Txn, key: str) -> T | None:
        data = self.get_encoded(txn, key)
        return None if data is None else self.decode(data)

    def get_encoded(self, txn: Txn, key: str) -> bytes | None:
        full_key = self._key(key)
        return txn.get(full_key) if len(full_key) <= MAX_KEY else None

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
        """Return the first record whose key begins with `prefix`, with its key."""
        full_prefix = self._key(prefix)
        cursor = txn.cursor()
        if not cursor.set_range(full_prefix[:MAX_KEY]):
            return None
        key = cursor.key()
        if not key.startswith(full_prefix):
            return None
        return key[len(self._prefix) :].decode(), self.decode(cursor.value())

    def backwards(self, txn: Txn, prefix: str = "", before: str = "") -> Iterator[T]:
        return (record for _, record in self.items_before(txn, prefix, before))

    def items_before(self, txn: Txn, prefix: str, before: str) -> Iterator[tuple[str, T]]:
        """The records whose keys begin with `prefix`, last first, from below `prefix + before`."""
        full_prefix = self._key(prefix)
        with txn.cursor() as cursor:
            has_later_keys = cursor.set_range(full_prefix + (before.encode() or b"\xff"))
            has_earlier_keys = cursor.prev() if has_later_keys else cursor.last()
            if not has_earlier_keys:
                return
            for key, data in cursor.iterprev():
                if not key.startswith(full_prefix):
                    return
                yield key[len(self._prefix) :].decode(), self.decode(data)

    def values(self, txn: Txn, prefix: str = "") -> list[T]:
        """Return all the records at once. For a table that grows with history, use `items`."""
        return [record for _, record in self.items(txn, prefix)]

    def parts(self, txn: Txn, part: type[P]) -> Iterator[P]:
        """Yield only the fields that `part` has, of each record. That is faster for large ones."""
        decoder = msgspec.msgpack.Decoder(part)
        return (decoder.decode(data) for _, data in raw(txn, self._prefix, b""))

    def completed(self, txn: Txn, start: str, noun: str) -> str:
        """Return the key that a shortened id stands for or, if there is none, the id itself.

        Keys that continue another after a dot, as `a1.2` does `a1`, do not make it ambiguous.
        """
        start = start.strip().lower()
        if not start or self.get_encoded(txn, start) is not None:
            return start
        candidates: list[str] = []
        for full_key, _ in raw(txn, self._key(start)):
            key = full_key[len(self._prefix) :].decode()
            if not key.startswith(tuple(f"{other}." for other in candidates)):
                candidates.append(key)
            if len(candidates) == MAX_CANDIDATES:
                break
        if len(candidates) > 1:
            raise Error(f"More than one {noun} begins with {start!r}: {', '.join(candidates)}.")
        return candidates[0] if candidates else start

    def find(self, txn: Txn, start: str, noun: str) -> T:
        """Return the one record that a shortened id names."""
        record = self.get(txn, self.completed(txn, start, noun))
        if record is None:
            raise NotFound(f"There is no {noun} {start!r}.")
        return record
