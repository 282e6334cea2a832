"""Meetings, reviews and plans in words, the same for the terminal, the page and a record."""

from collections.abc import Iterator
from typing import Literal

from ...actors.agents.budgets import Budget
from ...actors.board.goals import Plan
from ...actors.board.review import Step
from ...actors.kernel.records import HUMAN
from ...actors.models.base import Usage
from ...storage.text import headline
from .evidence import Criterion, Evidence, MeetingView
from .views import BranchView

MAX_LISTED = 5
VERDICTS = {"pass": "pass", "unverified": "unverified", "fail": "no pass"}
LEFT_OUT = "Its changes to tests that are left out, unless you accept them by name"
CONDITIONS = "Isolation, and what it does not cover"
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


def standing(branch: BranchView) -> str:
    state = f"suspended ({branch.suspension})" if branch.state == "suspended" else branch.state
    if branch.verdict == "unverified":
        state += ", unverified"
    return ("abandoned" if branch.abandoned else state) + ", stale" * branch.stale


def table(view: MeetingView, branches: list[Evidence]) -> list[list[str]]:
    """With its heading as the first row."""
    rows = [["Criterion", *(branch.id for branch in branches)]]
    rows += [
        [f"{c.number}. {headline(c.text, 160)}", *(_cell(c, branch) for branch in branches)]
        for c in view.criteria
    ]
    facts = [_facts(branch) for branch in branches]
    rows += [
        [name, *(f[name] for f in facts)] for name in facts[0] if any(f[name] != "-" for f in facts)
    ]
    return rows


def _cell(criterion: Criterion, branch: Evidence) -> str:
    if not branch.results:
        return "-"
    result = branch.results[criterion.number - 1]
    word = {"met": "ok", "failed": "FAIL", "unverified": "unverified"}[result.status]
    if result.method == "test":
        return f"{word} {result.passed}/{result.passed + result.failed}"
    return word + {"command": " by a command", "review": " in a model's opinion"}.get(
        result.method, ""
    )


def criterion_notes(branch: Evidence) -> list[str]:
    """How each criterion fared, where a count of tests does not say it."""
    by = {"command": ", by the command", "review": ", in a model's opinion"}
    return [
        f"Criterion {result.number} is {result.status}{by.get(result.method, '')}: {result.note}"
        for result in branch.results
        if result.note
    ]


def _share(part: int, whole: int) -> str:
    return f"{part}/{whole}" if whole else "-"


def _facts(branch: Evidence) -> dict[str, str]:
    tests, found, usage = branch.tests, branch.appraisal, branch.usage
    return {
        "Tests passed, of those run": _share(tests.passed, tests.passed + tests.failed)
        if tests
        else "-",
        "Verdict": "stale" if branch.stale else VERDICTS[branch.verdict],
        "Held-out cases passed": _share(found.held_out - len(found.held_out_failed), found.held_out)
        if found
        else "-",
        "Changed statements that the blind tests ran": _share(found.ran, found.statements)
        if found
        else "-",
        "Planted faults that they caught": _share(found.caught, found.tried) if found else "-",
        "Lines": f"+{branch.lines_added} -{branch.lines_removed}",
        "Tokens": f"{usage.tokens:,}",
        "Cost": "?" if usage.unpriced else f"${usage.cost:.2f}",
    }


def _some(items: list[str], label: str = "") -> Iterator[str]:
    yield from (f"{label}{item}" for item in items[:MAX_LISTED])
    if (more := len(items) - MAX_LISTED) > 0:
        yield f"and {more} more"


