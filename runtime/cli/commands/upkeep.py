"""`folkmoot check`, `gc`, `backup` and `restore`."""

import os
from collections.abc import Generator
from contextlib import closing, contextmanager
from pathlib import Path

import click
import msgspec
from rich.filesize import decimal
from rich.text import Text

from ....storage.content import search
from ....storage.db.database import holds_store
from ....storage.db.store import Store
from ....storage.errors import Conflict, Error, NotFound
from ....storage.text import counted
from ....storage.upkeep import pages
from ...connection.local import take_lock
from ...home import backups
from ...home.leftovers import Leftover, Leftovers
from ...launch.folders import user_folder
from ...operations.admin.upkeep import (
    BackedUp,
    BackUp,
    Checked,
    CheckStore,
    CollectGarbage,
    inspect,
    report_pages,
)
from ..terminal import Terminal, command, plain


def _count_contents(checked: Checked) -> str:
    return f"{counted(checked.objects, 'object')} and {counted(checked.records, 'record')}"


def _require_store(terminal: Terminal) -> None:
    """Refuse to make a new store: a mistyped path in a cron job must not pass for a sound one."""
    if not terminal.remote and not holds_store(terminal.link.home):
        hint = "Check FOLKMOOT_HOME, and that this account owns it. Or restore a backup."
        raise NotFound(f"There is no store in {terminal.link.home}.", hint)


def _damaged_pages(terminal: Terminal) -> list[pages.DamagedPage]:
    """Look before any process opens the store, or is called and so reads from it."""
    return [] if terminal.remote else pages.damage_at_rest(terminal.link.home / "store")


def _require_sound_pages(terminal: Terminal) -> None:
    _require_store(terminal)
    pages.refuse_damage(terminal.link.home / "store", _damaged_pages(terminal))


@contextmanager
def _locked_store(terminal: Terminal) -> Generator[Store]:
    if terminal.remote:
        raise Error(
            "--secrets works on the data directory itself.",
            "Stop the service, and unset FOLKMOOT_URL.",
        )
    _require_sound_pages(terminal)
    home = terminal.link.home
    lock = take_lock(home)
    if lock is None:
        raise Conflict(
            f"Another process holds {home}.", "Stop the service, or let the command end."
        )
    try:
        with closing(Store(home / "store")) as store:
            yield store
    finally:
        os.close(lock)


def _show_leftovers(terminal: Terminal, files: list[Leftover], ending: str) -> None:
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
    """Verify every page, object, tree, reference and index, and name what is damaged."""
    if secrets:
        with _locked_store(terminal) as store:
            files = Leftovers(store).listed()
        _show_leftovers(terminal, files, "To remove these from the store: folkmoot gc --secrets")
        return 1 if files else 0
    checked = _check(terminal)
    lines = [plain(f"{damage.what}: {damage.why}", "red") for damage in checked.damage]
    terminal.result(checked, *lines, *map(plain, _conclusion(checked)))
    return 0 if checked.ok else 1


def _check(terminal: Terminal) -> Checked:
    _require_store(terminal)
    if damaged := _damaged_pages(terminal):
        return report_pages(damaged)
    try:
        return terminal.call(CheckStore())
    except (msgspec.DecodeError, UnicodeDecodeError):  # In a record that the runtime starts from.
        terminal.link.close()
        with _locked_store(terminal) as store:
            return inspect(store)


def _conclusion(checked: Checked) -> list[str]:
    faults = f"{counted(checked.damaged, 'fault')} found"
    remedy = f"{pages.RESTORE} Move this one aside, and run: folkmoot restore PATH"
    if checked.pages_damaged:
        return [
            f"{faults} in the store's pages, so no object or record was read.",
            remedy,
            pages.SALVAGE,
        ]
    finding = "Nothing is damaged." if checked.ok else f"{faults}."
    lines = [
        f"Checked {_count_contents(checked)}. {finding}",
        f"The store holds {decimal(checked.used)} of its quota of {decimal(checked.quota)}.",
    ]
    if any(damage.what != search.FILE for damage in checked.damage):
        lines.append(remedy)
    return lines


@click.command()
@click.option("--secrets", is_flag=True, help="Instead, remove what `check --secrets` lists.")
@command
def gc(terminal: Terminal, secrets: bool) -> None:
    """Delete unused data, and compact the store. Runs, meetings and tasks all stay."""
    if secrets:
        with _locked_store(terminal) as store:
            files = Leftovers(store).remove(terminal.link.home)
        ending = (
            "These are removed from the store. Replace the secrets in them all the same: "
            "a model or a viewer may have read them, and older backups hold them."
        )
        _show_leftovers(terminal, files, ending)
        return
    _require_sound_pages(terminal)
    freed = terminal.call(CollectGarbage())
    counts = f"Freed {counted(freed.objects, 'object')} and {counted(freed.records, 'old record')}."
    sizes = f"The store's file took {decimal(freed.before)}, and takes {decimal(freed.after)}."
    terminal.result(freed, plain(f"{counts} {sizes}"))


@click.command()
@click.argument("path")
@click.option("--damaged", is_flag=True, help="Copy what can be read, even if it fails the check.")
@command
def backup(terminal: Terminal, path: str, damaged: bool) -> None:
    """Check the data directory, and copy it into the new folder PATH. A service can go on."""
    _require_store(terminal)
    target = path if terminal.on_another_machine else terminal.local_path(path)
    home = terminal.link.home
    lock = take_lock(home) if damaged and not terminal.remote else None
    if lock is None:
        _require_sound_pages(terminal)
        copy = terminal.call(BackUp(target, damaged))
    else:  # The damage may keep the runtime from starting.
        try:
            folder = user_folder(home, target, must_exist=False)
            copy = BackedUp(str(folder), backups.back_up_damaged(home, folder))
        finally:
            os.close(lock)
    terminal.result(copy, *_lines_of(copy.losses), plain(f"Backed up to {copy.path}."))


def _lines_of(losses: list[str]) -> list[Text]:
    return [plain(line, "red") for line in ("These could not be read:", *losses)] if losses else []


@click.command()
@click.argument("path")
@click.option(
    "--damaged", is_flag=True, help="Restore what can be read, even if it fails the check."
)
@command
def restore(terminal: Terminal, path: str, damaged: bool) -> None:
    """Make the data directory, which must be new or empty, from the backup in PATH."""
    home = terminal.link.home
    source = Path(os.path.abspath(os.path.expanduser(path)))
    with backups.restoring(source, home, damaged=damaged) as (store, losses):
        checked = inspect(store)
        if not damaged:
            checked.require_sound("The backup", backups.NOT_RESTORED)
    lines = [*_lines_of(losses), plain(f"Restored {_count_contents(checked)} into {home}.")]
    if not checked.ok:
        lines.append(plain(f"`folkmoot check` names {counted(checked.damaged, 'fault')} in them."))
    terminal.result({"home": str(home), "losses": losses, "damaged": checked.damaged}, *lines)
