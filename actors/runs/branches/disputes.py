"""A coder disputes a test, a command or the spec. The tester can dispute the spec too.

The tester answers for a blind test: it upholds it, or hands in new tests (`spec/blind_tests.py`).
The pm answers for the spec, its commands and an existing test (`spec/amendments.py`).
"""

from typing import Literal

from msgspec.structs import replace

from ....storage.content import trees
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
from ..records import MAX_REFUSED_DISPUTES, Consult, Run, Steps
from ..spec import specifiers
from ..spec.records import MAX_VERSIONS
from .records import Disputed

MAX_DISPUTES = 10  # Tests, for each version of the spec.
MAX_CORRECTIONS = 3  # Of the spec, for one requirement.
FROM_SETTINGS = "The command is in the settings, which only a person can change."
Outcome = Literal["upheld", "corrected", "amended"]
VERBS: dict[Outcome, str] = {"upheld": "upheld", "corrected": "corrected", "amended": "superseded"}


def of_spec(dispute: Dispute, relayed: str) -> Disputed:
    """Return the record of a dispute that names no test."""
    part = f"criterion {dispute.criterion} of the spec" if dispute.criterion > 0 else "the spec"
    return Disputed(
        test=part,
        criterion=dispute.criterion,
        argument=dispute.argument,
        relayed=relayed,
        of_spec=True,
    )


def why_refused(run: Run, branch: str, test: str, *, is_spec: bool = False) -> str:
    """Return why the branch's dispute of `test` would be refused, or "" if it would be heard."""
    if run.kind == "docs" and not (is_spec or test.startswith(PROMPT)):
        return "A docs run changes no test."
    if is_spec and _correction_count(run) >= MAX_CORRECTIONS:
        return f"The pm has corrected the spec {MAX_CORRECTIONS} times. The meeting will see this."
    if is_spec and len(run.versions) >= MAX_VERSIONS:
        return "The spec can have no more versions."
    admitted = [
        d for d in run.checks.disputes if d.version == run.version and d.outcome != "refused"
    ]
    for dispute in admitted:
        if dispute.test != test:
            continue
        if dispute.outcome in ("upheld", "corrected"):
            return f"The {dispute.ruled_by} has {dispute.outcome} it already."
        if dispute.outcome == "open" and dispute.branch == branch:
            return "It is waiting to be heard already."
    if len({dispute.test for dispute in admitted}) >= MAX_DISPUTES:
        return f"A run hears disputes of at most {MAX_DISPUTES} tests."
    return ""


def _correction_count(run: Run) -> int:
    """Count the versions that disputes have had corrected, since the requirement last changed."""
    corrected = {d.version for d in run.checks.disputes if d.of_spec and d.outcome == "corrected"}
    requirement = run.latest_version.requirement
    return sum(run.versions[number - 1].requirement == requirement for number in corrected)


def open_or_refuse(run: Run, branch: str, dispute: Disputed) -> Steps:
    """Take the dispute of a branch's coder or, with "" for the branch, that of the tester."""
    dispute = replace(dispute, branch=branch, version=run.version)
    refusal = dispute.reply or why_refused(run, branch, dispute.test, is_spec=dispute.of_spec)
    who = branch or "The tester"
    if not refusal:
        run.checks.disputes.append(dispute)
        text = f"{who} disputes {dispute.test}."
        yield notify_people(text)
        yield Announce("test.disputed", text, branch=branch)
        return
    if run.refused_disputes(branch) + 1 == MAX_REFUSED_DISPUTES:
        raiser = "this branch" if branch else "the tester"
        refusal += f" After {MAX_REFUSED_DISPUTES} refusals, {raiser} can dispute nothing more."
    run.checks.disputes.append(
        replace(dispute, outcome="refused", reply=refusal, ruled_by="runtime")
    )
    yield notify_people(f"{who}'s dispute of {dispute.test} is refused. {refusal}")
    yield from _tell(run, branch, f"Your dispute is refused. {refusal}")


