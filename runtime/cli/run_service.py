"""Starting and stopping the service, for `folkmoot serve` and `folkmoot ui`."""

import platform
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...actors.board.messages import Serve
from ...actors.kernel.envelope import new_id
from ...actors.kernel.records import HUMAN
from ...actors.runs.records import RUNS, WORKING
from ...storage.db.database import DATA, holds_store
from ...storage.errors import Conflict, DamagedStore
from ...storage.upkeep import pages
from ..config import cards
from ..config.merging import load
from ..connection.owner import Owner
from ..home import identity
from ..home.identity import USERS
from ..operations.admin.people import AddUser, WhoAmI
from ..operations.base import Caller
from ..service import logs
from ..service.logs import log
from .options import overrides_from, without_none
from .terminal import Terminal

SHORT_TOKEN = 20
CHECKED_AT_START = 256 << 20  # Bytes. A larger store's pages would take too long to check.


M_ARENA_MAX = -8  # From glibc's malloc.h.


def _use_one_heap() -> None:
    """Stop glibc from giving threads heaps of their own, which fragment as threads come and go.

    With one interpreter lock they gain nothing by that.
    """
    if platform.libc_ver()[0] == "glibc":
        import ctypes

        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)


def _warn_of_damage(home: Path) -> None:
    """Say so now, since LMDB may later abort the process with no word that helps."""
    store = home / "store"
    if not holds_store(home) or (store / DATA).stat().st_size > CHECKED_AT_START:
        return
    try:
        pages.refuse_damage(store, pages.damage_at_rest(store))
    except DamagedStore as error:
        log.error("%s", error)


def _take_home(terminal: Terminal) -> Owner:
    """Become the owner of the data directory, waiting for any command that holds it to end."""
    has_logged = False
    while not (owner := terminal.link.try_to_own()):
        if url := terminal.link.call(WhoAmI()).service:
            raise Conflict(f"{terminal.link.home} is served already, at {url}.")
        if not has_logged:
            log.info("Waiting for the command that holds the data directory to end")
        has_logged = True
        time.sleep(0.2)
    return owner


def run_service(
    terminal: Terminal,
    host: str | None,
    port: int | None,
    flags: dict[str, Any],
    ready: Callable[[str, str | None], None],
    *,
    resumes: bool = True,
) -> None:
    """Serve until a signal comes.

    `ready` gets the URL, and the owner's token if it is new. Unless `resumes`, interrupted runs
    stay as they are.
    """
    import prometheus_client

    from ..http import server
    from ..http.guard import Guard
    from ..http.sessions import Sessions
    from ..service.metrics import Metrics
    from ..service.task_file import TaskFileReader

    _use_one_heap()
    terminal.remote = None
    defaults = overrides_from(terminal, **flags)
    defaults.flags["service"] = without_none(host=host, port=port)
    _warn_of_damage(terminal.link.home)
    owner = _take_home(terminal)
    runtime = owner.runtime
    settings = load(runtime.store, runtime.home, runtime.home, defaults)[0]
    listener, url = server.listen(settings.service.host, settings.service.port)
    runtime.url = url
    runtime.defaults = defaults
    owner.hosts_runs = True

    me = runtime.kernel.register_person(identity.local_person(), cards.shipped("owner"))
    name = me.address.removeprefix(HUMAN)
    token = identity.token_from_environment()
    new_token = None
    not_resumed: set[str] = set()
    with runtime.store.read() as txn:
        user = USERS.get(txn, name)
        if not resumes:
            not_resumed = {id for id, run in RUNS.items(txn) if run.state in WORKING}
    del txn  # Even ended, it would keep on disk a file of the store that `gc` has replaced.
    if not token and not user:
        new_token = terminal.call(AddUser(name, "owner")).token
    if 0 < len(token) < SHORT_TOKEN:
        log.warning("FOLKMOOT_TOKEN is short enough to guess")

    prometheus_client.disable_created_metrics()
    metrics = Metrics(runtime)
    runtime.kernel.observe(lambda audits: logs.log_audits(runtime.secrets, audits))
    runtime.start_plugins()
    recovered = runtime.kernel.recover(not_resumed)
    runtime.service_id = new_id()
    Caller(runtime, me, runtime.service_id).propose(Serve())
    task_file = TaskFileReader(runtime, me)

    def listening() -> None:
        log.info("serving", extra={"facts": {"url": url, "recovered": recovered}})
        ready(url, new_token)

    guard = Guard(Sessions(runtime, me, token), settings, metrics)
    server.serve(runtime, guard, metrics, settings.service.heartbeat, listener, listening)
    task_file.stop()
    terminal.link.close(
        lambda: log.info("Letting the steps in flight finish"), settings.service.grace
    )
    log.info("stopped")
