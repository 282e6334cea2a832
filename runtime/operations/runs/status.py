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
from ....actors.runs.records import RUNS, WORKING, RunMetadata
from ....actors.safety.approvals import waiting
from ....storage.db.database import Txn, numbered
from ....storage.errors import Error, NotFound
from ..base import Caller, Operation, Wait
from ..paging import Page, Paged, page_by_number, page_by_rank
from .views import RunView, VersionView, run_view, version_view
from .waiting import holding_up_work

COMING_AND_GOING = ("meeting.joined", "meeting.left")


class _ListedRun(msgspec.Struct):
    """Enough of a run to find its place in the list."""

    id: str
    meta: RunMetadata


class ListRuns(Paged[RunView], frozen=True, kw_only=True):
    """List the runs, newest first."""

    ROUTE = "GET /api/runs"
    NEEDS = "view"
    waiting: bool = False  # Only those that wait for a person.

    def perform(self, caller: Caller) -> Page[RunView]:
        with caller.store.read() as txn:
            listed = list(RUNS.parts(txn, _ListedRun))
            if self.waiting:
                waits = {item.subject.run for item in holding_up_work(txn, caller.kernel)}
                listed = [each for each in listed if each.id in waits]
            page = page_by_rank(self, listed, lambda each: -each.meta.created)
            runs = (RUNS.find(txn, each.id, "run") for each in page.items)
            views = [run_view(txn, caller.kernel, run, caller.me.card) for run in runs]
            return Page(views, page.next)


class ShowRun(Operation[RunView], frozen=True):
    """Show a run's state, branches, agents and spend."""

    ROUTE = "GET /api/runs/{run}"
    NEEDS = "view"
    run: str

    def perform(self, caller: Caller) -> RunView:
        with caller.store.read() as txn:
            return run_view(txn, caller.kernel, RUNS.find(txn, self.run, "run"), caller.me.card)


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
        fitting = [v for v in run.versions if v.spec and self.version in (0, v.number)]
        spec = fitting[-1].spec if fitting else None
        if not spec:
            raise NotFound(f"Run {run.id} has no such spec yet.")
        caller.authorise_read("spec", run.id, spec.text)
        return SpecText(
            spec=load(caller.store, spec.text, str),
            version=fitting[-1].number,
            versions=[version_view(caller.store, version) for version in run.versions],
            fields=load(caller.store, spec.spec, Spec),
        )


class PauseRun(Operation[RunView], frozen=True):
    """Stop the spending. Model calls in flight finish, and no other starts until a resume."""

    ROUTE = "POST /api/runs/{run}/pause"
    NEEDS = "decide"
    run: str

    def perform(self, caller: Caller) -> RunView:
        return _tell_manager(caller, self.run, Pause())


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
        return _tell_manager(caller, self.run, AddSteer(self.text, self.to.strip().lower()[:100]))


def _tell_manager(caller: Caller, prefix: str, body: Body) -> RunView:
    run = caller.run(prefix)
    caller.ask("@manager", body, run.id)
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


def _log(caller: Caller, run: str, request: Paged[Audit]) -> Page[Audit]:
    with caller.store.read() as txn:
        return page_by_number(request, trail(txn, run, request.after_number, request.limit + 1))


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
        run_id = caller.run(self.run).id
        cursor = self.cursor or 0
        wants_notices = self.cursor is not None
        notices: list[str] = []
        left_asleep = caller.kernel.is_left_asleep(run_id)
        if not left_asleep:  # The run's follower may have become the home's owner.
            caller.kernel.wake(run_id)

        def read_notices(txn: Txn) -> None:
            nonlocal cursor
            while audits := trail(txn, run_id, cursor):
                cursor = audits[-1].number
                notices.extend(
                    audit.summary
                    for audit in audits
                    if audit.topic == topic_of(Notice) and audit.recipient == caller.me.address
                )

        def is_settled(txn: Txn) -> bool:
            if left_asleep or RUNS.find(txn, run_id, "run").state not in WORKING:
                return True
            return not (has_work(txn, run_id) or waiting(txn, run_id))

        def has_news(txn: Txn) -> bool:
            read_notices(txn)
            return is_settled(txn) or (wants_notices and bool(notices))

        caller.wait_until(has_news, self.wait)
        with caller.store.read() as txn:
            read_notices(txn)
            settled = is_settled(txn)
            view = run_view(txn, caller.kernel, RUNS.find(txn, run_id, "run"), caller.me.card)
        return Progress(view, notices if wants_notices else [], cursor, settled)


class ReadTrail(Paged[Audit], frozen=True, kw_only=True):
    """Read a run's messages, refusals and events, newest first. Reads and visits are left out."""

    ROUTE = "GET /api/runs/{run}/trail"
    NEEDS = "view"
    run: str
    branch: str = ""
    until: Annotated[float, msgspec.Meta(ge=0, description="Seconds since 1970.")] = 0

    def perform(self, caller: Caller) -> Page[Audit]:
        run = caller.run(self.run).id
        with caller.store.read() as txn:
            numbers = TRAIL.backwards(txn, f"{run}|", self.before_key)
            audits = (AUDIT.get(txn, numbered(number)) for number in numbers)
            return page_by_number(self, (a for a in audits if a and self._fits(a, run)))

    def _fits(self, audit: Audit, run: str) -> bool:
        if audit.outcome == "read" or audit.topic in COMING_AND_GOING:
            return False
        if self.until and audit.time > self.until:
            return False
        branch = self.branch.lower()
        if branch in ("", audit.branch):
            return True
        return any(party.endswith(f"/{run}/{branch}") for party in (audit.sender, audit.recipient))
