"""Adding a task's work to a main line, as a change with its commit message."""

from msgspec.structs import replace

from ....storage.content import trees
from ....storage.db.store import Store
from ....storage.text import clip, counted, headline, visible
from ...agents.control_tools.reports import Spec
from ...kernel import documents
from ...runs.records import MAIN, RUNS, Run
from ...settings.runner_profiles import RunnerProfile
from ...verdicts.sides import Sides
from ..records import MainLine
from ..tasks.records import Task
from .records import AcceptedChange, open_changes, with_changes

MAX_SUBJECT = 72
MAX_BODY = 6000
_VERDICTS = {
    "pass": "Every criterion is met.",
    "unverified": "Some criteria are unverified.",
    "fail": "It was accepted without a pass.",
}


def change_of(
    store: Store, profile: RunnerProfile, task: Task, *, number: int, before: str, after: str
) -> AcceptedChange:
    """Return the task's work as a change from `before` to `after`."""
    with store.read() as txn:
        run = RUNS.get(txn, task.code.accepted_run)
    change = AcceptedChange(
        number=number,
        task=task.id,
        title=task.definition.title,
        before=before,
        after=after,
        run=task.code.accepted_run,
        message=store.put(_body(store, task, run).encode()),
        out_elsewhere=bool(run and not run.settings.project),
    )
    sides = Sides(profile, trees.files(store, after))
    return replace(change, tests=sorted(filter(sides.belongs_to_tests, change.paths(store))))


def added(store: Store, line: MainLine, change: AcceptedChange, tree: str) -> MainLine:
    """Return `line` with one more change, which makes `tree` of it."""
    still_open: list[AcceptedChange] = []
    closed: list[AcceptedChange] = []
    for earlier in open_changes(store, line):
        if earlier.state == "withdrawn" and earlier.task == change.task:
            closed.append(earlier)  # It could be taken for the task's new work.
        elif earlier.state == "applied" and not line.head:
            closed.append(earlier.becomes("delivered"))  # No commit will ever say so.
        else:
            still_open.append(earlier)
    line = replace(line, tree=tree, epoch=change.number, tasks=line.tasks + 1, run=change.run)
    return with_changes(store, line, [*still_open, change], closed)


def commit_message(store: Store, change: AcceptedChange) -> str:
    trailers = [f"Folkmoot-Task: {change.task}"] if change.task else []
    trailers.append(f"Folkmoot-Change: {change.id}")
    parts = (subject_of(change), body_of(store, change), "\n".join(trailers))
    return "\n\n".join(filter(None, parts)) + "\n"


def subject_of(change: AcceptedChange) -> str:
    return visible(headline(change.title, MAX_SUBJECT))


def body_of(store: Store, change: AcceptedChange) -> str:
    return store.get(change.message).decode() if change.message else ""


def _body(store: Store, task: Task, run: Run | None) -> str:
    """Say what was asked for, and what shows that it was done."""
    definition = task.definition
    asked = "" if definition.description == definition.title else definition.description
    if run and run.spec:
        spec = documents.load(store, run.spec.spec, Spec)
        criteria = (f"{number}. {text}" for number, text in enumerate(spec.criteria, 1))
        asked = "\n".join([spec.description, "", *criteria])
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
