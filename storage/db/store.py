"""The store: a database with content-addressed objects in it."""

import threading
import time
from collections.abc import Callable, Generator, Iterable
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec
import xxhash
import zstandard

from ..errors import Full, StoreError
from .database import MAP_SIZE, Database, Txn
from .uses import Uses

# Staged objects ride along with the next commit, so these bound how long they can hold it up.
STAGED_OBJECTS = 500
STAGED_BYTES = 4 << 20
OBJECT = b"object:"
DIGEST = 32  # Characters. After a collision, an address has a number too.
MAKE_ROOM = (
    "Raise store.quota_gb in the data directory's folkmoot.toml if need be, and then: folkmoot gc"
)

T = TypeVar("T")


class Store:
    """Objects are staged by `put` and are durable with the next `write`, whoever makes it.

    So an object is never written later than a record that names it. Any thread may call.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._database = Database(path)
        # An object moves from `_reserved` to `_staged` to the database. It enters the next before
        # it leaves the last, so a reader who looks in that order needs no lock.
        self._reserved: dict[str, bytes] = {}
        self._staged: dict[str, bytes] = {}  # Compressed.
        self._staged_bytes = 0
        self._staging = threading.Lock()
        self._writing = threading.Lock()
        self._codecs = _Codecs()
        self.uses = Uses()
        self.written_at = 0.0  # The monotonic time at which the latest `write` began.
        self.quota = MAP_SIZE
        self.used = self._database.used()
        self.observe: Callable[[str, float], None] = lambda work, seconds: None

    @contextmanager
    def timed(self, work: str) -> Generator[None]:
        """Tell the observer how long the block took."""
        began = time.perf_counter()
        yield
        self.observe(work, time.perf_counter() - began)

    def size(self) -> int:
        return self._database.size()

    def require_room(self, *, finishing: bool = False) -> None:
        """Raise `Full` at the quota. Work that is `finishing` may go a tenth past it."""
        if self.used >= self.quota * (1.1 if finishing else 1):
            raise Full(f"The store has reached its quota of {self.quota / 1e9:g} GB.", MAKE_ROOM)

    @property
    def warning(self) -> str:
        """What to tell people once the store is nearly full. Empty until then."""
        if self.used < self.quota * 0.8:
            return ""
        share = self.used / self.quota
        quota_gb = self.quota / 1e9
        return f"The store is at {share:.0%} of its quota of {quota_gb:g} GB. {MAKE_ROOM}"

    def read(self) -> AbstractContextManager[Txn]:
        return self._database.read()

    def write(self) -> AbstractContextManager[Txn]:
        self.written_at = time.monotonic()
        return self._transaction()

    @contextmanager
    def _transaction(self) -> Generator[Txn]:
        with self._writing:
            with self._database.write() as txn:
                yield txn
                with self._staging:
                    written = list(self._staged.items())
                for address, packed in written:
                    txn.put(_key(address), packed)
            self.used = self._database.used()
            with self._staging:
                for address, packed in written:
                    del self._staged[address]
                    self._staged_bytes -= len(packed)

    def flush(self) -> None:
        """Commit the staged objects."""
        with self._transaction():
            pass

    def put(self, data: bytes) -> str:
        """Stage `data` and return its address."""
        address = self.reserve(data)
        self.stage([address])
        return address

    def reserve(self, data: bytes) -> str:
        """Give `data` its address. It can be read at once, but no record may name it until `stage`.

        Colliding hashes are easy to craft, so a hit compares bytes.
        """
        digest = xxhash.xxh3_128_hexdigest(data)
        self.uses.add(digest)  # Either `drop` sees this, or it has ended before we look below.
        address = digest
        collisions = 0
        while True:
            with self._staging:
                if not self.has(address):
                    self._reserved[address] = data
                    return address
            if self.peek(address) == data:
                return address
            self.stage([address])  # A sweep finds objects that collide by counting, with no gap.
            collisions += 1
            address = f"{digest}-{collisions}"

    def stage(self, addresses: Iterable[str]) -> None:
        """Compress and stage those of the objects that are only reserved."""
        objects = {
            address: data
            for address in addresses
            if (data := self._reserved.get(address)) is not None
        }
        if not objects:
            return
        frames = self._codecs.compress(list(objects.values()))
        with self._staging:
            for address, frame in zip(objects, frames, strict=True):
                if address in self._reserved:  # Or another thread was quicker.
                    self._staged[address] = frame
                    self._staged_bytes += len(frame)
                    del self._reserved[address]
        if len(self._staged) >= STAGED_OBJECTS or self._staged_bytes >= STAGED_BYTES:
            self.flush()

    def get(self, address: str) -> bytes:
        self.keep(address)
        return self.peek(address)

    def keep(self, address: str) -> None:
        """Count an object as used, which keeps it and all that it names for some hours."""
        with self._staging:
            self.uses.add(address[:DIGEST])

    def peek(self, address: str, txn: "Txn | None" = None) -> bytes:
        """Read an object, as `txn` sees it if one is given, without counting that as a use."""
        if not txn and (data := self._reserved.get(address)) is not None:
            return data
        packed = txn.get(_key(address)) if txn else self._packed(address)
        if packed is None:
            raise StoreError(f"Object {address} is missing from the store.")
        return self._unpack(address, packed)

    def has(self, address: str) -> bool:
        return address in self._reserved or self._packed(address) is not None

    def save(self, value: object) -> str:
        return self.put(msgspec.msgpack.encode(value, order="deterministic"))

    def load(self, address: str, kind: type[T]) -> T:
        return msgspec.msgpack.decode(self.get(address), type=kind)

    def drop(self, choose: Callable[[], Iterable[str]]) -> None:
        """Delete the objects that `choose` names. From its call on, nobody else uses any."""
        with self._writing, self._staging:
            addresses = list(choose())
            with self._database.write() as txn:
                for address in addresses:
                    txn.delete(_key(address))
            self.used = self._database.used()

    def copy(self, folder: Path) -> None:
        self._database.copy(folder)

    def compact(self) -> None:
        with self._writing:
            self._database.compact()

    def close(self) -> None:
        with self._writing:
            self._database.close()
            self.uses.forget()

    def _packed(self, address: str) -> bytes | None:
        if (packed := self._staged.get(address)) is not None:
            return packed
        return self._database.get(_key(address))

    def _unpack(self, address: str, packed: bytes) -> bytes:
        try:
            return self._codecs.decompressor.decompress(packed)
        except zstandard.ZstdError as error:
            raise StoreError(f"Object {address} is damaged: {error}.") from error


class _Codecs(threading.local):
    """A compressor and a decompressor for each thread."""

    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
        self.decompressor = zstandard.ZstdDecompressor()

    def compress(self, objects: list[bytes]) -> list[bytes]:
        """Return a frame for each object."""
        # A zstandard that is linked to the system's library, as conda-forge's is, lacks this call.
        # For one object the call is slower, and it refuses a lone empty one.
        if len(objects) > 1 and "multi_compress_to_buffer" in zstandard.backend_features:
            frames = self.compressor.multi_compress_to_buffer([*objects])
            return [frames[index].tobytes() for index in range(len(objects))]
        # Copies, since zstandard's result keeps all the room that it might have needed.
        return [bytes(memoryview(self.compressor.compress(data))) for data in objects]


def _key(address: str) -> bytes:
    return OBJECT + address.encode()
