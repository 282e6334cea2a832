"""What the benchmarks share."""

import json
import os
import statistics
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import msgspec
from folkmoot.actors.cards import Card
from folkmoot.actors.kernel.envelope import Body
from folkmoot.actors.kernel.instructions import Send
from folkmoot.actors.kernel.machine import Machine
from folkmoot.actors.kernel.records import Registration
from folkmoot.runtime.config import cards
from folkmoot.runtime.connection.local import LocalConnection
from folkmoot.runtime.service import logs
from folkmoot.runtime.service.metrics import Metrics

TEXT = "x" * 300
TRIES = int(os.environ.get("TRIES", 5))  # Each figure is the median of so many.
PROGRAM = Path(sys.executable).with_name("folkmoot")


def row(work, ours, peer, theirs, unit, ratio):
    print(
        f"{work:52} {ours:9,.2f} | {peer:16} {theirs:9,.2f} {unit:7} | {ratio:6.2f} x", flush=True
    )


def timed(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def by_turns(*measures):
    """The medians of each. They take turns, so that a slow spell of the machine is shared."""
    rounds = [[(os.sync(), measure(n))[1] for measure in measures] for n in range(TRIES)]
    return map(statistics.median, zip(*rounds, strict=True))


def service(home):
    runtime = LocalConnection(home).try_to_own().runtime
    Metrics(runtime)
    runtime.kernel.observe(lambda audits: logs.log_audits(runtime.secrets, audits))
    return runtime


class Ball(Body, frozen=True):
    to: str
    left: int
    text: str


class Count(msgspec.Struct):
    heard: int = 0


class Players:
    def __init__(self, runtime):
        self.kernel, self.over, self.stamps = runtime.kernel, threading.Semaphore(0), []
        runtime.behaviours["player"] = lambda: Machine(Count, {Ball: self._hit}, lambda _: False)
        self.me = self.kernel.register_person("human://bench", cards.shipped("owner"))
        card = Card("player", sends={"player": ("ball",)})
        for name in (f"{side}{n}" for n in range(256) for side in "ab"):
            self.kernel.register(Registration(name, "player", card))
        self.kernel.wake("")

    def _hit(self, state, ball, envelope):
        state.heard += 1
        if envelope.recipient == "a0":
            self.stamps.append(time.perf_counter())
        if ball.left:
            yield Send(ball.to, Ball(envelope.recipient, ball.left - 1, ball.text))
        else:
            self.over.release()

    def play(self, pairs, hops):
        self.stamps = []
        balls = [Send(f"a{n}", Ball(f"b{n}", hops - 1, TEXT)) for n in range(pairs)]
        self.kernel.submit(self.me, balls)
        for _ in range(pairs):
            self.over.acquire()

    def round_trips(self):
        return sorted(1000 * (later - earlier) for earlier, later in pairwise(self.stamps))


def environment(home):
    own = ("FOLKMOOT_", "PYTHONDONT", "ANTHROPIC_", "OPENAI_")
    return {k: v for k, v in os.environ.items() if not k.startswith(own)} | {
        "FOLKMOOT_HOME": str(home)
    }


class Served(NamedTuple):
    pid: int
    url: str
    token: str | None  # The owner's, in a new data directory.


@contextmanager
def served(home, program=PROGRAM):
    """A service that is ready."""
    serve = [program, "serve", "--port", "0", "--json"]
    with subprocess.Popen(
        serve, env=environment(home), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        try:
            lines = [process.stdout.readline()]
            while lines[-1] not in (b"}\n", b""):
                lines.append(process.stdout.readline())
            yield Served(process.pid, **json.loads(b"".join(lines)))
        finally:
            process.terminate()
