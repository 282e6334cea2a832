"""Verifying a folder for the coding agent that works in it, which may learn only what a coder may.

The agent's later attempts at one requirement go to the same run, and so meet the same blind tests.
"""

from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from ....actors.kernel.documents import load
from ....actors.runs.messages import Begin, Resubmit
from ....actors.runs.records import RUNS, WORKING, Run
from ....actors.sandbox import installed
from ....actors.verdicts import feedback
from ....actors.verdicts.records import Verdict
from ....storage.content.snapshots import snapshot_id
from ....storage.db.store import Store
from ....storage.errors import Error, NotFound
from ....storage.text import headline, visible
from ...config.settings import Overrides
from ...launch.changes import NoChange
from ..base import Caller, Operation, Wait
from ..runs.starting import admit, send_begin
from ..runs.status import Follow
from .records import OUTCOME_WORDS, ChangeReport, FindingReport, Outcome
from .report import GetVerification
from .starting import StartVerification

MAX_OTHERS = 12  # Findings, besides the failures.
PENDING = "There is no verdict yet. Call verify again, with the run that this answer has."
# These say nothing of the blind tests.
_SHOWN_KINDS = (
    "rewritten",
    "deleted",
    "skipped",
    "skipped_failure",
    "weakened",
    "no_suite",
    "untested",
    "syntax_error",
    "not_run",
)


class Feedback(msgspec.Struct, frozen=True, kw_only=True):
    verdict: Outcome | Literal["pending", "unchanged"]
    run: str = ""
    feedback: str
    tree: str = ""  # The files that were judged.


class VerifyForCoder(Operation[Feedback], frozen=True):
    """Get an independent verdict on your change to the folder, with feedback on what fails.

    Give the same requirement each time, in the words of whoever asked for the change.
    """

    NAME = "Verify"
    ROUTE = "POST /api/feedback"
    NEEDS = "start"
    WAKES = True
    repo: Annotated[str, msgspec.Meta(description="An absolute path, in a git repository.")]
    requirement: Annotated[str, msgspec.Meta(description="With none, only tests are run.")] = ""
    base: Annotated[str, msgspec.Meta(description="A git ref. By default, the main branch.")] = ""
    run: Annotated[str, msgspec.Meta(description="Only to wait for a pending verdict.")] = ""
    wait: Wait = 45
    choices: Overrides = Overrides()

    def perform(self, caller: Caller) -> Feedback:
        owner, overrides = admit(caller, self.repo, self.choices)
        if self.run:
            return self._wait_for(owner, self._pending_run(owner).id)
        start = StartVerification(self.repo, self.requirement, self.base)
        try:
            prepared = start.prepare(owner, owner.folder(self.repo), overrides)
        except NoChange as error:
            return Feedback(verdict="unchanged", feedback=error.message)
        begin = _for_a_coder(prepared.begin, prepared.requirement)
        change = begin.submissions[0]
        run = _earlier_run(caller.store, begin)
        if run and run.submitted[0].tree == change.tree:
            return self._wait_for(owner, run.id)
        if run and run.state in WORKING:  # It is busy with earlier files.
            if not owner.perform(Follow(run.id, wait=self.wait)).settled:
                return Feedback(verdict="pending", feedback=PENDING)
            run = owner.run(run.id)
        if run and run.takes_another_attempt:
            owner.ask("@manager", Resubmit(change), run.id)
            return self._wait_for(owner, run.id)
        return self._wait_for(owner, send_begin(owner, prepared.requirement, begin))

    def _pending_run(self, owner: Caller) -> Run:
        run = owner.run(self.run)
        if not run.coders_job or run.settings.repo != str(owner.folder(self.repo)):
            raise NotFound(f"Run {run.id} gives no feedback on this folder.", "Leave run out.")
        return run

    def _wait_for(self, owner: Caller, run: str) -> Feedback:
        owner.kernel.wake(run)
        progress = owner.perform(Follow(run, wait=self.wait))
        if not progress.settled:
            return Feedback(verdict="pending", run=run, feedback=PENDING)
        if progress.view.state in (*WORKING, "checkpoint", "aborted"):
            message = f"Run {run} has stopped with no verdict. {progress.view.error}".strip()
            raise Error(owner.runtime.secrets.hidden_in(message), f"See `folkmoot status {run}`.")
        change = owner.perform(GetVerification(run)).changes[0]
        record = owner.run(run)
        text = owner.runtime.secrets.hidden_in(_as_a_coder_reads(owner.store, record, change))
        tree = record.submitted[0].tree
        return Feedback(verdict=change.verdict, run=run, feedback=visible(text), tree=tree)


