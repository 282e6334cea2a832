"""`folkmoot reproduce`."""

import click

from ...operations.verify.reproducing import ReproduceFailure
from ..terminal import Terminal, command, verbatim

STILL_FAILS = 3


@click.command()
@click.argument("run")
@click.argument("tree")
@click.argument("test", default="")
@click.option("--whole", is_flag=True, help="Run TEST with all the other tests.")
@command
def reproduce(terminal: Terminal, run: str, tree: str, test: str, whole: bool) -> int:
    """Run again what failed in a verification. Its report gives the whole command.

    TEST runs in the sandbox on TREE, the stored files on which it failed, so your folder is not
    touched. With no TEST the whole suite runs. The status is 3 if it fails, and 0 if it passes.
    """
    result = terminal.call(ReproduceFailure(run, tree, test, whole))
    terminal.result(result, verbatim(result.output.removesuffix("\n")))
    return STILL_FAILS if result.fails else 0
