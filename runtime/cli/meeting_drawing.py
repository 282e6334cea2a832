"""The meeting as a terminal shows it."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from ...actors.evidence.graph import Graph
from ...storage.text import headline
from ..operations import wording
from ..operations.meetings.evidence import Evidence, MeetingView
from ..operations.verify.meeting_verdict import MeetingVerdict, ShowVerdict
from . import drawing, report_drawing
from .terminal import Terminal, plain

MAX_COLUMNS = 5  # Branches in one table.
OUTCOME_STYLES = {"good": "green", "bad": "red", "unverified": "yellow"}


def whole_meeting(terminal: Terminal, view: MeetingView) -> Iterator[RenderableType]:
    """Draw the verdict, and then all that is behind it."""
    if not view.branches:
        yield from overview(view)
        return
    verdict = terminal.call(ShowVerdict(view.meeting))
    if view.verifies:
        yield from report_drawing.page(verdict.report)
        yield _heading(view)
        yield from _sections(view)
    else:
        yield from _leading_branch(verdict)
        yield from overview(view)


def _leading_branch(verdict: MeetingVerdict) -> Iterator[RenderableType]:
    change = verdict.branches[verdict.leading]
    if verdict.standing:
        yield plain(verdict.standing, "bold")
    caveats = [*verdict.notes[change.branch], *verdict.doubts[change.branch]]
    yield from report_drawing.account(verdict.report, change, caveats)
    yield plain("\nChanged", "bold")
    yield plain(f"  {headline(', '.join(change.files), 1000) or 'Nothing.'}")


def _heading(view: MeetingView) -> Text:
    state = "open" if view.open else "closed"
    subject = f"task {view.task}" if view.task else f"run {view.run}"
    return plain(f"\nMeeting {view.meeting} ({state}) on {subject}: {view.reason}", "bold")


def overview(view: MeetingView) -> Iterator[RenderableType]:
    """Draw the branches side by side, with the rest of the evidence."""
    yield _heading(view)
    yield plain(view.description or view.title)
    if view.kind == "docs":
        yield plain("This work is not blind-tested.", "yellow")
    for start in range(0, len(view.branches), MAX_COLUMNS):
        yield ""
        yield _evidence_table(view, view.branches[start : start + MAX_COLUMNS])
    for branch in view.branches:
        name = plain(f"\n{branch.id}  ", "bold")
        yield Text.assemble(name, drawing.branch_state(branch), f"  {branch.snapshot}")
        for detail in wording.branch_details(branch):
            yield plain(f"  {detail.text}", "red" if detail.is_failed_test else "")
    yield from _sections(view)


def _sections(view: MeetingView) -> Iterator[RenderableType]:
    if view.test_changes:
        yield plain("\nChanges to existing tests", "bold")
        yield drawing.diff(view.test_changes)
    for title, lines in wording.meeting_sections(view).items():
        yield plain(f"\n{title}", "bold")
        yield from (plain(f"  {line}".replace("\n", "\n  ")) for line in lines)


def _evidence_table(view: MeetingView, branches: list[Evidence]) -> RenderableType:
    rows: list[list[object]] = []
    for row in wording.evidence_rows(view, branches):
        cells = [plain(cell.text, OUTCOME_STYLES.get(cell.outcome, "")) for cell in row.cells]
        rows.append([row.title, *cells])
    return drawing.table("Criterion", *(branch.id for branch in branches), rows=rows)


def module_graph(graph: Graph) -> Iterator[RenderableType]:
    for module in graph.modules:
        yield plain(f"{module.path}  {module.change}".strip(), "bold" if module.change else "")
        if module.duty:
            yield Padding(
                plain(f"The coder says: {module.duty}\nIts evidence: {module.evidence or 'none'}"),
                (0, 2),
                expand=False,
            )
        if module.change:
            yield from (plain(f"  {line}", "cyan") for line in module.interface)
        yield from (plain(f"  removed: {name}", "red") for name in module.removed)
        for edge in (edge for edge in graph.edges if edge.source == module.path):
            names = f": {', '.join(edge.names)}" if edge.names else ""
            broken = f"  BROKEN: {', '.join(edge.broken)}" if edge.broken else ""
            new = " (new)" if edge.new else ""
            line = f"  imports {edge.target}{names}{new}{broken}"
            yield plain(line, "red" if broken else "")
    if not graph.modules:
        yield "It changes no Python, JavaScript or TypeScript file."


def next_steps(view: MeetingView) -> Text:
    """List the commands that the person is likeliest to want next."""
    current = [branch for branch in view.branches if not branch.stale]
    example = view.recommended or (current[-1].id if current else "")
    steps = [f"meeting show {view.meeting} --diff {example}"] if example else []
    if view.open_questions:
        steps.append(f"meeting ask {view.meeting}  # Puts the open questions.")
    decide = f"meeting decide {view.meeting}"
    steps += [f"{decide} resume --target {name} --allow" for name in view.holding]
    unverified = [branch.id for branch in current if branch.verdict == "unverified"]
    to_resume = next(iter(view.suspended), example)
    submitted = [branch.id for branch in view.branches if branch.submitted]
    if view.task:
        steps += [f"{decide} accept", f'{decide} resume --prompt "..."', f"{decide} abandon"]
    elif "spec" in view.suspended:
        steps += [f'{decide} resume --prompt "what you mean"', f"{decide} accept"]
    elif view.recommended:
        steps.append(f"{decide} accept --target {view.recommended}")
        steps.append(f"apply {view.project or view.run}")
    elif example in submitted and not view.suspended:  # It has no coder to resume.
        steps.append(f'{decide} fork --target {example} --prompt "..."  # Needs a model.')
    elif unverified:
        steps.append(f"{decide} accept --target {unverified[0]}")
        steps.append(f'{decide} resume --target {unverified[0]} --prompt "..."')
    elif to_resume:
        steps.append(f'{decide} resume --target {to_resume} --prompt "..."')
    else:
        steps.append(f'{decide} adjust-requirement --prompt "..."')
    if view.verifies and view.blind_tested:
        steps.append(f"apply {view.run} --tests-only")
    return plain("\nNext:\n" + "\n".join(f"  folkmoot {step}" for step in steps))
