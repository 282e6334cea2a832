"""A report as JUnit XML. Its cases fail exactly where the change is not verified."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from ....storage.text import headline, visible, without_ci_commands
from .records import OUTCOME_WORDS, ChangeReport, Outcome, Verification

Result = Literal["failure", "error", "skipped", ""]
_RESULTS: dict[Outcome, Result] = {"refuted": "failure", "unverified": "error", "verified": ""}
_NOT_XML = re.compile("[\ufffe\uffff]")  # Besides those that `visible` escapes.


class _Case(NamedTuple):
    group: str
    name: str
    result: Result
    message: str
    detail: str = ""
    file: str = ""


def junit(report: Verification) -> str:
    """Return a suite for each change, with a case for its verdict, each criterion and finding."""
    root = ElementTree.Element("testsuites", name="folkmoot verify")
    for change in report.changes:
        suite = ElementTree.SubElement(root, "testsuite", name=_text(change.name))
        suite.extend(_elements(list(_cases(report, change))))
        _count(suite)
    _count(root)
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True).decode() + "\n"


def _cases(report: Verification, change: ChangeReport) -> Iterator[_Case]:
    verdict = f"{OUTCOME_WORDS[change.verdict]}. {change.summary}"
    yield _Case("Verdict", "The change is verified", _RESULTS[change.verdict], verdict)
    for criterion in change.criteria:
        name = f"{criterion.number}. {criterion.text}"
        yield _Case("Criteria", name, _RESULTS[criterion.verdict], criterion.evidence)
    for finding in change.findings:
        yield _Case(
            group=finding.title,
            name=finding.subject or finding.title,
            result=_RESULTS[finding.verdict] or "skipped",
            message=finding.message or finding.title,
            detail=finding.as_text(),
            file=report.path_from_root(finding.path) if finding.path else "",
        )


def _elements(cases: list[_Case]) -> Iterator[ElementTree.Element]:
    """Number the cases that share a name, since GitLab would keep only one of them."""
    counts: dict[tuple[str, str], int] = {}
    for case in cases:
        name = _text(headline(case.name, 300))
        count = counts.get((case.group, name), 0) + 1
        counts[case.group, name] = count
        element = ElementTree.Element(
            "testcase", classname=case.group, name=name if count == 1 else f"{name} #{count}"
        )
        if case.file:
            element.set("file", _text(case.file))
        if case.result:
            message = _text(headline(case.message, 300))
            result = ElementTree.SubElement(element, case.result, message=message)
            result.text = _text(case.detail or case.message)
        yield element


def _count(element: ElementTree.Element) -> None:
    tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for attribute, tag in tags.items():
        element.set(attribute, str(len(element.findall(f".//{tag}"))))


def _text(text: str) -> str:
    return without_ci_commands(_NOT_XML.sub("\N{REPLACEMENT CHARACTER}", visible(text)))
