"""Reading a JUnit report."""

from collections.abc import Collection
from typing import Any, cast

from ....storage.files.scan import MAX_DEPTH
from ....storage.text import clip
from .cases import Case, Cases, from_output, with_unique_ids
from .inside.exchange import MAX_DETAIL


def read(report: bytes, paths: Collection[str]) -> Cases | None:
    """Return the cases, or None if `report` is not JUnit. `paths` may hold the tests."""
    import junitparser  # Slow to import, and most commands do without it.

    try:
        suites = cast(Any, junitparser.JUnitXml).fromstring(report)
        tests = [(suite, test) for suite in suites for test in suite if test.name]
    except (SyntaxError, LookupError, ValueError, RecursionError, junitparser.JUnitXmlError):
        return None
    paths_by_name = _paths_by_name(paths)
    results: list[tuple[str, Case]] = []
    for suite, test in tests:
        file = (test._elem.get("file") or suite.name or "").removeprefix("./")
        name = _test_id(
            test.classname or "", test.name.strip().removesuffix("()"), file, paths_by_name
        )
        results.append((name, _case(test.result)))
    return with_unique_ids(results)


def _paths_by_name(paths: Collection[str]) -> dict[str, str]:
    """Return each way in which a report may name a file: by path, as a module or as a class."""
    paths_by_name: dict[str, str] = {}
    for path in sorted(paths, key=lambda path: path.endswith(".py")):
        parts = path.rpartition(".")[0].split("/")
        paths_by_name[".".join(parts)] = paths_by_name[path] = path
        if path.endswith(".py"):
            continue
        for start in range(1, len(parts)):
            paths_by_name.setdefault(".".join(parts[start:]), path)
    return paths_by_name


def _test_id(group: str, name: str, file: str, paths_by_name: dict[str, str]) -> str:
    if name in paths_by_name and (not group or group == name == paths_by_name[name]):
        return paths_by_name[name]  # The file did not load.
    parts = group.removeprefix("./").split(".", MAX_DEPTH)
    for end in range(len(parts), 0, -1):
        if path := paths_by_name.get(".".join(parts[:end])):
            return "::".join([path, *parts[end:], name])
    return "::".join(filter(None, [paths_by_name.get(file) or group, name]))


def _case(results: list[Any]) -> Case:
    import junitparser

    if not results:
        return Case("passed")
    first = results[0]
    message, detail = (clip(text or "", MAX_DETAIL) for text in (first.message, first.text))
    if isinstance(first, junitparser.Skipped):
        return Case("skipped", message, marked=True)
    if (first.type or "").endswith("Error") and not message.startswith(first.type):
        message = f"{first.type}: {message}"
    message = message or detail.strip().partition("\n")[0]
    if isinstance(first, junitparser.Failure):
        return Case("failed", message, detail)
    return from_output(detail, message)
