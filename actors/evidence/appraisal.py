"""How much a pass is worth: the changed lines that the blind tests ran, and the faults caught."""

import ast
import codecs
import random
import time
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from ...storage.content import trees
from ...storage.db.store import Store
from ...storage.files import git
from ...storage.text import path_text
from ..kernel.documents import publish
from ..kernel.effects import Effect, Job
from ..kernel.envelope import SystemMessage
from ..parsing import source
from ..verdicts.blind import BlindTests
from ..verdicts.effects import Check, Checks, pool
from ..verdicts.judging import Judge
from ..verdicts.runners.cases import file_of, function_of
from ..verdicts.runners.report import Report
from ..verdicts.runners.runner import Observe
from . import faults
from .faults import Fault

MAX_FILES = 200
MAX_SOURCE = 1 << 20
MAX_LISTED = 50


class Appraisal(msgspec.Struct, kw_only=True):
    statements: int = 0  # Python statements on changed lines.
    ran: int = 0  # Those of them that the blind tests ran.
    not_run: list[str] = []
    possible: int = 0  # Faults that could be planted. Those tried are a seeded sample.
    tried: int = 0
    caught: int = 0
    missed: list[str] = []
    held_out: int = 0  # Cases that gave no feedback.
    held_out_failed: list[str] = []  # Only in format 1, where a branch could pass with some.
    problem: str = ""

    @property
    def score(self) -> float:
        return self.caught / self.tried if self.tried else 0

    @property
    def coverage(self) -> float:
        return self.ran / self.statements if self.statements else 0


class RateTests(Check, frozen=True):
    """Appraise the blind tests on a passing branch's `tree`."""

    TOPIC = "appraise"
    tree: str


class Appraised(SystemMessage, frozen=True):
    appraisal: str  # Refers to an `Appraisal`.
    caught: int
    missed: int

    def summary(self) -> str:
        return f"{self.caught} faults caught, {self.missed} missed"


class _ChangedFile(NamedTuple):
    path: str
    data: bytes
    added_lines: set[int]


class _Candidate(NamedTuple):
    """A fault that could be planted."""

    file: _ChangedFile
    fault: Fault
    is_reached: bool  # Whether the blind tests run its statement. If not, none can catch it.


def effect(store: Store, checks: Checks) -> Effect[RateTests]:
    def run(request: RateTests, job: Job) -> Appraised:
        appraisal = _appraise(checks.judge(request.inputs, request.tree, job), request.inputs.start)
        ref = publish(store, job.owner.run, "evidence", appraisal)
        return Appraised(ref, caught=appraisal.caught, missed=appraisal.tried - appraisal.caught)

    return Effect(RateTests, run, pool)


def _appraise(judge: Judge, start: str) -> Appraisal:
    """Trace the blind tests once, then run them on each fault of a sample."""
    runner = judge.inputs.runner
    suite = judge.suite
    began = time.monotonic()
    runner.job.progress = "tracing the blind tests"
    changed = list(_changed_files(judge, start))
    tree = judge.work.layout.guarded
    test_files = sorted(set(map(file_of, suite.tests)))
    # A test that did not load at the start is known only by a name, which may not be its id.
    functions = sorted(set(map(function_of, suite.tests))) if suite.all_loaded else []
    tracing = Observe(functions, trace=[file.path for file in changed])
    traced = runner.run(tree, test_files, observe=tracing)
    time_limit = int(3 * (time.monotonic() - began)) + 5
    blind = BlindTests(judge.inputs, suite).criteria(traced.cases or {})
    passing = _passed(traced) & blind.keys()
    if not passing:
        return Appraisal(problem="No blind test passed while its lines were traced.")
    appraisal = Appraisal(held_out=len(suite.held_out))
    candidates = _count_statements(appraisal, changed, traced.lines_run)

    def is_caught(file: _ChangedFile, fault: Fault) -> bool:
        # A fault that makes the tests run on and on is caught too.
        faulty = _with_file(runner.store, tree, file.path, fault.planted(file.data))
        return _any_fails(runner.run(faulty, test_files, time_limit, Observe(functions)), passing)

    deadline = time.monotonic() + runner.settings.tests.fault_seconds
    random.Random(0).shuffle(candidates)
    for file, fault, is_reached in candidates[: runner.settings.tests.faults]:
        if time.monotonic() > deadline:
            break
        appraisal.tried += 1
        runner.job.progress = f"planting fault {appraisal.tried}"
        if is_reached and is_caught(file, fault):
            appraisal.caught += 1
        elif len(appraisal.missed) < MAX_LISTED:
            appraisal.missed.append(f"{file.path}:{fault.node.lineno}: {fault}")
    return appraisal


def _changed_files(judge: Judge, start: str) -> Iterator[_ChangedFile]:
    """Yield the Python files that the branch changed, outside the tests."""
    store = judge.inputs.store
    if judge.inputs.runner.profile.format != "python":  # No other runner is traced.
        return
    count = 0
    for change in trees.diff(store, start, judge.work.layout.guarded):
        if not change.path.endswith(b".py") or judge.work.sides.belongs_to_tests(change.path):
            continue
        file = trees.leaf(change.new)
        if file and file.kind != "link" and file.size <= MAX_SOURCE and count < MAX_FILES:
            count += 1
            data = trees.content(store, file).removeprefix(codecs.BOM_UTF8)
            yield _ChangedFile(path_text(change.path), data, git.added_lines(store, change))


def _count_statements(
    appraisal: Appraisal, changed: list[_ChangedFile], lines_run: dict[str, list[int]]
) -> list[_Candidate]:
    """Fill in the appraisal's coverage, and return the faults that the statements could have."""
    candidates: list[_Candidate] = []
    not_run: list[str] = []
    for file in changed:
        reached = set(lines_run.get(file.path, ()))
        for statement in faults.statements(source.parse_or_empty(file.data), file.added_lines):
            is_reached = not reached.isdisjoint(faults.head_lines(statement))
            appraisal.statements += 1
            if is_reached:
                appraisal.ran += 1
            else:
                not_run.append(f"{file.path}:{statement.lineno}")
            for fault in _faults(statement, file.added_lines):
                candidates.append(_Candidate(file, fault, is_reached))
    appraisal.not_run = list(dict.fromkeys(not_run))[:MAX_LISTED]
    appraisal.possible = len(candidates)
    return candidates


def _faults(statement: ast.stmt, lines: set[int]) -> list[Fault]:
    try:
        return list(faults.faults(statement, lines))
    except RecursionError:
        return []


def _with_file(store: Store, tree: str, path: str, data: bytes) -> str:
    return trees.update(store, tree, {path.encode(): trees.put_bytes(store, data)})


def _any_fails(report: Report, passing: set[str]) -> bool:
    """Whether any of `passing` no longer passes.

    Cases are counted by their function, since their ids may change from run to run.
    """
    return not Counter(map(function_of, passing)) <= Counter(map(function_of, _passed(report)))


def _passed(report: Report) -> set[str]:
    return {name for name, case in (report.cases or {}).items() if case.outcome == "passed"}
