"""Noticing that a home's last owner crashed, as it does when LMDB aborts on a damaged page."""

import faulthandler
import logging
from collections.abc import Generator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ...storage.db.database import holds_store
from ...storage.upkeep import pages

log = logging.getLogger(__name__)
FILE = "crash.log"  # Empty unless a fatal signal came. `kill -9` leaves it so.


@contextmanager
def watching(home: Path) -> Generator[None]:
    """After a crash, refuse a store with damaged pages. Then record any crash within the block."""
    path = home / FILE
    if path.is_file() and (stacks := path.read_text(errors="replace")):
        if holds_store(home):
            pages.refuse_damage(home / "store", pages.damage_at_rest(home / "store"))
        log.error("The last process crashed, and the store's pages are sound. %s", stacks)
        path.unlink()
    with ExitStack() as stack:
        if not faulthandler.is_enabled():  # Else someone is debugging, and wants the stacks there.
            with suppress(OSError):  # The disk may be full.
                faulthandler.enable(stack.enter_context(path.open("w")))
                stack.callback(path.unlink, missing_ok=True)
                stack.callback(faulthandler.disable)
        yield
