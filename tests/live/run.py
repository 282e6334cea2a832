"""Run tasks from requirement to meeting with a real model, then grade what is accepted.

    python tests/live/run.py TASKS.jsonl [ID ...]

It needs only Python: it installs this checkout and builds the model in a work folder.
A task is a JSON line with `id`, `requirement`, `module`, `function` and `cases`. A case has `args`
and either `returns` or `raises`. Only the requirement reaches the agents.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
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
[tests]
timeout = 30
"""
CARD = 'role = "{role}"\n[temperament]\nsteps = 8\ngive_up_after = 2\n'

GRADE = """
import importlib, json, sys
task = json.load(open(sys.argv[1]))
function = getattr(importlib.import_module(task["module"]), task["function"])
def right(case):
    try:
        result = function(*case["args"])
    except Exception as error:
        return case.get("raises") in (True, *(kind.__name__ for kind in type(error).__mro__))
    return "returns" in case and json.loads(json.dumps(result)) == case["returns"]
print("\\n", sum(map(right, task["cases"])))
"""


class Trial:
    def __init__(self, program, place, model):
        self.program, self.place, self.model = program, place, model
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("FOLKMOOT_", "ANTHROPIC_", "OPENAI_"))
        }
        self.env["FOLKMOOT_HOME"] = str(home := place / "home")
        home.mkdir()
        (home / "folkmoot.toml").write_text(SETTINGS)
        for role in ("pm", "coder", "tester"):
            (home / f"{role}.toml").write_text(CARD.format(role=role))

    def folkmoot(self, *arguments):
        command = [self.program, *map(str, arguments), "--json"]
        return json.loads(subprocess.run(command, env=self.env, stdout=subprocess.PIPE).stdout)

    def attempt(self, task):
        (repo := self.place / task["id"]).mkdir()
        record, began = self.place / f"{task['id']}.jsonl", time.monotonic()
        run = self.folkmoot(
            "run", task["requirement"], "--repo", repo, "--model", self.model, "--record", record
        )
        row = {"task": task["id"], "seconds": round(time.monotonic() - began)}
        row |= {key: run.get(key) for key in ("run", "state", "error", "usage")}
        if run.get("meeting"):
            row["accepted"] = best = self.folkmoot("meeting", "show", run["meeting"])["recommended"]
            if best:
                self.folkmoot("meeting", "decide", run["meeting"], "accept", "--target", best)
                self.folkmoot("apply", run["run"])
                row["graded"] = [self.grade(task, repo), len(task["cases"])]
        return row

    def grade(self, task, repo):
        """On a copy, and in the sandbox, since a model wrote the code."""
        copy = shutil.copytree(repo, self.place / f"{task['id']}-graded")
        (copy / "_task.json").write_text(json.dumps(task))
        (copy / "_grade.py").write_text(GRADE)
        arguments = json.dumps({"command": "python _grade.py _task.json", "timeout": 60})
        done = self.folkmoot("tool", "run_command", "--dir", copy, "--args", arguments)
        return int(done["output"].split()[-1]) if done["ok"] else 0


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tasks", type=Path)
    parser.add_argument("ids", nargs="*", help="by default, all")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "folkmoot-live"))
    options = parser.parse_args()
    lines = options.tasks.read_text("utf-8-sig").splitlines()
    tasks = {task["id"]: task for task in map(json.loads, filter(str.strip, lines))}
    if unknown := set(options.ids) - set(tasks):
        parser.error(f"no such task: {', '.join(sorted(unknown))}")

    work = options.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    python = smollm.environment(work / "product", f"{CHECKOUT}[local]")
    model = f"local:{smollm.build(work, python)}"
    trial = Trial(python.with_name("folkmoot"), Path(tempfile.mkdtemp(dir=work)), model)
    print(f"Runs, repositories and recordings are in {trial.place}", file=sys.stderr)
    rows = []
    for id in options.ids or tasks:
        rows.append(trial.attempt(tasks[id]))
        print(json.dumps(rows[-1]), flush=True)
    solved = any(row.get("graded") and len(set(row["graded"])) == 1 for row in rows)
    return 0 if solved and all(row["state"] == "meeting" for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
