"""Folkmoot beside LangGraph, AutoGen core and git, in one run. Only the ratios mean anything.

    pip install ".[bench]" && python tests/bench/peers.py [messages] [snapshots] [commands] [growth]

It uses a service's own runtime, with the gate, the audit, metrics, ignore rules and disk sync on.
The tree is Django's source package, which pip fetches.
"""

import asyncio
import operator
import os
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypedDict

import autogen_core as autogen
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
from folkmoot.storage.files.user_folders import scan_user_folder
from folkmoot.storage.files.workspaces import Workspaces
from growth import growth
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from measuring import (
    PROGRAM,
    TEXT,
    TRIES,
    Players,
    by_turns,
    environment,
    row,
    served,
    service,
    timed,
)

IGNORED = "__pycache__/ *.py[cod] *.so build/ dist/ *.egg-info/ .tox/ .venv/ .coverage *.log"


class Rally(TypedDict):
    heard: Annotated[int, operator.add]
    text: str


def langgraph(file, pairs, hops):
    graph = StateGraph(Rally)
    for name in "ab":
        graph.add_node(name, lambda _: {"heard": 1, "text": TEXT})
    graph.add_edge(START, "a").add_edge("a", "b")
    graph.add_conditional_edges("b", lambda state: END if state["heard"] >= hops else "a")
    app = graph.compile(SqliteSaver(sqlite3.connect(file, check_same_thread=False)))

    def converse(n):
        config = {"configurable": {"thread_id": str(n)}, "recursion_limit": hops + 10}
        assert app.invoke({"heard": 0}, config, durability="sync")["heard"] == hops

    with ThreadPoolExecutor(pairs) as pool:
        return timed(lambda: list(pool.map(converse, range(pairs))))


@dataclass
class Shuttle:
    left: int
    text: str


async def with_autogen(pairs, hops):
    ended = []

    class Player(autogen.RoutedAgent):
        @autogen.message_handler
        async def hit(self, message: Shuttle, ctx: autogen.MessageContext) -> None:
            if message.left:
                other = autogen.TopicId("b" if self.id.type == "a" else "a", self.id.key)
                await self.publish_message(Shuttle(message.left - 1, message.text), other)
            else:
                ended.append(self.id)

    runtime = autogen.SingleThreadedAgentRuntime()
    for name in "ab":
        await Player.register(runtime, name, lambda: Player(""))
        await runtime.add_subscription(autogen.TypeSubscription(name, name))
    runtime.start()
    began = time.perf_counter()
    for n in range(pairs):
        await runtime.publish_message(Shuttle(hops - 1, TEXT), autogen.TopicId("a", str(n)))
    await runtime.stop_when_idle()
    assert len(ended) == pairs
    return time.perf_counter() - began


def messages(work):
    runtime = service(work / "messages")
    players = Players(runtime)
    players.play(256, 4)
    times = by_turns(
        lambda _: timed(players.play, 16, 400) / 400,
        lambda n: langgraph(work / f"many{n}.sqlite", 16, 40) / 40,
    )
    ours, theirs = (16 / each for each in times)
    row("Durable hops, 16 conversations", ours, "LangGraph", theirs, "a second", ours / theirs)
    times = by_turns(
        lambda _: timed(players.play, 256, 40), lambda _: asyncio.run(with_autogen(256, 40))
    )
    ours, theirs = (256 * 40 / each for each in times)
    row("Durable hops, 256 conversations", ours, "AutoGen core", theirs, "a second", ours / theirs)
    ours, theirs = by_turns(
        lambda _: timed(players.play, 1, 2000),
        lambda n: 5 * langgraph(work / f"one{n}.sqlite", 1, 400),
    )
    row("Durable round trip", ours, "LangGraph", theirs, "ms", theirs / ours)

    idle, tree = players.round_trips(), django(work)
    rally = threading.Thread(target=players.play, args=(1, 20_000))
    rally.start()
    scan_user_folder(runtime.store, runtime.home, tree)
    busy = players.round_trips()
    rally.join()
    for name, share in (("p99", 0.99), ("maximum", 1)):
        ours, theirs = (times[int(share * (len(times) - 1))] for times in (busy, idle))
        row(f"Its {name} during a first snapshot", ours, "idle", theirs, "ms", ours / theirs)


