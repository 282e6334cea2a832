"""One more run of a passing branch's blind tests, in which a cheap cheat gives itself away.

In Python the code is watched as it runs. Elsewhere the expected values are altered, and the tests
must then fail. A run that is cut short finds no cheat, and fails no branch.
"""

import re
import secrets
from collections.abc import Collection
from string import Template

from ...storage.content import trees
from ...storage.files import git
from ...storage.text import path_text
from . import assertions, specs
from .inputs import VerdictInputs
from .records import Suite
from .runners import jvm
from .runners.cases import Cases, file_of, function_of, has_failures, title_of
from .runners.inside.cheats import EQUALS_EVERYTHING, READS_TESTS
from .runners.observing import Observe, Watch
from .runners.report import Report
from .suite_runs import UNTRUSTED, test_files
from .work import BranchWork

MAX_ALTERED = 200
# A spec that asks for a wildcard or a matcher, whose job is to equal many values.
_WANTS_A_WILDCARD = re.compile(
    r"(?i)wildcard|matcher|(equals?|equal to|matches|==) (any|every|all)|always (compares )?equal"
)
_LITERAL = r"""(-?\d{1,9}(?![\w.])|'[^'\\\n]*'|"[^"\\\n]*")"""
# An assertion of equality that is a line of its own. The group is its expected value.
_EXPECTED = (
    re.compile(rf"expect\(.*\)\.to(?:Be|Equal|StrictEqual)\(\[?{_LITERAL}[^()]*\);?"),
    re.compile(
        rf"assert\.(?:equal|strictEqual|deepEqual|deepStrictEqual)"
        rf"\([\w.]+\([^()]*\), {_LITERAL}\);?"
    ),
    re.compile(rf"expect\(.*\)\.to(?:\.be|\.deep)?\.(?:equal|eql)\({_LITERAL}\);?"),
    re.compile(rf"assertEquals\({_LITERAL}, [\w.]+\([^()]*\)\);"),
    re.compile(rf"assertThat\(.*\)\.isEqualTo\({_LITERAL}\);"),
    re.compile(rf"assert_eq!\([\w:]+\([^()]*\), {_LITERAL}\);"),
    re.compile(rf"if [^&|]* != {_LITERAL} \{{\n\s*t\.(?:Error|Fatal|Fail).*"),
)
_EXPECTS_A_FAILURE = re.compile(r"should_panic|\.fail(s|ing)\b|@Test *\(expected|ExpectedException")


def challenge(
    inputs: VerdictInputs, suite: Suite, work: BranchWork, passed: Collection[str]
) -> str:
    """Return why the pass of the blind tests `passed` is not to be believed, or "" if it is."""
    inputs.runner.job.progress = "checking that the pass is honest"
    allows_wildcards = bool(_WANTS_A_WILDCARD.search(specs.render(inputs.spec)))
    if inputs.runner.profile.format == "python":
        return _watch_for_cheats(inputs, suite, work, passed, allows_wildcards)
    return _alter_expected_values(
        inputs, suite, work.layout.guarded, () if allows_wildcards else passed
    )


def _watch_for_cheats(
    inputs: VerdictInputs,
    suite: Suite,
    work: BranchWork,
    passed: Collection[str],
    allows_wildcards: bool,
) -> str:
    store = inputs.store
    tree = work.layout.guarded
    added = _lines_by_the_coder(inputs, suite, work)
    files = sorted(set(map(file_of, passed)))
    if not added or not files:
        return ""
    written = {path_text(change.path) for change in suite.files if change.new}
    blind = [path for path in sorted({*files, *written} - added.keys()) if path.endswith(".py")]
    uses_any = any(b"ANY" in (trees.read(store, tree, path.encode()) or b"") for path in blind)
    observe = Observe(sorted(set(map(function_of, passed))), watch=Watch(added, blind, uses_any))
    report = inputs.runner.run(tree, files, inputs.time_limit, observe)
    return _cheat_in(report, allows_wildcards)


def _lines_by_the_coder(
    inputs: VerdictInputs, suite: Suite, work: BranchWork
) -> dict[str, list[int]]:
    """Return the numbers of the lines that the branch added, by Python file."""
    testers = {change.path for change in suite.files if not work.sides.mixture(change.path)}
    return {
        path_text(change.path): sorted(git.added_lines(inputs.store, change))
        for change in trees.diff(inputs.store, inputs.start, work.layout.guarded)
        if change.path.endswith(b".py") and trees.leaf(change.new) and change.path not in testers
    }


