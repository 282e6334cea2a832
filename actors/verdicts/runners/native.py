"""Reading what Go and Cargo print. Neither writes JUnit unless another tool is installed."""

import io
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

import msgspec

from ....storage.text import clip
from ...parsing import manifests
from .cases import Case, Cases, Outcome, file_of, function_of, title_of, with_unique_ids
from .inside.exchange import MAX_DETAIL

Source = Callable[[str], str]  # Gives a file's text by its path.
MAX_ERRORS = 3


class _Event(msgspec.Struct, rename="pascal"):
    action: str = ""
    package: str = ""
    test: str = ""
    output: str = ""


_GO_ENDS: dict[str, Outcome] = {"pass": "passed", "fail": "failed", "skip": "skipped"}


def go(report: str, tests: Collection[str], source: Source) -> Cases | None:
    """Read the output of `go test -json`. `tests` are the test files.

    Go names a test's package, so its file is looked up.
    """
    packages = _go_packages(report)
    if not any(package.end or package.tests for package in packages.values()):
        return {} if "no packages to test" in report else None
    module = manifests.go_module(source(manifests.GO))
    files = defaultdict[str, dict[str, str]](dict)  # By package and function.
    for path in tests:
        name = posixpath.join(module, posixpath.dirname(path)).rstrip("/")
        package = packages.get(name, _Package())
        if package.end == "failed" and not package.tests:
            text = "".join(packages.get("", _Package()).printed + package.printed)
            package.unbuilt[path] = _build_error(text, r"(?m)^(?:\./)?(\S+\.go:\d+:.*|panic: .*)")
        files[name].setdefault("", path)
        for function in re.findall(r"(?m)^func +((?:Test|Fuzz|Example)\w*) *\(", source(path)):
            files[name].setdefault(function, path)
    cases = Cases()
    for name, package in packages.items():
        if name in files:
            cases |= package.unbuilt or _go_cases(package, files[name])
    return cases


def go_reruns(cases: Cases, tests: Iterable[str], source: Source) -> list[list[str]]:
    """For each package with a `TestMain` and a failed test, return arguments to run the others."""
    failed = {function_of(test) for test, case in cases.items() if _is_a_failed_test(case)}
    folders = {posixpath.dirname(file_of(test)) for test in failed}
    reruns: list[list[str]] = []
    for path in tests:
        folder = posixpath.dirname(path)
        if folder in folders and re.search(r"(?m)^func +TestMain *\(", source(path)):
            others = {
                title_of(test)
                for test in cases
                if posixpath.dirname(file_of(test)) == folder and function_of(test) not in failed
            }
            reruns.append([f"./{folder}", f"-run=^({'|'.join(sorted(others))})$"])
    return reruns


def _is_a_failed_test(case: Case) -> bool:
    return case.outcome in ("failed", "missing") and not case.group


@dataclass
class _Test:
    end: Outcome | None = None
    printed: list[str] = field(default_factory=list[str])


@dataclass
class _Package(_Test):
    tests: dict[str, _Test] = field(default_factory=dict[str, _Test])
    unbuilt: Cases = field(default_factory=Cases)


def _go_packages(report: str) -> dict[str, _Package]:
    packages = defaultdict[str, _Package](_Package)
    for line in io.StringIO(report):
        try:
            event = msgspec.json.decode(line, type=_Event)
        except (msgspec.DecodeError, RecursionError):
            # Older versions print a failed build as plain text.
            broken = re.match(r"FAIL\s+(\S+) \[", line)
            event = _Event("fail", broken[1]) if broken else _Event(output=line)
        package = packages[event.package]
        subject = package.tests.setdefault(event.test, _Test()) if event.test else package
        subject.printed.append(event.output)
        if event.action in _GO_ENDS:
            subject.end = _GO_ENDS[event.action]
    return dict(packages)


def _go_cases(package: _Package, files: dict[str, str]) -> Cases:
    failed = {name for name, test in package.tests.items() if test.end in ("failed", None)}
    parents = {name[: slash.start()] for name in failed for slash in re.finditer("/", name)}
    cases = Cases()
    panicked = False
    for name, test in package.tests.items():
        text = "".join(test.printed)
        message = _go_message(text)
        outcome = test.end or "failed"
        if name in parents and not message:
            outcome = "passed"  # Its subtests answer for themselves.
        panicked |= name in failed and (test.end is None or "panic: " in text)
        path = files.get(name.partition("/")[0], files[""])
        cases[f"{path}::{name}"] = Case(outcome, message, clip(text, MAX_DETAIL))
    for name, path in files.items():
        if panicked and name not in ("", "TestMain", *package.tests):
            cases[f"{path}::{name}"] = Case("missing", "An earlier test ended the run.")
    if package.end == "failed" and not failed:
        text = "".join(package.printed)
        message = f"The package's tests ended with a failure. {text.strip()[-300:]}"
        cases[f"{files['']}::TestMain"] = Case(
            "failed", message, clip(text, MAX_DETAIL), group=True
        )
    return cases


