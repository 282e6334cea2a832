"""Meetings, reviews and plans in words, the same for the terminal, the page and a record."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from ...actors.agents.budgets import Budget
from ...actors.board.planning.goals import Plan
from ...actors.board.reviews.records import Step
from ...actors.board.tasks.entries import ReadMark
from ...actors.models.base import Usage
from ...storage.text import headline
from .labels import format_cost
from .meetings.evidence import Criterion, Evidence, MeetingView
from .names import without_addresses

MAX_LISTED = 5
LEFT_OUT_TITLE = "Its changes to tests that are left out, unless you accept them by name"
ISOLATION_TITLE = "Isolation, and what it does not cover"
# What is said of a task in review, by the step that it awaits.
AWAITS: dict[Step, str] = {
    "approach": "Its plan is being written.",
    "plan_review": "Its plan is being reviewed.",
    "approval": "It waits for approval to start.",
    "checks": "It is being checked.",
    "review": "Another agent reviews it.",
    "for": "The case for it is being made.",
    "against": "The case against it is being made.",
    "counter": "The case against it is being answered.",
    "judgment": "The debate is with the judge.",
    "reconsider": "The reviewer weighs a rebuttal.",
    "meeting": "A meeting must decide.",
    "person": "It waits for a person's acceptance.",
}


class Cell(NamedTuple):
    """One branch's entry in the table of evidence."""

    value: str
    outcome: Literal["good", "bad", "unverified", "absent", "neutral"] = "neutral"
    basis: str = ""  # What a criterion's outcome rests on, such as "3/4" of its tests.

    @property
    def text(self) -> str:
        return f"{self.value} {self.basis}" if self.basis else self.value


class Row(NamedTuple):
    title: str
    cells: list[Cell]  # One for each branch.
    criterion: Criterion | None = None  # None in the row of a measurement.


class Detail(NamedTuple):
    """A line about one branch, for below the table."""

    text: str
    is_failed_test: bool = False


ABSENT = Cell("-", "absent")
VERDICTS = {
    "pass": Cell("pass", "good"),
    "unverified": Cell("unverified", "unverified"),
    "fail": Cell("no pass", "bad"),
}
CRITERION_STATUSES = {
    "met": Cell("ok", "good"),
    "unverified": Cell("unverified", "unverified"),
    "failed": Cell("FAIL", "bad"),
}


def read_mark(mark: ReadMark) -> str:
    """Say whether an agent has read a person's words."""
    lead = {"read": "", "unread": "Not read yet: ", "unheard": "Unheard: "}
    return lead[mark.state] + mark.note


def evidence_rows(view: MeetingView, branches: list[Evidence]) -> list[Row]:
    """Return a row for each criterion, then one for each measurement that some branch has."""
    rows: list[Row] = []
    for criterion in view.criteria:
        title = f"{criterion.number}. {headline(criterion.text, 160)}"
        cells = [_criterion_cell(criterion, branch) for branch in branches]
        rows.append(Row(title, cells, criterion))
    columns = [_measurements(branch) for branch in branches]
    for title in columns[0]:
        cells = [column[title] for column in columns]
        if any(cell != ABSENT for cell in cells):
            rows.append(Row(title, cells))
    return rows


def _criterion_cell(criterion: Criterion, branch: Evidence) -> Cell:
    if not branch.results:
        return ABSENT
    result = branch.results[criterion.number - 1]
    bases = {
        "test": f"{result.passed}/{result.passed + result.failed}",
        "command": "by a command",
        "review": "in a model's opinion",
    }
    return CRITERION_STATUSES[result.status]._replace(basis=bases.get(result.method, ""))