def details(branch: Evidence) -> Iterator[str]:
    found, files = branch.appraisal, branch.files
    facts = {
        "Direction": [branch.direction],
        "Files": [*files.added, *files.modified, *files.removed],
        "The coder says": [branch.summary],
        "Problem": [branch.problem, found.problem if found else ""],
        "Flaky": branch.flaky,
        LEFT_OUT: branch.touched,
        "Removed public names": branch.removed_names,
        "Held-out cases that fail": branch.held_out_failed,
        "Never run by a blind test": found.not_run if found else [],
    }
    for name, items in facts.items():
        if text := ", ".join(filter(None, items)):
            yield f"{name}: {headline(text, 400)}"
    yield from criterion_notes(branch)
    yield from (headline(remark, 400) for remark in branch.remarks)
    duties = [
        f"{m.path}, says the coder: {headline(f'{m.duty} Evidence: {m.evidence}', 400)}"
        for m in branch.modules
        if m.duty
    ]
    yield from _some(duties)
    yield from _some(found.missed if found else [], "Fault not caught at ")
    yield from _some([f"{f.outcome} {f.test}: {f.message[:200]}" for f in branch.failures])
    if branch.suspension != "review":
        yield from filter(None, [*branch.reason.splitlines(), branch.suggestion])


def sections(view: MeetingView) -> dict[str, list[str]]:
    """All that is not about one branch. Empty ones are left out."""
    spec = view.spec
    chain = [f"{v.number} ({v.state}), by {v.by}: {headline(v.change, 200)}" for v in view.versions]
    ended_by_decision = any(decision.outcome == view.ending for decision in view.decisions)
    advice = f"{view.recommended}. " if view.recommended else ""
    found = {
        "What was said": view.positions,
        "Suspended": [f"The {role}: {reason}" for role, reason in view.suspended.items()],
        "Versions of the spec": chain if len(chain) > 1 else [],
        "The suspended spec": spec.splitlines() if spec else [],
        "Known ambiguities": view.ambiguities,
        "Superseded tests": view.supersedes,
        "Existing tests that the tester changed": view.changed_tests,
        "Tests that cannot count": [f"{test}: {why}" for test, why in view.not_counted.items()],
        "Sent back": [f"To the {back.role}:\n{back.problems}" for back in view.sent_back],
        "Suspect tests, which every branch fails in the same way": view.suspect,
        "Disputes": [
            line
            for d in view.disputes
            for line in (
                f"{d.test}: {d.outcome}",
                f"The coder of {d.branch}, citing criterion {d.criterion}: {d.argument}",
                *[f"The {d.ruled_by}: {d.reply}"] * bool(d.reply),
            )
        ],
        "Questions": [
            line
            for q in view.questions
            for line in (
                f"{q.by} asks {q.to}: {q.question}",
                f"{q.to} says: {q.answer}" if q.answer else "There is no answer.",
            )
        ],
        "Notes": [
            f"{n.by} {n.branch} {n.path}{f':{n.line}' * bool(n.line)}".strip() + f": {n.text}"
            for n in view.notes
        ],
        CONDITIONS: conditions(view),
        "Recommended": [advice + view.grounds] if view.branches else [],
        "Escalated": ["Only an owner can decide."] * view.escalated,
        "Decisions": [f"{d.by}: {d.verb}. {d.outcome} {d.prompt}".strip() for d in view.decisions],
        "Closed without a decision": [view.ending] if view.ending and not ended_by_decision else [],
    }
    return {title: lines for title, lines in found.items() if lines}


def conditions(view: MeetingView) -> list[str]:
    lines = [f"{found.name}: {' '.join((*found.exposed, *found.gaps))}" for found in view.isolation]
    if not view.tests_tried:
        lines.append("Some blind tests did not load at the start, so were not tried one by one.")
    return lines


def change_to(plan: Plan, id: str) -> Literal["new", "changed", "dropped", ""]:
    if id in plan.dropped:
        return "dropped"
    return "new" if id in plan.added else "changed" if id in plan.changed else ""


def remarks_on(plan: Plan) -> list[str]:
    return [
        *(f"It adds the must-have: {text}" for text in plan.must_haves),
        *(f"It gives up the must-have: {text}" for text in plan.waived),
        *[f"Where it is weakest, says the commander: {plan.weaknesses}"] * bool(plan.weaknesses),
        *filter(None, [plan.outcome.replace(HUMAN, "")]),
    ]


def spending(usage: Usage, budget: Budget | None) -> str:
    if not budget:
        return f"{usage.tokens:,} tokens used"
    money = f", and ${usage.cost:,.2f} of ${budget.dollars:,.2f}" * bool(budget.dollars)
    return f"{usage.tokens:,} of {budget.tokens:,} tokens used{money}"
