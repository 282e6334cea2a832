"""Vetting tests in Python, whose source says which of them are new."""

import ast

from ...storage import trees
from ...storage.text import headline, shown
from ...storage.trees import Change
from ..agents.reports import SubmitTests
from . import contract, source
from .cases import file_of, function_of
from .vetting import Vetting


class PythonVetting(Vetting):
    def tests(self, files: list[Change], handed_in: SubmitTests) -> dict[str, int]:
        problems = self.problems
        written = self._written(files)
        if not written and not problems:
            problems.append(
                "There is no new `def test_...():` in a file named test_*.py. Write it first."
            )
        criteria = self.criteria(written, handed_in)
        if problems:
            return {}
        cases = self.attempt(files, sorted({file_of(test) for test in criteria}))
        tests = {name: n for name in cases if (n := criteria.get(function_of(name)))}
        self.weigh(files, cases, tests)
        if any("NameError" in problem for problem in problems):
            lines = "; ".join(contract.imports(self.spec.contract))
            problems.insert(0, f"Each test file must import what it uses. {lines}")
        if not problems and (unseen := set(criteria) - set(map(function_of, tests))):
            problems.append(f"pytest did not run these: {', '.join(sorted(unseen))}")
        return tests

    def _written(self, files: list[Change]) -> list[str]:
        """The test functions that are new or rewritten."""
        store, written, problems = self.runner.store, list[str](), self.problems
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
            if self.runner.stack.is_test(change.path) or old:
                written += [name for name in new if new[name] != old.get(name)]
        problems += [f"{name} is superseded. Rewrite or remove it." for name in sorted(stale)]
        return written

    def _is_defined(self, test: str) -> bool:
        path = file_of(test)
        data = trees.read(self.runner.store, self.start, path.encode())
        return test in _tests(source.parsed(data), path)


def _tests(module: ast.Module | None, path: str) -> dict[str, str]:
    functions = source.functions(module) if module else {}
    return {
        f"{path}::{name}": ast.dump(function)
        for name, function in functions.items()
        if function.name.startswith("test") and not any(map(_is_fixture, function.decorator_list))
    }


def _is_fixture(decorator: ast.expr) -> bool:
    return ast.unparse(decorator).partition("(")[0].endswith("fixture")
