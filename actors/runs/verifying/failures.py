"""Checking a change's failing tests against the requirement, before they count against it.

A fresh copy of the pm reads the tests, the requirement and the change's signatures. It sees
neither the change's code nor what the tests made of it. Then whoever invented something corrects
that, and the changes are tested again.
"""

import re
from typing import NamedTuple

from msgspec.structs import replace

from ....storage.content import trees
from ....storage.db.store import Store
from ....storage.text import clip, counted, headline
from ...agents.control_tools.reports import CheckFailures, Reading, Spec, SubmitTests, Uphold
from ...agents.messages import Assign, notify_people
from ...kernel import documents
from ...verdicts import layout
from ...verdicts.commands import PROMPT
from ...verdicts.findings import Finding
from ...verdicts.records import Verdict, load_suite
from ...verdicts.runners.cases import file_of, function_of
from .. import consults
from ..branches import suspension
from ..branches.records import Branch
from ..decision_log import add_to_decision_log
from ..records import Consult, Run, Steps
from ..spec import amendments, specifiers
from . import names
from .records import Conclusion, FailureCheck

MAX_AT_ONCE = 20  # Tests that one copy is asked about.
MAX_CHECKED = 100  # Tests of one change, under the same blind tests.
MAX_CORRECTIONS = 3
MAX_SOURCE = 20_000  # Characters of the tests that a copy is shown. It can read the rest.
MIN_QUOTED = 3  # Words. Fewer are found in almost any requirement.
_WORD = re.compile(r"[a-z0-9]+|[^\W_]")  # Some scripts have no spaces, so each letter counts.


class _Doubt(NamedTuple):
    """A failure that counts against a change only if the requirement bears the test out."""

    finding: Finding
    is_old: bool
    criterion: int

    @property
    def test(self) -> str:
        return self.finding.test


def _doubts(run: Run, store: Store, branch: Branch) -> list[_Doubt]:
    """Return those that have not been checked, with one case of each test before any second."""
    if not branch.tested or not (run.spec and run.spec.criteria):
        return []
    verdict = documents.load(store, branch.tested.verdict, Verdict)
    spec = documents.load(store, run.test_inputs.spec, Spec)
    tests = run.settings.tests
    of_pm = [c for c in spec.commands if c.command not in (*tests.verify, *tests.lint)]
    commands = {PROMPT + check.command: check.criterion for check in of_pm}
    criteria = load_suite(store, run.test_inputs.suite).tests | commands
    criteria |= {failure.test: failure.criterion for failure in verdict.failures}
    checked = run.failure_checks(branch.id)
    firsts: dict[str, _Doubt] = {}
    others: dict[str, _Doubt] = {}
    for finding in verdict.findings:
        is_old = finding.kind in ("rewritten", "hidden_break") and finding.effect != "note"
        is_old = is_old and not finding.is_of_new_form
        is_in_doubt = is_old or finding.kind == "blind_failure" or finding.test in commands
        if is_in_doubt and finding.test and finding.test not in checked:
            doubt = _Doubt(finding, is_old, criteria.get(finding.test, 0))
            if firsts.setdefault(function_of(doubt.test), doubt).test != doubt.test:
                others[doubt.test] = doubt
    return [*firsts.values(), *others.values()][: MAX_CHECKED - len(checked)]


def check_when_due(run: Run, store: Store) -> Steps:
    """Once every change is tested, have the failures checked, and then act on what was found."""
    is_waiting = run.tester.busy or consults.under_way(run, "failures", "dispute")
    if not run.verification or is_waiting or any(branch.live for branch in run.submitted):
        return
    for branch in run.submitted:
        if doubts := _left_for_a_copy(run, store, branch):
            yield from _ask(run, store, branch, doubts[:MAX_AT_ONCE])
            return
    yield from _correct(run, store)