def django(work):
    if not (found := list(work.glob("django-*/"))):
        fetch = [
            "download",
            "-q",
            "--no-deps",
            "--no-binary",
            "django",
            "-d",
            work,
            "django==5.2.7",
        ]
        subprocess.run([sys.executable, "-m", "pip", *fetch], check=True, stderr=subprocess.DEVNULL)
        with tarfile.open(next(work.glob("django-*.tar.gz"))) as archive:
            archive.extractall(work, filter="data")
        (tree,) = (path for path in work.glob("django-*") if path.is_dir())
        (tree / ".gitignore").write_text("\n".join(IGNORED.split()))
        for package in sorted(tree.glob("django/**/__init__.py")):  # As a tree that is in use has.
            (package.parent / "__pycache__").mkdir()
        os.sync()
        return tree
    return next(path for path in found if path.is_dir())


def snapshots(work):
    tree = django(work)

    def git(*arguments):
        own = ["-C", tree, "-c", "gc.auto=0"]
        own += ["-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
        subprocess.run(["git", *own, *arguments], check=True, capture_output=True)

    def commit():
        git("add", "-A")
        git("commit", "-qm", "A snapshot")

    def compare(name, ours, theirs, peer="git"):
        row(name, 1000 * ours, peer, 1000 * theirs, "ms", theirs / ours)

    def first_commit(_):
        shutil.rmtree(tree / ".git", ignore_errors=True)
        git("init", "-q")
        return timed(commit)

    homes = [service(work / f"home{n}") for n in range(TRIES)]
    first = by_turns(
        lambda n: timed(scan_user_folder, homes[n].store, homes[n].home, tree), first_commit
    )
    compare("First snapshot", *first)

    store, home, files = (
        homes[0].store,
        homes[0].home,
        sorted(tree.glob("django/**/*.py"))[::80][:10],
    )

    def changed(snapshot):
        for file in files:
            file.write_text(f"{file.read_text()}# {time.time()}\n")
        return timed(snapshot)

    root, pool, setup = (
        scan_user_folder(store, home, tree).tree,
        homes[0].workspaces,
        RunSettings(repo=str(tree)),
    )
    job, tip = Job(Registration("coder", "agent", Card("coder"))), [root]

    def by_tools(n):
        """Ten tool calls, five of which make a file, less the writing itself, and one commit."""
        spent = 0
        with pool.lease(tip[0], "coder") as workspace:
            bench = ToolContext(
                store, SandboxWorkspace(setup, workspace.path, home), job, lambda: root, 1000
            )
            for file in files:
                name = f"{file.relative_to(tree)}{'.new' * (file in files[5:]) * (n + 1)}"
                tool = WriteFile(name, f"{file.read_text()}# {n}\n")
                spent += timed(
                    save_changes,
                    workspace,
                    tool,
                    setup,
                    ToolOutcome(tool.run(bench), workspace.tree),
                )
            tip[0] = workspace.tree
            return spent + timed(store.flush)

    theirs, ours, tools = by_turns(
        lambda _: changed(commit),
        lambda _: changed(lambda: scan_user_folder(store, home, tree)),
        by_tools,
    )
    compare("Ten files changed", ours, theirs)
    compare("Ten files changed, by the file tools", tools, theirs)
    pool.release("coder")

    def edited(n):
        path = os.fsencode(files[n % 10].relative_to(tree))
        data = trees.read(store, root, path) + b"# %d\n" % n
        return trees.update(store, root, {path: trees.put_bytes(store, data)})

    def fork(workspaces, n):
        with workspaces.lease(edited(n)):
            pass

    theirs, cold, pooled = by_turns(
        lambda n: timed(git, "worktree", "add", "-q", "--detach", work / f"w{n}"),
        lambda n: timed(fork, Workspaces(store, work / f"cold{n}"), n),
        lambda n: timed(fork, pool, n),
    )
    compare("A fork, cold", cold, theirs, "git worktree")
    compare("A fork, from the pool", pooled, theirs, "git worktree")

    before = store.size()
    for n in range(1000):
        node = Snapshot(id=str(n), kind="fork", tree=edited(n), author="bench", time=0, reason="")
        with store.write() as txn:
            SNAPSHOTS.put(txn, node.id, node)
    print(f"1,000 forks of one line: {(store.size() - before) / 1e6:.1f} kB of store each")


def commands(work):
    env = environment(work / "served")

    def takes(*command):
        return lambda _: (
            1000 * timed(lambda: subprocess.run(command, env=env, check=True, capture_output=True))
        )

    with served(work / "served"):
        bare, *others = by_turns(
            takes(sys.executable, "-c", "pass"), takes(PROGRAM, "--help"), takes(PROGRAM, "status")
        )
    for argument, ours in zip(("--help", "status"), others, strict=True):
        row(f"folkmoot {argument}", ours, "python -c pass", bare, "ms", ours / bare)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for part in (messages, snapshots, commands, growth):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(Path(folder))
