"""Snapshots and forks beside git, in one run. Only the ratios mean anything.

    python tests/bench/snapshots.py [delay] [first] [changed] [forks] [room]

It uses a service's own runtime, with the gate, the audit, metrics, ignore rules and disk sync on.
The tree is Django's source package, which pip fetches. For a brief run, name one part, set TRIES=1,
and set DJANGO to a copy of that package's archive.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from statistics import median

from folkmoot.actors.agents.shell_request import ToolOutcome, save_changes
from folkmoot.actors.cards import Card
from folkmoot.actors.kernel.effects import Job
from folkmoot.actors.kernel.records import Registration
from folkmoot.actors.sandbox.workspace import SandboxWorkspace
from folkmoot.actors.settings.run import RunSettings
from folkmoot.actors.tools.base import ToolContext
from folkmoot.actors.tools.files import WriteFile
from folkmoot.storage.content import trees
from folkmoot.storage.content.snapshots import SNAPSHOTS, Snapshot
from folkmoot.storage.files.user_folders import is_clutter, scan_user_folder
from folkmoot.storage.files.workspaces import Workspaces
from measuring import TRIES, Players, by_turns, row, service, timed

IGNORED = "__pycache__/ *.py[cod] *.so build/ dist/ *.egg-info/ .tox/ .venv/ .coverage *.log"


class Django:
    """Django's source package, as a repository that is in use."""

    def __init__(self, work):
        archive = os.environ.get("DJANGO") or self._download(work)
        subprocess.run(["tar", "-xf", archive, "-C", work, "--no-same-owner"], check=True)
        self.path = work / "django-5.2.7"
        (self.path / ".gitignore").write_text("\n".join(IGNORED.split()))
        for package in sorted(self.path.glob("django/**/__init__.py")):
            (package.parent / "__pycache__").mkdir()
        self.ten_files = sorted(self.path.glob("django/**/*.py"))[::80][:10]
        self.git("init", "-q")
        self.commit()
        os.sync()

    @staticmethod
    def _download(work):
        pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--no-binary", "django"]
        subprocess.run([*pip, "-d", work, "django==5.2.7"], check=True, stderr=subprocess.DEVNULL)
        return work / "django-5.2.7.tar.gz"

    def git(self, *arguments):
        own = ["-C", self.path, "-c", "gc.auto=0"]
        own += ["-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
        subprocess.run(["git", *own, *arguments], check=True, capture_output=True)

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-qm", "A snapshot")

    def snapshot(self, runtime):
        return scan_user_folder(runtime.store, runtime.home, self.path, is_clutter).tree

    def with_one_more_line(self, store, tree, n):
        path = os.fsencode(self.ten_files[n % 10].relative_to(self.path))
        data = trees.read(store, tree, path) + b"# %d\n" % n
        return trees.update(store, tree, {path: trees.put_bytes(store, data)})


def compare(name, ours, theirs, peer="git"):
    row(name, 1000 * ours, peer, 1000 * theirs, "ms", theirs / ours)


def delay(work, django):
    """How much a first snapshot and a conversation in the same service slow each other."""

    def p99(times):
        return sorted(times)[int(0.99 * (len(times) - 1))]

    def measure(n):
        runtime = service(work / f"delay{n}")
        players = Players(runtime)
        os.sync()
        players.play(1, 2000)
        idle = players.round_trips()
        busy = []
        with ThreadPoolExecutor(1) as thread:
            began = time.perf_counter()
            snapshot = thread.submit(timed, django.snapshot, runtime)
            while not snapshot.done():
                players.play(1, 200)
                busy += pairwise(players.stamps)
        ended = began + snapshot.result()
        busy = [1000 * (end - start) for start, end in busy if start < ended]
        return p99(idle), p99(busy), max(busy), snapshot.result()

    idle, busy, longest, seconds = map(median, zip(*map(measure, range(TRIES)), strict=True))
    row("A round trip's p99 during a first snapshot", busy, "idle", idle, "ms", busy / idle)
    print(f"The longest took {longest:.0f} ms, and the snapshot {1000 * seconds:,.0f} ms")


def first(work, django):
    def first_commit(n):
        # Not deleted: for a while after that, ext4 is several times slower to make a file.
        (django.path / ".git").rename(work / f"git{n}")
        django.git("init", "-q")
        return timed(django.commit)

    runtimes = [service(work / f"first{n}") for n in range(TRIES)]
    ours, theirs = by_turns(lambda n: timed(django.snapshot, runtimes[n]), first_commit)
    compare("First snapshot", ours, theirs)


def changed(work, django):
    runtime = service(work / "changed")
    store = runtime.store
    root = django.snapshot(runtime)
    settings = RunSettings(repo=str(django.path))
    job = Job(Registration("coder", "agent", Card("coder")))
    tips = [root]

    def after_editing(snapshot, *arguments):
        for file in django.ten_files:
            file.write_text(f"{file.read_text()}# {time.time()}\n")
        return timed(snapshot, *arguments)

    def by_tools(n):
        """Ten tool calls, five of which make a file, less the writing itself, and one commit."""
        spent = 0
        with runtime.workspaces.lease(tips[-1], "coder") as workspace:
            sandbox = SandboxWorkspace(settings, workspace.path, runtime.home)
            context = ToolContext(store, sandbox, job, lambda: root, 1000)
            for file in django.ten_files:
                name = str(file.relative_to(django.path))
                if file in django.ten_files[5:]:
                    name += f".new{n}"
                tool = WriteFile(name, f"{file.read_text()}# {n}\n")
                outcome = ToolOutcome(tool.run(context), workspace.tree)
                spent += timed(save_changes, workspace, tool, settings, outcome)
            tips.append(workspace.tree)
            return spent + timed(store.flush)

    theirs, ours, tools = by_turns(
        lambda _: after_editing(django.commit),
        lambda _: after_editing(django.snapshot, runtime),
        by_tools,
    )
    compare("Ten files changed", ours, theirs)
    compare("Ten files changed, by the file tools", tools, theirs)
    runtime.workspaces.release("coder")


def forks(work, django):
    runtime = service(work / "forks")
    root = django.snapshot(runtime)

    def fork(workspaces, n):
        with workspaces.lease(django.with_one_more_line(runtime.store, root, n)):
            pass

    fork(runtime.workspaces, TRIES)
    theirs, cold, pooled = by_turns(
        lambda n: timed(django.git, "worktree", "add", "-q", "--detach", work / f"worktree{n}"),
        lambda n: timed(fork, Workspaces(runtime.store, work / f"cold{n}"), n),
        lambda n: timed(fork, runtime.workspaces, n),
    )
    compare("A fork, cold", cold, theirs, "git worktree")
    compare("A fork, from the pool", pooled, theirs, "git worktree")


def room(work, django):
    runtime = service(work / "room")
    store = runtime.store
    root = django.snapshot(runtime)
    before = store.size()
    for n in range(1000):
        tree = django.with_one_more_line(store, root, n)
        node = Snapshot(id=str(n), kind="fork", tree=tree, author="bench", time=0, reason="")
        with store.write() as txn:
            SNAPSHOTS.put(txn, node.id, node)
    print(f"1,000 forks of one line: {(store.size() - before) / 1e6:.1f} kB of store each")


def snapshots(work, only=()):
    django = Django(work)
    for part in (delay, first, changed, forks, room):
        if part.__name__ in only or not only:
            part(work, django)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        snapshots(Path(folder), sys.argv[1:])
