"""Performing a request once for each `Idempotency-Key`."""

import hashlib
import threading
from typing import Any

import msgspec

from ...actors.kernel.envelope import new_id
from ...actors.kernel.instructions import Put
from ...actors.kernel.records import Registration
from ...storage.errors import coded
from ..home.identity import KEYS
from ..home.runtime import Runtime
from ..operations.base import Caller, Operation


class IdempotencyKeys:
    """Ties each key to the first request that used it. Call it in a worker thread."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._lock = threading.Lock()
        self._under_way: dict[str, str] = {}  # As `KEYS`, for what may not be committed yet.

    def perform(self, me: Registration, operation: Operation[Any], given_key: str) -> object:
        """Perform `operation`, unless the caller has used its key for another request."""
        runtime = self._runtime
        if not given_key:
            return Caller(runtime, me, new_id()).perform(operation)
        key = _digest(f"{me.address} {given_key}".encode())
        request = _digest_of_request(operation)
        with self._lock, runtime.store.read() as txn:
            first_request = KEYS.get(txn, key) or self._under_way.setdefault(key, request)
        if first_request != request:
            raise coded("key_reused", "That Idempotency-Key was used for another request.")
        try:
            with runtime.kernel.submitting(me, [Put(KEYS, key, request)], f"{key}:first"):
                return Caller(runtime, me, key).perform(operation)
        finally:
            with self._lock:
                self._under_way.pop(key, None)


def _digest_of_request(operation: Operation[Any]) -> str:
    without_secrets = msgspec.structs.replace(operation, **dict.fromkeys(operation.SECRETS, ""))
    return _digest(msgspec.json.encode([operation.ROUTE, without_secrets], order="deterministic"))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]
