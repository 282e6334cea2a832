"""Kill a real service at random moments under a mixed load, and look at what is left.

    python tests/trust/kills.py KILLS [SEED]

The seed fixes the delays, though not what the threads have reached by then.
"""

import collections
import ctypes
import os
import random
import re
import shutil
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from folkmoot.runtime.operations.admin.upkeep import inspect
from folkmoot.storage.db.database import raw
from folkmoot.storage.db.store import Store
from support.command import Folkmoot, clear_environment
from support.load import SETTINGS, Load
from support.service import Service, eventually

A_HOME = 20  # Kills, after which the jobs are left to end.
CHILD_SUBREAPER = 36
MARK = rb"(?<! )mark-\d+-end"  # A review's title quotes its task's, after a space.


def orphans():
    """Whatever outlives the service becomes a child of this process."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
        return True
    return False


def look_at_the_remains(home, acknowledged):
    eventually(lambda: not orphans(), 10)
    with closing(Store(home / "store")) as store:
        found = inspect(store)
        assert found.ok, found.damage
        counts = collections.Counter()
        with store.read() as txn:
            for table in {table for table, _ in acknowledged}:
                for _, data in raw(txn, f"{table}:".encode()):
                    counts.update({(table, m.decode()) for m in re.findall(MARK, data)})
    assert not (wrong := {said: counts[said] for said in acknowledged if counts[said] != 1}), wrong


def one_home(folder, kills, dice, tally):
    with Folkmoot(folder, folder) as fm:
        service = Service(fm, SETTINGS)
        port, load = service.url.rpartition(":")[2], Load(service, pause=0.3)
        load.start()
        for kill in range(kills):
            if service.process.poll() is not None and kill % 5 == 4:  # In the midst of recovery.
                service.launch(port)
                eventually(lambda: str(service.process.pid) in Path("/proc/locks").read_text())
                time.sleep(dice.uniform(0, 0.7))
            else:
                service.process.poll() is None or service.start(port)
                time.sleep(dice.uniform(0, 2.5))
            acknowledged = list(load.acknowledged)
            service.process.kill()
            service.process.wait()
            look_at_the_remains(fm.home, acknowledged)
            assert not load.faults, load.faults[0]
        service.start(port)
        load.finish()
        service.stop()
        look_at_the_remains(fm.home, load.acknowledged)
        assert not (errors := [line for line in service.log() if "exception" in line]), errors[0]
    tally.update(load.done, kills=kills, acknowledged=len(load.acknowledged) + load.heard)


def main(kills, seed=0):
    clear_environment()
    assert ctypes.CDLL(None).prctl(CHILD_SUBREAPER, 1) == 0
    tally = collections.Counter()
    for first in range(0, kills, A_HOME):
        folder = Path(tempfile.mkdtemp(prefix="kills-"))  # It stays if anything is wrong.
        print(f"Seed {seed + first} in {folder}", flush=True)
        one_home(folder, min(A_HOME, kills - first), random.Random(seed + first), tally)
        shutil.rmtree(folder)
        print(dict(tally), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
