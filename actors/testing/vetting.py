"""Checking the tester's work against the stubs, before any branch is judged by it."""

import math
import zlib
from collections.abc import Collection
from dataclasses import dataclass, field

from ...storage import trees
from ...storage.text import headline, shown
from ...storage.trees import Change
from ..agents.reports import Spec, SubmitTests
from . import contract, layout
from .cases import Case, Cases, exception_of, file_of, frames_of, from_output, function_of, goes_by
from .records import Baseline, Suite
from .runner import Runner

# In a test's own frame these mean that it is broken, and no code could make it pass.
BROKEN = (
    "NameError",
    "UnboundLocalError",
    "ImportError",
    "ModuleNotFoundError",
    "SyntaxError",
    "ReferenceError",
)
MAX_PROBLEMS = 10


def stage(runner: Runner, start: str, spec: Spec) -> str:
    """What the tests are checked against. A refactor's tests must pass on the code as it is."""
    return (
        start if spec.kind == "refactor" else contract.stubbed(runner.store, start, spec.contract)
    )


def desk(runner: Runner, start: str, spec: Spec, sees_start: bool) -> str:
    """The tester's workspace."""
    if sees_start:
        return stage(runner, start, spec)
    paths = {file_of(test).encode() for test in spec.supersedes}
    files = {path: trees.lookup(runner.store, start, path) for path in paths}
    tree = trees.update(runner.store, trees.EMPTY, files)
    return contract.stubbed(runner.store, tree, spec.contract)


@dataclass
class Vetting:
    runner: Runner
    start: str
    spec: Spec
    baseline: Baseline
    sees_start: bool
    problems: list[str] = field(default_factory=list[str])
    tried: bool = True  # Whether the tests could be run against the stubs.

    def tests(self, files: list[Change], handed_in: SubmitTests) -> dict[str, int]:
        """The new tests, each with its criterion. It adds to `problems`."""
        raise NotImplementedError

    def vet(self, tree: str, handed_in: SubmitTests) -> tuple[Suite, list[str]]:
        files = self._files(tree)
        tests = self.tests(files, handed_in)
        held_out = _held_out(tests, self.runner.setup.tests.hold_out)
        suite = Suite(files, tests, held_out, handed_in.questions, self.tried)
        return suite, self.problems[:MAX_PROBLEMS]

    def _files(self, tree: str) -> list[Change]:
        """What the tester did to the tests. Whatever it did to the code is dropped."""
        store = self.runner.store
        paths = [*trees.files(store, tree), *trees.files(store, self.start)]
        sides = layout.Sides(self.runner.stack, paths, map(file_of, self.baseline.passed))
        given = desk(self.runner, self.start, self.spec, self.sees_start)
        return [
            Change(c.path, trees.leaf(trees.lookup(store, self.start, c.path)), trees.leaf(c.new))
            for c in trees.diff(store, given, tree)
            if sides.of_tests(c.path) and (trees.leaf(c.old) or trees.leaf(c.new))
        ]

    def criteria(self, written: list[str], handed_in: SubmitTests) -> dict[str, int]:
        count = len(self.spec.criteria)
        named = {
            function_of(f"::{covers.test.strip().removesuffix('()')}")[2:]: covers.criterion
            for covers in handed_in.tests
            if 1 <= covers.criterion <= count
        }
        criteria = {
            test: number
            for test in written
            for name, number in sorted(named.items(), key=lambda item: len(item[0]))
            if goes_by(function_of(test), name) or f"::{name} > " in test
        }
        if loose := [test.partition("::")[2] for test in written if test not in criteria]:
            self.problems.append(
                f"Tie each of these to a criterion from 1 to {count}: {', '.join(loose)}"
            )
        return criteria

    def attempt(self, files: list[Change], paths: list[str]) -> Cases:
        """Run the tests in `paths` against the stubs."""
        runner = self.runner
        tree = layout.overlay(runner.store, stage(runner, self.start, self.spec), files)
        if (report := runner.run(tree, paths)).timed_out:
            self.problems.append(f"They took more than {runner.setup.tests.timeout} s.")
        return report.cases or {runner.stack.name: from_output(report.output, "It found no tests.")}

    def weigh(self, files: list[Change], cases: Cases, tests: Collection[str]) -> None:
        own, kind, problems = {shown(c.path) for c in files}, self.spec.kind, self.problems
        for name, case in cases.items():
            if name in tests and case.outcome == "skipped":
                problems.append(f"{name} is skipped, and a skipped test is no pass.")
            elif case.outcome != "passed" and (
                "::" not in name or (name in tests and (kind == "refactor" or _broken(case, own)))
            ):
                problems.append(f"{name}: {self._describe(case, own)}")
        if problems and kind == "refactor":
            problems.insert(0, "In a refactor the tests must pass on the code as it is now.")
        if not problems and kind == "change" and {cases[t].outcome for t in tests} == {"passed"}:
            problems.append(
                "All of them pass already. Some test must fail until the change is made."
            )

    def _describe(self, case: Case, own: set[str]) -> str:
        """A message may hold values of the starting code, which a strict card withholds."""
        frames = frames_of(case)
        mine = [f"{path}:{line}" for path, line in frames if path in own]
        said = case.message if self.sees_start else exception_of(case) or case.outcome
        return headline(said, 300) + (f" (at {mine[-1]})" if mine else "")


def _held_out(tests: dict[str, int], share: float) -> list[str]:
    """By a hash of the name, so a revision keeps most choices. Each criterion keeps a case."""
    kept: set[int] = set()
    spare: list[str] = []
    for name in sorted(tests, key=lambda name: zlib.crc32(name.encode())):
        spare += [name] if tests[name] in kept else []
        kept.add(tests[name])
    return sorted(spare[: math.ceil(share * len(tests))])


def _broken(case: Case, own: set[str]) -> bool:
    frames = frames_of(case)
    if case.outcome == "error" and not frames:  # Such as a fixture that does not exist.
        return True
    return exception_of(case) in BROKEN and bool(frames) and frames[-1][0] in own
