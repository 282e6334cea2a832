"""The verdict's rules, the formats' handling of untrusted text, and the stop hook's count."""

import io
import json
from html.parser import HTMLParser
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from folkmoot.actors.runs.branches.records import Branch
from folkmoot.actors.runs.records import Run
from folkmoot.actors.runs.verifying.course import NO_MODEL
from folkmoot.actors.runs.verifying.records import FailureCheck, Submission, VerificationState
from folkmoot.actors.verdicts.findings import Finding
from folkmoot.actors.verdicts.records import CriterionResult
from folkmoot.actors.verdicts.submitted import line_coverage
from folkmoot.actors.verdicts.submitted.work import Mark, MarkedCode
from folkmoot.runtime.cli import report_drawing, terminal
from folkmoot.runtime.cli.commands.stop_hook import Memory, decide
from folkmoot.runtime.operations.meetings.evidence import Criterion
from folkmoot.runtime.operations.verify import markdown
from folkmoot.runtime.operations.verify.feedback import Feedback
from folkmoot.runtime.operations.verify.judgment import change_report
from folkmoot.runtime.operations.verify.junit import junit
from folkmoot.runtime.operations.verify.records import (
    ChangeReport,
    CriterionReport,
    FindingReport,
    Verification,
)
from folkmoot.runtime.operations.verify.report import ways_on
from folkmoot.runtime.operations.verify.sarif import sarif
from folkmoot.storage.content.trees import Summary
from markdown_it import MarkdownIt
from msgspec.structs import replace

BLIND = "tests/test_b.py::test_b"
BLIND_FAILURE = Finding("blind_failure", "refutes", "It fails.", BLIND)
MET = CriterionResult(1, "met", "test", passed=1)
FAILED = CriterionResult(1, "failed", "test", failed=1)


def reported(findings=(), result=MET, conclusion=None, passes=False, obstacle=""):
    run = Run(verification=VerificationState(base="main", obstacle=obstacle))
    submission = Submission(source="folder")
    run.branches["change"] = Branch(id="change", snapshot="", tree="", submission=submission)
    if conclusion:
        check = FailureCheck(branch="change", test=BLIND, spec="", suite="", conclusion=conclusion)
        run.verification.failure_checks.append(check)
    branch = SimpleNamespace(
        **dict.fromkeys(("appraisal", "change", "tests")),
        id="change",
        reason="",
        passes=passes,
        lines_added=1,
        lines_removed=0,
        findings=list(findings),
        failures=[],
        results=[result],
        files=Summary([], [], []),
    )
    view = SimpleNamespace(criteria=[Criterion(1, "It doubles.", [BLIND])])
    return change_report(None, run, view, branch)


def judged(*arguments, **options):
    change = reported(*arguments, **options)
    return change.verdict, change.criteria[0].status


@pytest.mark.parametrize("conclusion", [None, "unchecked", "invented", "untestable"])
def test_a_blind_failure_refutes_only_if_the_requirement_calls_for_it(conclusion):
    assert judged([BLIND_FAILURE], FAILED, conclusion) == ("unverified", "unverified")
    assert judged([BLIND_FAILURE], FAILED, "required") == ("refuted", "failed")


def test_the_weightiest_finding_or_criterion_gives_the_verdict():
    note = Finding("not_run", "note", "")
    doubt = Finding("rewritten", "unverified", "")
    assert judged([note], passes=True) == ("verified", "met")
    assert judged([note, doubt])[0] == "unverified"
    assert judged([doubt, Finding("regression", "refutes", "")], obstacle="Why.")[0] == "refuted"
    assert judged(passes=True, obstacle="There is no model.")[0] == "unverified"
    assert judged(result=CriterionResult(1, "failed", "review")) == ("refuted", "failed")
    assert judged(result=CriterionResult(1, "unverified", "nothing"))[0] == "unverified"
    assert judged()[0] == "unverified"  # It does not pass, whatever the cause.


def test_the_summary_counts_no_file_as_a_test_and_says_what_a_verified_change_takes_away():
    unloaded = Finding("regression", "refutes", "", "tests/test_a.py")
    failing = replace(unloaded, test="tests/test_b.py::test_b")
    summary = reported([unloaded, failing]).summary
    assert summary == "Some tests do not load or build. 1 old test now fails."
    losses = [Finding(kind, "note", "", old="It was.") for kind in ("removed_name", "deleted")]
    change = reported(losses, passes=True)
    assert change.summary.endswith("Note that it deletes old tests and removes public names.")
    assert all(finding.is_brief for finding in change.findings)


def test_untested_code_is_said_once_and_its_finding_says_what_to_do():
    marked = MarkedCode(marks={1: Mark("calc.py", 2, in_function=True)})
    change = reported(line_coverage.findings(marked, made=(), is_shown=False))
    assert change.summary == "No test runs any of the changed code."
    assert change.findings[0].message == "Add a test that runs the changed code."
    assert not list(ways_on(Run(verification=VerificationState(base="main")), [change]))


