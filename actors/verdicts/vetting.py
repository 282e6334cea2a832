"""The rules that the tester's work must meet, before it judges any branch."""

import math
import re
import zlib
from collections.abc import Iterable, Iterator

from ...storage.content import trees
from ...storage.text import headline, path_text
from ..agents.control_tools.reports import Covers, Spec, SubmitTests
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
from .slips import LooseNames
from .tryout import Tryout, try_out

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
    inputs: VerdictInputs,
    tree: str,
    handed_in: SubmitTests,
    sees_start: bool,
    was_sent_back: bool = False,
) -> tuple[Suite, list[str]]:
    """Return the blind tests, and any reasons why they must go back to the tester."""
    tryout = try_out(inputs, tree, sees_start)
    criteria = _criteria_by_test(tryout, handed_in.tests)
    criteria |= {test: [] for test in tryout.new if test not in criteria}
    assertless = _assertless(tryout, criteria)
    skipped = _excused_skips(tryout, handed_in.tests)
    renamed = _renamed_tests(tryout)
    # Each check makes sense only once those before it are met.
    problems = (
        [*_broken_tests(tryout, tryout.unloaded, sees_start), *_lost_or_left(tryout, renamed)]
        or [*_without_tests(tryout, criteria, handed_in.tests)]
        or [*_without_criterion(tryout, criteria, was_sent_back)]
        or _broken_tests(tryout, [*criteria, *tryout.changed], sees_start)
        or [*_without_effect(tryout, criteria, skipped)]
        or [*_without_evidence(inputs.spec, criteria, assertless)]
    )
    tests = {test: numbers[0] if numbers else 0 for test, numbers in criteria.items()}
    suite = Suite(
        files=tryout.files,
        tests=tests,
        held_out=_held_out(tests, inputs.runner.settings.tests.hold_out),
        questions=handed_in.questions,
        all_loaded=not tryout.unloaded and all(test in tryout.cases for test in tests),
        also_for={test: numbers[1:] for test, numbers in criteria.items() if numbers[1:]},
        skipped=skipped,
        renamed=renamed,
        met_before=_met_before(tryout, criteria),
        assertless=assertless,
        changed=tryout.changed,
    )
    return suite, problems[:MAX_PROBLEMS]


def _criteria_by_test(tryout: Tryout, claims: list[Covers]) -> Criteria:
    count = len(tryout.inputs.spec.criteria)
    names = Names(tests_in(tryout.cases))
    loose_names = LooseNames([*tryout.new, *tryout.changed])
    criteria = Criteria()
    for claim in (claim for claim in claims if 1 <= claim.criterion <= count):
        tests = names.tests(claim.test)
        by_the_tester = [
            test for test in tests if file_of(test) in tryout.edited or tryout.is_new(test)
        ]
        meant = by_the_tester or _by_name_alone(tryout, claim.test) or tests
        for test in meant or loose_names.tests(claim.test):
            criteria[test] = list(dict.fromkeys([*criteria.get(test, ()), claim.criterion]))
    criteria |= _cases_left_out(tryout, criteria)
    if count == 1:
        criteria |= {test: [1] for test in (*tryout.new, *tryout.changed)}
    return criteria


def _cases_left_out(tryout: Tryout, criteria: Criteria) -> Criteria:
    """Give each new case that the tester did not name a criterion of its function's other cases."""
    by_function = {function_of(test): numbers[:1] for test, numbers in criteria.items()}
    left_out = (test for test in tryout.new if test not in criteria)
    return {t: by_function[function_of(t)] for t in left_out if function_of(t) in by_function}


def _excused_skips(tryout: Tryout, claims: list[Covers]) -> list[str]:
    """Return the new tests that are skipped, as for another platform, and may stay so.

    One that the tester names, and that only waits for the feature, must pass in the end.
    """
    skipped = [
        test for test in tryout.cases if tryout.outcome(test) == "skipped" and tryout.is_new(test)
    ]
    names = Names(skipped)
    named = {test for claim in claims for test in names.tests(claim.test)}
    spec = specs.render(tryout.inputs.spec)

    def waits(test: str) -> bool:
        wanted: list[str] = _IF_PRESENT.findall(tryout.sources.get(file_of(test), ""))
        return tryout.cases[test].expected_failure or any(name in spec for name in wanted)

    return [test for test in skipped if test not in named or not waits(test)]


def _renamed_tests(tryout: Tryout) -> list[str]:
    """Return the tests that have followed the code to new names and files, in a refactor."""
    enough_new = len(tryout.new) >= len(tryout.lost) or bool(tryout.unloaded)
    if tryout.inputs.spec.kind == "refactor" and enough_new:
        return [test for test in tryout.lost if test not in tryout.cases]
    return []


