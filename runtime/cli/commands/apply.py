"""The commands that work on a person's own directory: `apply`, `init`, `doctor` and others."""

import json
import shlex
import sys

import click

from ....actors.user_files.requests import Delivered, Form
from ....storage.errors import Error
from ...operations.admin.doctor import Doctor
from ...operations.admin.initialising import Init
from ...operations.board.projects import ListProjects
from ...operations.files.folders import RunTool, Trust
from ...operations.runs.apply import Apply, ApplyLine, ExportLine, ExportPatch
from .. import drawing
from ..options import choices_from, no_sandbox_option
from ..terminal import Terminal, command, plain

MAX_NAMED = 10


@click.command()
@click.argument("run", metavar="RUN_OR_PROJECT")
@click.option("--git-branch", metavar="NAME", help="Commit it to a new branch. No file changes.")
@click.option("--patch", is_flag=True, help="Print it as a patch for `git apply`.")
@click.option("--markers", is_flag=True, help="Write conflict markers instead of stopping.")
@click.option("--undo", is_flag=True, help="Take the last apply back.")
@click.option("--dry-run", is_flag=True, help="Only list what would change.")
@command
def apply(
    terminal: Terminal,
    run: str,
    git_branch: str | None,
    patch: bool,
    markers: bool,
    undo: bool,
    dry_run: bool,
) -> None:
    """Merge a run's or a project's accepted changes into your directory as it is now."""
    asked: dict[Form, bool] = {"patch": patch, "markers": markers, "undo": undo}
    asked["git-branch"] = git_branch is not None
    forms: list[Form] = [form for form, given in asked.items() if given] or ["files"]
    if len(forms) > 1:
        raise click.UsageError("Give only one of --git-branch, --patch, --markers and --undo.")
    deliver(terminal, run, forms[0], git_branch or "", dry_run)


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


@click.command()
@click.argument("name")
@click.option("--dir", "folder", default=".", help="The workspace.  [default: .]")
@click.option("--args", default="{}", metavar="JSON", help="The tool's arguments.")
@no_sandbox_option
@command
def tool(terminal: Terminal, name: str, folder: str, args: str, no_sandbox: bool) -> int:
    """Use an agent's tool yourself.

    NAME is list_files, search_files, read_file, write_file, edit_file, run_command,
    install_dependencies, search_knowledge or load_skill. install_dependencies runs the
    repository's tests.setup with your package registries, and your calling it is the approval.
    """
    result = terminal.call(
        RunTool(name, terminal.path(folder), args, choices_from(terminal, no_sandbox=no_sandbox))
    )
    terminal.result(result, plain(result.output.removesuffix("\n")))
    return 0 if result.ok else 1


@click.command()
@click.argument("folder", metavar="[DIR]", required=False)
@click.option("--repo", default=".", metavar="DIR", help="The repository.  [default: .]")
@command
def trust(terminal: Terminal, folder: str | None, repo: str) -> None:
    """Approve a repository's folkmoot.toml, agents' settings and git filters, as they are now."""
    path = terminal.repository(folder or repo)
    found = terminal.call(Trust(path, dry_run=True))
    settings = found.settings | found.git_filters
    terminal.show(*(plain(f"{key} = {json.dumps(value)}") for key, value in settings.items()))
    for name in found.agent_settings:
        terminal.show(plain(f"{name}, with which a coding agent can run commands unasked"))
    if terminal.interactive and (settings or found.agent_settings):
        click.confirm("Trust these?", abort=True)
    found = terminal.call(Trust(path, digest=found.digest))
    said = f"{found.file} is trusted until it changes."
    if found.agent_settings or found.git_filters:
        said = "Each of these is trusted until it changes."
    terminal.result(found, plain(said))


@click.command()
@click.option("--repo", default=".", metavar="DIR", help="The repository.  [default: .]")
@click.option("--model", help="The model that a run would use.")
@click.option("--agent", "agents", multiple=True, metavar="CARD", help="A card that it would use.")
@no_sandbox_option
@command
def doctor(
    terminal: Terminal, repo: str, model: str | None, agents: tuple[str, ...], no_sandbox: bool
) -> int:
    """Check that this machine can carry out a run. No model is called."""
    found = terminal.call(
        Doctor(terminal.path(repo), choices_from(terminal, model, agents, no_sandbox=no_sandbox))
    )
    lines = (
        plain(
            f"{'ok' if c.ok else 'NO':3} {c.name:9} {c.detail}".replace("\n", "\n" + " " * 14),
            "" if c.ok else "red",
        )
        for c in found.checks
    )
    terminal.result(found, *lines)
    return 0 if found.ok else 1


@click.command()
@click.option("--repo", default=".", metavar="DIR", help="The repository.  [default: .]")
@no_sandbox_option
@command
def init(terminal: Terminal, repo: str, no_sandbox: bool) -> int:
    """Find the test runner, try the tests in the sandbox, and write a commented folkmoot.toml."""
    terminal.say("Trying the repository's tests.")
    done = terminal.call(Init(terminal.path(repo), choices_from(terminal, no_sandbox=no_sandbox)))
    where = f" --repo {shlex.quote(repo)}" * (repo != ".")
    counts = f"{done.passed} passed, and {done.others} failed or were skipped."
    terminal.result(
        done,
        plain(f"Test runner: {done.runner}. Sandbox: {done.isolation}."),
        *([plain(f"Python: {done.environment}")] if done.environment else []),
        plain(done.problem, "red") if done.problem else plain(counts),
        *([plain("These tests cannot count:", "yellow")] if done.not_counted else []),
        *(plain(f"  {test}: {why}") for test, why in done.not_counted.items()),
        *(plain(f"Lint: `{command}`. {how}") for command, how in done.lint.items()),
        plain(f"Wrote {done.file}." if done.written else f"{done.file} is left as it is."),
        *[plain(done.advice, "yellow")] * bool(done.advice),
        *[plain(f'Next: folkmoot run "what you want"{where}')] * (not done.problem),
    )
    return 1 if done.problem else 0
