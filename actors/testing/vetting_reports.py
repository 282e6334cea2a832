"""Vetting tests in any other language, where the runner's report says which of them are new."""

from ...storage import trees
from ...storage.text import shown
from ...storage.trees import Change
from ..agents.reports import SubmitTests
from . import canary, syntax
from .cases import file_of, function_of
from .vetting import Vetting, stage


class ReportVetting(Vetting):
    def tests(self, files: list[Change], handed_in: SubmitTests) -> dict[str, int]:
        stack, problems = self.runner.stack, self.problems
        superseded = set(map(file_of, self.spec.supersedes))
        for path in {shown(c.path) for c in files if c.old and stack.is_test(c.path)} - superseded:
            problems.append(f"Put {path} back as it was, and write new tests to a new file.")
        for path in sorted(superseded - {shown(change.path) for change in files}):
            problems.append(f"{path} holds a superseded test. Rewrite or remove that.")
        paths = [
            shown(change.path) for change in files if change.new and stack.is_test(change.path)
        ]
        if not paths:
            problems.append(
                f"There is no new test file ({', '.join(stack.files)}). Write it first."
            )
        if problems:
            return {}
        cases = self.attempt(files, paths)
        cases = {
            n: case for n, case in cases.items() if file_of(n) in (*paths, stack.name)
        } or cases
        old = {*self.baseline.passed, *self.baseline.others}
        written = [
            name
            for name in cases
            if "::" in name and file_of(name) in paths
            if name not in old or function_of(name) in self.spec.supersedes
        ]
        if not written and not problems and not self._stubs_build(files, paths):
            self.tried = False
            return self._as_told(files, handed_in)
        self.weigh(files, cases, written)
        if not written and not problems:
            problems.append(f"The runner found no new test in {', '.join(paths)}.")
        return {} if problems else self.criteria(written, handed_in)

    def _stubs_build(self, files: list[Change], paths: list[str]) -> bool:
        """If they do not, that the tests do not is no fault of the tester's."""
        runner = self.runner
        grammars = [syntax.grammar_of(module.path) for module in self.spec.contract]
        if self.spec.kind == "refactor" or all(g and not g.typed for g in grammars):
            return True
        if not all(grammars):
            return False
        tree = stage(runner, self.start, self.spec)
        tests = {change.path: change.new for change in files}
        planted = canary.plant(runner, trees.update(runner.store, tree, tests), paths)
        alone = trees.update(runner.store, planted.tree, dict.fromkeys(tests))
        return planted.outcome(runner.run(alone, planted.files).cases or {}) == "failed"

    def _as_told(self, files: list[Change], handed_in: SubmitTests) -> dict[str, int]:
        store, written = self.runner.store, list[str]()
        sources = {shown(c.path): trees.content(store, c.new) for c in files if c.new}
        for name in (covers.test.strip().rpartition("::")[2] for covers in handed_in.tests):
            if found := [path for path, data in sources.items() if name.encode() in data]:
                written.append(f"{found[0]}::{name}")
            else:
                self.problems.append(f"No file of yours has a test named {name!r}.")
        return self.criteria(written, handed_in)
