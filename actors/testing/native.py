"""Reading what Go and Cargo print. Neither writes JUnit unless another tool is installed."""

import io
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection

import msgspec

from ...storage.text import clip
from .cases import MAX_DETAIL, Case, Cases, Outcome, add

Source = Callable[[str], str]
MAX_ERRORS = 3


class _Event(msgspec.Struct, rename="pascal"):
    action: str = ""
    package: str = ""
    test: str = ""
    output: str = ""


_GO_ENDS: dict[str, Outcome] = {"pass": "passed", "fail": "failed", "skip": "skipped"}


def go(report: str, tests: Collection[str], source: Source) -> Cases | None:
    """`tests` are the test files. A subtest counts with its parent."""
    ends: dict[tuple[str, str], Outcome] = {}
    printed = defaultdict[tuple[str, str], list[str]](list)
    for line in io.StringIO(report):
        try:
            event = msgspec.json.decode(line, type=_Event)
        except (msgspec.DecodeError, RecursionError):
            # Older versions print a failed build as plain text.
            broken = re.match(r"FAIL\s+(\S+) \[", line)
            event = _Event("fail", broken[1]) if broken else _Event(output=line)
        printed[event.package, event.test.partition("/")[0]].append(event.output)
        if event.action in _GO_ENDS and "/" not in event.test:
            ends[event.package, event.test] = _GO_ENDS[event.action]
    if not ends:
        return {} if "no packages to test" in report else None
    module = re.search(r'(?m)^module\s+"?([^\s"]+)', source("go.mod"))
    started = {package for package, test in printed if test}
    cases = Cases()
    for path in tests:
        package = posixpath.join(module[1] if module else "", posixpath.dirname(path)).rstrip("/")
        if package not in started:
            if ends.get((package, "")) == "failed":
                text = "".join(printed["", ""] + printed[package, ""])
                cases[path] = _unbuilt(text, r"(?m)^(?:\./)?(\S+\.go:\d+:.*|panic: .*)")
            continue
        for name in re.findall(r"(?m)^func ((?:Test|Fuzz|Example)\w*)\(", source(path)):
            key, text = (package, name), "".join(printed[package, name])
            if key in ends or text:
                outcome = ends.get(key, "failed")
                add(cases, f"{path}::{name}", Case(outcome, _go_said(text), clip(text, MAX_DETAIL)))
            elif name.startswith("Test") and name != "TestMain":
                cases[f"{path}::{name}"] = Case("missing", "An earlier test ended the run.")
    return cases


def _go_said(text: str) -> str:
    before, panic, after = text.partition("panic: ")
    said = re.sub(r"(?m)^[ \t]*((===|---) [A-Z]+.*|\S+_test\.go:\d+: )", "", before)
    return (
        f"{said.strip()} {panic}{after.partition(' [recovered')[0].partition(chr(10))[0]}".strip()
    )


def _unbuilt(text: str, pattern: str) -> Case:
    errors: list[str] = re.findall(pattern, text)
    return Case("error", "; ".join(errors[:MAX_ERRORS]) or "It did not build.", clip(text, 4000))


_CARGO_ENDS: dict[str, Outcome] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}


def cargo(
    report: str, paths: Collection[str], tests: Collection[str], source: Source
) -> Cases | None:
    """`paths` are all the files, and `tests` those of integration tests."""
    _, *parts = re.split(r"(?m)^ +(?:Running (?:unittests )?(\S+) \((.*)\)|Doc-tests .*)$", report)
    if not parts:
        unbuilt = _unbuilt(report, r"(?m)^(\S+: error.*|error(?!: could not compile).*)")
        return dict.fromkeys(tests, unbuilt) or None if report.strip() else None
    cases, crate, taken = Cases(), "", set[str]()
    for target, binary, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        # Cargo names a file from its own crate's folder, and runs a crate's targets together.
        crates = [
            p.removesuffix(target) for p in paths if target and f"/{p}".endswith(f"/{target}")
        ]
        crates = [c for c in crates if f"{c}Cargo.toml" in paths and c + target not in taken]
        built = re.escape(posixpath.basename(binary or "").rpartition("-")[0]).replace("_", "[-_]")
        named = (
            c for c in crates if re.search(f'(?m)^name *= *"{built}"', source(f"{c}Cargo.toml"))
        )
        by_name = next(named, None) if target and target.startswith("src/") else None
        crate = (
            by_name
            if by_name is not None
            else crate
            if crate in crates
            else min(crates, default=crate)
        )
        taken.add(path := f"{crate}{target}")
        told = dict(
            re.findall(r"(?ms)^---- ([^\n]*?) stdout ----$(.*?)(?=^---- |^failures:$)", text)
        )
        ended = re.findall(r"(?m)^test (.+?)(?: - should panic)? \.\.\. (ok|FAILED|ignored)", text)
        for name, end in ended:
            detail = clip(told.get(name, ""), MAX_DETAIL)
            if example := re.fullmatch(r"(\S+) - (.*?) ?\((line \d+)\).*", name):
                test = f"{example[1]}::doc {example[2]}[{example[3]}]"
            else:
                test = f"{path}::{name}"
            said = re.split(r"panicked at .*", detail)[-1].partition("note: run with")[0]
            add(cases, test, Case(_CARGO_ENDS[end], said.strip(), detail))
    return cases
