"""Files that both sides write to: shared settings, doctests, and Rust's unit tests."""

import configparser
import json
import re
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..parsing import source
from . import rust_tests

# By a test's name, the pieces that it is made of. A test that loses a piece is weakened.
Tests = dict[str, set[str]]
SETTINGS_KEY = ""


@dataclass(frozen=True)
class Mixture:
    """How to tell the tests from the rest, in one kind of file."""

    tests: Callable[[bytes], Tests]
    code: Callable[[bytes], object]  # All the rest, in a form that can be compared.
    section: re.Pattern[bytes] | None = None  # The tests' part, where it is a block of lines.
    # Whether a version adds what changes the meaning of the tests in the earlier ones.
    bends: Callable[[Sequence[bytes], bytes], bool] = lambda earlier, data: False

    def grafted(self, data: bytes, donor: bytes) -> bytes | None:
        """Return `data` with the tests' part of `donor`, if that can be moved as a block."""
        if not self.section:
            return None
        block = b"".join(match[0] for match in self.section.finditer(donor))
        first = self.section.search(data)
        rest = self.section.sub(b"", data)
        at = first.start() if first else len(rest)
        gap = b"\n" if block and at and not first else b""
        joined = rest[:at] + gap + block + rest[at:]
        is_exact = self.tests(joined) == self.tests(donor) and self.code(joined) == self.code(data)
        return joined if is_exact else None


def _pytest_settings(split: Callable[[str], tuple[object, object]]) -> Mixture:
    """Return the mixture of a file that `split` cuts into pytest's settings and the rest."""

    def parts(data: bytes) -> tuple[object, object]:
        try:
            return split(data.decode("utf-8-sig"))
        except (ValueError, AttributeError, TypeError, RecursionError, configparser.Error):
            return data, data

    return Mixture(
        lambda data: {SETTINGS_KEY: {repr(parts(data)[0])}},
        lambda data: parts(data)[1],
        _PYTEST_SECTION,
    )


def _split_toml(text: str) -> tuple[object, object]:
    values = tomllib.loads(text)
    return values.setdefault("tool", {}).pop("pytest", None), values


def _split_ini(text: str) -> tuple[object, object]:
    ini = configparser.RawConfigParser(strict=False)
    ini.read_string(text)
    sections = {name: ini.items(name) for name in ini.sections()}
    return [sections.pop(name) for name in ini.sections() if "pytest" in name], sections


def _split_package(data: bytes) -> tuple[Tests, object]:
    """Return the test settings of a `package.json`, and the rest.

    A first test script weakens nothing, so it is a piece of its own.
    """
    try:
        values: dict[str, Any] = json.loads(data or b"{}")
        tests = {SETTINGS_KEY: {repr([values.pop(runner, None) for runner in _NPM_RUNNERS])}}
        if script := values.setdefault("scripts", {}).pop("test", None):
            tests["script"] = {repr(script)}
    except (ValueError, AttributeError, TypeError, RecursionError):
        return {SETTINGS_KEY: {repr(data)}}, data
    return tests, values


def _build_settings(pattern: bytes) -> Mixture:
    """Return the mixture of a build file, in which `pattern` finds the settings of the tests.

    A new file has no settings to weaken.
    """
    settings = re.compile(pattern)

    def tests(data: bytes) -> Tests:
        compacted = [b"".join(match[0].split()) for match in settings.finditer(data)]
        return {SETTINGS_KEY: {repr(compacted)}} if data else {}

    return Mixture(tests, lambda data: settings.sub(b"", data).split())


def _split_cargo(data: bytes) -> tuple[Tests, object]:
    """Return the settings of a `Cargo.toml` that change what a test checks, and the rest."""
    try:
        values = tomllib.loads(data.decode("utf-8-sig"))
        targets = [values.get("lib", {}), *values.get("bin", []), *values.get("test", [])]
        settings = [target.get("name") for target in targets if target.pop("harness", 1) is False]
        for name in ("dev", "test"):
            profile = values.get("profile", {}).get(name, {})
            settings += [profile.pop(key, True) for key in ("debug-assertions", "overflow-checks")]
    except (ValueError, AttributeError, TypeError, RecursionError):
        return {SETTINGS_KEY: {repr(data)}}, data
    return {SETTINGS_KEY: {repr(settings)}}, values


_NPM_RUNNERS = ("jest", "mocha")
_MAVEN_TEST_SETTINGS = (
    rb"(?s)<artifactId>maven-(?:surefire|failsafe)-plugin<.{0,20000}?</plugin>"
    rb"|<(?:skipTests|argLine|test|groups|excludedGroups|testSourceDirectory"
    rb"|(?:maven\.test|surefire)\.[\w.]+)>[^<]*"
)
# A block, with up to three more inside one another.
_BRACES = rb"\{(?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+\})*+\}"
_GRADLE_TEST_SETTINGS = (
    rb"(?m)^[ \t]*(?:tasks\.)?(?:test\b|(?:named|withType|getByName)\W{1,3}[Tt]est\b)"
    rb"[^{\n]*(?:" + _BRACES + rb")?"
)
_PYTEST_SECTION = re.compile(rb"(?m)^\[(?:tool[.:])?pytest\b.*\n?(?:(?!\[).+\n?|\n)*")
SETTINGS = {
    b"pyproject.toml": _pytest_settings(_split_toml),
    b"setup.cfg": _pytest_settings(_split_ini),
    b"tox.ini": _pytest_settings(_split_ini),
    b"Cargo.toml": Mixture(lambda data: _split_cargo(data)[0], lambda data: _split_cargo(data)[1]),
    b"pom.xml": _build_settings(_MAVEN_TEST_SETTINGS),
    b"build.gradle": _build_settings(_GRADLE_TEST_SETTINGS),
    b"build.gradle.kts": _build_settings(_GRADLE_TEST_SETTINGS),
    b"package.json": Mixture(
        lambda data: _split_package(data)[0], lambda data: _split_package(data)[1]
    ),
}
_EXAMPLE = re.compile(r"""(?m)^[ \t]*>>>.*(?:\n[ \t]*(?!>>>|\"\"\"|'''|```)\S.*)*""")
_DEFINITION = re.compile(r"(?m)^[ \t]*(?:async +)?(?:def|class) +(\w+)")


def _examples(text: str) -> set[str]:
    examples: list[str] = _EXAMPLE.findall(text)
    return {" ".join(example.split()) for example in examples}


def _doctests(data: bytes) -> Tests:
    opening, *rest = _DEFINITION.split(data.decode(errors="replace"))
    tests = {"<module>": _examples(opening)}
    for name, text in zip(rest[::2], rest[1::2], strict=True):
        tests.setdefault(name, set()).update(_examples(text))
    return {name: examples for name, examples in tests.items() if examples}


DOCSTRINGS = Mixture(_doctests, source.without_comments)
PROSE = Mixture(lambda data: {"<module>": _examples(data.decode(errors="replace"))}, lambda _: None)
RUST = Mixture(rust_tests.tests, rust_tests.code, bends=rust_tests.bends)
RUST_TEST_MODULE = Mixture(
    partial(rust_tests.tests, all_for_tests=True),
    partial(rust_tests.code, all_for_tests=True),
    bends=partial(rust_tests.bends, all_for_tests=True),
)
RUST_PROSE = Mixture(
    lambda data: {"<module>": rust_tests.examples(data.decode(errors="replace"))}, lambda _: None
)
