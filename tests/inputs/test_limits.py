"""The manual's limits are the code's, and going past one is cheap."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.marks import heavy

TESTS = Path(__file__).parent.parent
_ROWS = re.findall(r"(?m)^\| (.+) \| (.+) \|$", (TESTS.parent / "docs/limits.md").read_text())
MANUAL = {what: most for what, most in _ROWS if what != "What"}
SLOW = ["A snapshot"]  # A million files take a while to make.


def gives(text, figure):
    return re.search(rf"(?<![\w/-]){figure.replace(',', ',?')}(?![\w/]|,\d)", text)


@pytest.mark.parametrize("rows", [[row for row in MANUAL if row not in SLOW], *heavy(SLOW)])
def test_past_each_limit_comes_its_figure_in_bounded_memory(tmp_path, rows):
    done = subprocess.run(
        [sys.executable, TESTS / "inputs/past_limits.py", tmp_path, *rows],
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
    assert {row for row, _, _ in outcomes} == {*rows}
