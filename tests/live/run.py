"""`folkmoot eval` with a real model, from nothing but Python and a C++ compiler.

    python tests/live/run.py TASKS.jsonl [ID ...]

It installs this checkout and builds the model in a work folder. Run again, it resumes.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import smollm

CHECKOUT = Path(__file__).resolve().parents[2]

# A 3B model on a CPU writes ten tokens a second, so its tries are few and short.
SETTINGS = """
cards = ["pm.toml", "coder.toml", "tester.toml"]
[models]
max_output = 900
[limits]
width = 2
depth = 1
rounds = 1
[meetings]
explain = false
questions = false
[tests]
timeout = 30
"""
CARD = 'role = "{role}"\n[temperament]\nsteps = 8\ngive_up_after = 2\n'


class Trial:
    def __init__(self, program, place, model):
        self.program, self.place, self.model = program, place, model
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("FOLKMOOT_", "ANTHROPIC_", "OPENAI_"))
        }
        self.env["FOLKMOOT_HOME"] = str(home := place / "home")
        home.mkdir(parents=True, exist_ok=True)
        (home / "folkmoot.toml").write_text(SETTINGS)
        for role in ("pm", "coder", "tester"):
            (home / f"{role}.toml").write_text(CARD.format(role=role))

    def folkmoot(self, *arguments):
        command = [self.program, *map(str, arguments), "--json"]
        return json.loads(subprocess.run(command, env=self.env, stdout=subprocess.PIPE).stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tasks", type=Path)
    parser.add_argument("ids", nargs="*", help="by default, all")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "folkmoot-live"))
    options = parser.parse_args()
    work = options.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    python = smollm.environment(work / "product", f"{CHECKOUT}[local]")
    model = f"local:{smollm.build(work, python)}"
    trial = Trial(python.with_name("folkmoot"), work / "eval", model)
    only = (word for id in options.ids for word in ("--task", id))
    command = [trial.program, "eval", options.tasks, "--model", model, *only]
    return subprocess.run(command, env=trial.env).returncode


if __name__ == "__main__":
    sys.exit(main())
