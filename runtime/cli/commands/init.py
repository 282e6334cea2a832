"""`folkmoot init`."""

import shlex

import click

from ...operations.admin.initialising import Init
from ..options import choices_from, no_sandbox_option
from ..terminal import Terminal, command, plain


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
