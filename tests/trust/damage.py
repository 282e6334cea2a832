"""Run a command on many damaged stores, and count how it ends.

    python tests/trust/damage.py 288 check

Each store gets a fork of this process, so that a signal ends only that one.
"""

import os
import re
import shutil
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import folkmoot.runtime.cli.commands.upkeep
import folkmoot.runtime.connection.owner  # noqa: F401 (Each fork would import these again.)
from folkmoot.runtime.cli.main import main
from support.command import clear_environment
from support.damaging import Specimen, contents

PATIENCE = 20  # Seconds.


def in_a_fork(work, log):
    """Return the exit status of `work`, or minus the signal that ended it."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    status = 70
    try:
        with log.open("w") as output:
            os.dup2(output.fileno(), 1)
            os.dup2(output.fileno(), 2)
        signal.alarm(PATIENCE)
        work()
    except SystemExit as ending:
        status = ending.code
    finally:
        sys.stdout.flush()
        os._exit(status)


def pages_named(text):
    named = {int(number) for number in re.findall(r"page (\d+)", text)}
    for first, last in re.findall(r"pages (\d+) to (\d+)", text):
        named.update(range(int(first), int(last) + 1))
    return named


def outcome(specimen, damaged, folder, arguments):
    store = folder / "home/store"
    store.mkdir(parents=True)
    (store / "data.mdb").write_bytes(damaged.data)
    os.chdir(folder)
    os.environ["FOLKMOOT_HOME"] = str(store.parent)
    log = folder / "log"
    status = in_a_fork(lambda: main(arguments), log)
    said = log.read_text(errors="replace")
    if status == -signal.SIGALRM:
        return "hangs"
    if status < 0:
        return f"dies by {signal.Signals(-status).name}"
    if status == 70 or "fault in Folkmoot" in said:
        return "unexpected exception"
    if status == 0:
        (store / "data.mdb").write_bytes(damaged.data)
        changed = in_a_fork(lambda: sys.exit(contents(store) != specimen.contents), log)
        return "succeeds, and data has changed" if changed else "succeeds, and all data is intact"
    if pages_named(said) & damaged.hit:
        return "names the page"
    return "points to check" if "folkmoot check" in said else "fails, naming no page that was hit"


if __name__ == "__main__":
    clear_environment()
    counts = Counter()
    with tempfile.TemporaryDirectory() as name:
        specimen = Specimen(Path(name, "sound"))
        for seed in range(int(sys.argv[1])):
            damaged = specimen.damaged(seed)
            result = outcome(specimen, damaged, Path(name, "trial"), sys.argv[2:])
            shutil.rmtree(Path(name, "trial"))
            counts[result] += 1
            print(seed, damaged.kind, damaged.harm, result, sep="\t", flush=True)
    for result, count in counts.most_common():
        print(f"{count:5} {result}")
