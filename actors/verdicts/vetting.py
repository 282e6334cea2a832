"""The rules that the tester's work must meet, before it judges any branch."""

import math
import re
import zlib
from collections.abc import Iterable, Iterator

from ...storage.text import headline, path_text
from ..agents.control_tools.reports import Covers, SubmitTests
from . import assertions, contract, specs
from .inputs import VerdictInputs
from .records import Suite
from .runners.cases import (
    Case,
    Names,
    exception_of,
    file_of,
    frames_of,
    function_of,
    lacks_a_name,
    load_failure,
    tests_in,
    title_of,
)
from .tryout import TryOut, try_out

MAX_PROBLEMS = 10
MAX_LISTED = 300  # Characters.
# In a test's own frame these mean that it is broken, and no code could make it pass.
_OWN_MISTAKES = ("NameError", "UnboundLocalError", "ReferenceError")
# A skip that depends on a name's being there.
_IF_PRESENT = re.compile(
    r"""(?:skip\w*\(\s*(?:not +)?hasattr\(\w+, *|importorskip\()["']([\w.]+)"""
)
Criteria = dict[str, list[int]]  # For each blind test, the numbers of those that it checks.


def vet(
    inputs: VerdictInputs, tree: str, handed_in: SubmitTests, sees_start: bool
) -> tuple[Suite, list[str]]:
    """The blind tests, and why they must go back to the tester."""
    tried = try_out(inputs, tree, sees_start)
    criteria = _criteria(tried, handed_in.tests)
    assertless = _assertless(tried, criteria)
    skipped = _excused_skips(tried, handed_in.tests)
    renamed = _renamed(tried)
    # Each check makes sense only once those before it are met.
    problems = (
        [*_broken(tried, tried.unloaded, sees_start), *_lost_or_left(tried, renamed)]
        or [*_untied(tried, criteria, handed_in.tests)]
        or _broken(tried, [*criteria, *tried.changed], sees_start)
        or [*_without_effect(tried, criteria, skipped)]
        or [*_without_evidence(criteria, assertless)]
    )
    tests = {test: numbers[0] for test, numbers in criteria.items()}
    suite = Suite(
        files=tried.files,
        tests=tests,
        held_out=_held_out(tests, inputs.runner.settings.tests.hold_out),
        questions=handed_in.questions,
        tried=not tried.unloaded and all(test in tried.cases for test in tests),
        also_for={test: numbers[1:] for test, numbers in criteria.items() if numbers[1:]},
        skipped=skipped,
        renamed=renamed,
        met_before=_met_before(tried, criteria),
        assertless=assertless,
        changed=tried.changed,
    )
    return suite, problems[:MAX_PROBLEMS]


def _criteria(tried: TryOut, claims: list[Covers]) -> Criteria:
    count = len(tried.inputs.spec.criteria)
    names = Names(tests_in(tried.cases))
    criteria = Criteria()
    for claim in (claim for claim in claims if 1 <= claim.criterion <= count):
        tests = names.tests(claim.test)
        own = [test for test in tests if file_of(test) in tried.edited or tried.is_new(test)]
        for test in own or _by_name_alone(tried, claim.test) or tests:
            criteria[test] = list(dict.fromkeys([*criteria.get(test, ()), claim.criterion]))
    if count == 1:
        criteria |= {test: [1] for test in (*tried.new, *tried.changed)}
    return criteria


def _excused_skips(tried: TryOut, claims: list[Covers]) -> list[str]:
    """The new tests that are skipped, as for another platform, and may stay so.

    One that the tester names, and that only waits for the feature, must pass in the end.
    """
    skipped = [
        test for test in tried.cases if tried.outcome(test) == "skipped" and tried.is_new(test)
    ]
    names = Names(skipped)
    named = {test for claim in claims for test in names.tests(claim.test)}
    spec = specs.render(tried.inputs.spec)

    def waits(test: str) -> bool:
        wanted: list[str] = _IF_PRESENT.findall(tried.sources.get(file_of(test), ""))
        return tried.cases[test].expected_failure or any(name in spec for name in wanted)

    return [test for test in skipped if test not in named or not waits(test)]


