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
