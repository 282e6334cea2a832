"""How far a runaway gets past a limit before it is stopped. Each one ends by itself further on.

python tests/bench/overshoot.py
"""

import sys
import tempfile
from pathlib import Path

from folkmoot.actors.sandbox.sandboxes import KINDS
from folkmoot.actors.sandbox.workspace import SandboxWorkspace
from folkmoot.actors.settings.run import RunSettings, Sandbox

sys.path.append(str(Path(__file__).parents[1]))
from support.bench import new_job

TRIES = 10
# Each prints a # for every MiB or process that it has taken.
MEMORY = """held = []
for _ in range(1500):
    held.append(b"x" * (1 << 20))
    os.write(1, b"#")"""
DISK = """file = open("a", "wb", buffering=0)
for _ in range(1500):
    file.write(bytes(1 << 20))
    os.write(1, b"#")"""
FORKS = """for _ in range(10):
    if not os.fork():
        os.write(1, b"#")
time.sleep(3)"""
RUNAWAYS = [(MEMORY, {"memory_mib": 100}), (DISK, {"disk_mib": 30}), (FORKS, {"processes": 40})]


def reached(code, kind, limit):
    with tempfile.TemporaryDirectory() as work, tempfile.TemporaryDirectory() as home:
        setup = RunSettings(repo=work, sandbox=Sandbox(kind=kind, **limit))
        argv = [sys.executable, "-S", "-c", f"import os, time\n{code}"]
        done = SandboxWorkspace(setup, Path(work), Path(home)).run(argv, 60, new_job())
    assert done.exceeded, done.output
    return done.output.count("#")


if __name__ == "__main__":
    for code, limit in RUNAWAYS:
        worst = max(reached(code, kind, limit) for kind in KINDS for _ in range(TRIES))
        print(f"{limit}: stopped at {worst}, at worst")
