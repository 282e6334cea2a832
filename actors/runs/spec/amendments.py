"""The pm's answer to a dispute of the spec, of one of its commands or of an existing test."""

from msgspec.structs import replace

from ....storage.content import trees
from ....storage.db.store import Store
from ...agents.control_tools.reports import Spec, Supersede, Uphold
from ...kernel import documents
from ...kernel.instructions import Announce
from ...verdicts import specs
from ...verdicts.commands import PROMPT
from ...verdicts.records import Baseline
from ...verdicts.runners.cases import file_of
from .. import controls
from ..branches import disputes, suspension
from ..decision_log import add_to_decision_log
from ..records import Consult, Run, Steps
from . import specifiers, versions
from .records import Version


def take_pms_answer(
    store: Store, run: Run, consult: Consult, report: Supersede | Uphold | str
) -> Steps:
    if isinstance(report, str):
        report = Uphold(f"It gave no answer. {report}")
    if consult.text and isinstance(report, Uphold):
        yield from disputes.close_of_spec(run, consult.text, "upheld", report.reason)
    elif consult.text:
        for dispute in disputes.open_disputes_of(run, consult.text):
            dispute.correction = report.reason
    elif isinstance(report, Uphold):
        yield from disputes.close(run, "pm", "upheld", report.reason)
    elif run.checks.test_in_dispute.startswith(PROMPT):
        yield from _replace_command(run, store, report)
    else:
        tests = [run.checks.test_in_dispute, *report.tests]
        yield from supersede(run, store, tests, report.reason)


def correct_spec_when_due(run: Run, store: Store) -> Steps:
    """Have the pm write a new version. It hears its copy's reason, and nothing of the argument."""
    due = next((d for d in run.checks.disputes if d.outcome == "open" and d.correction), None)
    if not due:
        return
    part = due.test
    reason = due.correction
    yield from disputes.close_of_spec(run, part, "corrected", reason)
    if run.tester.stage == "disputing":
        run.tester.stage = "idle"
    yield from correct_spec(run, store, f"The requirement contradicts {part}. {reason}")


def correct_spec(run: Run, store: Store, correction: str) -> Steps:
    """Stop all work, and have the pm write a new version with that put right."""
    yield from controls.halt(run, store, "The pm corrects the spec.")
    yield from versions.open_version(run, store, run.address("pm"), change="")
    run.latest_version.change = documents.publish(store, run.id, "requirement", correction)
    yield from specifiers.rewrite_spec(run, "mend-spec", {"problems": correction})


def _replace_command(run: Run, store: Store, report: Supersede) -> Steps:
    spec = documents.load(store, run.test_inputs.spec, Spec)
    old = run.checks.test_in_dispute.removeprefix(PROMPT)
    new = report.command.strip().removeprefix(PROMPT)
    checks = [replace(c, command=new) if c.command == old else c for c in spec.commands]
    spec = replace(spec, commands=[check for check in checks if check.command])
    change = f"`{new}` replaces `{old}`." if new else f"`{old}` is dropped."
    reason = f"{change} {report.reason}"
    yield from _amend(run, store, spec, reason)
    yield from disputes.close(run, "pm", "amended", reason)
    suspension.retest_outdated_branches(run)


def supersede(run: Run, store: Store, named: list[str], reason: str) -> Steps:
    """Add existing tests to those that the spec supersedes, and have the tester follow."""
    spec = documents.load(store, run.test_inputs.spec, Spec)
    baseline = documents.load(store, run.test_inputs.baseline, Baseline)
    tests, _ = specs.existing_tests(named, baseline)
    spec = replace(spec, supersedes=list(dict.fromkeys([*spec.supersedes, *tests])))
    yield from _amend(run, store, spec, f"It also supersedes {', '.join(tests)}. {reason}")
    yield from disputes.close(run, "pm", "amended", reason)
    run.test_inputs = replace(run.test_inputs, suite="")

    # A strict tester has no file of the repository but those that hold superseded tests.
    paths = {file_of(test).encode() for test in tests}
    lacking = [path for path in paths if not trees.lookup(store, run.tester.tree, path)]
    files = {path: trees.lookup(store, run.test_inputs.start, path) for path in lacking}
    run.tester.tree = trees.update(store, run.tester.tree, files)
    yield from specifiers.revise_tests(run)


def _amend(run: Run, store: Store, spec: Spec, change: str) -> Steps:
    """Activate a version that differs only in how the work is checked, so no branch goes stale."""
    previous = run.versions[run.version - 1]
    assert previous.spec is not None
    amended = replace(
        previous.spec,
        spec=documents.publish(store, run.id, "spec", spec),
        text=documents.publish(store, run.id, "spec", specs.render(spec)),
    )
    version = Version(
        number=len(run.versions) + 1,
        state="active",
        step=previous.step,
        by=run.address("pm"),
        time=run.bookkeeping.now,
        requirement=previous.requirement,
        change=documents.publish(store, run.id, "requirement", change),
        spec=amended,
        snapshot=previous.snapshot,
        examples=previous.examples,
        heard=previous.heard,
        clarified=previous.clarified,
    )
    previous.state = "superseded"
    run.versions.append(version)
    for record in (*run.branches.values(), *run.checks.disputes):
        if record.version == run.version:
            record.version = version.number
    run.version = version.number
    run.test_inputs = replace(run.test_inputs, spec=amended.spec)
    yield Announce("spec.activated", "", {"version": version.number})
    yield add_to_decision_log(
        run, "spec", change, by=version.by, area="spec", snapshot=version.snapshot
    )