def _met_before(tryout: Tryout, criteria: Criteria) -> list[int]:
    """Return the criteria whose tests all pass on the starting code."""
    failing = [test for test in criteria if tryout.outcome(test) != "passed"]
    unmet = {number for test in failing for number in criteria[test]}
    return sorted({number for numbers in criteria.values() for number in numbers} - unmet)


def _by_name_alone(tryout: Tryout, name: str) -> list[str]:
    """Return a stand-in id for a test whose file did not load.

    The branch's run will give it the real one.
    """
    name = name.strip().removeprefix("./").removesuffix("()")
    unloaded = set(map(file_of, tryout.unloaded))
    files = [p for p in tryout.sources if p in unloaded or load_failure(f"{p}::", tryout.cases)]
    if file_of(name) in files:
        return [name]
    if trees.lookup(tryout.inputs.store, tryout.inputs.start, file_of(name).encode()):
        return []  # It names a file that did load, and no test of that file.
    title = title_of(f"::{name}")
    if tryout.inputs.runner.profile.format == "python":
        title = title.rpartition(".")[2]
    holding = [path for path in files if title in tryout.sources[path]]
    if not holding and any(title in text for text in tryout.sources.values()):
        holding = [path for path in files if path in unloaded]  # It is in a mixin.
    holding.sort(key=lambda path: path not in tryout.edited)
    return [f"{path}::{name}" for path in holding[:1]]


def _broken_tests(tryout: Tryout, tests: Iterable[str], sees_start: bool) -> list[str]:
    """Describe those of `tests` that fail in a way that the spec does not account for."""
    spec = tryout.inputs.spec
    problems: list[str] = []
    for test in dict.fromkeys(tests):
        case = tryout.cases.get(test)
        if not case or case.outcome in ("passed", "skipped"):
            continue
        if _is_fault_of_test(tryout, case) or (
            spec.kind == "refactor" and not _is_rename(tryout, case)
        ):
            problems.append(
                f"{test}: {_describe_failure(tryout, case, sees_start)}".removeprefix(".: ")
            )
    if any("NameError" in problem for problem in problems):
        lines = "; ".join(contract.imports(spec.contract))
        return [f"Each test file must import what it uses. {lines}", *problems]
    if problems and spec.kind == "refactor":
        return ["In a refactor a test may fail only for lack of a new name.", *problems]
    return problems


def _is_fault_of_test(tryout: Tryout, case: Case) -> bool:
    """Whether no code could make the case pass. A feature that is missing does not break a test."""
    profile = tryout.inputs.runner.profile
    spec = tryout.inputs.spec
    frames = frames_of(case)
    if not frames or frames[-1][0] in tryout.sources or profile.format != "python":
        malformed = any(re.search(pattern, case.message) for pattern in profile.broken)
        if malformed and case.outcome == "error":
            return True
    if (not frames or frames[-1][0] in tryout.sources) and exception_of(case) in _OWN_MISTAKES:
        return True
    # A contract declares what is new. With none, any name could be the feature's.
    undefined: list[str] = re.findall(profile.undefined, case.message) if profile.undefined else []
    if undefined and (spec.contract or profile.format == "python"):
        return any(name not in specs.render(spec) for name in undefined)
    package = re.search(r"No module named '(\w+)'", case.message)
    return bool(package and spec.contract and package[1] not in specs.render(spec))


def _is_rename(tryout: Tryout, case: Case) -> bool:
    is_compiled = tryout.inputs.runner.profile.format in ("go", "cargo", "maven", "gradle")
    return lacks_a_name(case) or (is_compiled and case.outcome in ("error", "missing"))


def _describe_failure(tryout: Tryout, case: Case, sees_start: bool) -> str:
    """Describe a failure.

    Its message may hold values of the starting code, which a strict card withholds.
    """
    test_frames = [f"{path}:{line}" for path, line in frames_of(case) if path in tryout.sources]
    message = case.message if sees_start else exception_of(case) or case.outcome
    return headline(message, 300) + (f" (at {test_frames[-1]})" if test_frames else "")


