"""A coder disputes a test or a command.

The tester answers for a blind test: it upholds it, or hands in new tests (`spec/blind_tests.py`).
The pm answers for an existing test, and for its own commands (`spec/amendments.py`).
"""

from typing import Literal

from msgspec.structs import replace

from ....storage.db.store import Store
from ...agents.control_tools.reports import Dispute, Spec, SubmitTests, Supersede, Uphold
from ...agents.messages import Assign, notify_people
from ...kernel import documents
from ...kernel.instructions import Announce
from ...verdicts.commands import PROMPT
from ...verdicts.feedback import LeakFilter
from ...verdicts.records import Baseline, Verdict, load_suite
from ...verdicts.runners.cases import is_within
from .. import consults
from ..decision_log import add_to_decision_log
from ..records import Consult, Run, Steps
from ..spec import specifiers
from .records import Branch, Disputed

MAX_DISPUTES = 10  # Tests, for each version of the spec.
MAX_REFUSALS = 3  # Of one branch's disputes, until it loses the tool.
FROM_SETTINGS = "The command is in the settings, which only a person can change."


def may_dispute(run: Run, branch: Branch) -> bool:
    return Dispute.NAME in run.cards["coder"].tools and _refusal_count(run, branch) < MAX_REFUSALS


def _refusal_count(run: Run, branch: Branch) -> int:
    return sum(d.outcome == "refused" and d.branch == branch.id for d in run.checks.disputes)


def why_refused(run: Run, branch: Branch, test: str) -> str:
    """Return why the branch's dispute of `test` would be refused, or "" if it would be heard."""
    if run.kind == "docs" and not test.startswith(PROMPT):
        return "A docs run changes no test."
    admitted = [
        d for d in run.checks.disputes if d.version == run.version and d.outcome != "refused"
    ]
    for dispute in admitted:
        if dispute.test != test:
            continue
        if dispute.outcome in ("upheld", "corrected"):
            return f"The {dispute.ruled_by} has {dispute.outcome} it already."
        if dispute.outcome == "open" and dispute.branch == branch.id:
            return "It is waiting to be heard already."
    if len({dispute.test for dispute in admitted}) >= MAX_DISPUTES:
        return f"A run hears disputes of at most {MAX_DISPUTES} tests."
    return ""


def open_or_refuse(run: Run, branch: Branch, dispute: Disputed) -> Steps:
    dispute = replace(dispute, branch=branch.id, version=run.version)
    refusal = dispute.reply or why_refused(run, branch, dispute.test)
    if not refusal:
        run.checks.disputes.append(dispute)
        text = f"{branch.id} disputes {dispute.test}."
        yield notify_people(text)
        yield Announce("test.disputed", text, branch=branch.id)
        return
    if _refusal_count(run, branch) + 1 == MAX_REFUSALS:
        refusal += f" After {MAX_REFUSALS} refusals, this branch can dispute nothing more."
    run.checks.disputes.append(
        replace(dispute, outcome="refused", reply=refusal, ruled_by="runtime")
    )
    branch.coder.news = f"Your dispute is refused. {refusal}"
    yield notify_people(f"{branch.id}'s dispute of {dispute.test} is refused. {refusal}")


def hear_next(run: Run, store: Store) -> Steps:
    """Hand the first open dispute to whoever answers it: one at a time, once the tester is free."""
    dispute = next((d for d in run.checks.disputes if d.outcome == "open"), None)
    tester_is_free = run.tester.stage == "done" or run.kind == "docs"
    if not dispute or not tester_is_free or consults.under_way(run, "dispute"):
        return
    run.checks.test_in_dispute = dispute.test
    if _is_command_that_fails_by_itself(run, store, dispute):
        spec = documents.load(store, run.test_inputs.spec, Spec)
        if any(PROMPT + check.command == dispute.test for check in spec.commands):
            yield from _ask_the_pm(run, dispute, "amend-command")
        else:
            yield from close(run, "runtime", "upheld", FROM_SETTINGS)
            yield from hear_next(run, store)
    elif _is_existing_test(run, store, dispute.test):
        yield from _ask_the_pm(run, dispute, "amend")
    else:
        values = _prompt_values(dispute)
        ends = (SubmitTests.NAME, Uphold.NAME)
        yield from specifiers.assign(run, "tester", "dispute", values=values, renew=True, ends=ends)


