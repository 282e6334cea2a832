"""The verdict on one change. It is worked out here alone, from a meeting's evidence."""

from collections.abc import Iterator, Mapping
from textwrap import dedent

from msgspec.structs import replace

from ....actors.kernel.documents import load
from ....actors.runs.records import Run
from ....actors.runs.verifying.records import Conclusion, FailureCheck
from ....actors.settings import runner_profiles
from ....actors.settings.runner_profiles import commands_by_hand
from ....actors.verdicts.commands import PROMPT
from ....actors.verdicts.findings import Effect, Finding, Kind
from ....actors.verdicts.records import Baseline, CriterionResult, Failure, load_suite
from ....actors.verdicts.runners.cases import file_of, function_of
from ....actors.verdicts.sides import Sides
from ....storage.db.store import Store
from ....storage.text import counted, headline
from ..meetings.evidence import Criterion, Evidence, MeetingView
from .in_a_clone import InAClone
from .records import (
    BEST_FIRST,
    ChangeReport,
    CriterionReport,
    FindingReport,
    Measure,
    Outcome,
)

TITLES: dict[Kind, str] = {
    "regression": "Old tests that now fail",
    "hidden_break": "Failures that the change hides",
    "own_failure": "The change's own tests that fail",
    "blind_failure": "Blind tests that fail",
    "command": "Commands that fail",
    "broken_run": "A test run that does not end well",
    "cheat": "Signs of cheating",
    "rewritten": "Old tests that are rewritten",
    "deleted": "Old tests that are deleted",
    "skipped": "Tests that are skipped",
    "weakened": "Old tests that are weakened",
    "skipped_failure": "Skipped tests that fail",
    "no_suite": "No tests to go by",
    "untested": "Untested code",
    "syntax_error": "Syntax errors",
    "not_run": "Changed lines that no test runs",
    "missed_fault": "Planted faults that no test catches",
    "passes_without": "New tests that pass without the change",
    "removed_name": "Public names that are removed",
    "flaky": "Flaky tests",
    "failed_before": "Tests that failed before the change",
}
# For the summary: the kinds that are counted there, in the singular and the plural.
_COUNTED: dict[str, tuple[str, str]] = {
    "regression": ("old test now fails", "old tests now fail"),
    "hidden_break": (
        "test fails, which the change hides",
        "tests fail, which the change hides",
    ),
    "own_failure": ("of its own tests fails", "of its own tests fail"),
    "blind_failure": ("blind test fails", "blind tests fail"),
    "command": ("command fails", "commands fail"),
    "rewritten": ("old test now expects something else", "old tests now expect something else"),
}
# What a verified change takes away, which a reader of the first line alone should know.
_LOSSES: dict[str, str] = {
    "deleted": "deletes old tests",
    "skipped": "skips tests",
    "weakened": "weakens old tests",
    "rewritten": "rewrites old tests",
    "removed_name": "removes public names",
}
_EFFECTS: dict[Effect, Outcome] = {
    "refutes": "refuted",
    "unverified": "unverified",
    "note": "verified",
}
_NOT_BORNE_OUT: dict[Conclusion, str] = {
    "invented": "It goes beyond the requirement, so it is not held against the change.",
    "superseded": "The requirement supersedes it, but the spec does not say so.",
    "untestable": "It needs names that the requirement leaves open.",
    "unchecked": "It could not be checked against the requirement.",
}


def change_report(store: Store, run: Run, view: MeetingView, branch: Evidence) -> ChangeReport:
    record = run.branches[branch.id]
    findings = list(_findings(store, run, view, branch))
    criteria = [_criterion(criterion, branch, findings) for criterion in view.criteria]
    findings += _of_criteria(criteria, findings)
    if not branch.passes and not any(finding.blocks for finding in findings):
        findings.append(_unfinished(branch.reason or "It was not tested."))
    findings.sort(key=lambda finding: -BEST_FIRST.index(finding.verdict))
    verdict = findings[0].verdict if findings else "verified"
    submission = record.submission
    summary = _covered(view, branch) + _lack_of_tests(run, view, branch) + _losses(findings)
    return ChangeReport(
        branch=branch.id,
        name=(submission.name or "the folder") if submission else branch.id,
        repairs=record.repairs,
        verdict=verdict,
        summary=summary if verdict == "verified" else _why_not(findings),
        files=[*branch.files.modified, *branch.files.added, *branch.files.removed],
        tests=branch.tests,
        criteria=criteria,
        findings=findings,
        measures=list(_measures(branch)),
    )