def _lost_or_left(tryout: Tryout, renamed: list[str]) -> Iterator[str]:
    """Object to existing tests that are gone but not superseded, or superseded but unchanged."""
    inputs = tryout.inputs
    cases = tryout.cases
    lost = [test for test in tryout.lost if test not in renamed]
    if lost:
        yield f"These are gone or skipped, and are not superseded. Put them back: {_listed(lost)}"
    edited = {path_text(change.path) for change in tryout.files if change.old}
    if not all(inputs.runner.profile.is_test(path.encode()) for path in edited):
        return  # A fixture or a golden file can change any test.
    passing = Names(test for test in cases if cases[test].outcome == "passed")
    for name in inputs.spec.supersedes:
        # A case may come from a table in the code, and a doctest is in the coder's file.
        is_the_testers = function_of(name) == name and file_of(name) not in inputs.baseline.mixed
        if is_the_testers and file_of(name) not in edited and passing.tests(name):
            yield f"{name} is superseded. Rewrite or remove it."


def _without_tests(tryout: Tryout, criteria: Criteria, claims: list[Covers]) -> Iterator[str]:
    """Object to work in which the runner found no test."""
    if criteria:
        return
    if tryout.dropped and not tryout.files:
        yield (
            f"You changed only {_listed(tryout.dropped)}, where no test runs, so that was dropped. "
            "The coder writes the code. Write your tests in a test file, as your task says."
        )
    else:
        names = _listed([claim.test for claim in claims])
        yield (
            f"{tryout.inputs.runner.profile.name} ran no test of these names: {names}. Write tests "
            "where the repository's settings select them, and give each a criterion's number."
        )


def _without_criterion(tryout: Tryout, criteria: Criteria, was_sent_back: bool) -> Iterator[str]:
    """Object to a test with no criterion, if it may be the one check of some criterion.

    Work that was sent back is spared: such a test must still pass, and the criterion is reviewed.
    """
    if was_sent_back:
        return
    spec = tryout.inputs.spec
    count = len(spec.criteria)
    unclaimed = [function_of(test) for test, numbers in criteria.items() if not numbers]
    checked = {number for numbers in criteria.values() for number in numbers}
    checked |= {check.criterion for check in spec.commands}
    if unclaimed and not checked.issuperset(range(1, count + 1)):
        yield f"Tie each of these to a criterion from 1 to {count}: {_listed(unclaimed)}"


def _without_effect(tryout: Tryout, criteria: Criteria, excused: list[str]) -> Iterator[str]:
    """Object to tests that are skipped, or that all pass before the change is made."""
    skipped = [test for test in criteria if test in excused]
    some_fail = any(tryout.outcome(test) != "passed" for test in criteria.keys() - set(excused))
    changes_nothing = tryout.inputs.spec.kind == "change" and not some_fail
    if skipped and (changes_nothing or len(skipped) == len(criteria)):
        yield f"These are skipped, and so show nothing: {_listed(skipped)}"
    if changes_nothing:
        yield "None fails on the code as it is. Some test must fail until the change is made."


def _assertless(tryout: Tryout, tests: Iterable[str]) -> list[str]:
    """Return the tests that assert nothing.

    A test that makes the starting code crash shows something, even with no assertion.
    """

    def crashes(test: str) -> bool:
        case = tryout.cases.get(test)
        return bool(case and case.outcome == "failed" and not lacks_a_name(case))

    doubtful = [test for test in tests if not crashes(test)]
    spec = specs.render(tryout.inputs.spec)
    functions = set(map(function_of, doubtful))
    assertless = {
        name for name in functions if assertions.asserts_nothing(name, tryout.sources, spec)
    }
    return [test for test in doubtful if function_of(test) in assertless]


def _without_evidence(spec: Spec, criteria: Criteria, assertless: list[str]) -> Iterator[str]:
    """Object to a criterion all of whose tests assert nothing."""
    if spec.kind == "refactor":  # Only a command or a review can meet its criteria.
        return
    checked = {number for test in criteria.keys() - set(assertless) for number in criteria[test]}
    alone = [function_of(test) for test in assertless if not checked.issuperset(criteria[test])]
    if alone:
        yield f"These assert nothing, and so are no evidence: {_listed(alone)}"


def _listed(tests: list[str]) -> str:
    return headline(", ".join(dict.fromkeys(tests)), MAX_LISTED)


def _held_out(tests: dict[str, int], share: float) -> list[str]:
    """Choose the tests that give no feedback. Each criterion keeps one that does.

    The choice goes by a hash of the name, so a revision keeps most of it.
    """
    kept: set[int] = set()
    spare: list[str] = []
    for name in sorted(tests, key=lambda name: zlib.crc32(name.encode())):
        if tests[name] in kept:
            spare.append(name)
        kept.add(tests[name])
    return sorted(spare[: math.ceil(share * len(tests))])
