"""What an external agent asks for while it runs: to use a tool, or to reach a host."""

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
from ...kernel.records import HUMAN
from ...network import hosts
from ...network.hosts import Network
from ...safety import approvals, guardrails
from ...safety.approvals import REQUESTS, Need
from ...sandbox import sandboxes
from ...settings.run import RunSettings
from .. import network_grants
from ..messages import AskApproval
from .invocation import Invocation, Trouble

POLL = 0.5


class Permissions:
    """Decides one invocation's requests. The ACP client's and the proxy's threads call it."""

    def __init__(self, kernel: Kernel, job: Job, settings: RunSettings) -> None:
        self._kernel = kernel
        self._job = job
        self._settings = settings
        self._program = job.owner.card.program
        self._one_at_a_time = threading.Lock()  # An agent has one request in the queue.
        self._closed = False

    def close(self) -> None:
        self._closed = True

    def permits_tool(self, kind: str, line: str) -> bool:
        """Whether the agent may run `line`: by the guardrails, its card, a grant or a person."""
        rules = self._settings.guardrails
        need = Need("approval")
        trip = guardrails.on_command(rules, line) or guardrails.on_output(rules, line)
        if trip:
            self._kernel.submit(self._job.owner, [trip.announced()])
            if trip.action in ("block", "terminate"):
                return False
        if not trip and (kind in self._program.allow or need in self._grants_for(line)):
            return True
        return self._ask(need, clip(line, 4000), str(trip or ""))

    def network(self, invocation: Invocation, from_card: Network) -> Network:
        """Return the card's network, with the board's host and those that a person has granted."""
        granted = network_grants.held_hosts(self._grants_for(self._program.name))
        board = hosts.of_urls([invocation.board_access.url]) if invocation.board_access else ()
        network = Network(granted, configured=(*from_card.configured, *board))
        if network.unfiltered or not self._settings.sandbox.enabled:
            return network
        if not sandboxes.filters_hosts(self._settings):
            if self._permits_host(invocation, hosts.UNFILTERED):
                return Network((hosts.UNFILTERED,))
            raise Trouble(
                "was denied the whole network, and Landlock can open nothing less here.",
                "Install bubblewrap, or allow its request. Then resume it.",
            )
        if not self._program.network:
            return network
        return replace(network, ask=partial(self._permits_host, invocation))

    def _permits_host(self, invocation: Invocation, host: str) -> bool:
        need = Need("network", hosts=(host,))
        if self._was_denied(need):
            return False
        detail = "Whatever it can read, its credentials included, could be sent there."
        return self._ask(need, self._program.name, detail, invocation)

    def _was_denied(self, need: Need) -> bool:
        """An agent tries the same hosts at every invocation, so a person's no holds for the run."""
        with self._kernel.store.read() as txn:
            return any(
                request.run == self._job.owner.run
                and request.need == need
                and request.command == self._program.name
                and request.state == "denied"
                and request.by.startswith(HUMAN)
                and hosts.UNFILTERED not in need.hosts
                for request in REQUESTS.values(txn)
            )

    def _grants_for(self, line: str) -> set[Need]:
        with self._kernel.store.read() as txn:
            return approvals.granted(txn, self._job.owner.run, self._settings.repo, line)

    def _ask(self, need: Need, line: str, detail: str, timed: Invocation | None = None) -> bool:
        """Ask a person, and wait for the answer. The wait does not count against `timed`."""
        job = self._job
        question = AskApproval(secrets.token_hex(5), line, detail, need)

        def answered(txn: Txn) -> str | None:
            request = REQUESTS.get(txn, question.id)
            return request.state if request and request.state != "waiting" else None

        with self._one_at_a_time:
            if self._closed:
                return False
            job.progress = f"waiting for approval {question.id}"
            self._kernel.submit(job.owner, [Remind("asks", 0, question)])
            while not (job.cancelled or self._closed):
                began = time.monotonic()
                state = self._kernel.wait(answered, POLL)
                if timed:
                    timed.seconds_waited += time.monotonic() - began
                if state:
                    job.progress = f"{self._program.name} is at work"
                    return state == "allowed"
        return False
