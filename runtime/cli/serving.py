"""`folkmoot serve` and `folkmoot user`."""

import platform
import time
from collections.abc import Callable
from typing import Any, get_args

import click

from ...actors.board.messages import Serve
from ...actors.kernel.ledger import new_id
from ...actors.kernel.records import HUMAN
from ...actors.meetings.records import Matter
from ...actors.runs.records import RUNS, WORKING
from ...storage.errors import Conflict
from .. import cards, identity, logs
from ..identity import USERS, Level
from ..logs import log
from ..operations.base import Caller
from ..operations.paging import Page
from ..operations.people import AddUser, Issued, ListUsers, RemoveUser, RenewToken, WhoAmI
from ..ownership import Owner
from ..settings import load
from . import drawing
from .options import choices_from, setting_options
from .terminal import Terminal, command, plain

SHORT_TOKEN = 20
M_ARENA_MAX = -8


def _one_heap() -> None:
    """glibc gives threads heaps of their own, which fragment as the threads come and go. With
    one interpreter lock they gain nothing by that."""
    if platform.libc_ver()[0] == "glibc":
        import ctypes

        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)


def _take_home(terminal: Terminal) -> Owner:
    """A command that holds the home gives it up when it ends."""
    told = False
    while not (owner := terminal.link.own()):
        if url := terminal.link.call(WhoAmI()).service:
            raise Conflict(f"{terminal.link.home} is served already, at {url}.")
        if not told:
            log.info("Waiting for the command that holds the home to end")
        told = True
        time.sleep(0.2)
    return owner


@click.command()
@click.option("--host", help="The address to listen on.  [default: 127.0.0.1]")
@click.option("--port", type=click.IntRange(0, 65535), help="0 takes a free one.  [default: 8083]")
@setting_options
@command
def serve(terminal: Terminal, host: str | None, port: int | None, **chosen: Any) -> None:
    """Run the service until SIGTERM or Ctrl-C. It takes up every run that has work left."""

    def ready(url: str, token: str | None) -> None:
        lines = [f"Serving {terminal.link.home} at {url}", "To open its page: folkmoot ui"]
        lines += [f"Your token, shown this once: {token}"] if token else []
        terminal.result({"url": url, "token": token}, *map(plain, lines))

    logs.to_standard_error()
    run_service(terminal, host, port, chosen, ready)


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
    from ..inbox import Inbox
    from ..metrics import Metrics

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

    me = runtime.kernel.person(identity.local_person(), cards.shipped("owner"))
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
    runtime.kernel.observe(lambda audits: logs.committed(runtime.secrets, audits))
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


@click.group()
def user() -> None:
    """Manage people and their tokens."""


def _issued(terminal: Terminal, issued: Issued) -> None:
    said = f"The token of {issued.name} ({issued.level}), shown this once:\n{issued.token}"
    terminal.result(issued, plain(said))


@user.command()
@click.argument("name")
@click.option(
    "--level",
    type=click.Choice(get_args(Level), case_sensitive=False),
    default="viewer",
    show_default=True,
    help="What they may do.",
)
@click.option(
    "--decides",
    multiple=True,
    type=click.Choice(get_args(Matter), case_sensitive=False),
    help="What a reviewer may decide on. Repeat it.  [default: review, technical]",
)
@command
def add(terminal: Terminal, name: str, level: Level, decides: tuple[Matter, ...]) -> None:
    """Add a person, and print their token."""
    _issued(terminal, terminal.call(AddUser(name, level, decides or None)))


@user.command()
@click.argument("name")
@command
def token(terminal: Terminal, name: str) -> None:
    """Print a new token for a person, and revoke the old one."""
    _issued(terminal, terminal.call(RenewToken(name)))


@user.command("list")
@command
def list_users(terminal: Terminal) -> None:
    """List the people."""
    found = list(terminal.pages(ListUsers()))
    rows = ((person.name, person.level, drawing.when(person.added)) for person in found)
    listed = drawing.table("Name", "Level", "Added", rows=rows)
    terminal.result(Page(found), listed if found else "Nobody has a token yet.")


@user.command()
@click.argument("name")
@command
def remove(terminal: Terminal, name: str) -> None:
    """Remove a person, and revoke their token."""
    gone = terminal.call(RemoveUser(name))
    terminal.result(gone, plain(f"{gone.name} is removed."))
