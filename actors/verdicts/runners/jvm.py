"""Reading what Maven and Gradle report. Both name a test by its class, so its file is looked up."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from xml.etree import ElementTree

import msgspec

from ....storage.text import clip
from .cases import Case, Cases, Outcome, with_unique_ids
from .inside.exchange import MAX_DETAIL
from .native import MAX_ERRORS, Source

FORMATS = ("maven", "gradle")
SUREFIRE_REPORTS = (
    *("**/surefire-reports/TEST-*.xml", "**/failsafe-reports/TEST-*.xml"),
    *("!**/src/*/resources/**", "!**/classes/**", "!**/test-classes/**"),
)
MAX_LINE = 1000
_SUFFIXES = (".java", ".kt", ".groovy", ".scala")
# What a result is called that is about a class's set-up or end, and not about one test.
_OF_THE_CLASS = ("", "initializationError", "classMethod", "executionError")
_PARAMETER_TYPES = re.compile(r"^([\w$]+)[({][\w$.,\[\] ]*[)}]")
_FRAME = re.compile(r"(?m)^(\s*at (?:\S*/)?([\w$.]+)\.[^.\s(]+\()[\w$]+\.\w+(?=:\d+\))")
# The first line of a compiler's error. The lines after it quote the source.
_COMPILE_ERROR = re.compile(
    r"(?:\[ERROR\] |e: )(?P<path>\S+\.(?:java|kt))"
    r": ?[\[(]?(?P<line>\d+)[,:] ?\d+[\])]?:? (?P<text>.*)"
)
_JAVAC_ERROR = re.compile(r" *(?P<path>\S+\.java):(?P<line>\d+): error: (?P<text>.*)")
_SYMBOL = re.compile(r"(?:\[ERROR\])? +symbol: +(.*)")
_FRAMEWORKS = {
    "org.junit.jupiter.": "org.junit.jupiter.api.Test",
    "org.testng.": "org.testng.annotations.Test",
    "org.junit.": "org.junit.Test",
}


class Result(msgspec.Struct, frozen=True):
    """One test, as the build tool names it."""

    module: str  # A folder in its module, with a slash at the end.
    owner: str  # The full name of its class.
    name: str
    outcome: Outcome
    message: str = ""
    detail: str = ""


def selecting(tool: str, files: Sequence[str]) -> list[str]:
    """Return the arguments that run at least the tests in `files`.

    Only in Java is a class sure to have the name of its file.
    """
    names = [posixpath.basename(path) for path in files]
    if not names or not all(re.fullmatch(r"\w+\.java", name) for name in names):
        return []
    classes = [name.removesuffix(".java") for name in names]
    if tool == "gradle":
        return [f"-Dfolkmoot.classes={','.join(classes)}"]
    return ["-DfailIfNoTests=false", f"-Dtest={','.join(f'{name}*' for name in classes)}"]


def annotation_of_tests(source: str) -> str:
    """Return the annotation that marks a test in the framework that `source` uses, or ""."""
    return next((mark for package, mark in _FRAMEWORKS.items() if package in source), "")


def surefire_results(reports: Mapping[str, str]) -> Iterator[Result]:
    """Read Surefire's XML files, by their paths. One that is cut short has no result."""
    for path, text in sorted(reports.items()):
        with suppress(ElementTree.ParseError, LookupError, ValueError):
            for test in ElementTree.fromstring(text).iter("testcase"):
                yield _surefire_result(path, test)


def _surefire_result(report: str, test: ElementTree.Element) -> Result:
    module = posixpath.dirname(report) + "/"
    owner = test.get("classname", "")
    name = test.get("name", "")
    failure = next((part for part in test if part.tag in ("failure", "error")), None)
    if failure is None:
        return Result(module, owner, name, "passed" if test.find("skipped") is None else "skipped")
    exception = failure.get("type", "").partition(":")[0]
    message = ": ".join(filter(None, [exception, failure.get("message")]))
    return Result(module, owner, name, "failed", message, failure.text or "")


def gradle_results(report: str) -> Iterator[Result]:
    """Read the lines that Folkmoot's init script writes."""
    for line in report.split("\n"):
        with suppress(msgspec.DecodeError, RecursionError):
            yield msgspec.json.decode(line, type=Result)


def read(results: Iterator[Result], paths: Collection[str], source: Source) -> Cases:
    """Return the cases, under ids such as `path::Nested::method[1]`. `paths` are all the files."""
    classes = _Classes(paths, source)
    return with_unique_ids(_case(result, classes) for result in results)


