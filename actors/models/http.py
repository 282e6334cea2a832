"""What the two hosted providers share: keys and cancelling."""

import os
import socket
from collections.abc import Generator
from contextlib import contextmanager, suppress

import httpx2

from ..kernel.effects import Job
from .base import ModelError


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


def origin(url: httpx2.URL) -> str:
    """Return the part of `url` that a message may show. The rest may hold a secret."""
    return f"{url.scheme}://{url.netloc.decode()}"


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
