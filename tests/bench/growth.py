"""Folkmoot beside itself, with ten times as much to do."""

import os
import re
import subprocess
import time
from contextlib import closing
from pathlib import Path

from folkmoot.actors.board import index
from folkmoot.actors.board.records import INDEX, TASK_OF_RUN
from folkmoot.actors.board.tasks.records import TASKS
from folkmoot.actors.runs.records import RUNS
from folkmoot.storage.content import contexts, snapshots
from folkmoot.storage.db.store import Store
from folkmoot.storage.files.user_folders import scan_user_folder
from folkmoot.storage.files.workspaces import Workspaces
from folkmoot.storage.upkeep.garbage import records
from measuring import PROGRAM, TEXT, Players, by_turns, environment, row, served, service, timed
from msgspec.structs import replace

BRANCHES = 10_000


def tenfold(work, measure, small):
    large, little = by_turns(*(lambda n, k=k: 1000 * measure(k, n) for k in (10 * small, small)))
    row(f"{work}: {10 * small:,}", large, f"{small:,}", little, "ms", large / little)


def files(work):
    def snapshot_and_fork(count, n):
        if not (tree := work / f"files{count}").exists():
            for number in range(count):
                (folder := tree / f"{number // 500}/{number // 10}").mkdir(
                    parents=True, exist_ok=True
                )
                (folder / f"{number}.py").write_text(f"{number}{TEXT}" * 10)
        os.sync()
        with closing(Store(work / f"store{count}-{n}")) as store:
            began = time.perf_counter()
            with Workspaces(store, work / f"pool{count}-{n}").lease(
                scan_user_folder(store, work / "home", tree).tree
            ):
                return time.perf_counter() - began

    (work / "home").mkdir(exist_ok=True)
    tenfold("Files, snapshot and fork", snapshot_and_fork, 2000)


def history(work):
    def write_and_trace(count, n):
        with closing(Store(work / f"history{count}-{n}")) as store:
            began, context, parent = time.perf_counter(), "", ""
            for step in range(count):
                context = contexts.extend(store, context, contexts.ChatMessage("user", TEXT))
                node = snapshots.Snapshot(
                    id=f"{step}",
                    kind="fork",
                    tree="",
                    context=context,
                    parent=parent,
                    author="a",
                    time=step,
                )
                with store.write() as txn:
                    snapshots.SNAPSHOTS.put(txn, parent := node.id, node)
            with store.read() as txn:
                assert len(snapshots.tree(txn, [parent])) == len(contexts.since(store, context))
            return time.perf_counter() - began

    tenfold("History, written and traced", write_and_trace, 500)


def messages(work):
    players = Players(service(work / "tenfold"))
    tenfold("Messages", lambda count, _: timed(players.play, 16, count // 16), 1600)


def file_size(work):
    def peak(mebibytes):
        """The store's file is mapped, and the system can drop those pages. So this is the rest."""
        (folder := work / f"large{mebibytes}").mkdir()
        with (folder / "file").open("wb") as file:
            file.writelines(os.urandom(1 << 20) for _ in range(mebibytes))
        command, most = [PROGRAM, "snapshot", "take", folder], 0
        env = environment(work / f"large-home{mebibytes}")
        with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                most = max(most, status(process, "RssAnon"))
                time.sleep(0.005)
        assert process.returncode == 0
        return most / 1024

    large, little = peak(250), peak(25)
    row("Peak memory, a file of 250 MiB", large, "25 MiB", little, "MiB", large / little)


def status(process, name):
    found = re.search(rf"{name}:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(found[1]) if found else 0


def multiply(home):
    """Copies of the demo's run, each with its open meeting, its timers and its task."""
    with closing(Store(home / "store")) as store, store.write() as txn:
        (run,), (task,) = RUNS.values(txn), TASKS.values(txn)
        assert all(branch.state == "suspended" for branch in run.branches.values())
        meeting = run.meetings.open
        own = [(k, v) for k, v in records(txn) if run.id.encode() in k or meeting.encode() in k]
        for number in range(2, BRANCHES // len(run.branches) + 2):
            names = {name.encode(): b"%0*x" % (len(name), number) for name in (run.id, meeting)}
            for key, data in own:
                for old, new in names.items():
                    key, data = key.replace(old, new), data.replace(old, new)
                txn.put(key, data)
            copy = replace(
                task,
                id=f"t{number}",
                meta=replace(task.meta, number=number),
                code=replace(task.code, run=names[run.id.encode()].decode()),
            )
            TASKS.put(txn, copy.id, copy)
            TASK_OF_RUN.put(txn, copy.code.run, copy.id)
            for key in index.keys_of(copy):
                INDEX.put(txn, key, copy.id)
        assert sum(len(run.branches) for run in RUNS.values(txn)) >= BRANCHES


def suspended(work):
    def start(home):
        began = time.perf_counter()
        with served(home) as process:
            took = time.perf_counter() - began
            time.sleep(2)
            return 1000 * took, status(process, "RssAnon") / 1024, status(process, "Threads")

    demo = [PROGRAM, "demo", "--json", "--dir", work / "demo"]
    subprocess.run(demo, env=environment(work / "full"), check=True, capture_output=True)
    start(work / "full")
    multiply(work / "full")
    full, empty = (sorted(start(work / name) for _ in range(3))[1] for name in ("full", "empty"))
    for n, (name, unit) in enumerate((("start", "ms"), ("memory", "MiB"), ("threads", ""))):
        what = f"{BRANCHES:,} suspended branches: {name}"
        row(what, full[n], "an empty service", empty[n], unit, full[n] / empty[n])


def growth(work):
    for part in (files, history, messages, file_size, suspended):
        part(work)
