"""Reports pytest's results under pytest's own ids. PYTEST_DONT_REWRITE"""

from __future__ import annotations

import importlib
import json
import os
import signal
import sys
from collections.abc import Generator
from importlib.machinery import PathFinder
from typing import Any

import pytest
from _pytest.config import default_plugins
from _pytest.runner import runtestprotocol

from . import exchange

OPTIONS = (
    *("--maxfail=0", "--continue-on-collection-errors"),
    *("--tb=short", "-q", "--color=no", "-p", __name__),
)
MAX_REACHING = 30  # Tests that are noted for one mark.
# Pytest imports these, and does not judge by them. The project may be one of them.
LIBRARIES = ("iniconfig", "packaging", "pygments", "tomli")
_results = exchange.Results()
_sessions: list[pytest.Session] = []
_reached_by: dict[str, list[str]] = {}  # By a mark's number.

for _name in default_plugins:  # Pytest would import these later, with the branch's files in reach.
    importlib.import_module(f"_pytest.{_name}")


def run(request: dict[str, Any]) -> int:
    for library in LIBRARIES:
        _make_way_for_the_project(library)
    signal.signal(signal.SIGALRM, _time_is_up)
    signal.alarm(request["seconds"])
    # Above a sub-folder lies the rest of the repository, whose settings decide as for the user.
    root = [] if request["in_sub_folder"] else ["--rootdir=."]
    brief = ["--tb=no"] if request["stop_at"] else []  # Nobody reads why such a test fails.
    status = pytest.main([*request["arguments"], *root, *OPTIONS, *brief, *request["files"]])
    signal.alarm(0)
    if _reached_by:
        exchange.write(exchange.REACHED_BY, json.dumps(_reached_by))
    if _sessions:
        _results.save()
    return int(status)


def _make_way_for_the_project(library: str) -> None:
    """If the project has `library` too, let the tests import that. Pytest keeps its own."""
    loaded = sys.modules.get(library)
    found = PathFinder.find_spec(library) if loaded else None
    if not loaded or not found or not found.origin or found.origin == loaded.__file__:
        return
    if found.origin.startswith(os.getcwd() + os.sep):
        for name in list(sys.modules):
            if name.partition(".")[0] == library:
                del sys.modules[name]


def _time_is_up(*_: object) -> None:
    """Fail the test that is running, so that there is still a report."""
    exchange.write(exchange.TIMED_OUT)
    for session in _sessions:
        session.shouldstop = "out of time"
    pytest.fail(f"Still running after {exchange.read_request()['seconds']} s.")


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config: Any, args: list[str]) -> Generator[None]:
    """An observed run stays in this process, and spends no time on a coverage tool."""
    options = early_config.known_args_namespace
    if exchange.read_request()["observed"] and hasattr(options, "numprocesses"):
        args.append("--numprocesses=0")
    if exchange.read_request()["observed"] and hasattr(options, "no_cov"):
        options.no_cov = True
        args.append("--no-cov")
    yield


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    only = set(exchange.read_request()["only"])
    if only:
        items[:] = [item for item in items if _id(item.nodeid).partition("[")[0] in only]


def pytest_sessionstart(session: pytest.Session) -> None:
    _sessions.append(session)


def _discounted() -> Generator[None]:
    """Keep a failure out of the exit status, which then shows whether anything else is wrong."""
    failed = _sessions[-1].testsfailed
    yield
    _sessions[-1].testsfailed = failed


@pytest.hookimpl(hookwrapper=True)
def pytest_collectreport(report: pytest.CollectReport) -> Generator[None]:
    yield from _discounted()
    if report.failed:
        _results.add(_id(report.nodeid) or ".", "error", detail=str(report.longrepr), group=True)
    elif report.skipped:
        _results.add(_id(report.nodeid), "skipped", _message(report), marked=True)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_logreport(report: pytest.TestReport) -> Generator[None]:
    yield from _discounted()
    test = _id(report.nodeid) + _subtest(report)
    doctest = report.location[2].startswith("[doctest]")
    # Pytest fails a test for its subtests, which answer for themselves.
    by_subtests = isinstance(report.longrepr, str) and "failed subtest" in report.longrepr
    if report.failed and not by_subtests:
        outcome = "failed" if report.when == "call" else "error"
        _results.add(test, outcome, _message(report), str(report.longrepr), in_code=doctest)
    elif report.skipped and hasattr(report, "wasxfail"):
        _results.add(test, "skipped", _message(report), in_code=doctest, expected_failure=True)
    elif report.skipped:
        marked = report.when == "setup"
        _results.add(test, "skipped", _message(report), in_code=doctest, marked=marked)
    elif report.when == "call":
        _results.add(test, "passed", in_code=doctest)
    if _results.is_decided:
        _sessions[-1].shouldfail = "a test has failed"


def pytest_runtest_logstart() -> None:
    _take_marks()


def pytest_runtest_logfinish(nodeid: str) -> None:
    for mark in _take_marks():
        tests = _reached_by.setdefault(mark, [])
        if len(tests) < MAX_REACHING:
            tests.append(_id(nodeid))


def _take_marks() -> list[str]:
    """Return the numbers of the marks that were made since the last call, if they are wanted."""
    if not exchange.read_request()["notes_reach"]:
        return []
    names = [name for name in list(vars(sys)) if name.startswith(exchange.MARK_MADE)]
    for name in names:
        delattr(sys, name)
    return [name[len(exchange.MARK_MADE) :] for name in names]


def _id(nodeid: str) -> str:
    """Pytest's id with its path from the run's folder, as pytest prints it there."""
    if not nodeid or not exchange.read_request()["in_sub_folder"]:
        return nodeid
    config = _sessions[-1].config
    path, separator, rest = nodeid.partition("::")
    return os.path.relpath(config.rootpath / path, config.invocation_params.dir) + separator + rest


def _subtest(report: Any) -> str:
    context = getattr(report, "context", None)
    if not hasattr(context, "kwargs"):
        return ""
    return exchange.subtest_case(report.context.msg, report.context.kwargs)


def _message(report: Any) -> str:
    if hasattr(report, "wasxfail"):
        return f"It is expected to fail. {report.wasxfail}".strip()
    if isinstance(report.longrepr, tuple):  # A skip's file, line and reason.
        return str(report.longrepr[2])  # pyright: ignore
    if hasattr(report.longrepr, "reprcrash"):
        return str(report.longrepr.reprcrash.message)
    text = str(report.longrepr)
    for opening in ("Expected:", "Expected nothing", "UNEXPECTED EXCEPTION"):  # Of a doctest.
        if opening in text:
            return text[text.index(opening) :].partition("\nTraceback")[0]
    return ""


@pytest.hookimpl(hookwrapper=True)
def pytest_runtestloop(session: pytest.Session) -> Generator[None]:
    """After the tests, run one that must fail. Pytest's own report and status leave it out."""
    yield
    if not session.items or session.shouldstop or _results.is_decided:
        return
    parent = session.items[-1].getparent(pytest.File) or session
    function: Any = pytest.Function
    canary = function.from_parent(parent, name="test_last", callobj=_fail)
    del canary.fixturenames[:]
    reports = runtestprotocol(canary, log=False)
    if any(report.when == "call" and report.passed for report in reports):
        exchange.write(exchange.CANARY_PASSED)


def _fail() -> None:
    raise AssertionError
