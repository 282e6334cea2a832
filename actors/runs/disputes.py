"""A coder disputes a blind test. The tester corrects it, or upholds it."""

from typing import Literal

from msgspec.structs import replace

from ...storage.text import counted
from ..agents.messages import tell
from ..agents.reports import SubmitTests, Uphold
from ..kernel.envelope import Envelope
from ..kernel.instructions import Announce
from ..testing.effects import SuiteSettled
from . import authoring, branching
from .common import Steps, archive, node
from .records import Run


def advance(run: Run) -> Steps:
    waiting = next((dispute for dispute in run.disputes if dispute.outcome == "open"), None)
    if waiting and run.tester.stage == "done":
        run.hearing = waiting.test
        values = {"test": waiting.test, "criterion": str(waiting.criterion)}
        values["argument"] = waiting.relayed
        ends = (SubmitTests.NAME, Uphold.NAME)
        yield from authoring.assign(run, "tester", "dispute", values, renew=True, ends=ends)


def upheld(run: Run, reason: str) -> Steps:
    run.tester.stage, run.tester.tree = "done", run.tester.settled
    yield from _rule(run, "upheld", reason)


def suite_settled(run: Run, settled: SuiteSettled, envelope: Envelope) -> Steps:
    earlier, tester = run.grounds.suite, run.tester
    run.grounds = replace(run.grounds, suite=settled.suite)
    run.suites.append(settled.suite)
    run.tests, tester.stage, tester.settled = settled.suite, "done", tester.tree
    if earlier == settled.suite:
        yield from _rule(run, "upheld", "It handed in the same tests.")
    else:
        yield from node(
            run, tester, "tester", "The blind tests" + ", corrected" * bool(earlier), "tests"
        )
        yield tell(f"The blind tests are ready: {counted(settled.tests, 'case')}.")
        yield from _rule(run, "corrected", "")
    for branch in (b for b in run.branches.values() if not b.stale):
        outdated = bool(branch.tested and branch.tested.suite != settled.suite)
        if outdated:
            branch.tested = None
        if branch.state == "suspended" and not branch.abandoned:
            if outdated or branch.wants == "test":
                branching.test_again(branch, only=outdated or bool(branch.held))
        elif outdated and branch.live and not branch.ticket and branch.wants == "fork":
            branch.wants = "test"


def _rule(run: Run, outcome: Literal["upheld", "corrected"], reason: str) -> Steps:
    """All who disputed the test in hand get the same answer, and never the tester's reasons."""
    test, run.hearing = run.hearing, ""
    for dispute in (d for d in run.disputes if d.outcome == "open" and d.test == test):
        dispute.outcome, dispute.reply = outcome, reason
        said = f"The tester {outcome} {test}, which {dispute.branch} disputed."
        run.branches[dispute.branch].news = f"The tester {outcome} the test that you disputed."
        yield tell(said)
        yield Announce("test.ruled", said, {"outcome": outcome}, branch=dispute.branch)
        text = f"{said}\nThe coder: {dispute.argument}\nThe tester: {reason}"
        yield archive(run, "dispute", "evidence", run.address("tester"), text, dispute.branch)
