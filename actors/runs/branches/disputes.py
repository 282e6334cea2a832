"""A coder disputes a test or a command.

The tester answers for a blind test. The pm answers for an existing test, and for its own commands.
"""

from typing import Literal

from msgspec.structs import replace

from ....storage.content import trees
from ....storage.db.store import Store
from ....storage.text import counted
from ...agents.control_tools.reports import Spec, SubmitTests, Supersede, Uphold
from ...agents.messages import Assign, notify_people
from ...kernel import documents
from ...kernel.envelope import Envelope
from ...kernel.instructions import Announce
from ...verdicts import specs
from ...verdicts.commands import PROMPT
from ...verdicts.effects import SuiteReady
from ...verdicts.feedback import LeakFilter
from ...verdicts.records import Baseline, Verdict, load_suite
from ...verdicts.runners.cases import file_of, is_within
from .. import consults
from ..records import Consult, Disputed, Run, Version
from ..snapshot_tree import Steps, archive, node
from ..spec import authors
from . import rounds

FROM_SETTINGS = "The command is in the settings, which only a person can change."


def advance(run: Run, store: Store) -> Steps:
    """One dispute is heard at a time, once the tester has nothing in hand."""
    waiting = next((dispute for dispute in run.disputes if dispute.outcome == "open"), None)
    tester_is_free = run.tester.stage == "done" or run.kind == "docs"
    if not waiting or not tester_is_free or consults.out(run, "dispute"):
        return
    run.test_in_dispute = waiting.test
    values = {
        "test": waiting.test,
        "criterion": str(waiting.criterion),
        "argument": waiting.relayed,
    }
    if _fails_by_itself(run, store, waiting):
        listed = documents.load(store, run.test_inputs.spec, Spec).commands
        if any(PROMPT + check.command == waiting.test for check in listed):
            yield from _ask_the_pm(run, waiting, "amend-command", values)
        else:
            yield from _rule(run, "runtime", "upheld", FROM_SETTINGS, FROM_SETTINGS)
            yield from advance(run, store)
    elif _is_the_repositorys(run, store, waiting.test):
        yield from _ask_the_pm(run, waiting, "amend", values)
    else:
        ends = (SubmitTests.NAME, Uphold.NAME)
        yield from authors.assign(run, "tester", "dispute", values, renew=True, ends=ends)


def _fails_by_itself(run: Run, store: Store, dispute: Disputed) -> bool:
    """Whether it is of a command that fails without the blind tests too."""
    told = run.branches[dispute.branch].last_result
    if not told or not dispute.test.startswith(PROMPT):
        return False
    failures = documents.load(store, told.verdict, Verdict).failures
    return not any(f.test == dispute.test and f.by_blind_tests for f in failures)


def _is_the_repositorys(run: Run, store: Store, test: str) -> bool:
    """Whether `test` passed at the start, and the spec leaves it standing."""
    baseline = documents.load(store, run.test_inputs.baseline, Baseline)
    superseded = set(documents.load(store, run.test_inputs.spec, Spec).supersedes)
    return any(is_within(t, [test]) and not is_within(t, superseded) for t in baseline.passed)


def _ask_the_pm(run: Run, dispute: Disputed, step: str, values: dict[str, str]) -> Steps:
    told = run.branches[dispute.branch].last_result
    assign = Assign(
        task=step,
        values=values | {"failing": "\n".join(told.failing if told else [dispute.test])},
        documents={"spec": run.spec_text},
        tree=run.test_inputs.start,
        context=run.pm.context,
        ends=(Supersede.NAME, Uphold.NAME),
        area="spec",
    )
    name = f"dispute-{run.disputes.index(dispute) + 1}"
    yield from consults.consult(run, run.cards["pm"], name, assign, Consult("dispute", "pm"))


def pm_answered(store: Store, run: Run, _: Consult, answer: Supersede | Uphold | str) -> Steps:
    """`answer` is text if the pm gave none, and says why."""
    if isinstance(answer, Supersede) and run.test_in_dispute.startswith(PROMPT):
        yield from _replace_command(run, store, answer)
    elif isinstance(answer, Supersede):
        yield from _supersede_tests(run, store, answer)
    else:
        reason = answer.reason if isinstance(answer, Uphold) else f"It gave no answer. {answer}"
        yield from _rule(run, "pm", "upheld", reason, reason)


def _replace_command(run: Run, store: Store, answer: Supersede) -> Steps:
    spec = documents.load(store, run.test_inputs.spec, Spec)
    old = run.test_in_dispute.removeprefix(PROMPT)
    new = answer.command.strip().removeprefix(PROMPT)
    checks = [replace(c, command=new) if c.command == old else c for c in spec.commands]
    spec = replace(spec, commands=[check for check in checks if check.command])
    change = f"`{new}` replaces `{old}`." if new else f"`{old}` is dropped."
    reason = f"{change} {answer.reason}"
    yield from _amend(run, store, spec, reason)
    yield from _rule(run, "pm", "amended", reason, reason)
    _test_outdated_branches(run)


