"""Looking at runs: their state, their audit trail, and what is happening now."""

from typing import Annotated

import msgspec

from ....actors.agents.control_tools.reports import Spec
from ....actors.kernel.documents import load
from ....actors.kernel.envelope import Body, Notice, topic_of
from ....actors.kernel.kernel import trail
from ....actors.kernel.records import AUDIT, TRAIL, Audit
from ....actors.kernel.run_slots import has_work
from ....actors.runs.messages import MAX_STEER, AddSteer, Pause
from ....actors.runs.records import RUNS, WORKING
from ....actors.safety.approvals import waiting
from ....storage.db.database import Txn, numbered
from ....storage.errors import Error, NotFound
from ..base import Caller, Operation, Wait
from ..paging import Page, Paged, page_by_number, page_by_rank
from .views import RunView, VersionView, run_view, version_view

COMING_AND_GOING = ("meeting.joined", "meeting.left")


class ListRuns(Paged[RunView], frozen=True, kw_only=True):
    """List the runs, newest first."""

    ROUTE = "GET /api/runs"
    NEEDS = "view"
    waiting: bool = False  # Only those that have a meeting open, or are paused.

    def perform(self, caller: Caller) -> Page[RunView]:
        with caller.store.read() as txn:
            found = (
                r
                for r in RUNS.values(txn)
                if not self.waiting or r.meeting or r.state == "checkpoint"
            )
            runs, following = page_by_rank(self, found, lambda run: -run.created)
            return Page([run_view(txn, caller.kernel, run) for run in runs], following)


class ShowRun(Operation[RunView], frozen=True):
    """Show a run's state, branches, agents and spend."""

    ROUTE = "GET /api/runs/{run}"
    NEEDS = "view"
    run: str

    def perform(self, caller: Caller) -> RunView:
        with caller.store.read() as txn:
            return run_view(txn, caller.kernel, RUNS.find(txn, self.run, "run"))


class SpecText(msgspec.Struct, frozen=True):
    spec: str
    version: int
    versions: list[VersionView]  # The whole chain.
    fields: Spec


class ShowSpec(Operation[SpecText], frozen=True):
    """Show a version of a run's spec, by default the newest."""

    ROUTE = "GET /api/runs/{run}/spec"
    NEEDS = "view"
    run: str
    version: Annotated[int, msgspec.Meta(ge=0)] = 0

    def perform(self, caller: Caller) -> SpecText:
        run = caller.run(self.run)
        asked = [v for v in run.versions if v.spec and self.version in (0, v.number)]
        if not asked or not (spec := asked[-1].spec):
            raise NotFound(f"Run {run.id} has no such spec yet.")
        caller.authorise_read("spec", run.id, spec.text)
        versions = [version_view(caller.store, version) for version in run.versions]
        text, fields = load(caller.store, spec.text, str), load(caller.store, spec.spec, Spec)
        return SpecText(text, asked[-1].number, versions, fields)


class PauseRun(Operation[RunView], frozen=True):
    """Stop the spending. Model calls in flight finish, and no other starts until a resume."""

    ROUTE = "POST /api/runs/{run}/pause"
    NEEDS = "decide"
    run: str

    def perform(self, caller: Caller) -> RunView:
        return _order(caller, self.run, Pause())


class SteerRun(Operation[RunView], frozen=True):
    """Correct the agents before their next model call: all, or one role or branch."""

    ROUTE = "POST /api/runs/{run}/steer"
    NEEDS = "manage"
    run: str
    text: str
    to: str = ""

    def perform(self, caller: Caller) -> RunView:
        if not self.text.strip() or len(self.text) > MAX_STEER:
            raise Error(f"A steer has from 1 to {MAX_STEER:,} characters.")
        return _order(caller, self.run, AddSteer(self.text, self.to.strip().lower()[:100]))


def _order(caller: Caller, prefix: str, body: Body) -> RunView:
    caller.ask("@manager", body, (run := caller.run(prefix)).id)
    return ShowRun(run.id).perform(caller)


class ReadLog(Paged[Audit], frozen=True, kw_only=True):
    """Read a run's audit trail, oldest first."""

    ROUTE = "GET /api/runs/{run}/log"
    NEEDS = "view"
    run: str

    def perform(self, caller: Caller) -> Page[Audit]:
        return _log(caller, caller.run(self.run).id, self)


class ReadAudit(Paged[Audit], frozen=True, kw_only=True):
    """Read the whole audit trail, oldest first."""

    ROUTE = "GET /api/log"
    NEEDS = "view"

    def perform(self, caller: Caller) -> Page[Audit]:
        return _log(caller, "", self)


def _log(caller: Caller, run: str, asked: Paged[Audit]) -> Page[Audit]:
    with caller.store.read() as txn:
        return Page(*page_by_number(asked, trail(txn, run, asked.number, asked.limit + 1)))


class Progress(msgspec.Struct, frozen=True):
    view: RunView
    notices: list[str]
    cursor: int
    settled: bool  # Nothing more will happen until a person resumes it or decides.


class Follow(Operation[Progress], frozen=True):
    """Wait for a run to need a person or, with a `cursor`, for any news after that."""

    ROUTE = "GET /api/runs/{run}/follow"
    NEEDS = "view"
    WAKES = True
    run: str
    cursor: Annotated[int, msgspec.Meta(ge=0, lt=10**15)] | None = None
    wait: Wait = 30

    def perform(self, caller: Caller) -> Progress:
        id, cursor, notices = caller.run(self.run).id, self.cursor or 0, list[str]()
        if not (
            left := caller.kernel.is_left_asleep(id)
        ):  # Its follower may have become the owner.
            caller.kernel.wake(id)

        def look(txn: Txn) -> bool:
            nonlocal cursor
            while audits := trail(txn, id, cursor):
                cursor = audits[-1].number
                told = (a for a in audits if a.topic == topic_of(Notice))
                notices.extend(a.summary for a in told if a.recipient == caller.me.address)
            working = RUNS.find(txn, id, "run").state in WORKING
            return left or not working or not (has_work(txn, id) or waiting(txn, id))

        news = self.cursor is not None
        caller.kernel.poll(lambda txn: look(txn) or (news and bool(notices)) or None, self.wait)
        with caller.store.read() as txn:
            settled = look(txn)
            view = run_view(txn, caller.kernel, RUNS.find(txn, id, "run"))
        return Progress(view, notices if news else [], cursor, settled)


class ReadTrail(Paged[Audit], frozen=True, kw_only=True):
    """Read a run's messages, refusals and events, newest first. Reads and visits are left out."""

    ROUTE = "GET /api/runs/{run}/trail"
    NEEDS = "view"
    run: str
    branch: str = ""
    until: Annotated[float, msgspec.Meta(ge=0, description="Seconds since 1970.")] = 0

    def perform(self, caller: Caller) -> Page[Audit]:
        run, branch = caller.run(self.run).id, self.branch.lower()

        def fits(audit: Audit) -> bool:
            ends = (audit.sender, audit.recipient)
            own = branch in ("", audit.branch) or any(e.endswith(f"/{run}/{branch}") for e in ends)
            return (
                own
                and audit.outcome != "read"
                and audit.topic not in COMING_AND_GOING
                and audit.time <= (self.until or audit.time)
            )

        with caller.store.read() as txn:
            numbers = TRAIL.backwards(txn, f"{run}|", self.before)
            audits = (AUDIT.get(txn, numbered(number)) for number in numbers)
            return Page(*page_by_number(self, (audit for audit in audits if audit and fits(audit))))
