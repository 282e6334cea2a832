"""Starting and stopping the service, for `folkmoot serve` and `folkmoot ui`."""

import platform
import time
from collections.abc import Callable
from typing import Any

from ...actors.board.messages import Serve
from ...actors.kernel.envelope import new_id
from ...actors.kernel.records import HUMAN
from ...actors.runs.records import RUNS, WORKING
from ...storage.errors import Conflict
from ..config import cards
from ..config.settings import load
from ..connection.owner import Owner
from ..home import identity
from ..home.identity import USERS
from ..operations.admin.people import AddUser, WhoAmI
from ..operations.base import Caller
from ..service import logs
from ..service.logs import log
from .options import choices_from
from .terminal import Terminal

SHORT_TOKEN = 20


M_ARENA_MAX = -8


def _one_heap() -> None:
    """glibc gives threads heaps of their own, which fragment as the threads come and go. With
    one interpreter lock they gain nothing by that."""
    if platform.libc_ver()[0] == "glibc":
        import ctypes

        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)


def _take_home(terminal: Terminal) -> Owner:
    """A command that holds the data directory gives it up when it ends."""
    told = False
    while not (owner := terminal.link.own()):
        if url := terminal.link.call(WhoAmI()).service:
            raise Conflict(f"{terminal.link.home} is served already, at {url}.")
        if not told:
            log.info("Waiting for the command that holds the data directory to end")
        told = True
        time.sleep(0.2)
    return owner


def run_service(
    terminal: Terminal,
    host: str | None,
    port: int | None,
    chosen: dict[str, Any],
    ready: Callable[[str, str | None], None],
    *,
    resumes: bool = True,
) -> None:
    """`ready` gets the URL, and the owner's token if it is new."""
    import prometheus_client

    from ..http import server
    from ..http.guard import Guard
    from ..http.sessions import Sessions
    from ..service.metrics import Metrics
    from ..service.task_file import Inbox

    _one_heap()
    terminal.remote = None
    defaults = choices_from(terminal, **chosen)
    given = {"host": host, "port": port}
    defaults.flags["service"] = {name: value for name, value in given.items() if value is not None}
    owner = _take_home(terminal)
    runtime = owner.runtime
    settings = load(runtime.store, runtime.home, runtime.home, defaults)[0]
    listener, url = server.listen(settings.service.host, settings.service.port)
    runtime.url, runtime.defaults, owner.hosts_runs = url, defaults, True

    me = runtime.kernel.register_person(identity.local_person(), cards.shipped("owner"))
    token, made = identity.given_token(), None
    with runtime.store.read() as txn:
        known = USERS.get(txn, name := me.address.removeprefix(HUMAN))
        left = {id for id, run in (() if resumes else RUNS.items(txn)) if run.state in WORKING}
    del txn  # Even ended, it would keep on disk a file of the store that `gc` has replaced.
    if not token and not known:
        made = terminal.call(AddUser(name, "owner")).token
    if 0 < len(token) < SHORT_TOKEN:
        log.warning("FOLKMOOT_TOKEN is short enough to guess")

    prometheus_client.disable_created_metrics()
    metrics = Metrics(runtime)
    runtime.kernel.observe(logs.committed)
    runtime.host()
    recovered = runtime.kernel.recover(left)
    runtime.service_id = new_id()
    Caller(runtime, me, runtime.service_id).propose(Serve())
    inbox = Inbox(runtime, me)

    def listening() -> None:
        log.info("serving", extra={"facts": {"url": url, "recovered": recovered}})
        ready(url, made)

    guard = Guard(Sessions(runtime, me, token), settings, metrics)
    server.serve(runtime, guard, metrics, settings.service.heartbeat, listener, listening)
    inbox.stop()
    terminal.link.close(
        lambda: log.info("Letting the steps in flight finish"), settings.service.grace
    )
    log.info("stopped")
