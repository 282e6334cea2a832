"""`folkmoot verify`."""

import sys
from pathlib import Path
from typing import Any

import click

from ....storage.errors import Error
from ...config.settings import Overrides
from ...operations.verify.starting import MAX_PATCH, StartVerification
from .. import forge_input
from ..follow import announce, follow_verification
from ..options import overrides_from, read_input, setting_options
from ..reporting import ReportFiles, report_options, show_report
from ..terminal import Terminal, command


@click.command()
@click.argument("text", metavar="[REQUIREMENT]", required=False)
@click.option("--file", help="Read the requirement from a file, or with - from standard input.")
@forge_input.issue_option
@click.option(
    "--pr", metavar="URL", help="Judge a pull request, by its issues and its description."
)
@click.option("--no-requirement", is_flag=True, help="With --pr: read none, and call no model.")
@click.option("--comment", is_flag=True, help="With --pr: keep the verdict in one comment there.")
@click.option("--base", default="", metavar="REF", help="By default, the main git branch.")
@click.option(
    "--head",
    "heads",
    multiple=True,
    metavar="REF",
    help="Judge this commit, and not the folder. Repeat it to compare several.",
)
@click.option("--patch", metavar="FILE", help="Judge this patch of the base. - is standard input.")
@click.option("--repo", default=".", metavar="DIR", help="A directory.  [default: .]")
@click.option("--fix", is_flag=True, help="Have a coder repair a change that fails.")
@click.option(
    "--faults", type=click.IntRange(0, 1000), metavar="N", help="How many to plant. 0 is fastest."
)
@click.option("--install", is_flag=True, help="Run tests.setup for the change's dependencies.")
@setting_options
@command
@report_options
def verify(
    terminal: Terminal,
    text: str | None,
    file: str | None,
    issue: str | None,
    pr: str | None,
    no_requirement: bool,
    comment: bool,
    base: str,
    heads: tuple[str, ...],
    patch: str | None,
    repo: str,
    fix: bool,
    faults: int | None,
    install: bool,
    files: ReportFiles,
    **flags: Any,
) -> int:
    """Judge a change against its merge base. With no requirement, no model is called.

    The exit status is 0 if it is verified, 3 if it is refuted, and 4 if it is not verified.
    """
    given = [each for each in (text, file, issue) if each is not None]
    if len(given) + no_requirement > 1:
        raise click.UsageError(
            "Give only one of REQUIREMENT, --file, --issue and --no-requirement."
        )
    if pr is None and comment:
        raise click.UsageError("--comment needs --pr URL, to know where to post.")
    if pr is not None and (patch is not None or len(heads) > 1):
        raise click.UsageError("--pr is one change. It takes no --patch, and one --head at most.")
    if file == "-" and patch == "-":
        raise click.UsageError("Only one of --file and --patch can read standard input.")
    requirement = text if file is None else read_input(file)
    if requirement is not None and not requirement.strip():
        raise Error("The requirement is empty.", "Say what the change should do, or leave it out.")
    overrides = overrides_from(terminal, **flags)
    if faults is not None:
        overrides = Overrides({"tests": {"faults": faults}}).over(overrides)
    if issue is not None:
        requirement = forge_input.read_issue(terminal, issue).text
    pull = None
    if pr is not None:
        head = heads[0] if heads else ""
        pull = forge_input.fetch_pull_request(terminal, pr, repo, head, to_comment=comment)
        base = base or pull.base
        heads = (pull.judged,)
        overrides = forge_input.guarded_against(terminal, pull, overrides)
        if not (given or no_requirement):
            requirement = forge_input.read_pull_request(terminal, pull).text
    operation = StartVerification(
        repo=terminal.repository(repo),
        requirement=requirement or "",
        base=base,
        heads=list(heads),
        patch=None if patch is None else _read_patch(patch),
        patch_name="" if patch in (None, "-") else Path(patch).name,
        fix=fix,
        install=install,
        choices=overrides,
    )
    started = terminal.call(operation)
    announce(terminal, started)
    report = follow_verification(terminal, started.run, cursor=0)
    status = show_report(terminal, report, files)
    if pull and comment:
        forge_input.comment(terminal, pull, report)
    return status


def _read_patch(name: str) -> bytes:
    """Read no more than it takes to know that a patch is too large."""
    if name == "-":
        return sys.stdin.buffer.read(MAX_PATCH + 1)
    with open(name, "rb") as file:
        return file.read(MAX_PATCH + 1)