def _is_command_that_fails_by_itself(run: Run, store: Store, dispute: Disputed) -> bool:
    """Whether the dispute is of a command that fails without the blind tests too."""
    result = run.branches[dispute.branch].coder.last_result
    if not result or not dispute.test.startswith(PROMPT):
        return False
    failures = documents.load(store, result.verdict, Verdict).failures
    return not any(f.test == dispute.test and f.by_blind_tests for f in failures)


def _is_existing_test(run: Run, store: Store, test: str) -> bool:
    """Whether `test` passed at the start, and the spec leaves it standing."""
    baseline = documents.load(store, run.test_inputs.baseline, Baseline)
    superseded = set(documents.load(store, run.test_inputs.spec, Spec).supersedes)
    return any(is_within(t, [test]) and not is_within(t, superseded) for t in baseline.passed)


def _prompt_values(dispute: Disputed) -> dict[str, str]:
    return {"test": dispute.test, "criterion": str(dispute.criterion), "argument": dispute.relayed}


def _ask_the_pm(run: Run, dispute: Disputed, task: str) -> Steps:
    result = run.branches[dispute.branch].coder.last_result
    failing = result.failing if result else [dispute.test]
    assignment = Assign(
        task=task,
        values=_prompt_values(dispute) | {"failing": "\n".join(failing)},
        documents={"spec": run.spec_text},
        tree=run.test_inputs.start,
        context=run.pm.context,
        ends=(Supersede.NAME, Uphold.NAME),
        area="spec",
    )
    name = f"dispute-{run.checks.disputes.index(dispute) + 1}"
    consult = Consult("dispute", subject="pm")
    yield from consults.start(run, run.cards["pm"], name, assignment, consult)


def upheld_by_tester(run: Run, store: Store, reason: str) -> Steps:
    """The coder hears the tester's reason, with whatever it quotes of the tests taken out."""
    run.tester.stage = "done"
    run.tester.tree = run.tester.checked_tree
    public = f"{run.checks.test_in_dispute} {documents.load(store, run.spec_text, str)}"
    leak_filter = LeakFilter.over(store, load_suite(store, run.test_inputs.suite).files, public, ())
    yield from close(run, "tester", "upheld", reason, reason_for_coder=leak_filter.prose(reason))


def close(
    run: Run,
    ruled_by: str,
    outcome: Literal["upheld", "corrected", "amended"],
    reason: str,
    *,
    reason_for_coder: str | None = None,
) -> Steps:
    """Give every branch that disputed the test being heard, if there is one, the same answer."""
    test = run.checks.test_in_dispute
    run.checks.test_in_dispute = ""
    if reason_for_coder is None:
        reason_for_coder = reason
    noun = "command" if test.startswith(PROMPT) else "test"
    verb = "superseded" if outcome == "amended" else outcome
    for dispute in run.checks.disputes:
        if dispute.outcome != "open" or dispute.test != test:
            continue
        dispute.outcome = outcome
        dispute.reply = reason
        dispute.ruled_by = ruled_by
        news = f"The {ruled_by} {verb} the {noun} that you disputed. {reason_for_coder}"
        run.branches[dispute.branch].coder.news = news.strip()
        ruling = f"The {ruled_by} {verb} {test}, which {dispute.branch} disputed."
        yield notify_people(f"{ruling} {reason}".strip())
        yield Announce("test.ruled", ruling, {"outcome": outcome}, branch=dispute.branch)
        text = f"{ruling}\nThe coder: {dispute.argument}\nThe {ruled_by}: {reason}"
        yield add_to_decision_log(
            run, "dispute", text, by=run.address(ruled_by), branch=dispute.branch
        )
