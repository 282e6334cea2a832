"""Looking at runs: their state, their audit trail, and what is happening now."""

import msgspec

from ...actors.kernel import documents
from ...actors.kernel.envelope import Notice, topic_of
from ...actors.kernel.kernel import has_work, trail
from ...actors.kernel.records import Audit
from ...actors.runs.records import RUNS, WORKING
from ...storage.database import Txn
from ...storage.errors import Error
from .base import Caller, Operation
from .paging import Page, Paged, page
from .views import RunView, run_view


class ListRuns(Paged[RunView], frozen=True):
    """List the runs, newest first."""

    def perform(self, caller: Caller) -> Page[RunView]:
        with caller.store.read() as txn:
            runs, following = page(self, RUNS.values(txn), lambda run: -run.created)
            return Page([run_view(txn, caller.kernel, run) for run in runs], following)


class ShowRun(Operation[RunView], frozen=True):
    """Show a run's state, branches, agents and spend."""

    run: str

    def perform(self, caller: Caller) -> RunView:
        with caller.store.read() as txn:
            return run_view(txn, caller.kernel, RUNS.find(txn, self.run, "run"))


class SpecText(msgspec.Struct, frozen=True):
    spec: str


class ShowSpec(Operation[SpecText], frozen=True):
    """Show a run's spec."""

    run: str

    def perform(self, caller: Caller) -> SpecText:
        run = caller.run(self.run)
        if not run.spec_text:
            raise Error(f"Run {run.id} has no spec yet.")
        caller.reads("spec", run.id, run.spec_text)
        return SpecText(documents.load(caller.store, run.spec_text, str))


class ReadLog(Paged[Audit], frozen=True, kw_only=True):
    """Read a run's audit trail, oldest first."""

    run: str

    def perform(self, caller: Caller) -> Page[Audit]:
        run = caller.run(self.run)
        with caller.store.read() as txn:
            audits = trail(txn, run.id, int(self.start or 0), self.limit + 1)
        more = len(audits) > self.limit
        return Page(audits[: self.limit], str(audits[-2].number) if more else None)


class Progress(msgspec.Struct, frozen=True):
    view: RunView
    notices: list[str]
    cursor: int
    settled: bool  # Nothing more will happen until a person acts.


class Follow(Operation[Progress], frozen=True):
    """Keep a run going, and wait up to `wait` seconds for news of it after `cursor`."""

    WAKES = True
    run: str
    cursor: int = -1  # By default, from now.
    wait: float = 5

    def perform(self, caller: Caller) -> Progress:
        id, cursor, notices = caller.run(self.run).id, max(self.cursor, 0), list[str]()
        caller.kernel.wake(id)

        def look(txn: Txn) -> bool:
            nonlocal cursor
            while audits := trail(txn, id, cursor):
                cursor = audits[-1].number
                told = (a for a in audits if a.topic == topic_of(Notice))
                notices.extend(a.summary for a in told if a.recipient == caller.me.address)
            return RUNS.find(txn, id, "run").state not in WORKING or not has_work(txn, id)

        caller.kernel.wait(lambda txn: look(txn) or bool(notices) or None, self.wait)
        with caller.store.read() as txn:
            settled = look(txn)
            view = run_view(txn, caller.kernel, RUNS.find(txn, id, "run"))
        return Progress(view, notices if self.cursor >= 0 else [], cursor, settled)