def _left_for_a_copy(run: Run, store: Store, branch: Branch) -> list[_Doubt]:
    """Record each conclusion that takes no model, and return the other failures."""
    assert branch.submission is not None and run.verification is not None
    doubts = _doubts(run, store, branch)
    if not doubts:
        return []
    lacking = names.made_up(run, store, run.test_inputs.spec, branch.submission)
    of_its_like: dict[str, FailureCheck] = {}  # Changes with the same names get the same answer.
    for other in run.submitted:
        if other.submission and other.submission.signatures == branch.submission.signatures:
            of_its_like |= run.failure_checks(other.id)
    left: list[_Doubt] = []
    for doubt in doubts:
        needed = [name for name in lacking if names.mentions(doubt.finding.output, name)]
        if needed and not doubt.is_old:
            reason = f"It needs {', '.join(needed)}, which the requirement does not name."
            _record(run, branch, doubt, "untestable", reason=reason)
        elif earlier := of_its_like.get(doubt.test):
            run.verification.failure_checks.append(replace(earlier, branch=branch.id))
        else:
            left.append(doubt)
    return left


def _ask(run: Run, store: Store, branch: Branch, doubts: list[_Doubt]) -> Steps:
    assert branch.submission is not None and run.verification is not None
    criteria = documents.load(store, run.test_inputs.spec, Spec).criteria
    lines: list[str] = []
    for number, doubt in enumerate(doubts, 1):
        lines.append(f"{number}. {doubt.test}{' (an old test)' if doubt.is_old else ''}")
        if doubt.criterion:
            lines.append(f"   Written for the criterion: {criteria[doubt.criterion - 1]}")
    blind_files = load_suite(store, run.test_inputs.suite).files
    tree = layout.overlay(store, run.test_inputs.start, blind_files)
    assignment = Assign(
        task="check-failures",
        values={
            "tests": "\n".join(lines),
            "sources": _sources(run, store, tree, doubts),
            "signatures": names.shown(branch.submission),
        },
        tree=tree,
        context="",
        ends=(CheckFailures.NAME,),
        area="evidence",
    )
    run.verification.asked += 1
    name = f"failures-{run.verification.asked}"
    consult = Consult("failures", subject=branch.id, tests=[doubt.test for doubt in doubts])
    failures = counted(len(doubts), "failure")
    yield notify_people(f"{branch.id}: checking {failures} against the requirement.")
    yield from consults.start(run, run.cards["pm"], name, assignment, consult)


def _sources(run: Run, store: Store, tree: str, doubts: list[_Doubt]) -> str:
    """Return the files of the tests. An old one is as the base has it."""
    texts: dict[str, bytes] = {}
    for doubt in doubts:
        path = file_of(doubt.test)
        title = f"{path}, before the change" if doubt.is_old else path
        if data := trees.read(
            store, run.test_inputs.start if doubt.is_old else tree, path.encode()
        ):
            texts[title] = data
    room = MAX_SOURCE // max(len(texts), 1)
    return "\n\n".join(
        f"# {title}\n{clip(data.decode(errors='replace'), room)}" for title, data in texts.items()
    )


def take_readings(store: Store, run: Run, consult: Consult, report: CheckFailures | str) -> Steps:
    """Record what the copy found. Only the requirement's own words can decide against a test."""
    branch = run.branches[consult.subject]
    requirement = documents.load(store, run.latest_version.requirement, str)
    readings = {} if isinstance(report, str) else {each.test: each for each in report.readings}
    doubts = {doubt.test: doubt for doubt in _doubts(run, store, branch)}
    lines: list[str] = []
    for number, test in enumerate(consult.tests, 1):
        if not (doubt := doubts.get(test)):
            continue
        if reading := readings.get(number):
            check = _take_reading(run, branch, doubt, reading, requirement)
        else:
            why = report if isinstance(report, str) else "The pm's copy said nothing of it."
            check = _record(run, branch, doubt, "unchecked", reason=clip(why, 500))
        lines.append(f"{test}: {check.conclusion}. {check.reason}")
    if lines:
        text = "\n".join(lines)
        yield add_to_decision_log(run, "dispute", text, by=consult.address, branch=branch.id)


