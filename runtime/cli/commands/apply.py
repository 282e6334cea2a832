"""`folkmoot apply`."""

import click

from ....actors.user_files.requests import Form
from ....storage.errors import Error
from ...operations.board.main_line import ApplyLine
from .. import task_pull_requests
from ..delivery import deliver, deliver_line, is_project
from ..terminal import Terminal, command


@click.command()
@click.argument("run", metavar="RUN_OR_PROJECT")
@click.option("--git-branch", metavar="NAME", help="Commit it to a new branch. No file changes.")
@click.option("--patch", is_flag=True, help="Print it as a patch for `git apply`.")
@click.option("--markers", is_flag=True, help="Write conflict markers instead of stopping.")
@click.option("--undo", is_flag=True, help="Take the last apply back.")
@click.option("--tests-only", is_flag=True, help="Only the blind tests, accepted or not.")
@click.option("--pr", is_flag=True, help="Open a pull request for each of a project's tasks.")
@click.option(
    "--task",
    "tasks",
    multiple=True,
    metavar="ID",
    help="Only this task of the project, with what it needs.",
)
@click.option("--untested", is_flag=True, help="Deliver a project's work with no test run first.")
@click.option("--dry-run", is_flag=True, help="Only list what would change.")
@command
def apply(
    terminal: Terminal,
    run: str,
    git_branch: str | None,
    patch: bool,
    markers: bool,
    undo: bool,
    tests_only: bool,
    dry_run: bool,
    pr: bool,
    tasks: tuple[str, ...],
    untested: bool,
) -> int | None:
    """Merge a run's or a project's accepted work into your directory as it is now."""
    flags: dict[Form, bool] = {
        "patch": patch,
        "markers": markers,
        "undo": undo,
        "git-branch": git_branch is not None,
    }
    forms: list[Form] = [form for form, is_set in flags.items() if is_set] or ["files"]
    if len(forms) > 1:
        raise click.UsageError("Give only one of --git-branch, --patch, --markers and --undo.")
    if is_project(terminal, run):
        if tests_only:
            raise Error("--tests-only is for a run, and not for a project.")
        if pr and forms != ["files"]:
            raise click.UsageError(
                "--pr gives each task a branch of its own, and takes no other form."
            )
        form = "commits" if pr else forms[0]
        request = ApplyLine(run, form, git_branch or "", dry_run, list(tasks), untested)
        return (
            task_pull_requests.open_all(terminal, request)
            if pr
            else deliver_line(terminal, request)
        )
    if tasks or untested or pr:
        raise click.UsageError(f"--task, --untested and --pr are for a project, and {run} is none.")
    return deliver(terminal, run, forms[0], git_branch or "", dry_run, tests_only=tests_only)