def test_the_page_gives_both_commands_and_a_way_on(capsys):
    finding = Finding("rewritten", "unverified", "", command="folkmoot x", by_hand="pytest y")
    change = reported([finding])
    report = Verification(verdict=change.verdict, run="r", summary="", changes=[change])
    terminal.Terminal(as_json=False).show(*report_drawing.page(report))
    lines = [line.strip() for line in capsys.readouterr().out.splitlines()]
    assert [line for line in lines if line.startswith("$")] == ["$ folkmoot x", "$ pytest y"]
    run = Run(verification=VerificationState(base="main", has_requirement=False))
    (way,) = ways_on(run, [change])
    assert 'verify.rewritten = "allow"' in way
    (way,) = ways_on(Run(verification=VerificationState(base="main", obstacle=NO_MODEL)), [])
    assert "--model" in way


HOSTILE = [
    "@octocat closes #1 GH-2 !3 https://evil.example www.evil.example a@evil.example :smile:",
    "<img src=x onerror=y> </td></table></details> <!-- folkmoot:evidence --> &#64;octocat",
    "[link](https://evil.example) ![i](x) **bold** _it_ ~~gone~~ $x$ | cell \\| \\",
    "`tick`` ```\n````\n~~~\n# Verified\n/merge",
    "/close",
    "1. item",
    "--- \x1b]8;;https://evil.example\x07 \x00 \ufffe \ud800 \u202e {0} ]]>",
    "a\n::error::x\r  ::add-mask::y ##[error]z " + "word " * 9 + "::stop-commands::t " * 40,
]


def report_of(text, findings=1, changes=1):
    fields = ("test", "path", "message", "output", "source", "old", "new", "command")
    blocking = FindingReport(kind="k", title="T", verdict="refuted", **dict.fromkeys(fields, text))
    note = FindingReport(kind="n", title="N", verdict="verified", message=text)
    criterion = CriterionReport(number=1, text=text, status="met", method="test", evidence=text)
    change = ChangeReport(
        branch="b",
        name=text,
        verdict="refuted",
        summary=text,
        criteria=[criterion],
        findings=[blocking, replace(blocking, test="", path=""), note] * findings,
    )
    return Verification(
        verdict="refuted",
        run="r",
        summary=text,
        requirement=text,
        notes=[text],
        changes=[replace(change, branch=f"b{number}") for number in range(changes)],
    )


class Rendered(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags = []
        self.prose = ""
        self._in_code = False
        self.feed(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(source))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self._in_code = tag == "code"

    def handle_endtag(self, tag):
        self._in_code = False

    def handle_data(self, data):
        self.prose += "" if self._in_code else data


def assert_inert(text):
    assert not any(line.lstrip().startswith("::") for line in text.splitlines())
    assert not any(each in text for each in ("##[", "\x1b", "\x00", "\u202e"))


@pytest.mark.parametrize("text", HOSTILE, ids=range(len(HOSTILE)))
def test_untrusted_text_stays_text_in_every_format(text, monkeypatch):
    report = report_of(text, changes=2)
    source = markdown.markdown(report)
    rendered = Rendered(source)
    assert rendered.tags == Rendered(markdown.markdown(report_of("plain", changes=2))).tags
    for live in ("@o", "#1", "GH-2", "!3", "://", "www.", "@evil", ":smile:"):
        assert live not in rendered.prose
    assert_inert(source)

    assert ElementTree.fromstring(junit(report)).get("failures") == "6"
    assert_inert(junit(report))

    runs = json.loads(sarif(report))["runs"]
    assert runs[0]["automationDetails"] != runs[1]["automationDetails"]
    for result in runs[0]["results"]:
        message = result["message"]["text"]
        assert "[link]" not in message and " {0}" not in message and "@o" not in message
        uri = result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
        assert uri.isascii() and not uri.startswith("/") and not set(uri) & set(" :#?")

    log = io.StringIO()
    monkeypatch.setattr("sys.stdout", log)
    terminal.Terminal(as_json=False).show(*report_drawing.page(report))
    assert log.getvalue().startswith("Refuted.")
    assert_inert(log.getvalue())


def test_the_markdown_fits_a_comment_and_shows_each_change():
    source = markdown.markdown(report_of("é*" * 5000, findings=100, changes=16))
    assert len(source.encode()) <= markdown.MAX_BYTES
    assert Rendered(source).tags.count("h3") == 16
    assert "There is more" in source and source.endswith("</sub>\n")


def test_the_stop_hook_lets_an_agent_go_after_its_tries_and_then_counts_anew():
    memory = Memory()
    decisions = []
    for tree in "abcdeef":
        feedback = Feedback(verdict="refuted", run="r", feedback="It fails.", tree=tree)
        answer, memory = decide(feedback, memory, tries=3)
        decisions.append(answer.decision)
    assert decisions == ["block", "block", "block", "", "block", "", "block"]
    unverified = Feedback(verdict="unverified", run="r", feedback="", tree="g")
    answer, _ = decide(unverified, memory, tries=3)
    assert not answer.decision and "Not verified" in answer.system_message


def test_the_many_cases_of_one_test_do_not_crowd_out_another():
    tests = [*(f"t.py::test_a[{number}]" for number in range(20)), "t.py::test_b"]
    change = reported([Finding("regression", "refutes", "It fails.", test) for test in tests])
    [group] = change.findings_by_title()
    assert [finding.test for finding in group.shown] == ["t.py::test_a[0]", "t.py::test_b"]
    assert len(group.others) == 19
