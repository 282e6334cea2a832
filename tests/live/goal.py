"""Give the commander one small goal with a real model, and print how far it gets.

    python tests/live/goal.py

It builds the model as run.py does. The person is a script, which gives one answer to every
question and approves all that comes to it.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import smollm
from run import CHECKOUT, Trial

GOAL = "Make this project easier for a newcomer."
ANSWER = "Just one short file, USAGE.md, with an example of how to split a bill. Change no code."


def follow(trial, seconds):
    end, goal = time.monotonic() + seconds, trial.folkmoot("goal", GOAL, "-p", "bill", "-d")
    while goal["stage"] != "done" and goal["waits"] not in ("help", "meeting"):
        if time.monotonic() > end:
            break
        if goal["waits"] == "answer":
            trial.folkmoot("goal", "say", "g1", ANSWER, "-d")
        elif goal["waits"]:
            trial.folkmoot("goal", "approve", "g1")
        for task in (task for task in goal["tasks"] if task["yours"]):
            if task["checkpoint"]:
                trial.folkmoot("approvals", "allow", task["checkpoint"], "--text", ANSWER)
            elif task["own_status"] == "review":
                trial.folkmoot("task", "review", task["id"], "approved")
            elif not goal["thinking"]:
                return goal
        time.sleep(10)
        goal = trial.folkmoot("goal", "show", "g1")
    return goal


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "folkmoot-live"))
    parser.add_argument("--minutes", type=float, default=40)
    options = parser.parse_args()
    (work := options.work.resolve()).mkdir(parents=True, exist_ok=True)
    python = smollm.environment(work / "product", f"{CHECKOUT}[local]")
    model = f"local:{smollm.build(work, python)}"
    trial = Trial(python.with_name("folkmoot"), Path(tempfile.mkdtemp(dir=work)), model)
    print(f"The home and the repository are in {trial.place}", file=sys.stderr)
    with (trial.place / "home/folkmoot.toml").open("a") as settings:
        settings.write("[board]\nat_work = 1\n")  # One model serves one call at a time.
    repo = shutil.copytree(CHECKOUT / "configs/demo/repo", trial.place / "bill")
    trial.folkmoot("project", "add", "bill", repo, "--model", model)
    serve = [trial.program, "serve", "--port", "0", "--json"]
    with (trial.place / "service.log").open("w") as log:
        service = subprocess.Popen(serve, env=trial.env, stdout=subprocess.PIPE, stderr=log)
    try:
        service.stdout.readline()
        began, goal = time.monotonic(), follow(trial, 60 * options.minutes)
    finally:
        service.terminate()
        service.wait()
    row = {name: goal[name] for name in ("stage", "waits", "versions", "must_haves")}
    row["tasks"] = {task["id"]: task["status"] for task in goal["tasks"]}
    print(json.dumps(row | {"seconds": round(time.monotonic() - began)}))
    return 0 if goal["stage"] == "done" else 1


if __name__ == "__main__":
    sys.exit(main())
