"""Applying accepted work, and telling the person what that did."""

import sys

import click

from ...actors.user_files.requests import Delivered, Form
from ...storage.errors import Error
from ..operations.board.projects import ListProjects
from ..operations.runs.apply import Apply, ApplyLine, ExportLine, ExportPatch
from . import drawing
from .terminal import Terminal, plain

MAX_NAMED = 10


def deliver(
    terminal: Terminal, run: str, form: Form = "files", branch: str = "", dry_run: bool = False
) -> None:
    is_project = run.lower() in (p.id for p in terminal.pages(ListProjects(all=True)))
    applying, exporting = (ApplyLine, ExportLine) if is_project else (Apply, ExportPatch)
    if terminal.interactive and form in ("files", "markers") and not dry_run:
        plan = terminal.call(applying(run, form, dry_run=True))
        if plan.flagged:
            _warn(terminal, plan)
            click.confirm("Apply it all the same?", abort=True)
    done = terminal.call(
        exporting(run) if form == "patch" else applying(run, form, branch, dry_run)
    )
    terminal.result(done)
    if form == "patch":
        if terminal.out.is_terminal:
            terminal.show(drawing.diff(done.patch))
        elif not terminal.as_json:
            sys.stdout.buffer.write(done.patch_base64)
        _warn(terminal, done)
        return
    if done.conflicts and not done.written:
        names = ", ".join(done.conflicts)
        raise Error(
            f"Nothing was written. Your own changes conflict in: {names}", _ways(done, form)
        )
    listed = drawing.files(done.added, done.modified, done.removed)
    terminal.show(*listed)
    for old, new in done.renamed.items():
        terminal.show(plain(f"You renamed {old}, so its changes go to {new}."))
    _warn(terminal, done)
    if done.commit:
        terminal.show(plain(f"Committed {done.commit[:10]} to the new branch {branch}."))
    elif not listed:
        terminal.show("There is nothing to change.")
    elif dry_run:
        terminal.show("Nothing was written.")
    elif form == "undo":
        terminal.show(plain(f"Taken back from {done.folder}."))
    else:
        terminal.show(plain(f"Applied to {done.folder}. To undo: folkmoot apply {done.run} --undo"))
    _compare_with_tested(terminal, done, form)


def _ways(done: Delivered, form: Form) -> str:
    if form == "undo":
        return ""
    if done.unmarkable:
        return (
            f"Markers cannot show it in {', '.join(done.unmarkable)}: a file is gone, is not text, "
            "or has markers already. Put that right, or use --git-branch NAME."
        )
    return "Pass --markers, or use --git-branch NAME."


def _compare_with_tested(terminal: Terminal, done: Delivered, form: Form) -> None:
    if done.unchecked:
        terminal.say(f"The folder may differ from what was tested. {done.unchecked}", "yellow")
    if done.untested:
        names = ", ".join(done.untested[:MAX_NAMED])
        if len(done.untested) > MAX_NAMED:
            names += f" and {len(done.untested) - MAX_NAMED:,} more"
        what = "The branch" if form == "git-branch" else "With this work, the folder"
        terminal.say(f"{what} differs from what was tested, in: {names}", "yellow")
    if done.test_command:
        terminal.say(f"To test it: {done.test_command}")


def _warn(terminal: Terminal, done: Delivered) -> None:
    warnings = {
        "These can run code outside the sandbox, so read them": done.flagged,
        "These were not as in HEAD when the run began, so check the commit": done.overlaps,
        "These are in conflict": done.conflicts,
    }
    for warning, paths in warnings.items():
        if paths:
            terminal.say(f"{warning}: {', '.join(paths)}", "yellow")