def _renamed(tried: TryOut) -> list[str]:
    """In a refactor, tests may follow the code to new names and files."""
    enough_new = len(tried.new) >= len(tried.lost) or bool(tried.unloaded)
    if tried.inputs.spec.kind == "refactor" and enough_new:
        return [test for test in tried.lost if test not in tried.cases]
    return []


def _met_before(tried: TryOut, criteria: Criteria) -> list[int]:
    failing = [test for test in criteria if tried.outcome(test) != "passed"]
    unmet = {number for test in failing for number in criteria[test]}
    return sorted({number for numbers in criteria.values() for number in numbers} - unmet)


def _by_name_alone(tried: TryOut, name: str) -> list[str]:
    """A test in a file that did not load has no id yet. The branch's run will give it one."""
    name = name.strip().removeprefix("./").removesuffix("()")
    unloaded = set(map(file_of, tried.unloaded))
    files = [p for p in tried.sources if p in unloaded or load_failure(f"{p}::", tried.cases)]
    if file_of(name) in files:
        return [name]
    title = title_of(f"::{name}")
    if tried.inputs.runner.profile.format == "python":
        title = title.rpartition(".")[2]
    holding = [path for path in files if title in tried.sources[path]]
    if not holding and any(title in text for text in tried.sources.values()):
        holding = [path for path in files if path in unloaded]  # It is in a mixin.
    holding.sort(key=lambda path: path not in tried.edited)
    return [f"{path}::{name}" for path in holding[:1]]


def _broken(tried: TryOut, tests: Iterable[str], sees_start: bool) -> list[str]:
    """Those of `tests` that fail in a way that the spec does not account for."""
    spec = tried.inputs.spec
    problems: list[str] = []
    for test in dict.fromkeys(tests):
        case = tried.cases.get(test)
        if not case or case.outcome in ("passed", "skipped"):
            continue
        if _is_own_fault(tried, case) or (spec.kind == "refactor" and not _is_rename(tried, case)):
            problems.append(f"{test}: {_described(tried, case, sees_start)}".removeprefix(".: "))
    if any("NameError" in problem for problem in problems):
        lines = "; ".join(contract.imports(spec.contract))
        return [f"Each test file must import what it uses. {lines}", *problems]
    if problems and spec.kind == "refactor":
        return ["In a refactor a test may fail only for lack of a new name.", *problems]
    return problems


def _is_own_fault(tried: TryOut, case: Case) -> bool:
    """Whether no code could make it pass. A feature that is missing does not break a test."""
    profile, spec = tried.inputs.runner.profile, tried.inputs.spec
    frames = frames_of(case)
    if not frames or frames[-1][0] in tried.sources or profile.format != "python":
        malformed = any(re.search(pattern, case.message) for pattern in profile.broken)
        if malformed and case.outcome == "error":
            return True
    if (not frames or frames[-1][0] in tried.sources) and exception_of(case) in _OWN_MISTAKES:
        return True
    # A contract declares what is new. With none, any name could be the feature's.
    undefined = re.search(profile.undefined, case.message) if profile.undefined else None
    if undefined and (spec.contract or profile.format == "python"):
        return undefined[1] not in specs.render(spec)
    package = re.search(r"No module named '(\w+)'", case.message)
    return bool(package and spec.contract and package[1] not in specs.render(spec))


def _is_rename(tried: TryOut, case: Case) -> bool:
    is_compiled = tried.inputs.runner.profile.format in ("go", "cargo")
    return lacks_a_name(case) or (is_compiled and case.outcome in ("error", "missing"))


