"""What the two hosted providers share: keys, broken connections and cancelling."""

import os
import socket
from collections.abc import Generator
from contextlib import contextmanager, suppress

import httpx2

from ..kernel.effects import Job
from .base import ModelError, Transient


def key_from(variable: str, *, needed: bool = True) -> str:
    key = os.environ.get(variable, "").strip()
    if not key and needed:
        raise ModelError(
            f"{variable} is not set in the process that holds Folkmoot's data directory "
            f"(pid {os.getpid()}).",
            "Set it there.",
        )
    if not (key.isascii() and key.isprintable()):
        raise ModelError(f"{variable} holds characters that no key has.")
    return key


def broken_connection(url: httpx2.URL, error: Exception) -> Transient:
    """Return the failure, naming only the origin of `url`. The rest may hold a secret."""
    return Transient(f"{url.scheme}://{url.netloc.decode()}: {error.__cause__ or error}")


@contextmanager
def cancellable(response: httpx2.Response, job: Job) -> Generator[None]:
    """End the reading of `response` when `job` is cancelled.

    Closing a response does not wake the thread that reads it. Shutting its socket does.
    """

    def hang_up() -> None:
        with suppress(OSError):
            response.extensions["network_stream"].get_extra_info("socket").shutdown(
                socket.SHUT_RDWR
            )

    with job.on_cancel(hang_up):
        yield
