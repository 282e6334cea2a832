"""A report as SARIF 2.1.0, within the rules of GitHub's code scanning."""

import importlib.metadata
import json
import re
from typing import Any
from urllib.parse import quote

from ....storage.text import clean, clip, unlinked, visible, without_ci_commands
from .records import ChangeReport, FindingReport, Outcome, Verification

SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
MAX_RESULTS = 5000  # Of one change. GitHub shows no more.
MAX_MESSAGE = 4000
_LEVELS: dict[Outcome, str] = {"refuted": "error", "unverified": "warning", "verified": "note"}
Json = dict[str, Any]


def sarif(report: Verification) -> str:
    """Return a SARIF run for each change, with a result for each finding."""
    runs = [_run(report, change) for change in report.changes]
    return json.dumps({"$schema": SCHEMA, "version": "2.1.0", "runs": runs}, indent=2) + "\n"


def _run(report: Verification, change: ChangeReport) -> Json:
    findings = change.findings[:MAX_RESULTS]
    rules = {finding.kind: _rule(finding) for finding in findings}
    driver = {
        "name": "Folkmoot",
        "version": importlib.metadata.version("folkmoot"),
        "rules": list(rules.values()),
    }
    run: Json = {
        "tool": {"driver": driver},
        "results": [_result(report, change, finding) for finding in findings],
        "properties": {"verdict": change.verdict, "run": report.run},
    }
    if len(report.changes) > 1:  # GitHub refuses two runs of one tool in the same category.
        run["automationDetails"] = {"id": f"folkmoot/{change.branch}/"}
    return run


def _rule(finding: FindingReport) -> Json:
    return {
        "id": finding.kind,
        "shortDescription": {"text": finding.title},
        "fullDescription": {"text": f"{finding.title}, as found by folkmoot verify."},
        "help": {"text": "An error refutes the change, and a warning leaves it not verified."},
    }


def _result(report: Verification, change: ChangeReport, finding: FindingReport) -> Json:
    """GitHub needs a file and a line. A finding with none is put on the first changed file."""
    path = clean(finding.path or next(iter(change.files), "."))
    location = {
        "artifactLocation": {"uri": quote(report.path_from_root(path)), "uriBaseId": "%SRCROOT%"},
        "region": {"startLine": finding.line or 1},
    }
    heading = ": ".join(filter(None, (finding.title, finding.test)))
    return {
        "ruleId": finding.kind,
        "level": _LEVELS[finding.verdict],
        "message": {"text": _message(f"{heading}\n{finding.as_text()}".strip())},
        "locations": [{"physicalLocation": location}],
    }


def _message(text: str) -> str:
    """In a message, square brackets would make a link, and braces a placeholder."""
    text = without_ci_commands(unlinked(visible(clip(text, MAX_MESSAGE))))
    return re.sub(r"[{}]", r"\g<0>\g<0>", re.sub(r"[\\\[\]]", r"\\\g<0>", text))
