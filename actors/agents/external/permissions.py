"""What a program asks for in mid-turn: leave to use a tool, or to reach a host."""

import secrets
import threading
import time
from dataclasses import replace
from functools import partial

from ....storage.db.database import Txn
from ....storage.text import clip
from ...kernel.effects import Job
from ...kernel.instructions import Remind
from ...kernel.kernel import Kernel
from ...network import hosts
from ...network.hosts import Network
from ...safety import approvals, guardrails
from ...safety.approvals import REQUESTS, Need
from ...sandbox import sandboxes
from ...settings.run import RunSettings
from .. import network_grants
from ..messages import AskApproval
from .turn import Trouble, Turn

POLL = 0.5


class Permissions:
    """For one turn. The program's client and its proxy call it, each from a thread of its own."""

    def __init__(self, kernel: Kernel, job: Job, settings: RunSettings) -> None:
        self._kernel = kernel
        self._job = job
        self._setup = settings
        self._program = job.owner.card.program
        self._one_at_a_time = threading.Lock()  # An agent has one request in the queue.
        self._over = False

    def close(self) -> None:
        self._over = True

    def for_tool(self, kind: str, line: str) -> bool:
        rules = self._setup.guardrails
        need = Need("approval")
        trip = guardrails.on_command(rules, line) or guardrails.on_output(rules, line)
        if trip:
            self._kernel.submit(self._job.owner, [trip.announced()])
            if trip.action in ("block", "terminate"):
                return False
        if not trip and (kind in self._program.allow or need in self._granted(line)):
            return True
        return self._ask(need, clip(line, 4000), str(trip or ""))

    def network(self, turn: Turn, from_card: Network) -> Network:
        """Its card's hosts, with the board's and those that a person has granted it."""
        granted = network_grants.held_hosts(self._granted(self._program.name))
        board = hosts.of_urls([turn.badge.url]) if turn.badge else ()
        network = Network(granted, configured=(*from_card.configured, *board))
        if network.unfiltered or not self._setup.sandbox.enabled:
            return network
        if not sandboxes.filters_hosts(self._setup):
            if self._for_host(turn, hosts.UNFILTERED):
                return Network((hosts.UNFILTERED,))
            raise Trouble(
                "was denied the whole network, and Landlock can open nothing less here.",
                "Install bubblewrap, or allow its request. Then resume it.",
            )
        if not self._program.network:
            return network
        return replace(network, ask=partial(self._for_host, turn))

    def _for_host(self, turn: Turn, host: str) -> bool:
        need = Need("network", hosts=(host,))
        if self._was_denied(need):
            return False
        said = "Whatever it can read, its credentials included, could be sent there."
        return self._ask(need, self._program.name, said, turn)

    def _was_denied(self, need: Need) -> bool:
        """A program tries the same hosts at every turn, so a person's no holds for the run."""
        with self._kernel.store.read() as txn:
            return any(
                request.run == self._job.owner.run
                and request.need == need
                and request.command == self._program.name
                and request.state == "denied"
                and request.by.startswith("human://")
                and hosts.UNFILTERED not in need.hosts
                for request in REQUESTS.values(txn)
            )

    def _granted(self, line: str) -> set[Need]:
        with self._kernel.store.read() as txn:
            return approvals.granted(txn, self._job.owner.run, self._setup.repo, line)

    def _ask(self, need: Need, line: str, said: str, clock: Turn | None = None) -> bool:
        """The wait does not count against the time of `clock`."""
        job = self._job
        asks = AskApproval(secrets.token_hex(5), line, said, need)

        def answered(txn: Txn) -> str | None:
            request = REQUESTS.get(txn, asks.id)
            return request.state if request and request.state != "waiting" else None

        with self._one_at_a_time:
            if self._over:
                return False
            job.progress = f"waiting for approval {asks.id}"
            self._kernel.submit(job.owner, [Remind("asks", 0, asks)])
            while not (job.cancelled or self._over):
                began = time.monotonic()
                state = self._kernel.wait(answered, POLL)
                if clock:
                    clock.waited += time.monotonic() - began
                if state:
                    job.progress = f"{self._program.name} is at work"
                    return state == "allowed"
        return False