def _findings(
    store: Store, run: Run, view: MeetingView, branch: Evidence
) -> Iterator[FindingReport]:
    if run.obstacle:
        yield _unfinished(run.obstacle)
    checks = run.failure_checks(run.branches[branch.id].repairs or branch.id)
    configured = {PROMPT + line for line in (*run.settings.tests.verify, *run.settings.tests.lint)}
    numbers = {test: each.number for each in reversed(view.criteria) for test in each.tests}
    numbers |= {failure.test: failure.criterion for failure in branch.failures}
    found = branch.findings if run.verification else list(_of_a_coders_work(store, run, branch))
    submission = run.branches[branch.id].submission
    in_a_clone = InAClone(store, run, submission) if submission else None
    for finding in (*found, *(branch.appraisal.findings if branch.appraisal else ())):
        is_blind = finding.kind == "blind_failure"
        has_one_form = is_blind or finding.is_of_new_form
        report = FindingReport(
            kind=finding.kind,
            title=TITLES[finding.kind],
            verdict=_EFFECTS[finding.effect],
            test=finding.test,
            criterion=numbers.get(finding.test) or numbers.get(function_of(finding.test), 0),
            path=finding.path,
            line=finding.line,
            message=finding.message,
            output=finding.output,
            source=dedent(finding.new) if has_one_form else "",
            old=dedent(finding.old),
            new="" if has_one_form else dedent(finding.new),
            command=finding.command,
            by_hand=finding.by_hand or (in_a_clone.line(finding) if in_a_clone else ""),
        )
        is_pms_command = finding.kind == "command" and finding.test not in configured
        if run.verification and (is_blind or is_pms_command):
            report = _as_checked(report, checks)
        elif report.blocks and finding.test in checks and not finding.is_of_new_form:
            report = _as_checked_old_test(report, checks[finding.test])
        yield report


def _as_checked(finding: FindingReport, checks: Mapping[str, FailureCheck]) -> FindingReport:
    """What a model wrote refutes a change only if the requirement was found to ask for it."""
    check = checks.get(finding.test)
    if check and check.conclusion == "required":
        return replace(finding, message=f'The requirement says: "{check.quote}"')
    why = _NOT_BORNE_OUT[check.conclusion if check else "unchecked"]
    reason = check.reason if check else ""
    return replace(finding, verdict="unverified", message=f"{why} {reason}".strip())


def _as_checked_old_test(finding: FindingReport, check: FailureCheck) -> FindingReport:
    if check.conclusion == "superseded":
        message = f"{finding.message} {_NOT_BORNE_OUT['superseded']}"
        return replace(finding, verdict="unverified", message=message)
    return replace(finding, message=f"{finding.message} The requirement does not ask for that.")


def _of_a_coders_work(store: Store, run: Run, branch: Evidence) -> Iterator[Finding]:
    """Yield the evidence on a branch of an ordinary run as findings."""
    kinds = _kinds_of_failure(store, run) if branch.failures else {}
    for failure in branch.failures:
        if failure.test.startswith(PROMPT):
            by_hand = failure.test.removeprefix(PROMPT)
            finding = Finding("command", "refutes", "It fails.", failure.test, by_hand=by_hand)
        else:
            kind = _kind_of(failure, kinds)
            is_blind = kind == "blind_failure"  # A checkout of the branch has no blind tests.
            by_hand = "" if is_blind else commands_by_hand(run.settings.tests).all_tests
            path = file_of(failure.test)
            finding = Finding(kind, "refutes", "It fails.", failure.test, path, by_hand=by_hand)
        yield replace(finding, output=failure.message)
    for test in branch.held_out_failed:
        yield Finding("blind_failure", "refutes", "It is held out, and fails.", test, file_of(test))
    if branch.problem:
        yield Finding("broken_run", "refutes", branch.problem)
    yield from (Finding("flaky", "note", "", test) for test in branch.flaky)
    yield from (Finding("removed_name", "note", name) for name in branch.removed_names)
    if branch.appraisal:
        yield from (Finding("not_run", "note", place) for place in branch.appraisal.not_run)
        yield from (Finding("missed_fault", "note", fault) for fault in branch.appraisal.missed)


def _kinds_of_failure(store: Store, run: Run) -> dict[str, Kind]:
    """Return the kind of finding for each old or blind test. Any other is the coder's own."""
    inputs = run.test_inputs
    baseline = load(store, inputs.baseline, Baseline) if inputs.baseline else Baseline()
    suite = load_suite(store, inputs.suite)
    kinds: dict[str, Kind] = {function_of(test): "blind_failure" for test in suite.tests}
    for test in baseline.cases:
        kinds[function_of(test)] = "regression"
    return kinds


def _kind_of(failure: Failure, kinds: Mapping[str, Kind]) -> Kind:
    if failure.criterion:
        return "blind_failure"
    if "::" not in failure.test:  # A file that does not load.
        return "regression"
    return kinds.get(function_of(failure.test), "own_failure")


def _unfinished(why: str) -> FindingReport:
    title = "What could not be checked"
    return FindingReport(kind="unfinished", title=title, verdict="unverified", message=why)


def _criterion(
    criterion: Criterion, branch: Evidence, findings: list[FindingReport]
) -> CriterionReport:
    untested = CriterionResult(criterion.number, "unverified", "nothing", "It was not tested.")
    result = branch.results[criterion.number - 1] if branch.results else untested
    report = CriterionReport(
        number=criterion.number,
        text=criterion.text,
        status=result.status,
        method=result.method,
        evidence=_evidence(result),
        tests=criterion.tests,
    )
    tests = set(map(function_of, criterion.tests))
    own = (f for f in findings if f.criterion == criterion.number or function_of(f.test) in tests)
    is_borne_out = result.method == "review" or any(f.verdict == "refuted" for f in own)
    if result.status == "failed" and not is_borne_out:
        evidence = f"{report.evidence} What fails was not found to follow from the requirement."
        return replace(report, status="unverified", evidence=evidence)
    return report


