"""With their first work, the coder and the tester each say what the spec's examples give.

The answers are compared before any branch is tested. If they differ, the pm clarifies the spec
once, in a new version. If they still differ, the spec is suspended.
"""

from ....storage.db.store import Store
from ....storage.text import counted
from ...agents.messages import notify_people
from ...kernel import documents
from ...kernel.instructions import Announce
from .. import controls
from ..records import Run, Steps
from . import meanings, specifiers, versions
from .records import MAX_VERSIONS, READERS, Expectation, Version

DIFFERENT_READINGS = "The coder and the tester read the spec differently."


def take_answers(run: Run, role: str, answers: list[str]) -> None:
    """Record a reader's first answers. Too few or too many cannot be matched, and count as none."""
    if not run.examples_for(role):
        return
    version = run.latest_version
    if len(answers) == len(version.examples):
        for example, answer in zip(version.examples, answers, strict=True):
            _record(example, role, answer)
        version.heard.append(role)
    elif role == "coder":  # Its next hand-in follows feedback from the tests, and is not blind.
        version.heard.append(role)


def _record(example: Expectation, role: str, answer: str) -> None:
    example.answers[role] = answer[: meanings.MAX_ANSWER]
    if example.is_answered:
        answers = example.answers
        comparison = meanings.compare(answers["coder"], answers["tester"], example.question)
        example.agreed = comparison == "same"
        example.comparable = comparison != "unclear"


def has_unsettled_difference(run: Run) -> bool:
    """Whether the answers differ and nothing has been done about it, so that no verdict counts."""
    version = run.latest_version
    return version.step == "aligning" and any(example.differs for example in version.examples)


def conclude_when_due(run: Run, store: Store) -> Steps:
    """Act on the answers once the blind tests are ready, and there is code to run them on."""
    version = run.latest_version
    if version.state != "active" or version.step != "aligning" or run.tester.stage != "done":
        return
    is_tested = any(branch.tested and not branch.stale for branch in run.branches.values())
    if "coder" not in version.heard and not is_tested:
        return
    version.step = "aligned"
    if any(example.differs for example in version.examples):
        yield Announce("spec.aligned", "", {"outcome": "differed"})
        yield from _settle_differences(run, store, version)
    else:
        is_agreed = any(example.agreed for example in version.examples)
        yield Announce("spec.aligned", "", {"outcome": "agreed" if is_agreed else "skipped"})
        yield notify_people(summary(version))


def summary(version: Version) -> str:
    """Say how a version's alignment came out, or return "" if it has had none."""
    if version.step == "aligning":
        return "The spec is not aligned yet."
    if version.step != "aligned":
        return ""
    examples = version.examples
    if not examples:
        return versions.NO_EXAMPLES
    silent = [role for role in READERS if role not in examples[0].answers]
    if silent:
        return f"The spec is not aligned, since the {' and the '.join(silent)} gave no answers."
    if any(example.differs for example in examples):
        return DIFFERENT_READINGS
    agreed = sum(example.agreed for example in examples)
    if not agreed:
        return "The spec is not aligned, since the answers could not be compared."
    text = f"The coder and the tester agree on {counted(agreed, 'example')}."
    if agreed < len(examples):
        text += f" Their answers to {len(examples) - agreed} more could not be compared."
    return text


def _settle_differences(run: Run, store: Store, version: Version) -> Steps:
    differences = "\n".join(f"- {example}" for example in version.examples if example.differs)
    yield from _hold_the_work(run, store)
    if version.clarified or len(run.versions) >= MAX_VERSIONS:
        reason = f"The coder and the tester still read it differently:\n{differences}"
        yield from versions.suspend(run, reason)
        return
    yield notify_people(f"{DIFFERENT_READINGS} The pm clarifies it.\n{differences}")
    yield from versions.open_version(run, store, run.address("pm"), change="")
    draft = run.latest_version
    draft.clarified = True
    draft.change = documents.publish(store, run.id, "requirement", DIFFERENT_READINGS)
    # These stand if the pm gives none.
    draft.examples = [Expectation(example.question) for example in version.examples]
    yield from specifiers.rewrite_spec(run, "clarify", {"differences": differences})


def _hold_the_work(run: Run, store: Store) -> Steps:
    """Stop the branches, with no verdict. They are tested if a person accepts the spec as it is."""
    yield from controls.halt(run, store, "It waits for the spec to be settled.")
    for branch in run.branches.values():
        if not branch.stale:
            branch.tested = None
            branch.round.kind = "test"