def _take_reading(
    run: Run, branch: Branch, doubt: _Doubt, reading: Reading, requirement: str
) -> FailureCheck:
    conclusion = conclusion_of(reading, requirement, is_old=doubt.is_old)
    is_quoted = is_quotation(reading.quote, requirement)
    reason = reading.reason
    if conclusion == "unchecked":
        reason = f"The pm's copy quoted no words of the requirement for this. {reason}"
    return _record(
        run,
        branch,
        doubt,
        conclusion,
        quote=reading.quote if is_quoted else "",
        reason=clip(reason, 500),
        in_spec=reading.finding == "criterion_invented" or doubt.test.startswith(PROMPT),
    )


def conclusion_of(reading: Reading, requirement: str, *, is_old: bool) -> Conclusion:
    """Return what follows from a copy's reading of a test."""
    is_quoted = is_quotation(reading.quote, requirement)
    if is_old:  # It holds unless the requirement says otherwise.
        return "superseded" if reading.finding == "contradicted" and is_quoted else "required"
    if reading.finding == "required":
        return "required" if is_quoted else "unchecked"
    return "untestable" if reading.finding == "other_names" else "invented"


def is_quotation(quote: str, text: str) -> bool:
    """Whether `text` has the words of `quote` in a row, whatever their case and punctuation."""

    def words(written: str) -> str:
        return " ".join(_WORD.findall(written.casefold()))

    parts = [words(part) for part in re.split(r"\.\.\.|…", quote) if words(part)]
    whole = words(text)
    quoted = sum(len(part.split()) for part in parts)
    if quoted < min(MIN_QUOTED, len(whole.split())):
        return False
    return bool(parts) and all(f" {part} " in f" {whole} " for part in parts)


def _record(
    run: Run,
    branch: Branch,
    doubt: _Doubt,
    conclusion: Conclusion,
    *,
    reason: str,
    quote: str = "",
    in_spec: bool = False,
) -> FailureCheck:
    assert run.verification is not None
    check = FailureCheck(
        branch=branch.id,
        test=doubt.test,
        is_old=doubt.is_old,
        criterion=doubt.criterion,
        spec=run.test_inputs.spec,
        suite=run.test_inputs.suite,
        conclusion=conclusion,
        quote=quote,
        reason=reason,
        in_spec=in_spec,
    )
    run.verification.failure_checks.append(check)
    return check


def _correct(run: Run, store: Store) -> Steps:
    """Have the spec or the blind tests put right, once for the same spec and tests."""
    verification = run.verification
    assert verification is not None
    grounds = f"{run.test_inputs.spec} {run.test_inputs.suite}"
    if verification.last_corrected == grounds or verification.corrections >= MAX_CORRECTIONS:
        return
    by_change = [run.failure_checks(branch.id) for branch in run.submitted]
    checks = [check for each in by_change for check in each.values()]
    fit_no_change = [
        check
        for check in checks
        if all(check.test in e and e[check.test].conclusion == "untestable" for e in by_change)
    ]
    invented = [check for check in checks if check.conclusion == "invented"]
    in_spec = [*(check for check in invented if check.in_spec), *fit_no_change]
    superseded = [check for check in checks if check.conclusion == "superseded"]
    if not (invented or in_spec or superseded):
        return
    verification.last_corrected = grounds
    verification.corrections += 1
    if in_spec:
        yield notify_people("The spec goes beyond the requirement, so the pm corrects it.")
        problems = f"It goes beyond the requirement.\n{_listed(in_spec)}"
        yield from amendments.correct_spec(run, store, problems)
    elif superseded:
        tests = list(dict.fromkeys(check.test for check in superseded))
        yield notify_people(f"The requirement supersedes {headline(', '.join(tests), 500)}.")
        yield from amendments.supersede(run, store, tests, superseded[0].reason)
        suspension.retest_outdated_branches(run)
    else:
        problems = _listed(invented)
        yield from specifiers.note_sent_back(run, "tester", problems)
        yield from specifiers.assign(
            run,
            "tester",
            "invented",
            values={"problems": problems},
            renew=True,
            ends=(SubmitTests.NAME, Uphold.NAME),
        )


def _listed(checks: list[FailureCheck]) -> str:
    lines: dict[str, str] = {}
    for check in checks:
        criterion = f", for criterion {check.criterion}" if check.criterion else ""
        lines[check.test] = f"- {check.test}{criterion}: {check.reason}"
    return clip("\n".join(lines.values()), 6000)