def _measurements(branch: Evidence) -> dict[str, Cell]:
    passed = held_out = covered = caught = ABSENT
    if tests := branch.tests:
        passed = _fraction(tests.passed, tests.passed + tests.failed)
        if branch.tests_stale and passed != ABSENT:
            passed = Cell(f"was {passed.value}")
    if appraisal := branch.appraisal:
        held_out_passed = appraisal.held_out - len(appraisal.held_out_failed)
        held_out = _fraction(held_out_passed, appraisal.held_out)
        covered = _fraction(appraisal.ran, appraisal.statements)
        caught = _fraction(appraisal.caught, appraisal.tried)
    return {
        "Tests passed, of those run": passed,
        "Verdict": Cell("stale") if branch.stale else VERDICTS[branch.verdict],
        "Held-out cases passed": held_out,
        "Changed statements that the blind tests ran": covered,
        "Planted faults that they caught": caught,
        "Lines": Cell(f"+{branch.lines_added} -{branch.lines_removed}"),
        "Tokens": Cell(f"{branch.usage.tokens:,}"),
        "Cost": Cell(format_cost(branch.usage)),
    }


def _fraction(part: int, whole: int) -> Cell:
    return Cell(f"{part}/{whole}") if whole else ABSENT


def criterion_notes(branch: Evidence) -> list[str]:
    """Say how each criterion fared, where a count of tests does not say it."""
    by = {"command": ", by the command", "review": ", in a model's opinion"}
    return [
        f"Criterion {result.number} is {result.status}{by.get(result.method, '')}: {result.note}"
        for result in branch.results
        if result.note
    ]


def doubts(view: MeetingView, branch: Evidence) -> list[str]:
    """Count what weakens a verdict and is no finding. The evidence has each in full."""
    counts = {
        "Its changes to tests that are left out": len(branch.touched),
        "Existing tests that the spec supersedes": len(view.supersedes),
        "Existing tests that the tester changed": len(view.changed_tests),
        "Tests that cannot count": len(view.not_counted),
        "Disputes": len(view.disputes),
    }
    return [f"{title}: {count:,}" for title, count in counts.items() if count]


def branch_details(branch: Evidence) -> Iterator[Detail]:
    """Yield what the table does not say of a branch: its work, its failures, and why it stopped."""
    yield from map(Detail, _describe_work(branch))
    failures = [
        f"{failure.outcome} {failure.test}: {headline(failure.message, 200)}"
        for failure in branch.failures
    ]
    for line in _first_few(failures):
        yield Detail(line, is_failed_test=True)
    if branch.suspension != "review":
        for line in [*branch.reason.splitlines(), branch.suggestion]:
            if line:
                yield Detail(line)


def _describe_work(branch: Evidence) -> Iterator[str]:
    appraisal = branch.appraisal
    facts = {
        "Direction": [branch.direction],
        "Files": [*branch.files.added, *branch.files.modified, *branch.files.removed],
        "The coder says": [branch.summary],
        "Problem": [branch.problem, appraisal.problem if appraisal else ""],
        "Flaky": branch.flaky,
        LEFT_OUT_TITLE: branch.touched,
        "Removed public names": branch.removed_names,
        "Held-out cases that fail": branch.held_out_failed,
        "Never run by a blind test": appraisal.not_run if appraisal else [],
    }
    for name, items in facts.items():
        if text := ", ".join(filter(None, items)):
            yield f"{name}: {headline(text, 400)}"
    yield from criterion_notes(branch)
    yield from (headline(remark, 400) for remark in branch.remarks)
    explanations: list[str] = []
    for module in branch.modules:
        if module.duty:
            explanation = headline(f"{module.duty} Evidence: {module.evidence or 'none'}", 400)
            explanations.append(f"{module.path}, says the coder: {explanation}")
    yield from _first_few(explanations)
    if appraisal:
        yield from _first_few([f"Fault not caught at {fault}" for fault in appraisal.missed])


def _first_few(lines: list[str]) -> Iterator[str]:
    yield from lines[:MAX_LISTED]
    if len(lines) > MAX_LISTED:
        yield f"and {len(lines) - MAX_LISTED} more"


