"""Where the course of a verification differs: how it begins, does without a spec, and ends."""

from msgspec.structs import replace

from ....storage.db.store import Store
from ...agents.messages import Understood, notify_people
from ...agents.prompts import prompt
from ...kernel import documents
from ...kernel.envelope import Envelope, Refusal
from ...kernel.instructions import answer
from ...verdicts.effects import SpecReady
from ...verdicts.inputs import NO_SPEC
from ...verdicts.records import Baseline
from ..branches.records import Branch
from ..messages import Resubmit
from ..records import SPECIFIERS, Run, Steps
from .records import Submission

NO_MODEL = "There is no model, so the requirement was not checked."
NO_CRITERIA = "There are no criteria, so only the repository's own tests count."


def add_branches(run: Run, submissions: list[Submission]) -> None:
    """Make a branch of each change. All are judged in full, whichever passes first."""
    for number, submission in enumerate(submissions, 1):
        name = f"change{number}" if len(submissions) > 1 else "change"
        run.branches[name] = Branch(
            id=name,
            direction=submission.name,
            requested=True,
            submission=submission,
            snapshot=run.meta.root,
            tree=submission.tree,
        )


def do_without_spec_if_need_be(run: Run, store: Store) -> Steps:
    """Give the draft a spec with no criteria, if the pm has nothing to write or cannot write it."""
    verification = run.verification
    draft = run.latest_version
    if not verification or not (draft.step == "new" or run.pm.stage == "stuck"):
        return
    verification.has_requirement = bool(documents.load(store, draft.requirement, str).strip())
    verification.has_model = all(map(run.can_work, SPECIFIERS))
    verification.no_spec = _why_no_spec(run, store)
    if verification.no_spec:
        yield notify_people(verification.no_spec)
    elif verification.has_requirement:
        return
    run.pm.stage = "idle"
    draft.step = "written"
    draft.spec = SpecReady(
        spec=documents.publish(store, run.id, "spec", replace(NO_SPEC, description=NO_CRITERIA)),
        text=documents.publish(store, run.id, "spec", prompt("no-spec")),
        kind=NO_SPEC.kind,
        criteria=0,
        tester_tree="",
        examples=[],
        gist=NO_CRITERIA,
    )


def _why_no_spec(run: Run, store: Store) -> str:
    """Return why the requirement gets no spec, or "" if it gets one or there is none."""
    assert run.verification is not None
    if not run.verification.has_requirement:
        return ""
    if run.pm.stage == "stuck":
        return f"The pm could not write the spec. {run.pm.reason}"
    if not run.verification.has_model:
        return NO_MODEL
    if documents.load(store, run.test_inputs.baseline, Baseline).problem:
        return "No test can run, so the requirement was not checked."
    return ""


def test_changes(run: Run) -> None:
    """Queue a test run of each change, under the version that has just become active."""
    for branch in run.branches.values():
        branch.stale = not branch.submission
        branch.round.kind = ""
    for branch in run.submitted:
        branch.move("active")
        branch.version = run.version
        branch.tested = None
        branch.stoppage.suspension = None
        branch.stoppage.failure = None
        branch.round.kind = "test"


def on_resubmit(run: Run, message: Resubmit, envelope: Envelope) -> Steps:
    if not (run.verification and run.takes_another_attempt):
        raise Refusal(f"Run {run.id} takes no other attempt now.", "Try again.")
    change = run.submitted[0]
    change.submission = message.submission
    change.tree = message.submission.tree
    run.verification.resubmissions += 1
    test_changes(run)
    run.move("executing")
    yield answer(envelope, Understood())


def awaits_no_decision(run: Run) -> bool:
    """Whether the run is a verification that has only given its verdict."""
    if not run.verification or run.holding or run.spec_is_suspended:
        return False
    return all(branch.submission or branch.stale for branch in run.branches.values())
