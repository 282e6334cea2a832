"""`folkmoot trust`."""

import json

import click

from ...operations.files.folders import Trust
from ..terminal import Terminal, command, plain


@click.command()
@click.argument("folder", metavar="[DIR]", required=False)
@click.option("--repo", default=".", metavar="DIR", help="The repository.  [default: .]")
@command
def trust(terminal: Terminal, folder: str | None, repo: str) -> None:
    """Approve a repository's folkmoot.toml, agents' settings and git filters, as they are now."""
    path = terminal.repository(folder or repo)
    preview = terminal.call(Trust(path, dry_run=True))
    settings = preview.settings | preview.git_filters
    terminal.show(*(plain(f"{key} = {json.dumps(value)}") for key, value in settings.items()))
    for name in preview.agent_settings:
        terminal.show(plain(f"{name}, with which a coding agent can run commands unasked"))
    if terminal.interactive and (settings or preview.agent_settings):
        click.confirm("Trust these?", abort=True)
    trusted = terminal.call(Trust(path, digest=preview.digest))
    subject = "Each of these" if trusted.agent_settings or trusted.git_filters else trusted.file
    terminal.result(trusted, plain(f"{subject} is trusted until it changes."))
