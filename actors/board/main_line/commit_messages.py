"""Writing a change's commit message, from its task's spec and its evidence."""

from ....storage.db.store import Store
from ....storage.text import clip, counted, headline, visible
from ...agents.control_tools.reports import Spec
from ...kernel import documents
from ...runs.records import MAIN, Run
from ..tasks.records import Task
from .records import AcceptedChange

MAX_SUBJECT = 72
MAX_BODY = 6000
_VERDICTS = {
    "pass": "Every criterion is met.",
    "unverified": "Some criteria are unverified.",
    "fail": "It was accepted without a pass.",
}


def commit_message(store: Store, change: AcceptedChange) -> str:
    trailers = [f"Folkmoot-Task: {change.task}"] if change.task else []
    trailers.append(f"Folkmoot-Change: {change.id}")
    parts = (subject_of(change), body_of(store, change), "\n".join(trailers))
    return "\n\n".join(filter(None, parts)) + "\n"


def subject_of(change: AcceptedChange) -> str:
    return visible(headline(change.title, MAX_SUBJECT))


def body_of(store: Store, change: AcceptedChange) -> str:
    return store.get(change.message).decode() if change.message else ""


def describe(store: Store, task: Task, run: Run | None) -> str:
    """Say what was asked for, and what shows that it was done."""
    definition = task.definition
    asked = "" if definition.description == definition.title else definition.description
    if run and run.spec:
        spec = documents.load(store, run.spec.spec, Spec)
        criteria = (f"{number}. {text}" for number, text in enumerate(spec.criteria, 1))
        description = "" if spec.description == definition.title else spec.description
        asked = "\n".join([description, "", *criteria])
    must_haves = "\n".join(f"- {item}" for item in definition.must_haves)
    parts = (clip(asked.strip(), MAX_BODY), clip(must_haves, MAX_BODY), _evidence(task, run))
    return visible("\n\n".join(filter(None, parts)))


def _evidence(task: Task, run: Run | None) -> str:
    lines: list[str] = []
    branch = run.branches.get(MAIN) if run else None
    if run and branch and branch.tested:
        tested = branch.tested
        tally = f"{counted(tested.passed, 'test')} passed, {tested.failed} failed."
        lines += [f"Run {run.id}: {tally}", _VERDICTS[branch.verdict]]
    elif run:
        lines.append(f"Run {run.id}: it was accepted untested.")
    else:
        lines.append(f"It was accepted after {counted(task.history.review_count, 'review')}.")
    lines += [f"`{headline(command)}` succeeds." for command in task.definition.verify]
    return "\n".join(lines)
