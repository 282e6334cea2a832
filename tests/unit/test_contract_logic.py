"""A tester does not fork a context in which the pm wrote the code."""

import pytest
from folkmoot.actors.agents.control_tools.reports import Module, Spec
from folkmoot.actors.settings import runner_profiles
from folkmoot.actors.verdicts import specs
from folkmoot.actors.verdicts.records import Baseline


@pytest.mark.parametrize(
    ("runner", "path", "signatures", "had_logic"),
    [
        ("pytest", "a.py", "def add(a, b)", False),
        ("pytest", "a.py", "def add(a, b):  # Sums them.\n    raise NotImplementedError", False),
        ("pytest", "a.py", 'def add(a, b):\n    """Return the sum."""\n    pass', False),
        ("pytest", "a.py", "def add(a, b):\n    return a + b", True),
        ("go", "a.go", "package a\n\n// Add sums.\nfunc Add(a, b int) int {}", False),
        ("vitest", "a.ts", "export function add(a: number, b: number): number {}", False),
        ("vitest", "a.ts", "export function add(a, b) { return a + b; }", True),
    ],
)
def test_only_code_in_a_body_counts_as_logic(runner, path, signatures, had_logic):
    written = Spec("change", "Add.", ["It adds."], [Module(path, signatures)])
    accepted, problems = specs.check(written, "", runner_profiles.shipped(runner), Baseline(), True)
    assert not problems and specs.had_logic(written, accepted) == had_logic
