"""Whether a coding agent is installed, on a Node that it can run on."""

import re
import subprocess
from pathlib import Path

from ...cards import Program
from ...sandbox import access, programs
from ...sandbox.access import NotInstalled

TIMEOUT = 20


def require(program: Program) -> Path:
    """Return the program's path, or raise `NotInstalled` with a hint on how to install it."""
    try:
        path = access.located(program)
    except NotInstalled as error:
        node_problem = _node_problem(program)
        raise NotInstalled(
            f"{error.message} {node_problem}".strip(), _advice(program, node_problem)
        ) from error
    with path.open("rb") as file:
        is_script = file.read(2) == b"#!"
    if is_script and (node_problem := _node_problem(program)):
        raise NotInstalled(node_problem, _advice(program, node_problem))
    return path


def _advice(program: Program, node_problem: str) -> str:
    if not node_problem:
        return f"Install it: {program.install}" if program.install else ""
    # On a Node that is too old, npm picks a very old release, and says nothing.
    again = f", and then run: {program.install}" if program.install else ""
    return f"Put Node {program.node} or later on the PATH{again}"


def _node_problem(program: Program) -> str:
    """Return why this machine's Node will not do for `program`, or nothing."""
    if not program.node:
        return ""
    needs = f"{Path(program.command[0]).name} needs Node {program.node} or later"
    if not (node := programs.find("node")):
        return f"{needs}, and there is none."
    try:
        answer = subprocess.run(
            [node, "--version"], capture_output=True, text=True, errors="replace", timeout=TIMEOUT
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"{needs}, and {node} does not run: {error}."
    if _version_numbers(answer.stdout) < _version_numbers(program.node):
        return f"{needs}, and {node} is {answer.stdout.strip()[:40] or 'broken'}."
    return ""


def _version_numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"[0-9]{1,9}", version)[:3]]
