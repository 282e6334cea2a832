"""Looking after the store."""

import threading
import time
from pathlib import Path

import msgspec

from ....actors.kernel.instructions import Announce
from ....storage.content import search
from ....storage.db.store import Store
from ....storage.errors import StoreError
from ....storage.upkeep import pages
from ....storage.upkeep.garbage import sweep
from ....storage.upkeep.inspection import Damage, Inspection, with_places
from ...home import backups, indexes, retention, verifications
from ..base import Caller, Operation

MAX_DAMAGE_LISTED = 1000
DAY = 86_400  # Seconds.
_upkeep = threading.Lock()  # Compacting swaps the file, so it must not happen during a check.


class Checked(msgspec.Struct, frozen=True):
    ok: bool
    objects: int
    records: int
    damaged: int
    damage: list[Damage]
    used: int  # Bytes.
    quota: int
    pages_damaged: bool = False  # Nothing else was then read, so the other numbers are 0.

    def require_sound(self, subject: str, hint: str) -> None:
        if not self.ok:
            first = self.damage[0]
            raise StoreError(f"{subject} is damaged, first at {first.what}: {first.why}", hint)


def report_pages(damaged: list[pages.DamagedPage]) -> Checked:
    listed = [Damage(f"page {page.number}", str(page)) for page in damaged[:MAX_DAMAGE_LISTED]]
    return Checked(
        ok=False,
        objects=0,
        records=0,
        damaged=len(damaged),
        damage=listed,
        used=0,
        quota=0,
        pages_damaged=True,
    )


def inspect(store: Store, home: Path | None = None) -> Checked:
    """Verify the store and, with `home`, its search index.

    The pages come first, since LMDB can kill the process when it reads a damaged one.
    """
    if damaged_pages := pages.walk(store).damage:
        return report_pages(damaged_pages)
    with store.read() as txn:
        inspection = Inspection(store, txn)
        inspection.run()
        damage = [*inspection.damage, *indexes.dangling(txn)]
    if home and (why := search.index_problem(store, home)):
        damage.append(Damage(search.FILE, why))
    return Checked(
        ok=not damage,
        objects=inspection.objects,
        records=inspection.records,
        damaged=len(damage),
        damage=with_places(store, damage[:MAX_DAMAGE_LISTED]),
        used=store.used,
        quota=store.quota,
    )


class CheckStore(Operation[Checked], frozen=True):
    """Verify every page, object, tree, reference and index, and name what is damaged."""

    ROUTE = "GET /api/store/check"
    NEEDS = "manage"

    def perform(self, caller: Caller) -> Checked:
        with _upkeep:
            return inspect(caller.store, caller.runtime.home)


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
        with _upkeep:
            # What a damaged page names is unknown, and so would be freed.
            pages.refuse_damage(store.path, pages.walk(store).damage)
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
    losses: list[str] = []  # What damaged pages held. Only `backup --damaged` copies past those.


class BackUp(Operation[BackedUp], frozen=True):
    """Copy the data directory, as of one moment, into a new folder on the service's machine."""

    ROUTE = "POST /api/store/backups"
    NEEDS = "manage"
    path: str
    damaged: bool = False  # Copy it even if objects or records fail the check.

    def perform(self, caller: Caller) -> BackedUp:
        target = caller.folder(self.path, must_exist=False)
        with _upkeep:
            if not caller.already_committed:
                with backups.backing_up(caller.runtime.home, target) as folder:
                    self._check(caller.store)
                    caller.store.copy(folder)
                event = Announce("store.backed_up", str(target))
                caller.kernel.submit(caller.me, [event], caller.key)
        return BackedUp(str(target))

    def _check(self, store: Store) -> None:
        """Refuse a damaged store, whose copy would in time push out the sound backups."""
        checked = inspect(store)
        hint = "No backup was made. Keep your earlier ones, and see `folkmoot check`."
        if checked.pages_damaged:
            checked.require_sound("The store", f"{hint} {pages.SALVAGE}")
        if not self.damaged:
            checked.require_sound("The store", f"{hint} To copy it all the same, pass --damaged.")
