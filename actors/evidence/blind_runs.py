"""Running the blind tests on altered copies of a passing branch."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ...storage.content import trees
from ..verdicts.blind import BlindTests
from ..verdicts.judging import Judge
from ..verdicts.runners.cases import file_of, function_of, has_failures
from ..verdicts.runners.observing import Observe
from ..verdicts.runners.report import Report

# A fault that is discarded does not compile, or breaks only a type check.
Fate = Literal["caught", "hung", "missed", "discarded"]


@dataclass
class BlindRuns:
    judge: Judge
    whole_suite: bool = False  # Whether all the tests of a submitted change count with them.
    only: Sequence[str] = ()  # The tests that the runner is asked for. With none, it runs all.
    passing: set[str] = field(default_factory=set[str])  # The blind tests that pass with no fault.
    known_errors: Collection[str] = ()  # The cases that do not.

    def run(
        self, files: Mapping[str, bytes], seconds: int = 0, marked: Sequence[str] = ()
    ) -> Report:
        """Run the blind tests' files on the branch, with `files` in the place of its own."""
        runner = self.judge.inputs.runner
        store = runner.store
        layout = self.judge.work.layout
        tree = layout.delivered if self.whole_suite else layout.guarded
        for path, data in files.items():
            old = trees.lookup(store, tree, path.encode())
            new = trees.put_bytes(store, data, old.kind if old else "file")
            tree = trees.update(store, tree, {path.encode(): new})
        test_files = [] if self.whole_suite else sorted(set(map(file_of, self.judge.suite.tests)))
        return runner.run(tree, test_files, seconds, Observe(self.only, marked=marked))

    def expect(self, report: Report) -> None:
        """Take `report` for what the tests give when there is no fault."""
        cases = report.cases or {}
        blind = BlindTests(self.judge.inputs, self.judge.suite).criteria(cases)
        self.passing = passed(report) if self.whole_suite else passed(report) & blind.keys()
        self.known_errors = cases.keys() - passed(report)

    def all_pass(self, report: Report) -> bool:
        """Cases are counted by their function, since their ids may change from run to run."""
        return Counter(map(function_of, self.passing)) <= Counter(map(function_of, passed(report)))

    def fate(self, report: Report, unbuilt: str) -> Fate:
        """Return what became of a fault, by the `report` of a run with it.

        `unbuilt` is a pattern for what a compiler says against it. Python has none.
        """
        if not unbuilt:
            return "missed" if self.all_pass(report) else "caught"
        cases = report.cases or {}
        new = {test: case for test, case in cases.items() if test not in self.known_errors}
        functions = set(map(function_of, self.passing))
        for test, case in new.items():
            is_blind = function_of(test) in functions
            if is_blind and case.outcome == "failed" and "TypeCheckError" not in case.message:
                return "caught"
        errors = [f"{c.message}\n{c.detail}" for c in new.values() if c.outcome != "passed"]
        if not self.all_pass(report):
            errors.append(report.output)
        if any(re.search(unbuilt, error) for error in errors):
            return "discarded"
        if report.timed_out:
            return "hung"
        has_broken = report.exit_code or not cases or has_failures(new)
        return "caught" if has_broken and not self.all_pass(report) else "missed"


def passed(report: Report) -> set[str]:
    return {name for name, case in (report.cases or {}).items() if case.outcome == "passed"}
