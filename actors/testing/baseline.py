"""The repository's own suite on the starting snapshot."""

import os
from pathlib import Path

from ...storage.database import Table
from ...storage.errors import Error
from ...storage.text import clip
from ..tools import python
from .cases import from_output
from .records import Baseline
from .runner import Runner

BASELINES = Table("baseline", str)
WAYS_OUT = "Mend it, give it what it needs under [tests] in folkmoot.toml, or set tests.baseline"


def baseline(runner: Runner, tree: str) -> Baseline:
    store, key = runner.store, _key(runner, tree)
    with store.read() as txn:
        cached = BASELINES.get(txn, key)
    if cached:
        return store.load(cached, Baseline)
    found = _measure(runner, tree)
    address = store.save(found)
    with store.write() as txn:
        BASELINES.put(txn, key, address)
    return found


def _key(runner: Runner, tree: str) -> str:
    """Installing a package changes the time of the folder that it goes into."""
    setup = runner.setup
    interpreter = python.interpreter(setup)
    folders = sorted(interpreter.parent.parent.glob("lib/py*/site-packages"))
    folders += filter(Path.is_dir, (Path(setup.repo, name) for name in runner.stack.installs))
    installed = [str(interpreter), *(folder.stat().st_mtime_ns for folder in folders)]
    passed = [name for name in setup.tests.pass_env if name in os.environ]
    return runner.store.save(
        (tree, setup.tests, setup.sandbox, setup.cluster, setup.lent, installed, passed)
    )


def _measure(runner: Runner, tree: str) -> Baseline:
    if not runner.setup.tests.baseline:
        runner.probe()  # The blind tests will need the runner all the same.
        return Baseline()
    report = runner.run(tree)
    if report.timed_out:
        raise Error(
            f"The repository's own tests take more than {runner.setup.tests.timeout} s.",
            "Raise tests.timeout, or set tests.baseline to false.",
        )
    cases = report.cases or {}
    passed = [name for name, case in cases.items() if case.outcome == "passed"]
    errors = [name for name, case in cases.items() if case.outcome == "error"]
    if report.cases is None or (errors and not passed):
        first = cases[errors[0]] if errors else from_output(report.output)
        why = f"{errors[0]}: {first.message}" if errors else first.message or report.output.strip()
        if report.cases is None and runner.setup.tests.command:
            why = (
                f"tests.command wrote no JUnit report to {runner.stack.report or '$REPORT'}. {why}"
            )
        raise Error(
            f"The repository's own tests cannot run: {clip(why, 1000)}", f"\n{WAYS_OUT} to false."
        )
    return Baseline(True, passed, [name for name, c in cases.items() if c.outcome != "passed"])
