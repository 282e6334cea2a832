"""Running the scripts of action.yml, with this installation in the place of a new one."""

import os
import subprocess
from pathlib import Path

import yaml

from support.command import PROGRAM

ROOT = Path(__file__).parents[2]


def run_action(fm, workspace, context):
    """`context` has the value of each expression. Return the step that failed, or the last."""
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    temp = fm.folder / "temp"
    context = (
        {f"inputs.{name}": each["default"] for name, each in action["inputs"].items()}
        | {"runner.temp": str(temp)}
        | context
    )
    runner = {"RUNNER_TEMP": temp}
    runner |= {"GITHUB_OUTPUT": temp / "output", "GITHUB_STEP_SUMMARY": temp / "summary"}
    if not temp.exists():
        (temp / "folkmoot-venv/bin").mkdir(parents=True)
        (temp / "folkmoot-venv/bin/folkmoot").symlink_to(PROGRAM)
    for step in action["runs"]["steps"]:
        assert "${{" not in step["run"]
        if step["id"] == "install":
            continue
        env = dict(step["env"])
        for name, value in context.items():
            env = {key: text.replace(f"${{{{ {name} }}}}", value) for key, text in env.items()}
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
            cwd=workspace,
            env=os.environ | fm.env | runner | env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if done.returncode:
            break
    return done
