"""Applying accepted work, and telling the person what that did."""

import sys

import click
from msgspec.structs import replace

from ...actors.user_files.requests import Delivered, DeliveredChange, Form
from ...storage.errors import Error
from ..operations import labels
from ..operations.admin.people import WhoAmI
from ..operations.board.main_line import ApplyLine, ExportLine
from ..operations.board.projects import ListProjects
from ..operations.runs.apply import Apply, ExportPatch
from ..operations.runs.status import ShowRun
from . import drawing
from .terminal import Terminal, plain

MAX_NAMED = 10


def is_project(terminal: Terminal, name: str) -> bool:
    projects = terminal.all_items(ListProjects(all=True))
    return name.lower() in (project.id for project in projects)


def deliver(
    terminal: Terminal,
    run: str,
    form: Form = "files",
    branch: str = "",
    dry_run: bool = False,
    *,
    tests_only: bool = False,
) -> None:
    """Apply the accepted work of a run in the given form."""
    if not (tests_only or form == "undo"):
        _warn_of_verdict(terminal, run)
    if form == "patch":
        _print_patch(terminal, terminal.call(ExportPatch(run, tests_only)))
    else:
        _apply(terminal, Apply(run, form, branch, dry_run, tests_only=tests_only))


def deliver_line(terminal: Terminal, request: ApplyLine) -> None:
    """Deliver a project's changes. Whoever may only view can still get all of them as a patch."""
    if request.form != "patch":
        _apply(terminal, request)
        return
    if request.tasks or "manage" in terminal.call(WhoAmI()).card.capabilities:
        delivered = terminal.call(request)
    else:
        delivered = terminal.call(ExportLine(request.project))
    _print_patch(terminal, delivered)
    _report_untested(terminal, delivered, request.form)


def _apply(terminal: Terminal, request: Apply | ApplyLine) -> None:
    form = request.form
    branch = request.branch
    dry_run = request.dry_run
    if terminal.interactive and form in ("files", "markers") and not dry_run:
        preview = terminal.call(replace(request, dry_run=True))
        if preview.flagged:
            _warn(terminal, preview)
            click.confirm("Apply it all the same?", abort=True)
    delivered = terminal.call(request)
    terminal.result(delivered)
    if delivered.conflicts and not delivered.written:
        names = ", ".join(delivered.conflicts)
        raise Error(
            f"Nothing was written. Your own changes conflict in: {names}",
            _conflict_hint(delivered, form),
        )
    files = drawing.changed_files(delivered.added, delivered.modified, delivered.removed)
    terminal.show(*(plain(_describe(change)) for change in delivered.changes), *files)
    for old, new in delivered.renamed.items():
        terminal.show(plain(f"You renamed {old}, so its changes go to {new}."))
    _warn(terminal, delivered)
    if delivered.commit:
        terminal.show(plain(f"Committed {delivered.commit[:10]} to the new branch {branch}."))
    elif not files:
        terminal.show("There is nothing to change.")
    elif dry_run:
        terminal.show("Nothing was written.")
    elif form == "undo":
        terminal.show(plain(f"Taken back from {delivered.folder}."))
    else:
        terminal.show(
            plain(f"Applied to {delivered.folder}. To undo: folkmoot apply {delivered.run} --undo")
        )
    _report_untested(terminal, delivered, form)


def _warn_of_verdict(terminal: Terminal, run: str) -> None:
    verdict = terminal.call(ShowRun(run)).accepted_verdict
    if warning := labels.ACCEPTED_WITHOUT_A_PASS.get(verdict or ""):
        terminal.say(warning, "yellow")


def _print_patch(terminal: Terminal, delivered: Delivered) -> None:
    terminal.result(delivered)
    if terminal.out.is_terminal:
        terminal.show(drawing.diff(delivered.patch))
    elif not terminal.as_json:
        sys.stdout.buffer.write(delivered.patch_base64)
    _warn(terminal, delivered)


def _describe(change: DeliveredChange) -> str:
    line = f"{change.commit[:10]} {change.name}: {change.title}".strip()
    if change.needed:
        line += " (needed by what you chose)"
    if change.earlier_branch:
        line += f" (also on the branch {change.earlier_branch}, which is not merged)"
    return line


def report_risks(terminal: Terminal, delivered: Delivered, form: Form) -> None:
    _warn(terminal, delivered)
    _report_untested(terminal, delivered, form)


def _conflict_hint(delivered: Delivered, form: Form) -> str:
    if form == "undo":
        return ""
    if delivered.changes:
        markers = "" if delivered.unmarkable else "Pass --markers. "
        return f"{markers}For all the ways on: folkmoot project show {delivered.run}"
    if delivered.unmarkable:
        names = ", ".join(delivered.unmarkable)
        return (
            f"Markers cannot show it in {names}: a file is gone, is not text, "
            "or has markers already. Put that right, or use --git-branch NAME."
        )
    return "Pass --markers, or use --git-branch NAME."


def _report_untested(terminal: Terminal, delivered: Delivered, form: Form) -> None:
    if delivered.tested and delivered.changes:
        terminal.say("It was tested as it is delivered.")
    if delivered.unchecked and delivered.changes:
        terminal.say(f"It could not be tested. {delivered.unchecked}", "yellow")
    elif delivered.unchecked:
        terminal.say(f"The folder may differ from what was tested. {delivered.unchecked}", "yellow")
    if delivered.untested:
        names = ", ".join(delivered.untested[:MAX_NAMED])
        if len(delivered.untested) > MAX_NAMED:
            names += f" and {len(delivered.untested) - MAX_NAMED:,} more"
        what = "The branch" if form == "git-branch" else "With this work, the folder"
        terminal.say(f"{what} differs from what was tested, in: {names}", "yellow")
    if delivered.test_command:
        terminal.say(f"To test it: {delivered.test_command}")


def _warn(terminal: Terminal, delivered: Delivered) -> None:
    warnings = {
        "These can run code outside the sandbox, so read them": delivered.flagged,
        "These were not as in HEAD when the run began, so check the commit": delivered.overlaps,
        "These are in conflict": delivered.conflicts,
    }
    for warning, paths in warnings.items():
        if paths:
            terminal.say(f"{warning}: {', '.join(paths)}", "yellow")
