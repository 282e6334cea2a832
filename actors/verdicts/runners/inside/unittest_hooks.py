"""Reports the results of unittest, and of runners that are built on it, such as Django's."""

from __future__ import annotations

import doctest
import functools
import os
import re
import runpy
import sys
import traceback
import unittest
from typing import Any

from . import exchange

_results = exchange.Results()
_finished: list[unittest.TestResult] = []
_workspace = os.getcwd()


def run(request: dict[str, Any]) -> int:
    _listen()
    status = 0
    try:
        if request["runner"] == "django":
            sys.argv = ["manage.py", "test", *request["arguments"], "--noinput"]
            if request["observed"]:
                sys.argv.append("--parallel=1")
            runpy.run_path("manage.py", run_name="__main__")
        else:
            unittest.main(module=None, argv=["unittest", *_with_folder(request["arguments"])])
    except SystemExit as ending:
        status = ending.code if isinstance(ending.code, int) else int(bool(ending.code))
    if _finished:
        _results.save()
    canary = unittest.TestResult()
    unittest.FunctionTestCase(_fail).run(canary)
    if canary.wasSuccessful():
        exchange.write(exchange.CANARY_PASSED)
    return status


def _fail() -> None:
    raise AssertionError


def _with_folder(arguments: list[str]) -> list[str]:
    """Discovery does not enter a folder that is no package, so it has to start there."""
    for folder in ("tests", "test"):
        if not arguments and os.path.isdir(folder) and not os.path.exists(f"{folder}/__init__.py"):
            return ["discover", "-s", folder]
    return arguments


def _listen() -> None:
    """Wrap the methods of `TestResult`, which every runner's result class calls."""

    def after(name: str, listener: Any) -> None:
        method = getattr(unittest.TestResult, name)

        @functools.wraps(method)
        def wrapper(result: unittest.TestResult, *arguments: Any) -> None:
            method(result, *arguments)
            if isinstance(result, unittest.TextTestResult):  # Not one that a test made itself.
                listener(*arguments or [result])
                if _results.is_decided:
                    result.stop()

        setattr(unittest.TestResult, name, wrapper)

    after("addSuccess", _passed)
    after("addFailure", _failed)
    after("addError", _failed)
    after("addSubTest", _subtest_ended)
    after("addSkip", _skipped)
    after("addExpectedFailure", _failed_as_expected)
    after("addUnexpectedSuccess", _passed_unexpectedly)
    after("stopTestRun", _finish)


def _finish(result: unittest.TestResult) -> None:
    """Keep failures out of the exit status, which then shows whether anything else is wrong."""
    _finished.append(result)
    result.failures.clear()
    result.errors.clear()
    result.unexpectedSuccesses.clear()


def _add(test: Any, outcome: str, message: str = "", detail: str = "", **facts: bool) -> None:
    in_code = isinstance(test, doctest.DocTestCase)
    _results.add(_id(test), outcome, message, detail, in_code=in_code, **facts)


def _passed(test: Any) -> None:
    _add(test, "passed")


def _failed(test: Any, error: Any) -> None:
    detail = "".join(traceback.format_exception(*error))
    message = f"{error[0].__name__}: {error[1]}"
    if type(test).__module__ == "unittest.loader":  # Its message is a whole traceback.
        _add(test, "error", message.strip().rpartition("\n")[2], str(error[1]))
    elif isinstance(test, unittest.TestCase):
        _add(test, "failed", message, detail)
    else:
        _add(test, "error", message, detail, group=True)


def _subtest_ended(test: Any, subtest: Any, error: Any) -> None:
    _passed(test)  # Unittest reports no success for it if a subtest has none.
    if error:
        _failed(subtest, error)
    else:
        _passed(subtest)


def _skipped(test: Any, reason: str) -> None:
    if _is_subtest(test):
        _passed(test.test_case)
    method = getattr(test, getattr(test, "_testMethodName", ""), None)
    marked = any(getattr(holder, "__unittest_skip__", False) for holder in (test, method))
    _add(test, "skipped", reason, marked=marked, group=not isinstance(test, unittest.TestCase))


def _failed_as_expected(test: Any, _: Any) -> None:
    _add(test, "skipped", "It is expected to fail.", expected_failure=True)


def _passed_unexpectedly(test: Any) -> None:
    _add(test, "failed", "It passed, and is marked as expected to fail.")


def _is_subtest(test: Any) -> bool:
    return type(test).__name__ == "_SubTest"


def _id(test: Any) -> str:
    """Return unittest's own id, with the module's file in the place of its name."""
    if _is_subtest(test):
        return _id(test.test_case) + exchange.subtest_case(test._message, dict(test.params))
    if isinstance(test, doctest.DocTestCase):
        example: Any = vars(test)["_dt_test"]
        return f"{os.path.relpath(example.filename, _workspace)}::{example.name}"
    if type(test).__module__ == "unittest.loader":  # A module that did not load.
        return _with_file(test._testMethodName)
    if not isinstance(test, unittest.TestCase):  # Such as "setUpClass (module.Class)".
        return _with_file(re.sub(r".*\((.*)\)", r"\1", test.id()))
    return _with_file(test.id())


def _with_file(dotted: str) -> str:
    parts = dotted.split(".")
    for end in range(len(parts), 0, -1):
        path = _file_of(parts[:end])
        if path:
            return "::".join([os.path.relpath(path, _workspace), *parts[end:]])
    return dotted


def _file_of(parts: list[str]) -> str:
    module = sys.modules.get(".".join(parts))
    if module:
        return getattr(module, "__file__", None) or ""
    paths = (os.path.join(root, *parts) + ".py" for root in sys.path)
    return next((path for path in paths if os.path.isfile(path)), "")
