"""`folkmoot apply`."""

import click

from ....actors.user_files.requests import Form
from ....storage.errors import Error
from ...operations.board.main_line import ApplyLine
from ..delivery import deliver, deliver_line, is_project
from ..terminal import Terminal, command


@click.command()
@click.argument("run", metavar="RUN_OR_PROJECT")
@click.option("--git-branch", metavar="NAME", help="Commit it to a new branch. No file changes.")
@click.option("--pr", is_flag=True, help="Open a pull request, or one for each task.")
@click.option("--remote", default="", help="With --pr: where to push.  [default: origin]")
@click.option(
    "--base", default="", metavar="[REMOTE/]BRANCH", help="With --pr: what to merge into."
)
@click.option(
    "--publish",
    multiple=True,
    metavar="FILE",
    help="With --pr: push this file, though it has a secret or your uncommitted work.",
)
@click.option("--patch", is_flag=True, help="Print it as a patch for `git apply`.")
@click.option("--markers", is_flag=True, help="Write conflict markers instead of stopping.")
@click.option("--undo", is_flag=True, help="Take the last apply back.")
@click.option("--tests-only", is_flag=True, help="Only the blind tests, accepted or not.")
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
    pr: bool,
    remote: str,
    base: str,
    publish: tuple[str, ...],
    patch: bool,
    markers: bool,
    undo: bool,
    tests_only: bool,
    dry_run: bool,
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
    if not pr and (remote or base or publish):
        raise click.UsageError("--remote, --base and --publish go with --pr.")
    if pr and (patch or markers or undo or tests_only):
        raise click.UsageError("--pr does not go with --patch, --markers, --undo or --tests-only.")
    if is_project(terminal, run):
        if tests_only:
            raise Error("--tests-only is for a run, and not for a project.")
        if pr and git_branch is not None:
            raise click.UsageError("--pr gives each task a branch of its own.")
        form = "commits" if pr else forms[0]
        request = ApplyLine(run, form, git_branch or "", dry_run, list(tasks), untested)
        if not pr:
            return deliver_line(terminal, request)
        from ..task_pull_requests import open_all  # The forge's client is slow to import.

        return open_all(terminal, request, remote=remote, base=base, may_publish=publish)
    if tasks or untested:
        raise click.UsageError(f"--task and --untested are for a project, and {run} is none.")
    if not pr:
        return deliver(terminal, run, forms[0], git_branch or "", dry_run, tests_only=tests_only)
    from ..pull_requests import PullRequestOptions, propose_run

    options = PullRequestOptions(
        branch=git_branch or "", remote=remote, base=base, may_publish=publish, dry_run=dry_run
    )
    return propose_run(terminal, run, options)
