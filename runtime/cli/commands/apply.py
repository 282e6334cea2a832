"""`folkmoot apply`."""

import click

from ....actors.user_files.requests import Form
from ..delivery import deliver
from ..terminal import Terminal, command


@click.command()
@click.argument("run", metavar="RUN_OR_PROJECT")
@click.option("--git-branch", metavar="NAME", help="Commit it to a new branch. No file changes.")
@click.option("--patch", is_flag=True, help="Print it as a patch for `git apply`.")
@click.option("--markers", is_flag=True, help="Write conflict markers instead of stopping.")
@click.option("--undo", is_flag=True, help="Take the last apply back.")
@click.option("--tests-only", is_flag=True, help="Only the blind tests, accepted or not.")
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
) -> None:
    """Merge a run's or a project's accepted changes into your directory as it is now."""
    flags: dict[Form, bool] = {
        "patch": patch,
        "markers": markers,
        "undo": undo,
        "git-branch": git_branch is not None,
    }
    forms: list[Form] = [form for form, is_set in flags.items() if is_set] or ["files"]
    if len(forms) > 1:
        raise click.UsageError("Give only one of --git-branch, --patch, --markers and --undo.")
    deliver(terminal, run, forms[0], git_branch or "", dry_run, tests_only=tests_only)
