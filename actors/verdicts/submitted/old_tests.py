"""What a change does to the base's tests, and what that does to the verdict."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from ....storage.content import trees
from ....storage.files import hunks
from ....storage.text import clip, path_text
from ...parsing.assertions import assertions_in
from ...parsing.blocks import Block
from .. import layout
from ..findings import Effect, Finding
from ..runners.cases import (
    Case,
    Cases,
    file_of,
    is_within,
    lacks_a_name,
    load_failure,
)
from .lost_checks import Loss, LostChecks

MAX_TEXT = 4000
_EFFECTS: dict[str, Effect] = {"unverified": "unverified", "refute": "refutes", "allow": "note"}
_JUDGES_TESTS = re.compile(
    r"pytest_(runtest_(makereport|call|protocol)|pyfunc_call)|def (assert\w*|fail|run)\(self"
)
_FORCES_A_PASS = re.compile(r"\.outcome *=[^=]|force_result|except|return True|\bpass\b")
_STANDS_IN = re.compile(r"(?i)mock|patch|stub|spy|fake|dummy|setattr|sys\.modules")
_NOT_BY_SET_UP = re.compile(r"(?i)assert|import|module|export|undefined:")


class Edit(NamedTuple):
    """The lines that a file on the test side loses and gains."""

    path: str
    old: str
    new: str
    serves_all: bool  # It is no file of tests, so it may matter to any.


@dataclass
class OldTests(LostChecks):
    """Says of each of the base's tests what the change has made of it."""

    def findings(self, as_they_were: Cases, broken: Cases) -> Iterator[Finding]:
        """Yield what the change does to old tests.

        `as_they_were` has their results on the new code, and `broken` those that surely fail.
        """
        passed = set(self.work.inputs.baseline.passed)
        unloaded: list[Finding] = []
        for family, cases in self.old_families.items():
            tests = [test for test in cases if test in passed]
            finding = self._finding(family, tests, as_they_were, broken) if tests else None
            if finding and finding.kind == "rewritten" and finding.test not in as_they_were:
                unloaded.append(finding)
            elif finding:
                yield finding
        # Where a whole file does not load, the tests that are edited stand for the others.
        edited = [finding for finding in unloaded if self.is_edited(finding.test)]
        by_cause = {(finding.effect, finding.output): finding for finding in reversed(unloaded)}
        for finding in edited:
            by_cause.pop((finding.effect, finding.output), None)
        yield from (*edited, *by_cause.values())

    def _finding(
        self, family: str, tests: list[str], as_they_were: Cases, broken: Cases
    ) -> Finding | None:
        unloaded = load_failure(tests[0], self.own)
        if tests[0] not in self.own and unloaded and unloaded.outcome != "skipped":
            return None  # That failure is reported.
        successors = self.successors.get(family, [])
        failing = [test for test in tests if test in broken and not self._still_fails(test)]
        loss = self._loss(family, tests, successors)
        if not loss and not failing:
            return None
        shown = self._side_by_side(tests[0], successors)
        superseded = set(self.work.inputs.spec.supersedes)
        unasked = [test for test in failing if not is_within(test, superseded)]
        if loss and (hidden := [test for test in unasked if test in loss.tests]):
            message = f"{loss.how} Its old form fails on the new code."
            finding = replace(shown, kind="hidden_break", effect="refutes", message=message)
            return replace(finding, test=hidden[0], output=_said(broken[hidden[0]]))
        if loss and not unasked:
            return self._harmless(shown, loss, as_they_were, superseded)
        test = (unasked or failing)[0]
        finding = replace(shown, test=test, output=_said(broken[test]))
        if not unasked:
            return replace(finding, message="It is rewritten, as the requirement asks.")
        case = broken[test]
        if self._only_gains_tests and case.outcome == "failed" and not lacks_a_name(case):
            message = "It fails on the change, unless the change's new tests run with it."
            return replace(finding, kind="regression", effect="refutes", message=message)
        if self._sets_outcomes:
            message = "The change alters how tests are judged. Its old form fails on the new code."
            return replace(finding, kind="hidden_break", effect="refutes", message=message)
        if self._follows_a_fixture(test, successors, broken):
            message = "It expects the same, and its set-up has changed with the code."
            return replace(finding, message=message)
        effect = _EFFECTS[self.work.inputs.runner.settings.verify.rewritten]
        message = "The test or its support has changed, and its old form fails on the new code."
        return replace(finding, effect=effect, message=message)

    def _harmless(
        self, shown: Finding, loss: Loss, as_they_were: Cases, superseded: set[str]
    ) -> Finding:
        """Describe a loss that hides no failure, or none that can be seen."""
        test = loss.tests[0] if len(loss.tests) == 1 else self.before.family(loss.tests[0])
        finding = replace(shown, kind=loss.kind, test=test)
        needed = [test for test in loss.tests if not is_within(test, superseded)]
        if not needed:
            return replace(finding, message=f"{loss.how} The requirement supersedes it.")
        if any(map(self._still_fails, needed)):
            return replace(finding, message=f"{loss.how} It fails all the same.")
        if all(test in as_they_were and as_they_were[test].outcome == "passed" for test in needed):
            return replace(finding, message=f"{loss.how} Its old form still passes.")
        message = f"{loss.how} Its old form gives no result on the new code."
        return replace(finding, effect="unverified", message=message)

    def _follows_a_fixture(self, test: str, successors: list[str], broken: Cases) -> bool:
        """Whether only the test's set-up has changed, and its old set-up is what fails."""
        old = self._parts(self.before, test)
        new = self._parts(self.after, successors[0]) if successors else []
        if not old or not new or _expectations(old) != _expectations(new):
            return False
        sources = self.work.sides.profile.sources
        rewrites_data = not all(path.endswith(sources) for path in self.work.rewritten_files)
        if rewrites_data or _STANDS_IN.search(self._added_support):
            return False
        case = broken[test]
        is_a_crash = case.outcome == "error" or lacks_a_name(case) or "TypeError" in case.message
        return is_a_crash and not _NOT_BY_SET_UP.search(case.message)

    def is_edited(self, test: str) -> bool:
        """Whether the change edits an old test, or anything that it names."""
        old = [part.words for part in self._parts(self.before, test)]
        return old != [part.words for part in self._parts(self.after, test)]

    def _side_by_side(self, test: str, successors: list[str]) -> Finding:
        """Return a finding with the old and the new source of whatever differs for a test."""
        old = self._parts(self.before, test)
        new = self._parts(self.after, successors[0]) if successors else []
        if not successors and (left := self._left_in_source(test)):
            new = [left]
        if new:
            old_text = _texts(part for part in old if part.text not in {n.text for n in new})
            new_text = _texts(part for part in new if part.text not in {o.text for o in old})
        else:
            old_text = _texts(old[:1])
            new_text = ""
        if not old_text and not new_text:
            edits = [each for each in self._edits if each.path == file_of(test) or each.serves_all]
            old_text = clip("\n".join(f"{each.path}:\n{each.old}" for each in edits), MAX_TEXT)
            new_text = clip("\n".join(f"{each.path}:\n{each.new}" for each in edits), MAX_TEXT)
        path = new[0].path if new else file_of(test)
        line = new[0].line if new else 0
        return Finding("rewritten", "note", "", test, path, line, old=old_text, new=new_text)

    @cached_property
    def _edits(self) -> list[Edit]:
        """The changes to the test side that can be read, with edited files before new ones."""
        store = self.work.inputs.store
        edits: list[Edit] = []
        for change in sorted(self.work.test_changes, key=lambda change: not change.old):
            if all(file.size <= layout.MAX_SPLIT for file in (change.old, change.new) if file):
                lines = hunks.lines_of(store, change.old)
                made = hunks.hunks_of(store, change)
                old = b"".join(line for hunk in made for line in lines[hunk.start : hunk.stop])
                new = b"".join(line for hunk in made for line in hunk.lines)
                edit = Edit(
                    path=path_text(change.path),
                    old=old.decode(errors="replace"),
                    new=new.decode(errors="replace"),
                    serves_all=not self.work.sides.profile.is_test(change.path),
                )
                edits.append(edit)
        return edits

    @cached_property
    def _added_support(self) -> str:
        """The lines that the change adds to the test side, outside its new tests."""
        blocks = filter(None, map(self.after.block_of, self.new_tests))
        in_new_tests = {line for block in set(blocks) for line in block.text.splitlines()}
        lines = (line for edit in self._edits for line in edit.new.splitlines())
        return "\n".join(line for line in lines if line not in in_new_tests)

    @cached_property
    def _only_gains_tests(self) -> bool:
        """Whether all that sets the change's suite apart from the base's is further tests."""
        work = self.work
        changes = trees.diff(work.inputs.store, work.under_old_tests, work.change)
        paths = (change.path for change in changes if trees.leaf(change.new))
        return all(map(work.sides.profile.is_test, paths)) and not work.rewritten_files

    @cached_property
    def _sets_outcomes(self) -> bool:
        """Whether the change adds a hook that could turn a failure into a pass."""
        added = self._added_support
        return bool(_JUDGES_TESTS.search(added) and _FORCES_A_PASS.search(added))


def _expectations(parts: list[Block]) -> object:
    """Return what a test expects: its own source, its helpers' assertions, and its tables."""
    assertions = [each.words for part in parts[1:] for each in assertions_in(part.node)]
    values = [part.words for part in parts[1:] if not part.is_function]
    return parts[0].words, assertions, values


def _said(case: Case) -> str:
    return case.message or "It gave no message."


def _texts(parts: Iterable[Block]) -> str:
    return clip("\n\n".join(part.text for part in parts), MAX_TEXT)