def raised_by_tester(run: Run, store: Store, dispute: Dispute) -> Steps:
    """The tester waits for the pm, who hears its argument with whatever it quotes taken out."""
    assert run.spec is not None
    run.tester.stage = "disputing"
    tests = trees.diff(store, run.test_inputs.start, run.tester.tree)
    texts = (run.latest_version.requirement, run.spec_text)
    public = " ".join(documents.load(store, ref, str) for ref in texts)
    record = of_spec(dispute, LeakFilter.over(store, tests, public, ()).prose(dispute.argument))
    if dispute.test.strip():
        record = replace(record, reply="The tester disputes only the spec, so leave out `test`.")
    yield from open_or_refuse(run, "", record)


def _tell(run: Run, branch: str, news: str) -> Steps:
    """Give the answer to whoever disputed. A tester that waits for it goes back to work."""
    if branch:
        run.branches[branch].coder.news = news
    elif run.tester.stage == "disputing":
        yield from specifiers.assign(run, "tester", "spec-stands", values={"answer": news})


def hear_next(run: Run, store: Store) -> Steps:
    """Hand an open dispute to whoever answers it, one at a time.

    Those of the spec come first. Any other waits until the tester is free.
    """
    waiting = [dispute for dispute in run.checks.disputes if dispute.outcome == "open"]
    if not waiting or consults.under_way(run, "dispute"):
        return
    dispute = min(waiting, key=lambda dispute: not dispute.of_spec)
    if dispute.of_spec:
        yield from _ask_the_pm(run, dispute, "amend-spec")
        return
    if run.tester.stage != "done" and run.kind != "docs":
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
    values = _prompt_values(dispute)
    if dispute.of_spec:
        values["role"] = "coder" if dispute.branch else "tester"
    else:
        result = run.branches[dispute.branch].coder.last_result
        values["failing"] = "\n".join(result.failing if result else [dispute.test])
    assignment = Assign(
        task=task,
        values=values,
        documents={"spec": run.spec_text},
        tree=run.test_inputs.start,
        context=run.pm.context,
        ends=(Supersede.NAME, Uphold.NAME),
        area="spec",
    )
    name = f"dispute-{run.checks.disputes.index(dispute) + 1}"
    consult = Consult("dispute", subject="pm", text=dispute.test if dispute.of_spec else "")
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
    outcome: Outcome,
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
    news = f"The {ruled_by} {VERBS[outcome]} the {noun} that you disputed. {reason_for_coder}"
    for dispute in open_disputes_of(run, test):
        yield from _record_answer(run, dispute, ruled_by, outcome, reason)
        yield from _tell(run, dispute.branch, news.strip())


def close_of_spec(run: Run, part: str, outcome: Outcome, reason: str) -> Steps:
    """Give the pm's answer to all who disputed `part`. A correction reaches them as a new spec."""
    for dispute in open_disputes_of(run, part):
        yield from _record_answer(run, dispute, "pm", outcome, reason)
        if outcome == "upheld":
            yield from _tell(run, dispute.branch, f"The pm upheld {part}. {reason}")


def open_disputes_of(run: Run, test: str) -> list[Disputed]:
    return [d for d in run.checks.disputes if d.outcome == "open" and d.test == test]


def _record_answer(
    run: Run, dispute: Disputed, ruled_by: str, outcome: Outcome, reason: str
) -> Steps:
    dispute.outcome = outcome
    dispute.reply = reason
    dispute.ruled_by = ruled_by
    ruling = f"The {ruled_by} {VERBS[outcome]} {dispute.test}, which {dispute.raised_by} disputed."
    yield notify_people(f"{ruling} {reason}".strip())
    yield Announce("test.ruled", ruling, {"outcome": outcome}, branch=dispute.branch)
    role = "coder" if dispute.branch else "tester"
    text = f"{ruling}\nThe {role}: {dispute.argument}\nThe {ruled_by}: {reason}"
    yield add_to_decision_log(run, "dispute", text, by=run.address(ruled_by), branch=dispute.branch)
