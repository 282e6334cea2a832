"""Finding the secret files among a history's objects."""

import io
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..files.secret_files import HEAD, is_secret

MAX_KEY_FILE = 8 << 10  # Bytes. Reading every larger file of a long history would take minutes.
AT_ONCE = 2000  # Files in memory.


class _Blob(NamedTuple):
    id: bytes
    path: bytes
    size: int

    @property
    def may_be_key(self) -> bool:
        return self.size <= (HEAD if self.path.endswith(b".pem") else MAX_KEY_FILE)


def among(objects: bytes, git: Callable[..., bytes]) -> set[bytes]:
    """Return the ids of the secret files in `objects`, which `git rev-list --objects` printed."""
    blobs = list(_blobs(objects, git))
    secret = {blob.id for blob in blobs if is_secret(blob.path, b"")}
    small = [blob for blob in blobs if blob.may_be_key]
    for first in range(0, len(small), AT_ONCE):
        batch = small[first : first + AT_ONCE]
        wanted = b"".join(blob.id + b"\n" for blob in batch)
        contents = io.BytesIO(git("cat-file", "--batch", "--buffer", stdin=wanted))
        for blob in batch:
            contents.readline()  # Its header.
            if is_secret(b"", contents.read(blob.size)):
                secret.add(blob.id)
            contents.readline()
    return secret


def _blobs(objects: bytes, git: Callable[..., bytes]) -> Iterator[_Blob]:
    """Yield the files that are not empty. All empty files are one object, whatever their names."""
    form = "--batch-check=%(objecttype) %(objectsize) %(objectname) %(rest)"
    for line in io.BytesIO(git("cat-file", form, "--buffer", stdin=objects)):
        if line.startswith(b"blob "):
            _, size, id, path = line.removesuffix(b"\n").split(b" ", 3)
            if int(size):
                yield _Blob(id, path, int(size))