def _for_a_coder(begin: Begin, requirement: str) -> Begin:
    """Name the job, by all that its verdicts rest on, and plant no faults, which never block."""
    assert begin.verification is not None
    settings = begin.settings
    grounds = (
        (requirement, begin.tree, begin.cards, begin.verification.obstacle),
        (settings.repo, settings.surroundings, settings.environment, settings.dependency_dirs),
        (settings.model, settings.tests, settings.sandbox, settings.verify),
        installed.fingerprint(settings),
    )
    job = snapshot_id(msgspec.json.encode(grounds, order="deterministic").decode())
    verification = replace(begin.verification, coders_job=job)
    return replace(begin, settings=replace(settings, appraise=False), verification=verification)


def _earlier_run(store: Store, begin: Begin) -> Run | None:
    """Return the newest run of the same job that has a verdict, or is on its way to one."""
    assert begin.verification is not None
    with store.read() as txn:
        runs = [
            run
            for _, run in RUNS.items(txn)
            if run.coders_job == begin.verification.coders_job
            if run.state in (*WORKING, "concluded", "meeting")
        ]
    return max(runs, key=lambda run: run.meta.created, default=None)


def _as_a_coder_reads(store: Store, run: Run, change: ChangeReport) -> str:
    """Failures are told as to any coder. Of the report, only what cannot quote a blind test is."""
    lines = [f"Folkmoot's verdict on your change: {OUTCOME_WORDS[change.verdict].lower()}."]
    branch = run.branches[change.branch]
    if change.verdict == "refuted" and branch.tested and not branch.tested.ok:
        verdict = _borne_out(load(store, branch.tested.verdict, Verdict), change)
        lines.append(feedback.render(verdict, [criterion.text for criterion in change.criteria]))
    for criterion in change.criteria:
        if criterion.status == "failed" and criterion.method == "review":
            lines.append(f"Criterion {criterion.number} is not met: {criterion.text}")
            lines.append(f"  {criterion.evidence}")
        elif criterion.status == "unverified":
            lines.append(f"Criterion {criterion.number} is not shown to be met: {criterion.text}")
    others = [f for f in change.findings if f.kind in _SHOWN_KINDS and f.verdict != "refuted"]
    lines += map(_line, others[:MAX_OTHERS])
    if any(finding.kind == "unfinished" for finding in change.findings):
        lines.append("Not all could be checked, which is for a person to look into.")
    if change.verdict == "refuted":
        lines.append("Fix the code, and do not weaken a test. If a failure is not yours, say so.")
    return "\n".join(lines)


def _borne_out(verdict: Verdict, change: ChangeReport) -> Verdict:
    """Leave out the failures that the requirement was not found to call for."""
    excused = {finding.test for finding in change.findings if finding.verdict == "unverified"}
    statuses = {criterion.number: criterion.status for criterion in change.criteria}
    return replace(
        verdict,
        failures=[failure for failure in verdict.failures if failure.test not in excused],
        held_out_failed=[test for test in verdict.held_out_failed if test not in excused],
        criteria=[replace(each, status=statuses[each.number]) for each in verdict.criteria],
    )


def _line(finding: FindingReport) -> str:
    return "- " + ": ".join(filter(None, (finding.subject, headline(finding.message, 300))))
