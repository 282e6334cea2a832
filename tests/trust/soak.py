"""Keep a real service under a mixed load, and see whether what it holds stays flat.

python tests/trust/soak.py [MINUTES]
"""

import collections
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.command import Folkmoot, clear_environment
from support.load import SETTINGS, Load
from support.service import Service

PARTS = 6
# By how much the last part's median may exceed the second's. The first is the warming up.
ALLOWED = {"threads": 5, "descriptors": 5, "memory in MiB": 5, "workspaces": 4}


def sample(service):
    process = Path(f"/proc/{service.process.pid}")
    status = dict(re.findall(r"(\w+):\s+(\d+)", (process / "status").read_text()))
    folders = (process / "fd", service.fm.home / "workspaces")
    descriptors, workspaces = (len(list(folder.glob("*"))) for folder in folders)
    return int(status["Threads"]), descriptors, int(status["RssAnon"]) // 1024, workspaces


def main(minutes=30):
    clear_environment()
    with tempfile.TemporaryDirectory() as name, Folkmoot(Path(name), Path(name)) as fm:
        service, parts = Service(fm, SETTINGS), []
        (load := Load(service, pause=2)).start()
        for _ in range(PARTS):
            samples, end = [], time.monotonic() + minutes * 60 / PARTS
            while time.monotonic() < end and not load.faults:
                samples.append(sample(service))
                time.sleep(0.5)
            assert not load.faults, load.faults[0]
            parts.append(
                dict(zip(ALLOWED, map(statistics.median, zip(*samples, strict=True)), strict=True))
            )
            print(parts[-1], f"after {len(load.done)} jobs", flush=True)
        load.finish()
        print(dict(collections.Counter(load.done)))
    grown = {name: parts[-1][name] - parts[1][name] for name in ALLOWED}
    assert all(grown[name] <= ALLOWED[name] for name in ALLOWED), grown


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
