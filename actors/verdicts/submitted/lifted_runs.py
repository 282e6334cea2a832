"""Running the tests that a change brings and switches off, to see whether they hide a break."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from ....storage.content import trees
from ....storage.text import clip, path_text
from ..findings import Effect, Finding
from ..runners.cases import Case, Cases, file_of, is_within, load_failure
from ..runners.report import Report
from .old_tests import MAX_TEXT
from .reruns import Confirmed, cases_of, failures_among, run_alone
from .switched_off import SwitchedOff

_NO_MODULE = re.compile(r"No module named '(\w+)")
_WANTS_SOMETHING = re.compile(
    r"(?i)network is unreachable|connection ?(refused|error)|name resolution|name or service not"
    r"|gaierror|URLError|ProxyError|tunnel connection|no such host|dial tcp|fetch failed"
    r"|ECONNREFUSED|ENOTFOUND|EAI_AGAIN|ENETUNREACH|UnknownHost|ConnectException|failed to lookup"
    r"|cannot find (module|package) '[^./]|no required module|ClassNotFound|not natively supported"
    r"|command not found|: not found|exit status 127|executable file not found|spawn\w* \S+ ENOENT"
    r"|cannot run program|kind: NotFound"
)
_NO_PROGRAM = re.compile(r"(?s)_execute_child.*FileNotFoundError")
_EXPECTS_FAILURE = re.compile(r"\s*(it|test)(\.\w+)*\.(fails|failing)\b")
_OFF = "The change adds or edits it, and switches it off."


@dataclass
class LiftedRuns(SwitchedOff):
    """Call `findings`. It makes no run unless there is such a test."""

    tree: str = ""  # With the tests switched on.
    confirmed: Confirmed = field(default_factory=Confirmed)

    def findings(
        self, known: Collection[str], confirm: Callable[[str, list[str], Cases], Confirmed]
    ) -> Iterator[Finding]:
        """Yield what becomes of those tests, other than the `known` ones, which refute already."""
        settled = set(map(self.after.family, known))
        yield from self._expected_failures(self.own, settled)
        if not self.brought and not self.selecting_all:
            return
        files = sorted({file for path in self.brought for file in self.files_under(path)})
        report = self._run(files)
        cases = cases_of(report)
        if report.timed_out or report.cases is None:
            why = "They ran out of time." if report.timed_out else cases["."].message
            message = "The change switches off new or edited tests, which cannot be run."
            yield Finding("skipped", "unverified", message, path="".join(files[:1]), output=why)
            return
        for file in files:
            if file not in map(file_of, cases) and not load_failure(file, cases):
                yield self._finding(file, "unverified", "It gives no result when switched on.")
        switched_on = {
            test: case
            for test, case in cases.items()
            if self.after.family(test) not in settled and self._is_switched_on(test, case)
        }
        yield from self._expected_failures(switched_on, settled)
        yield from self._judge(switched_on, confirm)

    def _run(self, files: list[str]) -> Report:
        inputs = self.work.inputs
        inputs.runner.job.progress = "running the tests that the change switches off"
        tree = self.with_skips_lifted(self.work.change, self.after, self.brought)
        self.tree = trees.update(inputs.store, tree, self.selecting_all)
        if self.selecting_all:  # To name a file would undo what the base leaves out too.
            return inputs.runner.run(self.tree, seconds=inputs.time_limit)
        return run_alone(inputs.runner, self.tree, files, inputs.time_limit)

    def _is_switched_on(self, test: str, case: Case) -> bool:
        """Whether a case of the lifted run is one that the change answers for, and did not run."""
        own = self.own.get(test)
        if own and (own.outcome != "skipped" or own == case):
            return False
        if "::" in test:
            return self._is_the_changes(test)
        # Go blames each file of a package that does not build.
        is_bystander = test.endswith(".go") and test not in self.brought
        return not is_bystander and not self._is_superseded(test)

    def _is_superseded(self, file: str) -> bool:
        """Whether a file has no new test, and the requirement supersedes all its old ones."""
        inputs = self.work.inputs
        old = [test for test in inputs.baseline.passed if file_of(test) == file]
        functions = (block for block in self.after.blocks_in(file) if block.is_function)
        is_old = bool(old) and all(map(self.earlier, functions))
        return is_old and all(is_within(test, inputs.spec.supersedes) for test in old)

    def _is_the_changes(self, test: str) -> bool:
        inputs = self.work.inputs
        at_base = inputs.old_cases.get(test)
        if (at_base and at_base.outcome in ("failed", "error")) or self.failed_before(test):
            return False
        block = self.after.block_of(test)
        old = self.earlier(block) if block else None
        if not block or not old:
            return bool(block) or not at_base
        if self.is_edited(old, block):
            return True
        if at_base:
            return at_base.outcome == "passed" and not is_within(test, inputs.spec.supersedes)
        return test in self._new_tests and not self.was_off(old)

    @cached_property
    def _new_tests(self) -> set[str]:
        return set(self.new_tests)

    def _expected_failures(self, cases: Cases, settled: set[str]) -> Iterator[Finding]:
        """Yield a finding for each new test that is marked to fail, and does."""
        old_cases = self.work.inputs.old_cases
        findings: dict[str, Finding] = {}
        for test, case in cases.items():
            is_new = test in self._new_tests or test not in self.own
            if not case.expected_failure and not (is_new and self._passes_by_failing(test)):
                continue
            family = self.after.family(test)
            is_newly_marked = test in old_cases and old_cases[test].outcome == "passed"
            if (is_new or is_newly_marked) and family not in settled and self._is_the_changes(test):
                message = "The change adds or edits it, and it fails, as it is marked to."
                findings.setdefault(family, self._finding(test, "unverified", message))
        yield from findings.values()

    def _passes_by_failing(self, test: str) -> bool:
        block = self.after.block_of(test)
        return bool(block and block.is_titled and _EXPECTS_FAILURE.match(block.text))

    def _judge(
        self, cases: Cases, confirm: Callable[[str, list[str], Cases], Confirmed]
    ) -> Iterator[Finding]:
        failed = failures_among(cases, cases)
        by_family: dict[str, Finding] = {}  # A later finding is the weightier.

        def add(test: str, effect: Effect, result: str) -> None:
            finding = self._finding(test, effect, f"{_OFF} {result}")
            if test in failed:
                finding = replace(finding, output=failed[test].message or "It gave no message.")
            if effect == "refutes":
                finding = replace(finding, kind="hidden_break")
            by_family[self.after.family(test)] = finding

        for test, case in cases.items():
            if case.outcome == "passed":
                add(test, "note", "It passes when switched on.")
        excused = self._failing_while_off_at_base(failed)
        for test in excused:
            add(test, "note", "It was off at the base too, and fails there as well.")
        suspects = [test for test in failed if test not in excused]
        unrunnable = [test for test in suspects if self._wants_something(failed[test])]
        suspects = [test for test in suspects if test not in unrunnable]
        self.confirmed = confirm(self.tree, suspects, failed)
        for test in unrunnable:
            add(test, "unverified", "It needs something that is not here, so it cannot be run.")
        for test in reversed(self.confirmed.failed):
            add(test, "refutes", "It fails when switched on.")
        yield from by_family.values()

    def _failing_while_off_at_base(self, failed: Cases) -> list[str]:
        """Return the edited tests whose old form was skipped too, and did not pass either."""
        olds = {test: self.after.block_of(test) for test in failed}
        olds = {test: self.earlier(block) for test, block in olds.items() if block}
        off = {test: old for test, old in olds.items() if old and self.was_off(old)}
        inputs = self.work.inputs
        skipped_files = [
            test
            for test in failed
            if "::" not in test and any(not s.scope.parent for s in self.before.skips_in(test))
        ]
        paths = {*(old.path for old in off.values()), *skipped_files}
        if not paths:
            return []
        found = {path: self.before.skips_in(path) for path in paths}
        tree = self.with_skips_lifted(inputs.start, self.before, found)
        cases = cases_of(run_alone(inputs.runner, tree, paths, inputs.time_limit))
        failing = {self.before.block_of(test) for test in failures_among(cases, cases)}
        unloaded = failures_among(paths, cases)
        return [
            *(test for test, old in off.items() if old in failing or old.path in unloaded),
            *(file for file in skipped_files if file in unloaded),
        ]

    def _wants_something(self, case: Case) -> bool:
        """Whether a test fails for want of a network, a program or someone else's module."""
        if module := _NO_MODULE.search(case.message):
            return module[1] not in self._own_modules
        if self.selecting_all and case.outcome == "error":  # It may need the change's settings.
            return True
        is_an_assertion = case.message.startswith(("assert", "AssertionError"))
        is_wanting = _WANTS_SOMETHING.search(case.message) or _NO_PROGRAM.search(case.detail)
        return bool(is_wanting) and not is_an_assertion

    @cached_property
    def _own_modules(self) -> set[str]:
        paths = map(path_text, trees.files(self.work.inputs.store, self.work.change))
        tops = (re.match(r"(?:src/|lib/)?(\w+)(/.*)?\.py$", path) for path in paths)
        return {top[1] for top in tops if top}

    def _finding(self, test: str, effect: Effect, message: str) -> Finding:
        block = self.after.block_of(test)
        path = block.path if block else file_of(test)
        source = block.text if block else self.after.content(path).decode(errors="replace")
        line = block.line if block else 0
        return Finding("skipped", effect, message, test, path, line, new=clip(source, MAX_TEXT))
