"""The spec's versions: a draft is written and confirmed, and then made active."""

from msgspec.structs import replace

from ....storage.db.store import Store
from ....storage.text import clip, counted, headline
from ...agents.messages import notify_people
from ...kernel import documents
from ...kernel.envelope import Envelope, Refusal
from ...kernel.instructions import Announce
from ...safety import guardrails
from ...verdicts.effects import Rejected, SpecReady
from .. import briefing, controls
from ..branches import assignments, forks
from ..decision_log import add_to_decision_log
from ..records import MAIN, Run, Steps
from ..snapshot_tree import add_node
from ..verifying import course, names
from . import specifiers
from .records import MAX_VERSIONS, Expectation, Version

MAX_LOGGED = 20_000  # Characters of a requirement.
REQUIREMENT_CHANGED = "The requirement changed."
NO_EXAMPLES = "The spec is not aligned, since the pm gave no examples."


def open_version(
    run: Run, store: Store, by: str, change: str, source_branch: str = "", *, replacement: str = ""
) -> Steps:
    """Open a draft. `change` is what a person adds to the requirement, or at first all of it.

    A `replacement` is the whole new requirement, and `change` then only tells the pm of it.
    """
    if len(run.versions) >= MAX_VERSIONS:
        raise Refusal(f"A run has at most {MAX_VERSIONS} versions.", "Start a new run.")
    new_to_the_pm = change
    if run.versions and run.latest_version.step == "new":  # The pm never heard that, held or not.
        unheard = documents.load(store, run.latest_version.change, str)
        new_to_the_pm = f"{unheard}\n\n{change}".strip()
    trip = guardrails.admit_task(run.settings.guardrails, replacement or new_to_the_pm)

    requirement = change
    if run.versions:
        if run.latest_version.number != run.version:  # A draft that never became active.
            source_branch = source_branch or run.latest_version.source_branch
        yield from _return_to_planning(run, store)
        requirement = documents.load(store, run.latest_version.requirement, str)
        if change:
            requirement += f"\n\nLater: {change}"
    draft = Version(
        number=len(run.versions) + 1,
        by=by,
        time=run.bookkeeping.now,
        requirement=documents.publish(store, run.id, "requirement", replacement or requirement),
        change=documents.publish(store, run.id, "requirement", new_to_the_pm),
        source_branch=source_branch,
    )
    run.versions.append(draft)
    if change:
        text = clip(change, MAX_LOGGED)
        yield add_to_decision_log(run, "requirement", text, by=by, area="requirement")
    yield Announce("spec.drafted", headline(change), {"version": draft.number})
    if trip:
        yield trip.announced()
        controls.pause(run, f"{trip} Resuming the run allows it.")


def _return_to_planning(run: Run, store: Store) -> Steps:
    """Stop all work, and drop a draft that never became active."""
    yield from controls.halt(run, store, REQUIREMENT_CHANGED)
    if run.latest_version.number != run.version:
        run.latest_version.state = "superseded"
    run.pm.stage = "idle"
    run.move("planning")


def advance_draft(run: Run) -> Steps:
    """Start the draft's next step, unless it waits for an agent."""
    draft = run.latest_version
    if draft.state != "draft":
        return
    must_be_confirmed = run.settings.confirm and run.settings.spec.confirm
    if draft.step == "new":
        draft.step = "writing"
        change = {"change": draft.change}
        yield from specifiers.assign(run, "pm", "revise-spec", documents=change, renew=True)
    elif draft.step == "writing":
        return
    elif must_be_confirmed and draft.step != "confirmed":
        controls.pause(run)
        run.controls.awaits_confirmation = True
    else:
        yield from activate(run)


def on_spec_ready(store: Store, run: Run, spec: SpecReady, envelope: Envelope) -> Steps:
    if not run.pm.tries and (problems := names.problems_of(run, store, spec.spec)):
        yield from specifiers.on_rejected(run, Rejected(problems), envelope)
        return
    run.pm.stage = "done"
    draft = run.latest_version
    draft.step = "written"
    draft.spec = spec
    questions = spec.examples or [example.question for example in draft.examples]
    draft.examples = [Expectation(question) for question in questions]
    yield from add_node(run, "pm", f"The spec, version {draft.number}", "spec")
    draft.snapshot = run.pm.snapshot
    briefing.keep_fork_point(run)
    criteria = counted(spec.criteria, "criterion", "criteria")
    yield notify_people(f"The spec is written: a {spec.kind}, with {criteria}.")


def activate(run: Run) -> Steps:
    """Make the newest version active, and put a coder and the tester to work on it."""
    version = run.latest_version
    spec = version.spec
    assert spec is not None
    origin = run.next_origin if run.version else ""
    for earlier in run.versions:
        earlier.state = "superseded"
    version.state = "active"
    version.reason = ""
    run.version = version.number
    run.test_inputs = replace(run.test_inputs, spec=spec.spec, suite="")
    run.checks.disputes = [dispute for dispute in run.checks.disputes if dispute.outcome != "open"]
    run.checks.test_in_dispute = ""
    run.move("executing")
    yield Announce("spec.activated", "", {"version": version.number})
    if run.settings.spec.align and spec.kind != "docs":
        yield from _await_answers(version)
    yield add_to_decision_log(
        run, "spec", spec.gist, by=version.by, area="spec", snapshot=version.snapshot
    )

    if run.verification:
        course.test_changes(run)
    elif origin:
        yield from _branch_for_new_version(run, origin)
    else:
        assignments.start_first_branch(run, run.branches[MAIN])
    if run.kind == "docs" or not spec.criteria:
        run.tester.stage = "idle"
    else:
        run.tester.tree = spec.tester_tree
        yield from specifiers.revise_tests(run)


def _await_answers(version: Version) -> Steps:
    """Have the coder and the tester answer the examples with their work. See `alignment`."""
    if not version.examples:
        version.step = "aligned"
        yield notify_people(NO_EXAMPLES)
        yield Announce("spec.aligned", "", {"outcome": "skipped"})
    elif not all(example.is_answered for example in version.examples):
        version.step = "aligning"


def suspend(run: Run, reason: str) -> Steps:
    """Leave the newest version for a meeting to decide on."""
    version = run.latest_version
    version.state = "suspended"
    version.reason = reason
    yield notify_people(f"Version {version.number} of the spec is suspended. {reason}")
    yield Announce("spec.suspended", reason, {"kind": "spec", "version": version.number})


def _branch_for_new_version(run: Run, origin: str) -> Steps:
    """Mark every branch stale, and have a new one take the work on from `origin`."""
    for older in run.branches.values():
        older.stale = True
        older.round.kind = ""
    direction = f"Version {run.version} of the spec."
    branch = forks.add_branch(run, f"v{run.version}", run.branches[origin], direction)
    branch.depth = 0
    assignments.start_first_branch(run, branch)
    yield notify_people(f"Version {run.version} is active. {branch.id} goes on from {origin}.")
