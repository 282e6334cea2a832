"""The meeting as a terminal shows it."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from ...storage.text import headline
from ..operations.evidence import Criterion, Evidence, MeetingView
from . import drawing
from .terminal import plain

MAX_COLUMNS = 5
MAX_FAILURES = 5


def draw(view: MeetingView) -> Iterator[RenderableType]:
    state = "open" if view.open else "closed"
    yield plain(f"\nMeeting {view.meeting} ({state}) on run {view.run}: {view.reason}", "bold")
    yield plain(view.description or view.title)
    if view.kind and not view.blind_tested:
        yield plain("This work is not blind-tested.", "yellow")
    for role, reason in view.suspended.items():
        yield plain(f"\nThe {role} is suspended. {reason}", "red")
    for start in range(0, len(view.branches), MAX_COLUMNS):
        yield ""
        yield _side_by_side(view.criteria, view.branches[start : start + MAX_COLUMNS])
    for branch in view.branches:
        yield from _details(branch)
    if view.ambiguities:
        yield plain("\nKnown ambiguities", "bold")
        yield from (plain(f"  {text}") for text in view.ambiguities)
    if view.supersedes or view.test_changes:
        yield plain(f"\nSuperseded tests: {', '.join(view.supersedes) or 'none'}", "bold")
        yield drawing.diff(view.test_changes)
    if view.notes:
        yield plain("\nNotes", "bold")
    for note in view.notes:
        place = " ".join(filter(None, (note.branch, note.path + f":{note.line}" * bool(note.line))))
        yield plain(f"  {note.by}{place and f' on {place}'}: {note.text}")
    advice = f"Recommended: {view.recommended}. " if view.recommended else ""
    yield plain(f"\n{advice}{view.grounds}", "bold")
    for decision in view.decisions:
        yield plain(
            f"{drawing.when(decision.time)} {decision.by}: {decision.verb}. {decision.outcome}"
        )


def _side_by_side(criteria: list[Criterion], branches: list[Evidence]) -> RenderableType:
    rows: list[Sequence[object]] = [
        [f"{c.number}. {headline(c.text, 160)}", *(_cell(c, branch) for branch in branches)]
        for c in criteria
    ]
    totals = (
        f"{b.tests.passed}/{b.tests.passed + b.tests.failed}" if b.tests else "-" for b in branches
    )
    rows += [
        ["Tests passed, the repository's own too", *totals],
        [
            "Verdict",
            *(plain("pass", "green") if b.passes else plain("no pass", "red") for b in branches),
        ],
        ["Lines", *(f"+{b.lines_added} -{b.lines_removed}" for b in branches)],
        ["Tokens", *(f"{b.usage.tokens:,}" for b in branches)],
        ["Cost", *("?" if b.usage.unpriced else f"${b.usage.cost:.2f}" for b in branches)],
    ]
    return drawing.table("Criterion", *(branch.id for branch in branches), rows=rows)


def _cell(criterion: Criterion, branch: Evidence) -> Text:
    if not criterion.tests or not branch.criteria:
        return plain("-" if criterion.tests else "no test", "dim")
    tally = branch.criteria[criterion.number - 1]
    mark = "FAIL" if tally.failed else "ok"
    return plain(
        f"{mark} {tally.passed}/{len(criterion.tests)}", "red" if tally.failed else "green"
    )


def _details(branch: Evidence) -> Iterator[Text]:
    yield Text.assemble(
        plain(f"\n{branch.id}  ", "bold"), drawing.standing(branch), f"  {branch.snapshot}"
    )
    changed = [*branch.files.added, *branch.files.modified, *branch.files.removed]
    facts = {
        "Direction": branch.direction,
        "Files": headline(", ".join(changed), 400),
        "The coder says": headline(branch.summary, 400),
        "Problem": branch.problem,
        "Flaky": ", ".join(branch.flaky),
        "Changed, and not counted": ", ".join(branch.touched),
    }
    yield from (plain(f"  {name}: {text}") for name, text in facts.items() if text)
    for failure in branch.failures[:MAX_FAILURES]:
        yield plain(f"  {failure.outcome} {failure.test}: {headline(failure.message, 200)}", "red")
    if (more := len(branch.failures) - MAX_FAILURES) > 0:
        yield plain(f"  and {more} more", "red")
    if not branch.passes:
        yield from (plain(f"  {line}", "dim") for line in branch.reason.splitlines())


def next_steps(view: MeetingView) -> Text:
    id, example = view.meeting, view.recommended or (view.branches[-1].id if view.branches else "")
    steps = [f"meeting show {id} --diff {example}"] if example else []
    if view.recommended:
        steps += [f"meeting decide {id} accept --target {view.recommended}", f"apply {view.run}"]
    else:
        target = next(iter(view.suspended), example)
        steps.append(f'meeting decide {id} resume --target {target} --prompt "..."')
    return plain("\nNext:\n" + "\n".join(f"  folkmoot {step}" for step in steps))