def meeting_sections(view: MeetingView) -> dict[str, list[str]]:
    """Return the lines that are not about one branch, by title. Empty sections are left out."""
    ended_by_decision = any(decision.outcome == view.ending for decision in view.decisions)
    was_cut_short = view.ending and not (ended_by_decision or view.concludes)
    sections = {
        "What was said": view.positions,
        "Suspended": [f"The {role}: {reason}" for role, reason in view.suspended.items()],
        "Versions of the spec": _spec_versions(view),
        "The suspended spec": view.spec.splitlines(),
        "Alignment": view.alignment,
        "Known ambiguities": view.ambiguities,
        "Superseded tests": view.supersedes,
        "Existing tests that the tester changed": view.changed_tests,
        "Tests that cannot count": [f"{test}: {why}" for test, why in view.not_counted.items()],
        "Sent back": [f"To the {back.role}:\n{back.problems}" for back in view.sent_back],
        "Suspect tests, which every branch fails in the same way": view.suspect,
        "Disputes": _disputes(view),
        "Questions": _questions(view),
        "Notes": _notes(view),
        ISOLATION_TITLE: isolation_notes(view),
        "Recommended": _recommendation(view),
        "Escalated": ["Only an owner can decide."] if view.escalated else [],
        "Decisions": [f"{d.by}: {d.verb}. {d.outcome} {d.prompt}".strip() for d in view.decisions],
        "Closed without a decision": [view.ending] if was_cut_short else [],
    }
    return {title: lines for title, lines in sections.items() if lines}


def _spec_versions(view: MeetingView) -> list[str]:
    if len(view.versions) < 2:
        return []
    return [
        f"{version.number} ({version.state}), by {version.by}: {headline(version.change, 200)}"
        for version in view.versions
    ]


def _disputes(view: MeetingView) -> list[str]:
    lines: list[str] = []
    for dispute in view.disputes:
        who = f"The coder of {dispute.branch}" if dispute.branch else "The tester"
        lines.append(f"{dispute.test}: {dispute.outcome}")
        lines.append(f"{who}, citing criterion {dispute.criterion}: {dispute.argument}")
        if dispute.reply:
            lines.append(f"The {dispute.ruled_by}: {dispute.reply}")
    return lines


def _questions(view: MeetingView) -> list[str]:
    lines: list[str] = []
    for exchange in view.questions:
        lines.append(f"{exchange.by} asks {exchange.to}: {exchange.question}")
        if exchange.answer:
            lines.append(f"{exchange.to} says: {exchange.answer}")
        else:
            lines.append("It is open.")
    return lines


def _notes(view: MeetingView) -> list[str]:
    lines: list[str] = []
    for note in view.notes:
        location = f"{note.path}:{note.line}" if note.line else note.path
        heading = f"{note.by} {note.branch} {location}".strip()
        if note.is_earlier:
            heading += ", in an earlier meeting"
        lines.append(f"{heading}: {note.text}")
    return lines


def _recommendation(view: MeetingView) -> list[str]:
    if not view.branches:
        return []
    return [f"{view.recommended}. {view.grounds}" if view.recommended else view.grounds]


def isolation_notes(view: MeetingView) -> list[str]:
    """Say what each sandbox left exposed, and whether the blind tests could be tried first."""
    lines = [
        f"{sandbox.name}: {' '.join((*sandbox.exposed, *sandbox.gaps))}"
        for sandbox in view.isolation
    ]
    if not view.tests_tried:
        lines.append("Some blind tests did not load at the start, so were not tried one by one.")
    return lines


def change_in_plan(plan: Plan, task_id: str) -> Literal["new", "changed", "dropped", ""]:
    """Return what the plan does to a task, compared with the plan before it."""
    if task_id in plan.dropped:
        return "dropped"
    if task_id in plan.added:
        return "new"
    return "changed" if task_id in plan.changed else ""


def plan_remarks(plan: Plan) -> list[str]:
    """Return what a plan says besides its tasks, and what became of it."""
    remarks = [f"It adds the must-have: {text}" for text in plan.must_haves]
    remarks += [f"It gives up the must-have: {text}" for text in plan.waived]
    if plan.weaknesses:
        remarks.append(f"Where it is weakest, says the commander: {plan.weaknesses}")
    if plan.outcome:
        remarks.append(without_addresses(plan.outcome))
    return remarks


def budget_use(usage: Usage, budget: Budget | None) -> str:
    if not budget:
        return f"{usage.tokens:,} tokens used"
    tokens = f"{usage.tokens:,} of {budget.tokens:,} tokens used"
    if not budget.dollars:
        return tokens
    return f"{tokens}, and {format_cost(usage)} of ${budget.dollars:,.2f}"
