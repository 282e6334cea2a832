"""What the two hosted providers share: keys, cancelling, and the meaning of their failures."""

import email.utils
import os
import re
import socket
import time
from collections.abc import Generator, Mapping
from contextlib import contextmanager, suppress

import httpx2

from ...storage.text import headline
from ..kernel.effects import Job
from .base import ModelError, Overflow, Transient

_TOO_LONG = re.compile(
    r"context[ _](length|window|size)|prompt is too long|too many tokens", re.IGNORECASE
)
# These come as a 429 too, but no wait puts them right.
_SPENT = re.compile(r"insufficient_quota|credit_balance_exhausted|_(spend|usage)_limit_[er]")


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
    whole, said = said, headline(said, 300)
    if status == 413 or (status in (200, 400, 422, 500) and _TOO_LONG.search(whole)):
        return Overflow()
    if status == 402 or _SPENT.search(whole):
        return ModelError(f"{model} has no credit left ({status}): {said}", "Check the account.")
    if status in (401, 403):
        return ModelError(f"{model} refused the key ({status}): {said}", f"Check {variable}.")
    if status == 404:
        return ModelError(
            f"{model} was not found (404): {said}", "Check the model's name and the base URL."
        )
    usual = status in (200, 408, 409, 429) or status >= 500
    if {"true": True, "false": False}.get(headers.get("x-should-retry", ""), usual):
        return Transient(f"{status}: {said}", _retry_after(headers), limited=status == 429)
    return ModelError(f"{model} refused the request ({status}): {said}")


def _retry_after(headers: Mapping[str, str]) -> float:
    """In seconds. 0 is for no time given, so one that has come already is just above it."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", text := headers.get(name, "").strip()):
            return max(float(text) * unit, 0.001)
    with suppress(ValueError, OverflowError):
        when = email.utils.parsedate_to_datetime(headers.get("retry-after", ""))
        return max(when.timestamp() - time.time(), 0.001)
    return 0