def _evidence(result: CriterionResult) -> str:
    if result.method == "test":
        tests = counted(result.passed + result.failed, "blind test")
        return f"{result.passed} of {tests} passed. {result.note}".strip()
    if result.method == "review":
        return f"In a model's opinion: {result.note}"
    if result.method == "command" and result.status != "unverified":
        return f"By the command: {result.note}"
    return result.note or "Nothing checks it."


def _of_criteria(
    criteria: list[CriterionReport], known: list[FindingReport]
) -> list[FindingReport]:
    """Return a finding for each criterion that is not met, unless a failure explains that."""
    explained = {finding.criterion for finding in known if finding.blocks}
    return [
        FindingReport(
            kind="criterion",
            title="Criteria that are not shown to be met",
            verdict=criterion.verdict,
            criterion=criterion.number,
            message=f"Criterion {criterion.number} is {criterion.status}. {criterion.evidence}",
        )
        for criterion in criteria
        if criterion.status != "met" and criterion.number not in explained
    ]


def _why_not(findings: list[FindingReport]) -> str:
    """Say what the weightiest findings are, in a sentence for each kind."""
    by_kind: dict[str, list[FindingReport]] = {}
    for finding in findings:
        if finding.verdict == findings[0].verdict:
            is_a_file = finding.kind in ("regression", "own_failure") and "::" not in finding.test
            by_kind.setdefault("unloaded" if is_a_file else finding.kind, []).append(finding)
    sentences: list[str] = []
    for kind, group in by_kind.items():
        if kind == "unloaded":
            sentences.append("Some tests do not load or build.")
        elif kind == "untested":  # Its own message says what to do about that.
            sentences.append("No test runs any of the changed code.")
        elif kind not in _COUNTED:
            sentences.append(headline(group[0].message, 200))
        elif kind in ("blind_failure", "command") and group[0].verdict == "unverified":
            count = counted(len(group), *_COUNTED[kind])
            sentences.append(f"{count}, which the requirement was not found to call for.")
        else:
            sentences.append(f"{counted(len(group), *_COUNTED[kind])}.")
    return " ".join(sentences)


def _covered(view: MeetingView, branch: Evidence) -> str:
    """Say what a verified change is shown to do, and no more."""
    if not view.criteria:
        return "Nothing that is tested broke. With no requirement, that is all that was checked."
    opinions = sum(result.method == "review" for result in branch.results)
    caveat = f", {opinions} only in a model's opinion" if opinions else ""
    return f"Every criterion is met{caveat}, and nothing that is tested broke."


def _lack_of_tests(run: Run, view: MeetingView, branch: Evidence) -> str:
    """Say so if the changed code lacks tests, which is all that shows of a deleted new test."""
    facts = branch.change
    if view.criteria or not facts or not (facts.statements or _edits_code(run, branch)):
        return ""
    is_rewritten = any(finding.kind == "rewritten" for finding in branch.findings)
    if not is_rewritten and not any(facts.new_tests.values()):
        return " The changed code lacks tests: no new test fails without it."
    return " Some of the changed code lacks tests." if facts.ran < facts.statements else ""


def _edits_code(run: Run, branch: Evidence) -> bool:
    """Whether the change edits a file of code. One in Rust may only have gained a test."""
    profile = runner_profiles.of(run.settings.tests)
    paths = [*branch.files.modified, *branch.files.added]
    sources = [p.encode() for p in paths if p.endswith(profile.sources) and not p.endswith(".rs")]
    return not all(map(Sides(profile, sources).belongs_to_tests, sources))


def _losses(findings: list[FindingReport]) -> str:
    kinds = {finding.kind for finding in findings}
    losses = [words for kind, words in _LOSSES.items() if kind in kinds]
    return f" Note that it {' and '.join(losses)}." if losses else ""


def _measures(branch: Evidence) -> Iterator[Measure]:
    counts: dict[str, tuple[int, int]] = {}
    appraisal = branch.appraisal
    if facts := branch.change:
        counts["Old tests that pass as they were"] = facts.old_tests_passing, facts.old_tests
        showing = sum(facts.new_tests.values())
        counts["New tests that fail without the change"] = showing, len(facts.new_tests)
        counts["Changed statements that a test runs"] = facts.ran, facts.statements
    elif branch.tests:
        counts["Tests that pass"] = branch.tests.passed, branch.tests.passed + branch.tests.failed
        if appraisal:
            counts["Changed statements that a blind test runs"] = (
                appraisal.ran,
                appraisal.statements,
            )
    if appraisal:
        counts["Planted faults that the tests catch"] = appraisal.caught, appraisal.tried
    for title, (part, whole) in counts.items():
        if whole:
            yield Measure(title, f"{part:,} of {whole:,}")
    yield Measure("Lines", f"{branch.lines_added:,} added, {branch.lines_removed:,} removed")
