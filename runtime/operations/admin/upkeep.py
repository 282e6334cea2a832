"""Looking after the store."""

import threading
import time

import msgspec

from ....actors.kernel.instructions import Announce
from ....storage.content import search
from ....storage.db.store import Store
from ....storage.errors import StoreError
from ....storage.upkeep.garbage import sweep
from ....storage.upkeep.inspection import Damage, Inspection
from ...home import backups, indexes, retention, verifications
from ..base import Caller, Operation

MAX_DAMAGE_LISTED = 1000
DAY = 86_400  # Seconds.
_collecting = threading.Lock()
_backing_up = threading.Lock()


class Checked(msgspec.Struct, frozen=True):
    ok: bool
    objects: int
    records: int
    damaged: int
    damage: list[Damage]
    used: int  # Bytes.
    quota: int


def inspect(store: Store, other_damage: list[Damage]) -> Checked:
    """Verify the store, and report its damage together with `other_damage`."""
    with store.read() as txn:
        inspection = Inspection(store, txn)
        inspection.run()
        damage = [*inspection.damage, *indexes.dangling(txn), *other_damage]
    return Checked(
        ok=not damage,
        objects=inspection.objects,
        records=inspection.records,
        damaged=len(damage),
        damage=damage[:MAX_DAMAGE_LISTED],
        used=store.used,
        quota=store.quota,
    )


class CheckStore(Operation[Checked], frozen=True):
    """Verify every object, tree, reference and index, and name what is damaged."""

    ROUTE = "GET /api/store/check"
    NEEDS = "manage"

    def perform(self, caller: Caller) -> Checked:
        why = search.index_problem(caller.store, caller.runtime.home)
        return inspect(caller.store, [Damage(search.FILE, why)] if why else [])


class Collected(msgspec.Struct, frozen=True):
    objects: int  # That were freed.
    records: int
    before: int  # The bytes of the store's file.
    after: int


class CollectGarbage(Operation[Collected], frozen=True):
    """Prune by the retention rule, free what nothing names, and compact the store."""

    ROUTE = "POST /api/store/gc"
    NEEDS = "manage"

    def perform(self, caller: Caller) -> Collected:
        runtime = caller.runtime
        store = caller.store
        with _collecting:
            size_before = store.size()
            kept = runtime.apply_store_settings()
            now = time.time()
            records = retention.prune(store, runtime.home, now - kept.keep_days * DAY)
            records += verifications.forget(store, runtime.home, now - kept.verification_days * DAY)
            try:
                objects = sweep(store, runtime.workspaces.remembered())
            except StoreError as error:
                raise StoreError(error.message, error.hint or "Try: folkmoot check") from error
            if store.used < store.size() * 0.75:
                store.compact()
        collected = Collected(objects, records, before=size_before, after=store.size())
        event = Announce("store.collected", "", msgspec.to_builtins(collected))
        caller.kernel.submit(caller.me, [event])
        return collected


class BackedUp(msgspec.Struct, frozen=True):
    path: str


class BackUp(Operation[BackedUp], frozen=True):
    """Copy the data directory, as of one moment, into a new folder on the service's machine."""

    ROUTE = "POST /api/store/backups"
    NEEDS = "manage"
    path: str

    def perform(self, caller: Caller) -> BackedUp:
        target = caller.folder(self.path, must_exist=False)
        with _backing_up:
            if not caller.already_committed:
                backups.back_up(caller.store, caller.runtime.home, target)
                event = Announce("store.backed_up", str(target))
                caller.kernel.submit(caller.me, [event], caller.key)
        return BackedUp(str(target))
