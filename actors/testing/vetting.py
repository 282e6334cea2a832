"""Checking the tester's work against the stubs, before any branch is judged by it."""

import ast
import math
import zlib
from dataclasses import dataclass

from ...storage import trees
from ...storage.text import headline, shown
from ...storage.trees import Change
from ..agents.reports import Spec, SubmitTests
from . import contract, junit, layout, source
from .junit import Case
from .records import Baseline, Suite
from .runner import Runner

# In a test's own frame these mean that it is broken, and no code could make it pass.
BROKEN = ("NameError", "UnboundLocalError", "ImportError", "ModuleNotFoundError", "SyntaxError")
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
    paths = {junit.file_of(test).encode() for test in spec.supersedes}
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

    def vet(self, tree: str, handed_in: SubmitTests) -> tuple[Suite, list[str]]:
        files = self._files(tree)
        problems: list[str] = []
        written = self._written(files, problems)
        if not written and not problems:
            problems.append(
                "There is no new `def test_...():` in a file named test_*.py. Write it first."
            )
        criteria = self._criteria(written, handed_in, problems)
        tests = {} if problems else self._try(files, criteria, problems)
        held_out = _held_out(tests, self.runner.setup.tests.hold_out)
        return Suite(files, tests, held_out, handed_in.questions), problems[:MAX_PROBLEMS]

    def _files(self, tree: str) -> list[Change]:
        """What the tester did to the tests. Whatever it did to the code is dropped."""
        store = self.runner.store
        paths = [*trees.files(store, tree), *trees.files(store, self.start)]
        sides = layout.Sides(paths, map(junit.file_of, self.baseline.passed))
        given = desk(self.runner, self.start, self.spec, self.sees_start)
        return [
            Change(c.path, trees.leaf(trees.lookup(store, self.start, c.path)), trees.leaf(c.new))
            for c in trees.diff(store, given, tree)
            if sides.of_tests(c.path) and (trees.leaf(c.old) or trees.leaf(c.new))
        ]

    def _written(self, files: list[Change], problems: list[str]) -> list[str]:
        """The test functions that are new or rewritten."""
        store, written = self.runner.store, list[str]()
        stale = {test for test in self.spec.supersedes if self._is_defined(test)}
        for change in (change for change in files if change.path.endswith(b".py")):
            path = shown(change.path)
            old = _tests(source.parsed(change.old and trees.content(store, change.old)), path)
            try:
                new = _tests(
                    source.parse(trees.content(store, change.new)) if change.new else None, path
                )
            except SyntaxError as error:
                line = headline(error.text or "", 200)
                problems.append(f"{path}:{error.lineno}: SyntaxError: {error.msg}, in: {line}")
                return []
            changed = {name for name in old if new.get(name) != old[name]}
            stale -= changed
            for name in sorted(changed - set(self.spec.supersedes)):
                problems.append(f"{name} is not superseded. Put it back as it was.")
            if layout.is_test_file(change.path) or old:
                written += [name for name in new if new[name] != old.get(name)]
        problems += [f"{name} is superseded. Rewrite or remove it." for name in sorted(stale)]
        return written

    def _is_defined(self, test: str) -> bool:
        path = junit.file_of(test)
        data = trees.read(self.runner.store, self.start, path.encode())
        return test in _tests(source.parsed(data), path)

    def _criteria(
        self, written: list[str], handed_in: SubmitTests, problems: list[str]
    ) -> dict[str, int]:
        count = len(self.spec.criteria)
        named = {
            junit.function_of(f"::{covers.test.strip().removesuffix('()')}"): covers.criterion
            for covers in handed_in.tests
            if 1 <= covers.criterion <= count
        }
        criteria = {
            test: number
            for test in written
            for name, number in sorted(named.items(), key=lambda item: len(item[0]))
            if f"::{test}".endswith(name)
        }
        if loose := [test.partition("::")[2] for test in written if test not in criteria]:
            problems.append(
                f"Tie each of these to a criterion from 1 to {count}: {', '.join(loose)}"
            )
        return criteria

    def _try(
        self, files: list[Change], criteria: dict[str, int], problems: list[str]
    ) -> dict[str, int]:
        runner, kind = self.runner, self.spec.kind
        tree = layout.overlay(runner.store, stage(runner, self.start, self.spec), files)
        paths = sorted({junit.file_of(test) for test in criteria})
        report = runner.pytest(tree, paths)
        cases = report.cases or {"pytest": junit.from_output(report.output, "It found no tests.")}
        own = {shown(change.path) for change in files}
        tests = {name: n for name in cases if (n := criteria.get(junit.function_of(name)))}
        for name, case in cases.items():
            if name in tests and case.outcome == "skipped":
                problems.append(f"{name} is skipped, and a skipped test is no pass.")
            elif case.outcome != "passed" and (
                "::" not in name or (name in tests and (kind == "refactor" or _broken(case, own)))
            ):
                problems.append(f"{name}: {self._describe(case, own)}")
        if any("NameError" in problem for problem in problems):
            lines = "; ".join(contract.imports(self.spec.contract))
            problems.insert(0, f"Each test file must import what it uses. {lines}")
        if report.timed_out:
            problems.append(f"They took more than {runner.setup.tests.timeout} s.")
        if problems and kind == "refactor":
            problems.insert(0, "In a refactor the tests must pass on the code as it is now.")
        if not problems and (unseen := set(criteria) - set(map(junit.function_of, tests))):
            problems.append(f"pytest did not run these: {', '.join(sorted(unseen))}")
        if not problems and kind == "change" and all(cases[t].outcome == "passed" for t in tests):
            problems.append(
                "All of them pass already. Some test must fail until the change is made."
            )
        return tests

    def _describe(self, case: Case, own: set[str]) -> str:
        """A message may hold values of the starting code, which a strict card withholds."""
        frames = junit.frames(case)
        mine = [f"{path}:{line}" for path, line in frames if path in own]
        said = case.message if self.sees_start else junit.exception_of(case) or case.outcome
        return headline(said, 300) + (f" (at {mine[-1]})" if mine else "")


def _held_out(tests: dict[str, int], share: float) -> list[str]:
    """By a hash of the name, so a revision keeps most choices. Each criterion keeps a case."""
    kept: set[int] = set()
    spare: list[str] = []
    for name in sorted(tests, key=lambda name: zlib.crc32(name.encode())):
        spare += [name] if tests[name] in kept else []
        kept.add(tests[name])
    return sorted(spare[: math.ceil(share * len(tests))])


def _tests(module: ast.Module | None, path: str) -> dict[str, str]:
    functions = source.functions(module) if module else {}
    return {
        f"{path}::{name}": ast.dump(function)
        for name, function in functions.items()
        if function.name.startswith("test") and not any(map(_is_fixture, function.decorator_list))
    }


def _is_fixture(decorator: ast.expr) -> bool:
    return ast.unparse(decorator).partition("(")[0].endswith("fixture")


def _broken(case: Case, own: set[str]) -> bool:
    frames = junit.frames(case)
    if case.outcome == "error" and not frames:  # Such as a fixture that does not exist.
        return True
    return junit.exception_of(case) in BROKEN and bool(frames) and frames[-1][0] in own