def _described(tried: TryOut, case: Case, sees_start: bool) -> str:
    """A message may hold values of the starting code, which a strict card withholds."""
    own = [f"{path}:{line}" for path, line in frames_of(case) if path in tried.sources]
    message = case.message if sees_start else exception_of(case) or case.outcome
    return headline(message, 300) + (f" (at {own[-1]})" if own else "")


def _lost_or_left(tried: TryOut, renamed: list[str]) -> Iterator[str]:
    """An existing test may go only if the spec supersedes it, and then it may not stay as it is."""
    inputs, cases = tried.inputs, tried.cases
    lost = [test for test in tried.lost if test not in renamed]
    if lost:
        yield f"These are gone or skipped, and are not superseded. Put them back: {_listed(lost)}"
    edited = {path_text(change.path) for change in tried.files if change.old}
    if not all(inputs.runner.profile.is_test(path.encode()) for path in edited):
        return  # A fixture or a golden file can change any test.
    passing = Names(test for test in cases if cases[test].outcome == "passed")
    for name in inputs.spec.supersedes:
        # A case may come from a table in the code, and a doctest is in the coder's file.
        is_the_testers = function_of(name) == name and file_of(name) not in inputs.baseline.mixed
        if is_the_testers and file_of(name) not in edited and passing.tests(name):
            yield f"{name} is superseded. Rewrite or remove it."


def _untied(tried: TryOut, criteria: Criteria, claims: list[Covers]) -> Iterator[str]:
    untied = [function_of(test) for test in tried.new if test not in criteria]
    if untied:
        count = len(tried.inputs.spec.criteria)
        yield f"Tie each of these to a criterion from 1 to {count}: {_listed(untied)}"
    elif not criteria:
        names = _listed([claim.test for claim in claims])
        yield (
            f"{tried.inputs.runner.profile.name} ran no test of these names: {names}. Write tests "
            "where the repository's settings select them, and give each a criterion's number."
        )


def _without_effect(tried: TryOut, criteria: Criteria, excused: list[str]) -> Iterator[str]:
    skipped = [test for test in criteria if test in excused]
    some_fail = any(tried.outcome(test) != "passed" for test in criteria.keys() - set(excused))
    idle = tried.inputs.spec.kind == "change" and not some_fail
    if skipped and (idle or len(skipped) == len(criteria)):
        yield f"These are skipped, and so show nothing: {_listed(skipped)}"
    if idle:
        yield "None fails on the code as it is. Some test must fail until the change is made."


def _assertless(tried: TryOut, tests: Iterable[str]) -> list[str]:
    """A test that makes the starting code crash shows something, even with no assertion."""

    def crashes(test: str) -> bool:
        case = tried.cases.get(test)
        return bool(case and case.outcome == "failed" and not lacks_a_name(case))

    doubtful = [test for test in tests if not crashes(test)]
    spec = specs.render(tried.inputs.spec)
    functions = set(map(function_of, doubtful))
    hollow = {name for name in functions if assertions.asserts_nothing(name, tried.sources, spec)}
    return [test for test in doubtful if function_of(test) in hollow]


def _without_evidence(criteria: Criteria, assertless: list[str]) -> Iterator[str]:
    checked = {number for test in criteria.keys() - set(assertless) for number in criteria[test]}
    alone = [function_of(test) for test in assertless if not checked.issuperset(criteria[test])]
    if alone:
        yield f"These assert nothing, and so are no evidence: {_listed(alone)}"


def _listed(tests: list[str]) -> str:
    return headline(", ".join(dict.fromkeys(tests)), MAX_LISTED)


def _held_out(tests: dict[str, int], share: float) -> list[str]:
    """By a hash of the name, so a revision keeps most choices. Each criterion keeps a case."""
    kept: set[int] = set()
    spare: list[str] = []
    for name in sorted(tests, key=lambda name: zlib.crc32(name.encode())):
        if tests[name] in kept:
            spare.append(name)
        kept.add(tests[name])
    return sorted(spare[: math.ceil(share * len(tests))])
