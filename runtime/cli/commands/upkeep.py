"""`check`, `gc`, `backup` and `restore`."""

import os
from collections.abc import Generator
from contextlib import closing, contextmanager
from pathlib import Path

import click
from rich.filesize import decimal

from ....storage.db.database import holds_store
from ....storage.db.store import Store
from ....storage.errors import Conflict, Error, NotFound, StoreError
from ....storage.text import counted
from ...connection.local import take_lock
from ...home import backups
from ...home.leftovers import Leftover, Leftovers
from ...operations.admin.upkeep import BackUp, Checked, CheckStore, CollectGarbage, inspect
from ..terminal import Terminal, command, plain


def _summary(found: Checked) -> str:
    return f"{counted(found.objects, 'object')} and {counted(found.records, 'record')}"


def _of_a_home(terminal: Terminal) -> Terminal:
    """A mistyped data directory in a cron job must not pass for a sound one."""
    if not terminal.remote and not holds_store(terminal.link.home):
        hint = "Check FOLKMOOT_HOME, and that this account owns it. Or restore a backup."
        raise NotFound(f"There is no store in {terminal.link.home}.", hint)
    return terminal


@contextmanager
def _alone_with_the_store(terminal: Terminal) -> Generator[Store]:
    if terminal.remote:
        raise Error(
            "--secrets works on the data directory itself.",
            "Stop the service, and unset FOLKMOOT_URL.",
        )
    home = _of_a_home(terminal).link.home
    if (lock := take_lock(home)) is None:
        raise Conflict(
            f"Another process holds {home}.", "Stop the service, or let the command end."
        )
    try:
        with closing(Store(home / "store")) as store:
            yield store
    finally:
        os.close(lock)


def _report(terminal: Terminal, files: list[Leftover], ending: str) -> None:
    reasons = {"secret": "a secret file", "ignored": "git ignores it"}
    lines: list[str] = []
    for file in files:
        copy = ". The same content stays under another name" if file.has_copy else ""
        lines.append(f"{os.path.join(file.folder, file.path)}: {reasons[file.why]}{copy}")
    lines.append(ending if files else "The store holds no secret or ignored file.")
    terminal.result({"files": files}, *map(plain, lines))


@click.command()
@click.option(
    "--secrets", is_flag=True, help="Instead, list stored files that are secret or ignored."
)
@command
def check(terminal: Terminal, secrets: bool) -> int:
    """Verify every object, tree, reference and index, and name what is damaged."""
    if secrets:
        with _alone_with_the_store(terminal) as store:
            files = Leftovers(store).listed()
        _report(terminal, files, "To remove these from the store: folkmoot gc --secrets")
        return 1 if files else 0
    found = _of_a_home(terminal).call(CheckStore())
    verdict = "Nothing is damaged." if found.ok else f"{counted(found.damaged, 'fault')} found."
    terminal.result(
        found,
        *(plain(f"{damage.what}: {damage.why}", "red") for damage in found.damage),
        plain(f"Checked {_summary(found)}. {verdict}"),
        plain(f"The store holds {decimal(found.used)} of its quota of {decimal(found.quota)}."),
    )
    return 0 if found.ok else 1


@click.command()
@click.option("--secrets", is_flag=True, help="Instead, remove what `check --secrets` lists.")
@command
def gc(terminal: Terminal, secrets: bool) -> None:
    """Free what nothing needs, and compact the store. Runs, meetings and tasks all stay."""
    if secrets:
        with _alone_with_the_store(terminal) as store:
            files = Leftovers(store).remove(terminal.link.home)
        ending = (
            "These are removed from the store. Replace the secrets in them all the same: "
            "a model or a viewer may have read them, and older backups hold them."
        )
        _report(terminal, files, ending)
        return
    done = _of_a_home(terminal).call(CollectGarbage())
    said = f"Freed {counted(done.objects, 'object')} and {counted(done.records, 'old record')}."
    sizes = f"The store's file took {decimal(done.before)}, and takes {decimal(done.after)}."
    terminal.result(done, plain(f"{said} {sizes}"))


@click.command()
@click.argument("path")
@command
def backup(terminal: Terminal, path: str) -> None:
    """Copy the data directory into the new folder PATH. A service can go on running."""
    done = _of_a_home(terminal).call(BackUp(path if terminal.elsewhere else terminal.path(path)))
    terminal.result(done, plain(f"Backed up to {done.path}."))


@click.command()
@click.argument("path")
@click.option("--damaged", is_flag=True, help="Restore it even if it fails the check.")
@command
def restore(terminal: Terminal, path: str, damaged: bool) -> None:
    """Make the data directory, which must be new or empty, from the backup in PATH."""
    home = terminal.link.home
    with backups.restoring(Path(os.path.abspath(os.path.expanduser(path))), home) as store:
        if not (found := inspect(store, [])).ok and not damaged:
            first = found.damage[0]
            raise StoreError(
                f"The backup is damaged, first at {first.what}: {first.why}",
                "Nothing was restored. Use another backup, or pass --damaged.",
            )
    terminal.result({"home": str(home)}, plain(f"Restored {_summary(found)} into {home}."))
