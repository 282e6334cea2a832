"""`folkmoot doctor`."""

import click

from ...operations.admin.doctor import Doctor
from ..options import no_sandbox_option, overrides_from
from ..terminal import Terminal, command, plain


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
    path = terminal.local_path(repo)
    overrides = overrides_from(terminal, model, agents, no_sandbox=no_sandbox)
    report = terminal.call(Doctor(path, overrides))
    terminal.result(report)
    for check in report.checks:
        line = f"{'ok' if check.ok else 'NO':3} {check.name:9} {check.detail}"
        terminal.show(plain(line.replace("\n", "\n" + " " * 14), "" if check.ok else "red"))
    return 0 if report.ok else 1