def _supersede_tests(run: Run, store: Store, answer: Supersede) -> Steps:
    spec = documents.load(store, run.test_inputs.spec, Spec)
    baseline = documents.load(store, run.test_inputs.baseline, Baseline)
    named, _ = specs.existing_tests([run.test_in_dispute, *answer.tests], baseline)
    spec = replace(spec, supersedes=list(dict.fromkeys([*spec.supersedes, *named])))
    yield from _amend(run, store, spec, f"It also supersedes {', '.join(named)}. {answer.reason}")
    yield from _rule(run, "pm", "amended", answer.reason, answer.reason)
    run.test_inputs = replace(run.test_inputs, suite="")

    # A strict tester has no file of the repository but those that hold superseded tests.
    paths = {file_of(test).encode() for test in named}
    lacking = [path for path in paths if not trees.lookup(store, run.tester.tree, path)]
    files = {path: trees.lookup(store, run.test_inputs.start, path) for path in lacking}
    run.tester.tree = trees.update(store, run.tester.tree, files)
    yield from authors.assign(
        run, "tester", "revise-tests", {}, {"spec": run.spec_text}, renew=True
    )


def _amend(run: Run, store: Store, spec: Spec, change: str) -> Steps:
    """A new version that differs only in how the work is checked, so no branch goes stale."""
    before = run.versions[run.version - 1]
    assert before.spec is not None
    settled = replace(
        before.spec,
        spec=documents.publish(store, run.id, "spec", spec),
        text=documents.publish(store, run.id, "spec", specs.render(spec)),
    )
    version = Version(
        number=len(run.versions) + 1,
        state="active",
        step="confirmed",
        by=run.address("pm"),
        time=run.now,
        requirement=before.requirement,
        change=documents.publish(store, run.id, "requirement", change),
        spec=settled,
        snapshot=before.snapshot,
    )
    before.state = "superseded"
    run.versions.append(version)
    for holder in (*run.branches.values(), *run.disputes):
        if holder.version == run.version:
            holder.version = version.number
    run.version = version.number
    run.test_inputs = replace(run.test_inputs, spec=settled.spec)
    yield Announce("spec.activated", "", {"version": version.number})
    yield archive(run, "spec", "spec", version.by, change, "", version.snapshot)


def upheld(run: Run, store: Store, reason: str) -> Steps:
    """The coder hears the tester's reason, with whatever it quotes of the tests taken out."""
    run.tester.stage = "done"
    run.tester.tree = run.tester.checked_tree
    public = f"{run.test_in_dispute} {documents.load(store, run.spec_text, str)}"
    screen = LeakFilter.over(store, load_suite(store, run.test_inputs.suite).files, public, ())
    yield from _rule(run, "tester", "upheld", reason, screen.prose(reason))


def suite_settled(run: Run, settled: SuiteReady, envelope: Envelope) -> Steps:
    earlier, tester = run.test_inputs.suite, run.tester
    run.test_inputs = replace(run.test_inputs, suite=settled.suite)
    run.suites.append(settled.suite)
    run.last_suite = settled.suite
    run.wants_new_cases = False
    tester.stage = "done"
    tester.checked_tree = tester.tree
    if earlier == settled.suite:
        reason = "It handed in the same tests."
        yield from _rule(run, "tester", "upheld", reason, reason)
    else:
        reason = "The blind tests, revised" if earlier else "The blind tests"
        yield from node(run, tester, "tester", reason, "tests")
        yield notify_people(f"The blind tests are ready: {counted(settled.tests, 'case')}.")
        yield from _rule(run, "tester", "corrected", "", "")
    _test_outdated_branches(run)


def _test_outdated_branches(run: Run) -> None:
    for branch in (b for b in run.branches.values() if not b.stale):
        outdated = bool(branch.tested and not branch.tested.is_under(run.test_inputs))
        if outdated:
            branch.tested = None
        if branch.state == "suspended" and not branch.abandoned:
            if outdated or branch.next_round == "test":
                rounds.test_again(branch, only=outdated or bool(branch.blocking_failure))
        elif outdated and branch.live and not branch.round_id and branch.next_round == "fork":
            branch.next_round = "test"


def _rule(
    run: Run,
    role: str,
    outcome: Literal["upheld", "corrected", "amended"],
    reason: str,
    for_coder: str,
) -> Steps:
    """All who disputed the test in hand get the same answer."""
    test = run.test_in_dispute
    run.test_in_dispute = ""
    noun = "command" if test.startswith(PROMPT) else "test"
    verb = "superseded" if outcome == "amended" else outcome
    for dispute in (d for d in run.disputes if d.outcome == "open" and d.test == test):
        dispute.outcome = outcome
        dispute.reply = reason
        dispute.ruled_by = role
        news = f"The {role} {verb} the {noun} that you disputed. {for_coder}"
        run.branches[dispute.branch].news = news.strip()
        ruling = f"The {role} {verb} {test}, which {dispute.branch} disputed."
        yield notify_people(f"{ruling} {reason}".strip())
        yield Announce("test.ruled", ruling, {"outcome": outcome}, branch=dispute.branch)
        text = f"{ruling}\nThe coder: {dispute.argument}\nThe {role}: {reason}"
        yield archive(run, "dispute", "evidence", run.address(role), text, dispute.branch)
