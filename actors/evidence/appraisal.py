"""How much a pass is worth: the changed lines that the blind tests ran, and the faults caught."""

import ast
import random
import time
from collections import Counter
from collections.abc import Iterator

import msgspec

from ...storage.content import trees
from ...storage.db.store import Store
from ...storage.files import git
from ...storage.text import path_text
from ..kernel.documents import publish
from ..kernel.effects import Effect, Job
from ..kernel.envelope import SystemMessage
from ..verdicts import source
from ..verdicts.blind import BlindTests
from ..verdicts.effects import Check, Checks, pool
from ..verdicts.judging import Judge
from ..verdicts.runners.cases import file_of, function_of
from ..verdicts.runners.report import Report
from ..verdicts.runners.runner import Observe, Runner
from . import faults
from .faults import Fault

MAX_FILES = 200
MAX_SOURCE = 1 << 20
MAX_LISTED = 50


class Appraisal(msgspec.Struct, kw_only=True):
    statements: int = 0  # Python statements on changed lines.
    ran: int = 0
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
    TOPIC = "appraise"
    tree: str


class Appraised(SystemMessage, frozen=True):
    appraisal: str
    caught: int
    missed: int

    def summary(self) -> str:
        return f"{self.caught} faults caught, {self.missed} missed"


def effect(store: Store, checks: Checks) -> Effect[RateTests]:
    def run(request: RateTests, job: Job) -> Appraised:
        found = _appraise(checks.judge(request.inputs, request.tree, job), request.inputs.start)
        ref = publish(store, job.owner.run, "evidence", found)
        return Appraised(ref, found.caught, found.tried - found.caught)

    return Effect(RateTests, run, pool)


def _changed(judge: Judge, start: str) -> Iterator[tuple[str, bytes, set[int]]]:
    store = judge.inputs.store
    if judge.inputs.runner.profile.format != "python":  # No other runner is traced.
        return
    changes = [
        (change, new)
        for change in trees.diff(store, start, judge.work.layout.guarded)
        if change.path.endswith(b".py") and not judge.work.sides.belongs_to_tests(change.path)
        if (new := trees.leaf(change.new)) and new.kind != "link" and new.size <= MAX_SOURCE
    ]
    for change, new in changes[:MAX_FILES]:
        data = trees.content(store, new).removeprefix(b"\xef\xbb\xbf")
        yield path_text(change.path), data, git.added_lines(store, change)


def _appraise(judge: Judge, start: str) -> Appraisal:
    runner, suite, began = judge.inputs.runner, judge.suite, time.monotonic()
    runner.job.progress = "tracing the blind tests"
    changed = list(_changed(judge, start))
    files = sorted(set(map(file_of, suite.tests)))
    # A test that did not load at the start is known only by a name, which may not be its id.
    only = sorted(set(map(function_of, suite.tests))) if suite.tried else []
    traced = Observe(only, trace=[path for path, _, _ in changed])
    clean = runner.run(judge.work.layout.guarded, files, observe=traced)
    took = time.monotonic() - began
    blind = BlindTests(judge.inputs, suite).criteria(clean.cases or {})
    passing = _passed(clean) & blind.keys()
    if not passing:
        return Appraisal(problem="No blind test passed while its lines were traced.")
    found = Appraisal(held_out=len(suite.held_out))
    possible: list[tuple[str, bytes, Fault, bool]] = []
    for path, data, lines in changed:
        lines_run = set(clean.ran.get(path, ()))
        for statement in faults.statements(source.parsed(data), lines):
            ran = not lines_run.isdisjoint(faults.own_lines(statement))
            found.statements, found.ran = found.statements + 1, found.ran + ran
            found.not_run += [] if ran else [f"{path}:{statement.lineno}"]
            possible += [(path, data, fault, ran) for fault in _faults(statement, lines)]
    found.not_run, found.possible = [*dict.fromkeys(found.not_run)][:MAX_LISTED], len(possible)

    tests, end = runner.settings.tests, time.monotonic() + runner.settings.tests.fault_seconds
    random.Random(0).shuffle(possible)
    for path, data, fault, ran in possible[: tests.faults]:
        if time.monotonic() > end:
            break
        runner.job.progress = f"planting fault {found.tried + 1}"
        tree = _with_file(runner, judge.work.layout.guarded, path, fault.planted(data))
        # A fault that makes the tests run on and on is caught too.
        caught = ran and _fails(runner.run(tree, files, int(3 * took) + 5, Observe(only)), passing)
        found.tried, found.caught = found.tried + 1, found.caught + caught
        if not caught and len(found.missed) < MAX_LISTED:
            found.missed.append(f"{path}:{fault.node.lineno}: {fault}")
    return found


def _faults(statement: ast.stmt, lines: set[int]) -> list[Fault]:
    try:
        return list(faults.faults(statement, lines))
    except RecursionError:
        return []


def _with_file(runner: Runner, tree: str, path: str, data: bytes) -> str:
    return trees.update(runner.store, tree, {path.encode(): trees.put_bytes(runner.store, data)})


def _fails(report: Report, passing: set[str]) -> bool:
    """Cases are counted by their function, since their ids may change from run to run."""
    return not Counter(map(function_of, passing)) <= Counter(map(function_of, _passed(report)))


def _passed(report: Report) -> set[str]:
    return {name for name, case in (report.cases or {}).items() if case.outcome == "passed"}
