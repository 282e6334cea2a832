"""Searching a task's thread and its runs for findings, which may become lessons."""

from collections.abc import Iterator
from typing import NamedTuple

from ...agents.control_tools.board_tools import Finding as FindingKind
from ...kernel import documents
from ...kernel.records import HUMAN
from ...meetings.records import MEETINGS
from ...runs.records import RUNS, Run
from ...verdicts.feedback import LeakFilter
from ...verdicts.records import load_suite
from ..records import ADDRESS
from ..tasks.entries import AnyEntry, Attempt, Comment, Decision, Observation, Review
from ..tasks.records import Task
from ..transaction import BoardTransaction

MAX_FROM_A_TASK = 10
MAX_ENTRIES = 1000  # That are searched.
# The confidence that a finding starts with.
FROM_PERSON = 0.7
FROM_AGENT = 0.5
FROM_FAILURE = 0.4


class Finding(NamedTuple):
    kind: FindingKind
    text: str
    origin: str
    confidence: float = FROM_AGENT


def since(board: BoardTransaction, task: Task, last_seen: int) -> list[Finding]:
    """Return the best findings after the entry `last_seen`, with all blind tests masked."""
    entries = list(board.thread(task, min(task.meta.entry_count - last_seen, MAX_ENTRIES)))
    entries.reverse()
    runs = _runs_of(board, task)
    new_run_ids = {entry.run for entry in entries if isinstance(entry, Attempt)}
    findings = list(_in_thread(task, entries))
    for run in runs:
        if run.id in new_run_ids:
            findings += _in_run(board, run)
    if not findings:
        return []
    findings.sort(key=lambda finding: -finding.confidence)
    filters = [leak_filter for run in runs for leak_filter in _leak_filters(board, run)]
    masked = (_masked(finding, filters) for finding in findings[:MAX_FROM_A_TASK])
    return [finding for finding in masked if finding]


def _runs_of(board: BoardTransaction, task: Task) -> list[Run]:
    entries = board.thread(task, MAX_ENTRIES)
    ids = {entry.run for entry in entries if isinstance(entry, Attempt) and entry.run}
    runs = (RUNS.get(board.txn, id) for id in ids)
    return [run for run in runs if run]


def _in_thread(task: Task, entries: list[AnyEntry]) -> Iterator[Finding]:
    objections: list[Finding] = []
    for entry, following in zip(entries, [*entries[1:], None], strict=False):
        origin = f"{entry.by.removeprefix(HUMAN)} on task {task.id}"
        confidence = FROM_PERSON if entry.by.startswith(HUMAN) else FROM_AGENT
        match entry:
            case Observation(lesson=kind) if kind:
                yield Finding(kind, entry.text, origin, confidence)
            case Observation() if entry.severity != "info" and entry.by != ADDRESS:
                yield Finding("pitfall", entry.text, origin, confidence - 0.1)
            case Decision():
                yield Finding("decision", f"{entry.text} {entry.grounds}", origin, confidence)
            case Review(step="reconsider", outcome="approved"):
                del objections[-1:]  # The rebuttal held.
            case Review() if entry.outcome != "approved" and entry.step != "reconsider":
                # A judge's reasons are in the comment that follows its review.
                text = entry.text or (following.text if isinstance(following, Comment) else "")
                objections.append(Finding("pitfall", text, f"a review by {origin}", confidence))
            case Comment(kind="decision"):
                yield Finding("decision", entry.text, f"a meeting on task {task.id}", FROM_PERSON)
            case _:
                pass
    yield from objections


def _in_run(board: BoardTransaction, run: Run) -> Iterator[Finding]:
    """Yield what coders noted on forking or giving up, how repairs went, and what was decided.

    A meeting's notes are left out, since they are not for coders.
    """
    for branch in run.branches.values():
        origin = f"branch {branch.id} of run {run.id}"
        if branch.coder.failure_note:
            yield Finding("pitfall", branch.coder.failure_note, origin, FROM_FAILURE)
        if branch.direction and branch.passes and branch.state == "merged":
            yield Finding("best_practice", f"This repair passed: {branch.direction}", origin)
        elif branch.direction and branch.tested and not (branch.tested.ok or branch.stale):
            text = f"This repair did not pass: {branch.direction}"
            yield Finding("pitfall", text, origin, FROM_FAILURE)
    origin = f"a meeting on run {run.id}"
    for meeting in filter(None, (MEETINGS.get(board.txn, id) for id in run.meetings.opened)):
        for decision in meeting.decisions:
            if decision.prompt:
                yield Finding("decision", decision.prompt, origin, FROM_PERSON)


def _leak_filters(board: BoardTransaction, run: Run) -> Iterator[LeakFilter]:
    """Yield a filter for each version of the blind tests, so that no lesson carries one."""
    public = documents.load(board.store, run.spec_text, str) if run.spec_text else ""
    for suite in run.checks.suites:
        yield LeakFilter.over(board.store, load_suite(board.store, suite).files, public, ())


def _masked(finding: Finding, filters: list[LeakFilter]) -> Finding | None:
    """Return the finding as a coder may read it, or None if nothing of it is left."""
    text = finding.text
    for leak_filter in filters:
        text = leak_filter.masked(text)
        if not text:
            return None
    return finding._replace(text=text)
