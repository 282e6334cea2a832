"""How the board's costs follow its size: python tests/bench/board.py.

It calls the operations in the runtime's own process, with the gate, the audit and disk sync on.
"""

import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from folkmoot.actors.board.messages import FileTask, Serve
from folkmoot.actors.board.tasks import consequences, create
from folkmoot.actors.board.tasks.definition import TaskDefinition
from folkmoot.actors.board.transaction import BoardTransaction
from folkmoot.actors.cards import Card
from folkmoot.actors.kernel.actor import Actor, Turn
from folkmoot.actors.kernel.envelope import Envelope, Kind, UntypedBody, new_id
from folkmoot.actors.kernel.instructions import Send, answer
from folkmoot.actors.kernel.records import ACTORS, Registration
from folkmoot.runtime.config import cards
from folkmoot.runtime.connection.local import LocalConnection
from folkmoot.runtime.operations.admin.agents import AddAgent
from folkmoot.runtime.operations.admin.messages import AcknowledgeMail, Receive
from folkmoot.runtime.operations.base import Caller
from folkmoot.runtime.operations.board.tasks import AddTask, ClaimTask, ListTasks, SetStatus

SIZES, ROUNDS = (1000, 100_000), 100


class Echo(Actor):
    def turn(self, me, state, envelope):
        return Turn(None, [answer(envelope, UntypedBody("text", {}))])


class Board:
    """Half of its tasks are pending, and the others wait for those."""

    def __init__(self, home, size):
        self.link, self.times = LocalConnection(home), defaultdict(list)
        self.runtime = runtime = self.link.try_to_own().runtime
        self.me = runtime.kernel.register_person("human://owner", cards.shipped("owner"))
        self.do(AddAgent("bot"))
        runtime.behaviours["echo"] = Echo
        runtime.kernel.register(Registration("echo", "echo", Card("echo", sends={"*": ("*",)})))
        with runtime.store.read() as txn:
            self.bot = ACTORS.get(txn, "bot")
        for first in range(0, size, 1000):
            self.fill(range(first, first + 1000))
        runtime.service_id = new_id()
        Caller(runtime, self.me, runtime.service_id).propose(Serve())

    def fill(self, numbers):
        """By the board's own rules, a thousand to a commit."""
        fields = {"id": "", "sender": self.me.address, "recipient": "", "topic": "", "body": b""}
        with self.runtime.store.read() as txn:
            envelope = Envelope(time=time.time(), kind=Kind.QUERY, **fields)
            board = BoardTransaction(self.runtime.store, txn, envelope, live=False)
            for n in numbers:
                terms = TaskDefinition(title=f"Task {n}", depends_on=[f"t{n}"] * (n % 2))
                create.file_task(board, FileTask(definition=terms), self.me.address)
            consequences.apply_all(board)
            instructions = board.instructions()
        self.runtime.kernel.submit(self.me, instructions)

    def do(self, operation, who=None):
        return Caller(self.runtime, who or self.me, new_id()).perform(operation)

    def timed(self, name, work):
        began = time.perf_counter()
        result = work()
        self.times[name].append(1000 * (time.perf_counter() - began))
        return result

    def move(self, task, status):
        return self.do(SetStatus(project="-", task=task, status=status, without_work=True))

    def round(self):
        ping = Send("echo", UntypedBody("text", {}), kind=Kind.QUERY)
        self.timed("round trip", lambda: self.runtime.kernel.ask(self.me, ping))
        listing = ListTasks(project="general", status="pending")
        task = self.timed("listing", lambda: self.do(listing)).items[0].id
        self.timed("claiming", lambda: self.do(ClaimTask(project="-", task=task), self.bot))
        after = self.do(AddTask(project="-", title="Next", depends_on=[task], assignee="bot")).id
        self.move(task, "working")
        self.mail()

        def finish():
            self.move(task, "done")
            assert any(
                m.topic == "assigned" and m.data["task"] == after
                for m in self.do(Receive(), self.bot).items
            )

        self.timed("dispatching", finish)
        self.move(after, "cancelled")

    def mail(self):
        ids = [message.id for message in self.do(Receive(), self.bot).items]
        self.do(AcknowledgeMail(ids), self.bot)


def main(folder):
    boards = [Board(folder / str(size), size) for size in SIZES]
    for _ in range(ROUNDS):
        for board in boards:
            board.round()
    small, large = ({k: statistics.median(v) for k, v in b.times.items()} for b in boards)
    for name in small:
        ratio = large[name] / small[name]
        print(f"{name:12} {small[name]:.2f} ms, and then {large[name]:.2f} ms: {ratio:.2f} x")
    for size, found in zip(SIZES, (small, large), strict=True):
        trips = found["dispatching"] / found["round trip"]
        print(f"A dependent task, among {size:,}: {trips:.1f} round trips")
    for board in boards:
        board.link.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
