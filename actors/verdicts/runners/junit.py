"""Reading a JUnit report."""

from collections.abc import Collection
from typing import Any, cast

from ....storage.files.scan import MAX_DEPTH
from ....storage.text import clip
from .cases import Case, Cases, collected, from_output
from .inside.exchange import MAX_DETAIL


def read(report: bytes, paths: Collection[str]) -> Cases | None:
    """None if `report` is not one. `paths` are the files that the tests may be in."""
    import junitparser  # Slow to import, and most commands do without it.

    try:
        suites = cast(Any, junitparser.JUnitXml).fromstring(report)
        tests = [(suite, test) for suite in suites for test in suite if test.name]
    except (SyntaxError, LookupError, ValueError, RecursionError, junitparser.JUnitXmlError):
        return None
    places = _places(paths)
    results: list[tuple[str, Case]] = []
    for suite, test in tests:
        file = (test._elem.get("file") or suite.name or "").removeprefix("./")
        name = _name(test.classname or "", test.name.strip().removesuffix("()"), file, places)
        results.append((name, _case(test.result)))
    return collected(results)


def _places(paths: Collection[str]) -> dict[str, str]:
    """Each way in which a report may name a file: by its path, or as a module or a class."""
    places: dict[str, str] = {}
    for path in sorted(paths, key=lambda path: path.endswith(".py")):
        parts = path.rpartition(".")[0].split("/")
        places[".".join(parts)] = places[path] = path
        for start in range(1, len(parts)) if not path.endswith(".py") else ():
            places.setdefault(".".join(parts[start:]), path)
    return places


def _name(group: str, name: str, file: str, places: dict[str, str]) -> str:
    if name in places and (not group or group == name == places[name]):  # The file did not load.
        return places[name]
    parts = group.removeprefix("./").split(".", MAX_DEPTH)
    for end in range(len(parts), 0, -1):
        if path := places.get(".".join(parts[:end])):
            return "::".join([path, *parts[end:], name])
    return "::".join(filter(None, [places.get(file) or group, name]))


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