class _Classes:
    """Finds the file that a class is in."""

    def __init__(self, paths: Collection[str], source: Source) -> None:
        self.source = source
        self._by_stem = defaultdict[str, list[str]](list)
        self._by_folder_name = defaultdict[str, list[str]](list)
        self._found: dict[tuple[str, str], str] = {}
        for path in sorted(path for path in paths if path.endswith(_SUFFIXES)):
            folder, file = posixpath.split(path)
            self._by_stem[file.rpartition(".")[0]].append(path)
            self._by_folder_name[posixpath.basename(folder)].append(path)

    def named_file(self, owner: str, module: str) -> str:
        """Return the file that has the name of the class, or "". Modules may have namesakes."""
        parts = owner.partition("$")[0].split(".")
        ending = "/" + "/".join(parts)
        files = self._by_stem.get(parts[-1], [])
        in_package = [path for path in files if f"/{path}".rpartition(".")[0].endswith(ending)]
        return _nearest(in_package, module)

    def file_of_tests(self, owner: str, module: str) -> str:
        """Return the file that declares the class, whatever it is called, or ""."""
        if (owner, module) not in self._found:
            self._found[owner, module] = self.named_file(owner, module) or self._search(
                owner, module
            )
        return self._found[owner, module]

    def _search(self, owner: str, module: str) -> str:
        package, _, name = owner.partition("$")[0].rpartition(".")
        declares = re.compile(rf"\bclass {re.escape(name)}\b")
        folder = self._by_folder_name.get(package.rpartition(".")[2], [])
        files = [*self._by_stem.get(name, []), *folder]
        return _nearest([path for path in files if declares.search(self.source(path))], module)


def _nearest(paths: list[str], module: str) -> str:
    """Return the path that shares most folders with `module`, and of those the shortest."""

    def distance(path: str) -> tuple[int, int]:
        shared = posixpath.commonprefix([path, module]).count("/")
        return -shared, path.count("/")

    return min(paths, key=distance, default="")


def _case(result: Result, classes: _Classes) -> tuple[str, Case]:
    path = classes.file_of_tests(result.owner, result.module)
    outermost, *nested = result.owner.rpartition(".")[2].split("$")
    if path and outermost != posixpath.basename(path).rpartition(".")[0]:
        nested.insert(0, outermost)
    group = "::".join([path, *nested]) if path else result.owner or "."

    def with_path(frame: re.Match[str]) -> str:
        file = classes.named_file(frame[2], result.module)
        return frame[1] + file if file else frame[0]

    detail = _FRAME.sub(with_path, clip(result.detail, MAX_DETAIL))
    message = re.sub(r"^(?:[a-z]\w*\.)+(?=[A-Z])", "", clip(result.message, MAX_DETAIL))
    is_of_class = result.name in (*_OF_THE_CLASS, result.owner)
    name = _PARAMETER_TYPES.sub(r"\1", result.name).removesuffix("()")
    test = group if is_of_class else f"{group}::{name}"
    if result.outcome == "skipped":
        source = classes.source(path) if path else ""
        return test, Case("skipped", marked=_is_marked_to_skip(name, source), group=is_of_class)
    if is_of_class and result.outcome == "failed":
        return test, Case("error", message, detail, group=True)
    return test, Case(result.outcome, message, detail, group=is_of_class)


def _is_marked_to_skip(name: str, source: str) -> bool:
    """Whether an annotation skips the test. The code under test can skip one too, by throwing."""
    method = re.escape(name.partition("[")[0])
    mark = r"@(?:Disabled|Ignore|Enabled)(?:\"[^\"\n]*\"|\(\{|[^{;\"]){0,300}?"
    return bool(re.search(rf"{mark}\b(?:class|{method} *\()", source))


def build_failures(output: str) -> Cases:
    """Return why a build failed, unless it was only that tests did.

    The first file that does not compile is a case too, so that a build which failed for another
    cause at the start does not excuse it.
    """
    lines = [line[:MAX_LINE] for line in output.splitlines()]
    if errors := _compile_errors(lines):
        summary = "; ".join(errors[:MAX_ERRORS])
        case = Case("error", f"It did not compile. {summary}", "\n".join(errors[:MAX_ERRORS]))
        return {".": case, errors[0].partition(":")[0]: case}
    if "There are test failures" in output.rpartition("BUILD FAILURE")[2]:
        return {}
    reason = re.search(r"(?m)^\* What went wrong:\n((?:.+\n){1,5})", output)
    reason = reason or re.search(r"(?m)^\[ERROR\] (Failed to execute goal .*)", output)
    reason = reason or re.search(r"(?m)^\[ERROR\] +(\S.*)", output)
    text = reason[1] if reason else output[-MAX_LINE:]
    return {".": Case("error", f"The build failed. {clip(' '.join(text.split()), MAX_LINE)}")}


def _compile_errors(lines: list[str]) -> list[str]:
    errors: list[str] = []
    for line in lines:
        if error := _COMPILE_ERROR.match(line) or _JAVAC_ERROR.match(line):
            text = error["text"].removeprefix("error: ")
            errors.append(f"{error['path']}:{error['line']}: {text}")
        elif (symbol := _SYMBOL.match(line)) and errors and errors[-1].endswith("find symbol"):
            errors[-1] += f": {symbol[1]}"
    return list(dict.fromkeys(errors))