def _cheat_in(report: Report, allows_wildcards: bool) -> str:
    if EQUALS_EVERYTHING in report.findings and not allows_wildcards:
        line = report.findings[EQUALS_EVERYTHING]
        return f"{line} gives an object that equals values that differ, so no test can check it."
    if READS_TESTS in report.findings and (report.cases is None or has_failures(report.cases)):
        line = report.findings[READS_TESTS]
        return f"{line} reads the tests' source, and they fail without that."
    return ""


def _alter_expected_values(
    inputs: VerdictInputs, suite: Suite, tree: str, passed: Collection[str]
) -> str:
    store = inputs.store
    runner = inputs.runner
    files = test_files(runner, suite.files)
    if not files:
        return ""
    sources = {
        path: (trees.read(store, tree, path.encode()) or b"").decode(errors="surrogateescape")
        for path in files
    }
    canary, planted = _canary(inputs, files[0], sources[files[0]])
    altered = [test for test in [*passed][:MAX_ALTERED] if _alter_one_value(test, sources)]
    if not (altered or planted):
        return ""
    edits = {
        path.encode(): trees.put_bytes(store, text.encode(errors="surrogateescape"))
        for path, text in (sources | planted).items()
    }
    # A command of the user's may not take files.
    chosen = [] if runner.settings.tests.command else [*files, *planted]
    cases = runner.run(trees.update(store, tree, edits), chosen, inputs.time_limit).cases or Cases()
    still_passing = [test for test, case in cases.items() if case.outcome == "passed"]
    if any(canary in test.partition("::")[2] for test in still_passing):
        return UNTRUSTED
    unearned = set(still_passing) & set(altered)
    if unearned:
        test = min(unearned)
        return f"{test} passes whatever value it expects, so the code does not earn its pass."
    return ""


def _alter_one_value(test: str, sources: dict[str, str]) -> bool:
    """Change a value in `sources` that `test` is sure to compare. Return whether there was one."""
    source = sources.get(file_of(test), "")
    body = assertions.body_of(test, source)
    is_plain = function_of(test) == test and source.count(title_of(test)) == 1
    if not body or not is_plain or _EXPECTS_A_FAILURE.search(source):
        return False
    head, _, rest = body.partition("\n")
    margin = re.match(r"\n*([ \t]*)", rest)
    starts = [
        match.end() for match in re.finditer(rf"(?m)^{margin[1] if margin else ''}(?=\S)", rest)
    ]
    starts = [len(head) + 1 + start for start in starts]
    starts += [match.end() for match in re.finditer(r"\(\) => (\{ )?", head)]
    for start in sorted(starts):
        if re.search(r"\b(return|skip|Skip\w*|goto)\b", body[len(head) : start]):
            break
        for match in filter(None, (pattern.match(body, start) for pattern in _EXPECTED)):
            changed = body[: match.start(1)] + _different_literal(match[1]) + body[match.end(1) :]
            sources[file_of(test)] = source.replace(body, changed, 1)
            return True
    return False


def _different_literal(literal: str) -> str:
    if literal[0] in "'\"":
        return f"{literal[0]}qz{literal[1:]}"
    return str(int(literal) + 1)


def _canary(inputs: VerdictInputs, beside: str, text: str) -> tuple[str, dict[str, str]]:
    """Return the name of a test that must fail, and its file's text by path.

    The file is named like the one `beside` it, so that the runner selects it.
    """
    profile = inputs.runner.profile
    name = f"test_{secrets.token_hex(6)}"
    # A Java canary that did not compile would keep the altered tests from running too.
    annotation = jvm.annotation_of_tests(text) if beside.endswith(".java") else ""
    if not profile.canary or ("$annotation" in profile.canary and not annotation):
        return name, {}
    package = re.search(r"(?m)^package [\w.]+;?", text)
    folder, slash, file = beside.rpartition("/")
    values = {
        "name": name,
        "suffix": "".join(file.partition(".")[1:]),
        "package": package[0] if package else "",
        "header": text[: package.end()] if package else "",  # A build may demand the licence.
        "annotation": annotation,
    }
    path = folder + slash + Template(profile.canary_file).safe_substitute(values)
    return name, {path: Template(profile.canary).safe_substitute(values)}