def _go_message(text: str) -> str:
    before, panic, after = text.partition("panic: ")
    logged = re.sub(r"(?m)^[ \t]*((===|---) [A-Z]+.*|\S+_test\.go:\d+: )", "", before)
    panic_value = after.partition(" [recovered")[0].partition("\n")[0]
    return f"{logged.strip()} {panic}{panic_value}".strip()


def _build_error(text: str, pattern: str) -> Case:
    errors: list[str] = re.findall(pattern, text)
    return Case("error", "; ".join(errors[:MAX_ERRORS]) or "It did not build.", clip(text, 4000))


_CARGO_ENDS: dict[str, Outcome] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}


def cargo(
    report: str, paths: Collection[str], tests: Collection[str], source: Source
) -> Cases | None:
    """Read the output of `cargo test`. `paths` are all the files, and `tests` the integration
    tests.
    """
    heading = r"(?m)^ +(?:Running (?:unittests )?(\S+) \((.*)\)|Doc-tests .*)$"
    _, *parts = re.split(heading, report)
    if not parts:
        unbuilt = _build_error(report, r"(?m)^(\S+: error.*|error(?!: could not compile).*)")
        return {".": unbuilt} if report.strip() else None
    results: list[tuple[str, Case]] = []
    crate = ""
    taken: set[str] = set()
    for target, binary, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        if target:
            crate = _crate_of(target, binary, crate, taken, paths, source)
        path = f"{crate}{target}"
        taken.add(path)
        results += _cargo_cases(text, path, path not in tests, paths)
    return with_unique_ids(results)


def _crate_of(
    target: str, binary: str, last: str, taken: set[str], paths: Collection[str], source: Source
) -> str:
    """Return the folder of the crate that `target` is in.

    Cargo names a file from its own crate's folder, and runs a crate's targets together.
    """
    crates = [path.removesuffix(target) for path in paths if f"/{path}".endswith(f"/{target}")]
    crates = [c for c in crates if c + manifests.CARGO in paths and c + target not in taken]
    if target.startswith("src/"):
        built = posixpath.basename(binary).rpartition("-")[0].replace("-", "_")
        for crate in crates:
            if built in manifests.crate_names(source(crate + manifests.CARGO)):
                return crate
    return last if last in crates else min(crates, default=last)


def _cargo_cases(
    text: str, path: str, in_code: bool, paths: Collection[str]
) -> list[tuple[str, Case]]:
    """Read the output of one test program.

    A child process's output can land between a test's name and its end, so the list of failures
    decides.
    """
    details = dict(
        re.findall(r"(?ms)^---- ([^\n]*?) stdout ----$(.*?)(?=^---- |^failures:$)", text)
    )
    listed: list[str] = re.findall(r"(?m)^failures:\n((?: {4}.+\n)+)\ntest result", text)
    failed = {line.strip() for block in listed[-1:] for line in block.splitlines()}
    finished = "test result: " in text
    started = r"(?m)(?<!\w)test (\S+|\S+ - .{0,300}?\(line \d+\))(?: - [a-z ]+)? \.\.\. (\w*)"
    ends: list[tuple[str, str]] = re.findall(started, text)
    results: list[tuple[str, Case]] = []
    for name, end in sorted(ends, key=lambda end: re.sub(r"\d+", lambda n: n[0].zfill(9), end[0])):
        outcome = _CARGO_ENDS.get(end, "passed" if finished else "failed")
        if name in failed:
            outcome = "failed"
        example = re.fullmatch(r"(\S+) - (.*?) ?\(line \d+\)", name)
        test = (
            f"{_known_path(paths, example[1])}::doc {example[2]}" if example else f"{path}::{name}"
        )
        detail = clip(details.get(name, ""), MAX_DETAIL)
        message = re.split(r"panicked at .*", detail)[-1].partition("note: run with")[0].strip()
        results.append((test, Case(outcome, message, detail, in_code, marked=outcome == "skipped")))
    any_failed = any(case.outcome == "failed" for _, case in results)
    if "error: test failed, to rerun" in text and not any_failed:
        message = f"The program of these tests ended with a failure. {text.strip()[-300:]}"
        results.append((f"{path}::main", Case("failed", message, group=True)))
    return results


def _known_path(paths: Collection[str], path: str) -> str:
    """Return a doctest's file, which Cargo names from a workspace that may be above ours."""
    parts = path.split("/")
    endings = ("/".join(parts[start:]) for start in range(len(parts)))
    return next((ending for ending in endings if ending in paths), path)
