"""`folkmoot init`."""

import shlex

import click

from ...operations.admin.initialising import Init
from ..options import no_sandbox_option, overrides_from
from ..terminal import Terminal, command, plain


@click.command()
@click.option("--repo", default=".", metavar="DIR", help="The repository.  [default: .]")
@no_sandbox_option
@command
def init(terminal: Terminal, repo: str, no_sandbox: bool) -> int:
    """Find the test runner, try the tests in the sandbox, and write a commented folkmoot.toml."""
    terminal.say("Trying the repository's tests.")
    path = terminal.local_path(repo)
    report = terminal.call(Init(path, overrides_from(terminal, no_sandbox=no_sandbox)))
    terminal.result(report, plain(f"Test runner: {report.runner}. Sandbox: {report.isolation}."))
    if report.environment:
        terminal.show(plain(f"Python: {report.environment}"))
    if report.problem:
        terminal.show(plain(report.problem, "red"))
    else:
        terminal.show(plain(f"{report.passed} passed, and {report.others} failed or were skipped."))
    if report.not_counted:
        terminal.show(plain("These tests cannot count:", "yellow"))
    for test, why in report.not_counted.items():
        terminal.show(plain(f"  {test}: {why}"))
    for linter, outcome in report.lint.items():
        terminal.show(plain(f"Lint: `{linter}`. {outcome}"))
    if report.written:
        terminal.show(plain(f"Wrote {report.file}."))
    else:
        terminal.show(plain(f"{report.file} is left as it is."))
    if report.advice:
        terminal.show(plain(report.advice, "yellow"))
    if report.problem:
        return 1
    repo_flag = "" if repo == "." else f" --repo {shlex.quote(repo)}"
    terminal.show(plain(f'Next: folkmoot run "what you want"{repo_flag}'))
    return 0
