"""The manual's limits are the code's, and going past one is cheap."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name

import pytest

TESTS = Path(__file__).parent.parent
_ROWS = re.findall(r"(?m)^\| (.+) \| (.+) \|$", (TESTS.parent / "docs/limits.md").read_text())
MANUAL = {what: most for what, most in _ROWS if what != "What"}
# Going past these takes a whole run, a cluster or a million files. Only their figures are checked.
DECLARED = {
    "A meeting's question": ["actors.runs.questioning:MAX_QUESTIONS"],
    "A snapshot": ["storage.scan:MAX_FILES"],
    "What a command changes on a worker of the cluster": ["actors.tools.worker:MAX_RETURNED"],
    "A fetch from a git URL": ["storage.git:FETCH"],
    "A goal's plans": ["actors.board.planning:MAX_VERSIONS"],
    "One caller's requests": [
        "runtime.http.guard:AT_ONCE",
        "actors.kernel.supervision:Bucket.BURST",
    ],
    "The store": ["storage.database:MAP_SIZE"],
    "Items of a list in a schema-constrained reply": ["actors.models.constrained:MAX_ITEMS"],
    "A model's context, unless `models.context` is set": ["actors.models.catalog:MAX_WINDOW"],
    "A coding agent's turn": ["actors.agents.programs.turn:MAX_STEPS MAX_TEXT"],
    "A coding agent's prompt, as an argument": ["actors.agents.programs.command:MAX_ARGUMENT"],
    "An MCP server's list of tools": ["actors.tools.servers:MAX_PAGES"],
    "Permission requests for one command": ["actors.agents.asking:MAX_REQUESTS"],
    "A manifest of dependencies": ["actors.tools.dependencies:MAX"],
    "Feedback to a coder": ["actors.testing.feedback:MAX_FAILURES MAX_MESSAGE MAX_FRAMES"],
    "Disputed tests": ["actors.runs.branching:MAX_DISPUTES"],
    "Modules that a coder explains": ["actors.runs.questioning:MAX_EXPLAINED"],
    "Evidence": [
        "actors.evidence.appraisal:MAX_FILES MAX_SOURCE",
        "actors.evidence.graph:MAX_MODULES MAX_SOURCE",
    ],
    "A case of `eval`": ["actors.evidence.grading:SECONDS"],
    "The checks of a task's work": ["actors.board.checks:MAX_FILE MAX_TEXT"],
    "A goal's chat, as it is shown": ["runtime.operations.goals:MAX_CHAT"],
    "Lessons": ["actors.board.learning:MAX_FROM_A_TASK MAX_KEPT"],
    "Folders that a discovery of projects looks at": ["runtime.operations.projects:MAX_FOUND"],
    "A hook": ["actors.plugins.hooks:SECONDS MAX_WAITING"],
}


def gives(text, figure):
    return re.search(rf"(?<![\w/-]){figure.replace(',', ',?')}(?![\w/]|,\d)", text)


def test_past_each_limit_comes_its_figure_in_bounded_memory(tmp_path):
    done = subprocess.run(
        [sys.executable, TESTS / "inputs/past_limits.py", tmp_path],
        env=os.environ | {"PYTHONPATH": str(TESTS)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-1000:] + done.stderr
    outcomes = [json.loads(line) for line in done.stdout.splitlines()]
    wrong = [
        (row, figure, outcome)
        for row, figure, outcome in outcomes
        if not all(gives(text, figure.partition(" (")[0]) for text in (MANUAL[row], outcome))
    ]
    assert not wrong, done.stderr
    assert {row for row, _, _ in outcomes} | DECLARED.keys() == MANUAL.keys()


@pytest.mark.parametrize("row", DECLARED)
def test_the_manual_gives_the_codes_figure(row):
    for module, names in (place.split(":") for place in DECLARED[row]):
        for name in names.split():
            n = resolve_name(f"folkmoot.{module}:{name}")
            size = f"{n >> 30} GiB" if n >> 30 else f"{n >> 20} MiB"
            assert gives(MANUAL[row], f"{n:,}" if n % (1 << 20) else size), name
