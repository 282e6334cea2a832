"""Whether a coding agent is installed, on a Node that it can run on."""

import re
import subprocess
from pathlib import Path

from ...cards import Program
from ...sandbox import access, programs
from ...sandbox.access import NotInstalled

TIMEOUT = 20


def require(program: Program) -> Path:
    """Where it is. The error's hint says how to put things right."""
    try:
        found = access.located(program)
    except NotInstalled as error:
        lack = _lack_of_node(program)
        raise NotInstalled(f"{error.message} {lack}".strip(), _advice(program, lack)) from error
    with found.open("rb") as file:
        is_script = file.read(2) == b"#!"
    if is_script and (lack := _lack_of_node(program)):
        raise NotInstalled(lack, _advice(program, lack))
    return found


def _advice(program: Program, lack_of_node: str) -> str:
    if not lack_of_node:
        return f"Install it: {program.install}" if program.install else ""
    # On a Node that is too old, npm picks a very old release, and says nothing.
    again = f", and then run: {program.install}" if program.install else ""
    return f"Put Node {program.node} or later on the PATH{again}"


def _lack_of_node(program: Program) -> str:
    if not program.node:
        return ""
    needs = f"{Path(program.command[0]).name} needs Node {program.node} or later"
    if not (node := programs.find("node")):
        return f"{needs}, and there is none."
    try:
        done = subprocess.run(
            [node, "--version"], capture_output=True, text=True, errors="replace", timeout=TIMEOUT
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"{needs}, and {node} does not run: {error}."
    if _numbers(done.stdout) < _numbers(program.node):
        return f"{needs}, and {node} is {done.stdout.strip()[:40] or 'broken'}."
    return ""


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"[0-9]{1,9}", version)[:3]]
