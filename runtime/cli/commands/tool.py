"""`folkmoot tool`."""

import click

from ...operations.files.folders import RunTool
from ..options import no_sandbox_option, overrides_from
from ..terminal import Terminal, command, verbatim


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
        RunTool(
            name, terminal.local_path(folder), args, overrides_from(terminal, no_sandbox=no_sandbox)
        )
    )
    terminal.result(result, verbatim(result.output.removesuffix("\n")))
    return 0 if result.ok else 1
