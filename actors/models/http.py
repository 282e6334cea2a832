"""What the two hosted providers share: keys, cancelling, and the meaning of their failures."""

import os
import re
import socket
from collections.abc import Generator, Mapping
from contextlib import contextmanager, suppress

import httpx2

from ...storage.text import headline
from ..kernel.effects import Job
from .base import ModelError, Overflow, Transient

_TOO_LONG = re.compile(
    r"context[ _](length|window|size)|prompt is too long|too many tokens", re.IGNORECASE
)


def key_from(variable: str, *, needed: bool = True) -> str:
    key = os.environ.get(variable, "").strip()
    if not key and needed:
        raise ModelError(
            f"{variable} is not set in the process that holds Folkmoot's home (pid {os.getpid()}).",
            "Set it there.",
        )
    if not (key.isascii() and key.isprintable()):
        raise ModelError(f"{variable} holds characters that no key has.")
    return key


@contextmanager
def cancellable(response: httpx2.Response, job: Job) -> Generator[None]:
    """Closing a response does not wake the thread that reads it. Shutting its socket does."""

    def hang_up() -> None:
        with suppress(OSError):
            response.extensions["network_stream"].get_extra_info("socket").shutdown(
                socket.SHUT_RDWR
            )

    with job.on_cancel(hang_up):
        yield


def failure(
    model: str, variable: str, status: int, said: str, headers: Mapping[str, str]
) -> Exception:
    """`status` is 200 for an error in the middle of a stream."""
    if key := os.environ.get(variable, "").strip():
        said = re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", "[key]", said)
    said = headline(said, 300)
    if status in (200, 400, 413, 422, 500) and _TOO_LONG.search(said):
        return Overflow()
    if status in (401, 403):
        return ModelError(f"{model} refused the key ({status}): {said}", f"Check {variable}.")
    if status == 404:
        return ModelError(
            f"{model} was not found (404): {said}", "Check the model's name and the base URL."
        )
    if (status in (200, 408, 409, 429) or status >= 500) and "insufficient_quota" not in said:
        wait = headers.get("retry-after", "")
        return Transient(
            f"{status}: {said}", float(wait) if wait.isdecimal() else 0, limited=status == 429
        )
    return ModelError(f"{model} refused the request ({status}): {said}")
