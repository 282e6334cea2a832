"""Folkmoot beside LangGraph, AutoGen core and git, in one run. Only the ratios mean anything.

    pip install ".[bench]" && python tests/bench/peers.py [PART...]

The parts: hops, many_hops, round_trip, task_cpu, snapshots, commands, growth.
It uses a service's own runtime, with the gate, the audit, metrics, ignore rules and disk sync on.
The aims are in docs/performance.md.
"""

import asyncio
import functools
import operator
import sqlite3
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypedDict

import autogen_core as autogen
from growth import growth
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from measuring import (
    PROGRAM,
    TEXT,
    Players,
    by_turns,
    environment,
    row,
    served,
    service,
    timed,
)
from snapshots import snapshots
from task_cpu import task_cpu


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


@functools.cache
def warm_players(work):
    players = Players(service(work / "messages"))
    players.play(256, 4)
    return players


def hops(work):
    players = warm_players(work)
    times = by_turns(
        lambda _: timed(players.play, 16, 400) / 400,
        lambda n: langgraph(work / f"many{n}.sqlite", 16, 40) / 40,
    )
    ours, theirs = (16 / each for each in times)
    row("Durable hops, 16 conversations", ours, "LangGraph", theirs, "a second", ours / theirs)


def many_hops(work):
    players = warm_players(work)
    times = by_turns(
        lambda _: timed(players.play, 256, 40), lambda _: asyncio.run(with_autogen(256, 40))
    )
    ours, theirs = (256 * 40 / each for each in times)
    row("Durable hops, 256 conversations", ours, "AutoGen core", theirs, "a second", ours / theirs)


def round_trip(work):
    players = warm_players(work)
    ours, theirs = by_turns(
        lambda _: timed(players.play, 1, 2000),
        lambda n: 5 * langgraph(work / f"one{n}.sqlite", 1, 400),
    )
    row("Durable round trip", ours, "LangGraph", theirs, "ms", theirs / ours)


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
        for part in (hops, many_hops, round_trip, task_cpu, snapshots, commands, growth):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(Path(folder))
